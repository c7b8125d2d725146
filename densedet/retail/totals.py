"""Totals by store and visit, and the stores in the order in which they need one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

Visit = tuple[str | None, date | None]

MIN_ASSESSED = 0.5
"""The share of a visit's photos that must be assessed for it to be ranked."""


def needs_retake(photo: Mapping[str, Any]) -> bool:
    """Whether a row of the photos table failed, is flagged, or could not be assessed."""
    return photo["status"] != "duplicate" and (bool(photo.get("flags")) or "gaps" not in photo)


@dataclass
class Total:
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
        self.facings += photo.get("count", 0)
        if "gaps" in photo:
            self.assessed += 1
            self.assessed_facings += photo["count"]
            self.gaps += photo["gaps"]
            self.missing_facings += photo["missing_facings"]

    def figures(self) -> dict[str, Any]:
        """What was not measured is None, never 0."""
        figures = asdict(self)
        room = figures.pop("assessed_facings") + self.missing_facings
        unmeasured = ["facings"] * (not self.counted) + ["gaps", "missing_facings"] * (not self.assessed)
        share = round(self.missing_facings / room, 4) if room else None
        return figures | {"empty_share": share} | dict.fromkeys(unmeasured)

    @property
    def retake(self) -> bool:
        """Whether too few photos were assessed to stand for a visit. The rest may be just its emptiest shelves."""
        return self.assessed < MIN_ASSESSED * (self.photos - self.duplicates) or not self.assessed


def visit_rows(totals: Mapping[Visit, Total]) -> list[dict[str, Any]]:
    """By store and date, each with its change since that store's visit before."""
    rows: list[dict[str, Any]] = []
    for (store, day), total in sorted(totals.items(), key=lambda item: (item[0][0] or "", item[0][1] or date.min)):
        row = {"store": store, "date": day, **total.figures(), "retake": total.retake}
        if total.retake:
            row["empty_share"] = None
        before = rows[-1] if store and rows and rows[-1]["store"] == store and rows[-1]["date"] else {}
        for name in ("facings", "gaps", "empty_share"):
            known = row[name] is not None and before.get(name) is not None
            row[f"{name}_change"] = round(row[name] - before[name], 4) if known else None
        rows.append(row | {"previous_date": before.get("date"), "previous_photos": before.get("photos")})
    return rows


def store_rows(visits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each store's latest visit, the emptiest first. One that must be taken again has no rank."""
    latest = {row["store"]: row for row in visits if row["store"]}.values()
    ranked = sorted(latest, key=lambda row: 1 if row["empty_share"] is None else -row["empty_share"])
    return [row | {"rank": None if row["empty_share"] is None else rank} for rank, row in enumerate(ranked, 1)]
