"""How a training went, for its curves."""

from typing import NamedTuple

from pydantic import BaseModel, Field


class Validated(NamedTuple):
    """With every box as one class, and at the best count threshold."""

    step: int
    ap: float | None
    mae: float | None


class History(BaseModel):
    losses: list[tuple[int, float]] = Field(default_factory=list)
    """The step and its loss."""
    validations: list[Validated] = Field(default_factory=list)
