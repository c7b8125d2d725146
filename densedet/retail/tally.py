"""One pass over an audit's visits writes its tables, and keeps the little that its report shows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from densedet.formats.understood import Understood
from densedet.retail.digest import Digest, Digester, filled
from densedet.retail.tables import COLUMNS, table_writers
from densedet.retail.totals import Total, mark_latest, store_rows
from densedet.retail.visits.places import FIELDS
from densedet.retail.visits.roster import Call, Listed, Roster
from densedet.storage.location import Location

_BATCH = 4096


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
    understood: Understood = field(default_factory=Understood)


def tally(roster: Roster, digests: Iterable[Digest], digester: Digester, folder: Location) -> Tally:
    """The digests are the `digester`'s, of the roster's stores. They fill in their photos' rows."""
    assortment, own = digester.assortment, _own_columns(roster, digester.reported)
    result, files = Tally(understood=roster.understood), {file.image: file for file in roster.files}
    totals = {(call.store, call.date): Total() for calls in roster.stores for call in calls}
    changes: dict[tuple[Any, Any], dict[str, Any]] = {}
    as_text = dict.fromkeys(own.values(), pa.string())
    more = {"photos": {**digester.reported, **as_text}, "visits": as_text, "stores": as_text}
    with table_writers(folder, {**more, **(assortment.columns if assortment else {})}) as tables:
        for digest in digests:
            for name in digest.keys() - {"photos", "visits"}:
                tables[name].add(digest[name])
            for row in filled(digest["photos"]):  # blank photos all look alike, and are no copies
                files[row.pop("image")].row |= row if row["count"] else row | {"near_copy_of": None}
            for row in (visits := filled(digest["visits"])):
                totals[when := (row.get("store"), row.get("date"))].add_sections(row)
                changes[when] = {name: row[name] for name in row.keys() - vars(totals[when])}
            if assortment:
                assortment.add_up(digest, visits[-1].get("date"))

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
