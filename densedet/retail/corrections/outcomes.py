"""What became of a correction."""

from typing import Literal

from densedet.records import Record


class Outcome(Record, frozen=True):
    correction: int
    status: Literal["applied", "overruled"]
    """A later one about the same thing overrules it, and so does a region that is ignored."""
