"""Where and when each photo was taken."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass

from densedet.errors import InputError
from densedet.formats.dates import DateOrder, read_dates
from densedet.formats.table import heading

FIELDS = ("store", "aisle", "bay", "date")
_HEADINGS = {
    "store": ("store", "storeid", "storename", "shop"),
    "aisle": ("aisle",),
    "bay": ("bay",),
    "date": ("date", "visitdate"),
}


@dataclass(frozen=True, slots=True)
class Place:
    store: str | None = None
    aisle: str | None = None
    bay: str | None = None
    date: datetime.date | None = None


def from_pattern(pattern: str, ids: list[str]) -> dict[str, dict[str, str]]:
    """The fields of each photo whose path starts as the pattern does, as in `{store}/{date}/*`."""
    parts = re.split(r"(\{\w*\}|\*)", pattern.replace("\\", "/"))
    names = [part[1:-1] for part in parts[1::2] if part != "*"]
    if not names or len(set(names)) < len(names) or not set(names) <= set(FIELDS):
        raise InputError(
            f"--pattern {pattern} must use some of {', '.join(f'{{{name}}}' for name in FIELDS)}, each once."
        )
    pieces = (
        re.escape(p) if n % 2 == 0 else "[^/]*" if p == "*" else f"(?P<{p[1:-1]}>[^/]+?)" for n, p in enumerate(parts)
    )
    expression = re.compile("".join(pieces).removesuffix("/") + r"(?:/|(?:\.\w+)?$)", re.IGNORECASE)
    found = {photo: match.groupdict() for photo in ids if (match := expression.match(photo))}
    if not found:
        raise InputError(f"--pattern {pattern} fits no photo. It is matched against paths such as {ids[0]}.")
    return found


def places(facts: Mapping[str, Mapping[str, str]], order: DateOrder | None) -> dict[str, Place]:
    """Dates are read, and a store keeps its first spelling whatever the letter case."""
    fields = {photo: _fields(each) for photo, each in facts.items()}
    dates = read_dates((each["date"] for each in fields.values() if "date" in each), order)
    stores: dict[str, str] = {}
    return {
        photo: Place(
            stores.setdefault(each["store"].casefold(), each["store"]) if "store" in each else None,
            each.get("aisle"),
            each.get("bay"),
            dates.get(each.get("date", "")),
        )
        for photo, each in fields.items()
    }


def _fields(facts: Mapping[str, str]) -> dict[str, str]:
    """Of two values for one field, the later one wins."""
    known = {spelling: field for field, spellings in _HEADINGS.items() for spelling in spellings}
    return {known[heading(key)]: " ".join(value.split()) for key, value in facts.items() if heading(key) in known}
