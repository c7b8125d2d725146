"""Where and when each photo was taken."""

import datetime
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from densedet.errors import InputError, some_of
from densedet.formats.columns import heading
from densedet.formats.dates import read_dates
from densedet.formats.metadata import Metadata, read_metadata
from densedet.formats.names import place_key
from densedet.formats.parse_report import ParseReport
from densedet.options.audits import AuditJob
from densedet.options.files import DateOrder

FIELDS = ("store", "aisle", "bay", "date")
_STORE, _NUMBER = "(store|shop|outlet|branch|site)", "(id|no|nr|num|number|code)"
_HEADINGS = {
    "store_id": re.compile(f"{_STORE}{_NUMBER}"),
    "store": re.compile(_STORE),
    "store_name": re.compile(f"{_STORE}name"),
    "aisle": re.compile(f"aisle({_NUMBER}|name)?"),
    "bay": re.compile(f"bay({_NUMBER}|name)?"),
    "date": re.compile("(visit|audit|photo|capture)?date|date(ofvisit|visited|taken|time|timeoriginal)|visitedon"),
}


@dataclass(frozen=True, slots=True)
class Place:
    store: str | None = None
    aisle: str | None = None
    bay: str | None = None
    date: datetime.date | None = None
    store_id: str | None = None
    others: tuple[tuple[str, str], ...] = ()
    """The metadata's other columns, each as its heading and value."""


class Located(NamedTuple):
    places: dict[str, Place]
    fitting: Container[str] | None
    """The photos whose path fits the pattern, if there is one."""
    unmatched: list[str]
    """The metadata's rows that fit no photo."""
    understood: ParseReport
    date_order: DateOrder | None


def locate(job: AuditJob, stored: Mapping[str, dict[str, str]]) -> Located:
    """The metadata file overrides the pattern, which overrides the facts that a set has `stored` for each photo."""
    ids = list(stored)
    matched = from_pattern(job.pattern, ids) if job.pattern else {}
    listed = read_metadata(job.metadata, ids, job.encoding)
    facts = {
        photo: each for photo in ids if (each := stored[photo] | matched.get(photo, {}) | listed.facts.get(photo, {}))
    }
    understood = understood_columns(listed)
    if job.pattern and (strays := [photo for photo in ids if photo not in matched]):
        understood |= ParseReport(warnings=(f"--pattern {job.pattern} does not fit {some_of(strays)}.",))
    return Located(places(facts, job.date_order), set(matched) or None, listed.unmatched, understood, job.date_order)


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
    """Each photo's place and date, from its facts by heading.

    A store's id tells it from others, and its name is what is shown: with the id, if two stores share the name.
    Letter case and leading zeros make no new store, aisle or bay: the first spelling stands for the others.
    """
    columns = {headings: _columns(headings) for headings in set(map(tuple, facts.values()))}
    fields = {
        photo: {field: " ".join(each[title].split()) for field, title in columns[tuple(each)].items()}
        for photo, each in facts.items()
    }
    dates = read_dates((each["date"] for each in fields.values() if "date" in each), order)
    stores = {photo: _store(each) for photo, each in fields.items()}
    first: dict[str, tuple[str, str]] = {}
    key_of = cache(place_key)
    for key, name in filter(None, stores.values()):
        first.setdefault(key_of(key), (key, name))
    uses = Counter(key_of(name) for _, name in first.values())
    shown = {
        own: name if uses[key_of(name)] == 1 or name == key else f"{name} ({key})" for own, (key, name) in first.items()
    }
    spellings: dict[tuple[str | None, str, str], str] = {}

    def place(photo: str) -> Place:
        given, store = fields[photo], stores[photo]
        name = shown[key_of(store[0])] if store else None
        aisle, bay = (
            spellings.setdefault((name, field, key_of(given[field])), given[field]) if field in given else None
            for field in ("aisle", "bay")
        )
        others = _others(facts[photo], columns[tuple(facts[photo])])
        return Place(name, aisle, bay, dates.get(given.get("date", "")), store[0] if store else None, others)

    return {photo: place(photo) for photo in fields}


def _others(facts: Mapping[str, str], used: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """A store's id is among them where its name is what is shown."""
    shown = next((field for field in ("store_name", "store", "store_id") if field in used), None)
    taken = {title for field, title in used.items() if field == shown or not field.startswith("store")}
    return tuple((title, value) for title, value in facts.items() if title not in taken and title not in FIELDS)


def understood_columns(metadata: Metadata) -> ParseReport:
    """`metadata.understood` for an audit, which carries through the columns that give no place or date."""
    if not metadata.understood.files:
        return metadata.understood
    [file] = metadata.understood.files
    photo, *others = file.used.items()
    titles = [title for _, title in others]
    used = _columns(titles)
    unused = tuple(title for title in titles if title not in used.values())
    warnings = metadata.understood.warnings
    if unused and not ("date" in used and any(field.startswith("store") for field in used)):
        warnings += (
            f"{file.path}: the columns {some_of(unused)} are only copied to the tables. If one holds the store, "
            "aisle, bay or date, name it so.",
        )
    read = file.model_copy(update={"used": dict([photo]) | used | {title: title for title in unused}})
    return metadata.understood.model_copy(update={"files": (read,), "warnings": warnings})


def _columns(titles: Sequence[str]) -> dict[str, str]:
    """The heading that gives each field. The field's own name outranks others, and otherwise the later one wins."""
    columns: dict[str, str] = {}
    for title in titles:
        key = heading(title.replace("#", "no"))
        for field, spellings in _HEADINGS.items():
            if spellings.fullmatch(key) and (key == field or heading(columns.get(field, "")) != field):
                columns[field] = title
    return columns


def _store(fields: Mapping[str, str]) -> tuple[str, str] | None:
    """What tells the store from others, and what to call it."""
    given = [fields[field] for field in ("store_id", "store", "store_name") if field in fields]
    return (given[0], given[-1]) if given else None
