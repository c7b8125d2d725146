"""The record of a nightly benchmark."""

from typing import Literal

from pydantic import Field

from densedet.formats.csv_writing import write_csv
from densedet.settings import Settings
from densedet.storage.documents import is_document, read_document, write_document
from densedet.storage.location import Location

HISTORY, HISTORY_PAGE = "history.json", "history.html"

Verdict = Literal["baseline", "passed", "regression", "incomplete", "not comparable"]


class Night(Settings):
    run: str
    """Its folder's name, which starts with the date."""
    verdict: Verdict
    baseline: str | None
    """The night that was pinned when it began."""
    ap: float | None
    mae: float | None
    rmse: float | None
    count_threshold: float
    failed_photos: int
    # The rest is unknown of a night that 0.4.0 recorded, if its folder is gone.
    photos: int | None = None
    coverage: float | None = None
    """The share of photos with a result."""
    model: str | None = None
    weights: str | None = None
    """The start of the model's fingerprint."""
    merger: str | None = None
    densedet: str | None = None
    runtime: str | None = None
    seconds: float | None = None
    """Of the evaluation, by the clock."""
    seconds_per_photo: float | None = None
    """Summed over the workers, for the photos that it ran. It moves with the machine's load."""
    relative_time: float | None = None
    """Its model's time over that of the baseline's, timed side by side."""
    reason: str | None = None
    """Why it failed."""
    tags: dict[str, str] = Field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.verdict not in ("baseline", "passed")


class History(Settings):
    format_version: int = 2
    baseline: str | None = None
    nights: tuple[Night, ...] = ()

    def save(self, folder: Location) -> None:
        """With a copy for spreadsheets."""
        write_document(folder / HISTORY, self)
        tags = list(dict.fromkeys(name for night in self.nights for name in night.tags))
        columns = [name for name in Night.model_fields if name != "tags"]
        rows = ([*(getattr(night, name) for name in columns), *map(night.tags.get, tags)] for night in self.nights)
        write_csv(folder / "history.csv", [*columns, *(f"tag_{name}" for name in tags)], rows, line_end="\n")


def is_judged_night(run: Location) -> bool:
    """Whether the history beside a run has a verdict on it."""
    nights = run.resolved().parent
    history = read_document(History, nights / HISTORY) if is_document(nights / HISTORY, "nights") else History()
    return run.path_below(nights) in {night.run for night in history.nights}
