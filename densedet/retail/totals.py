"""Totals by store and visit, and the stores in the order in which they need one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from densedet.retail.model import Visit
from densedet.retail.tables import STATUSES

MIN_ASSESSED = 0.5
"""The share of a visit's photos that must be assessed for it to be ranked."""


def needs_retake(photo: Mapping[str, Any]) -> bool:
    """Whether a row of the photos table failed, is flagged, or could not be assessed."""
    return photo["status"] != "duplicate" and (bool(photo.get("flags")) or "gaps" not in photo)


@dataclass
class Total:
    """Of some visits. A facing or a gap counts once in each, however many photos show it."""

    photos: int = 0
    """Files: the counted ones, the duplicates and the failed."""
    duplicates: int = 0
    failed: int = 0
    assessed: int = 0
    to_retake: int = 0
    facings: int = 0
    assessed_facings: int = 0
    gaps: int = 0
    missing_facings: int = 0
    sections: int = 0
    doubtful_links: int = 0
    """The photos that may overlap another, and were not linked to it."""

    def __add__(self, other: "Total") -> "Total":
        return Total(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def counted(self) -> int:
        return self.photos - self.duplicates - self.failed

    def add(self, photo: Mapping[str, Any]) -> None:
        """Add a row of the photos table."""
        status = photo["status"]
        self.photos += 1
        self.duplicates += status == "duplicate"
        self.failed += status == "failed"
        self.to_retake += needs_retake(photo)
        self.doubtful_links += bool(photo.get("may_overlap"))
        self.facings += photo.get("counted_facings", 0)
        if "gaps" in photo:
            self.assessed += 1
            self.assessed_facings += photo["counted_facings"]

    def add_sections(self, visit: Mapping[str, Any]) -> None:
        """Add a digest's row of the visits table."""
        self.sections += visit["sections"]
        self.gaps += visit["gaps"]
        self.missing_facings += visit["missing_facings"]

    def figures(self) -> dict[str, Any]:
        """What was not measured is None, never 0."""
        figures = dict(vars(self))
        share = _empty_share(figures.pop("assessed_facings"), self.missing_facings)
        unmeasured = ["facings"] * (not self.counted) + ["gaps", "missing_facings"] * (not self.assessed)
        return figures | {"empty_share": share} | dict.fromkeys(unmeasured)

    @property
    def retake(self) -> bool:
        """Whether too few photos were assessed to stand for a visit. The rest may be just its emptiest shelves."""
        return self.assessed < MIN_ASSESSED * (self.photos - self.duplicates) or not self.assessed


def _empty_share(facings: int, missing: int) -> float | None:
    return round(missing / (facings + missing), 4) if facings + missing else None


def change_figures(visit: Visit) -> dict[str, Any]:
    """The columns of the visits table that compare it with the visit before, over what both saw."""
    statuses = Counter(change.status for change in visit.changes)
    if not (both := visit.comparison):
        return {status: statuses[status] or None for status in STATUSES}
    before, after = map(_empty_share, both.facings, both.missing_facings)
    return {status: statuses[status] for status in STATUSES} | {
        "compared_facings": both.facings[1],
        "doubtful_comparison": both.doubtful,
        "facings_not_seen": both.facings_not_seen,
        "facings_change": both.facings[1] - both.facings[0],
        "gaps_change": both.gaps[1] - both.gaps[0],
        "empty_share_change": None if before is None or after is None else round(after - before, 4),
    }


def mark_latest(visits: Sequence[dict[str, Any]]) -> None:
    """Of one store's rows of the visits table, the oldest first.

    Photos without a store may be of any shelves, so such a visit stands until most of it has been seen again.
    """
    for row, later in zip(visits, [*visits[1:], None], strict=True):
        seen_again = later and (later["store"] or (later["compared_facings"] or 0) > (later["facings_not_seen"] or 0))
        row["latest"] = not seen_again


def latest_changes(visits: Sequence[Mapping[str, Any]]) -> dict[str, int] | None:
    """Over the rows of the visits table that are their stores' latest."""
    compared = [row for row in visits if row["latest"] and any(row[status] is not None for status in STATUSES)]
    return {status: sum(row[status] or 0 for row in compared) for status in STATUSES} if compared else None


def store_rows(visits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each store's latest visit, the emptiest first. One that must be taken again has no rank."""
    latest = [row for row in visits if row["store"] and row["latest"]]
    ranked = sorted(latest, key=lambda row: 1 if row["empty_share"] is None else -row["empty_share"])
    return [row | {"rank": None if row["empty_share"] is None else rank} for rank, row in enumerate(ranked, 1)]
