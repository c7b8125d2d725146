"""One pass over an audit's visits writes its tables, and keeps the little that its report shows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from densedet.retail.details import add_details
from densedet.retail.linked import Visit
from densedet.retail.roster import Call, Listed, Roster
from densedet.retail.tables import COLUMNS, Columns, table_writers
from densedet.retail.totals import Total, change_figures, mark_latest, store_rows
from densedet.retail.visits import FIELDS
from densedet.storage.location import Location

_BATCH = 4096


class Extra(Protocol):
    """Makes further tables from one store's visits, the oldest first. It may also name their gaps' products."""

    @property
    def columns(self) -> Columns: ...

    def __call__(self, visits: Sequence[Visit]) -> Mapping[str, pa.Table]: ...


@dataclass
class Tally:
    total: Total = field(default_factory=Total)
    latest: Total = field(default_factory=Total)
    """Of each store's latest visit."""
    visits: list[dict[str, Any]] = field(default_factory=list)
    stores: list[dict[str, Any]] = field(default_factory=list)
    not_assessed: Counter[str] = field(default_factory=Counter)
    near_copies: int = 0
    without_store: int = 0
    unfitted: list[str] = field(default_factory=list)
    """The photos whose path does not fit the pattern."""
    failures: dict[str, str] = field(default_factory=dict)


def tally(
    roster: Roster,
    batches: Iterable[list[list[Visit]]],
    classes: tuple[str, ...],
    folder: Location,
    reported: Mapping[str, pa.DataType],
    extra: Extra | None = None,
) -> Tally:
    """Each batch has some stores' visits, and fills in their photos' rows. `reported` columns join the photos table."""
    result, own = Tally(), _own_columns(roster, reported)
    totals = {(call.store, call.date): Total() for calls in roster.stores for call in calls}
    changes: dict[tuple[Any, Any], dict[str, Any]] = {}
    as_text = dict.fromkeys(own.values(), pa.string())
    more = {"photos": {**reported, **as_text}, "visits": as_text, "stores": as_text, **(extra.columns if extra else {})}
    with table_writers(folder, more) as tables:
        for stores in batches:
            if extra:
                made = [extra(visits) for visits in stores]
                for name in extra.columns:
                    tables[name].add(pa.concat_tables([each[name] for each in made]))
            add_details(tables, visits := [visit for visits in stores for visit in visits], classes)
            for visit in visits:
                totals[visit.store, visit.date].add_sections(visit)
                changes[visit.store, visit.date] = change_figures(visit)

        for start in range(0, len(roster.files), _BATCH):
            rows = [_photo_row(file, own) for file in roster.files[start : start + _BATCH]]
            tables["photos"].add_rows(rows)
            for row in rows:
                totals[row["store"], row["date"]].add(row)
                _note(result, row)

        for calls in roster.stores:
            rows = [
                _visit_row(call, before, totals[call.store, call.date], own) | changes.get((call.store, call.date), {})
                for call, before in zip(calls, [None, *calls[:-1]], strict=True)
            ]
            mark_latest(rows)
            result.visits += rows
        result.total = sum(totals.values(), Total())
        result.latest = sum((totals[row["store"], row["date"]] for row in result.visits if row["latest"]), Total())
        result.stores = store_rows(result.visits)
        tables["visits"].add_rows(result.visits)
        tables["stores"].add_rows(result.stores)
    return result


def _own_columns(roster: Roster, reported: Iterable[str]) -> dict[str, str]:
    """The column for each of the metadata's other headings. One that a table has already gets a prefix."""
    taken = {*reported, *COLUMNS["photos"], *COLUMNS["visits"], *COLUMNS["stores"]}
    titles = dict.fromkeys(title for file in roster.files for title, _ in file.place.others)
    return {title: f"metadata_{title}" if title in taken else title for title in titles}


def _photo_row(file: Listed, own: Mapping[str, str]) -> dict[str, Any]:
    place = {name: getattr(file.place, name) for name in FIELDS}
    return {"image": file.image, **file.row, **place, **{own[title]: value for title, value in file.place.others}}


def _visit_row(call: Call, before: Call | None, total: Total, own: Mapping[str, str]) -> dict[str, Any]:
    """With the metadata on which its photos agree."""
    row = dict.fromkeys(COLUMNS["visits"]) | total.figures()
    row |= {"store": call.store, "date": call.date, "retake": total.retake}
    if total.retake:
        row["empty_share"] = None
    if before and before.date:
        row |= {"previous_date": before.date, "previous_photos": len(before.files)}
    facts = {fact for file in call.files for fact in file.place.others}
    values = Counter(title for title, _ in facts)
    return row | {own[title]: value for title, value in facts if values[title] == 1}


def _note(result: Tally, row: dict[str, Any]) -> None:
    result.near_copies += bool(row.get("near_copy_of"))
    result.without_store += row["store"] is None
    if row.get("fits_pattern") is False:
        result.unfitted.append(row["image"])
    if row["status"] == "failed":
        result.failures[row["image"]] = row["reason"]
    elif row["status"] == "ok" and "reason" in row:
        result.not_assessed[row["reason"]] += 1
