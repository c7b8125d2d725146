"""The base of every settings model: one definition serves flags, TOML and provenance."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Frozen, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def changes_from(self, earlier: "Settings") -> list[str]:
        """A line for each setting that differs, as `merger.name: 'em' -> 'nms'`."""
        return list(_changes(earlier.model_dump(mode="json"), self.model_dump(mode="json"), ""))


def _changes(before: Any, after: Any, key: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        # The settings of two different mergers do not correspond.
        for name in before | after if before.get("name") == after.get("name") else ["name"]:
            yield from _changes(before.get(name), after.get(name), f"{key}.{name}".lstrip("."))
    elif before != after:
        yield f"{key}: {before!r} -> {after!r}"


def describe(error: ValidationError) -> str:
    """What is wrong with some settings, as `key: fault` pairs."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        text = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {text}" if key else text)
    return "; ".join(faults)
