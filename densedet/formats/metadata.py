"""A CSV of facts about photos, such as the store. One column names a photo or a folder; the others are kept as text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from densedet.errors import InputError, some_of
from densedet.formats.csv_writing import from_text
from densedet.formats.table import PHOTO_HEADINGS, heading, read_rows
from densedet.progress import say
from densedet.storage.folders import PhotoIndex, spelling
from densedet.storage.location import Location


class Metadata(NamedTuple):
    facts: dict[str, dict[str, str]]
    """By photo id."""
    unmatched: list[str]
    """The rows that fit no photo."""


def read_metadata(file: Location | None, ids: Sequence[str]) -> Metadata:
    metadata = Metadata({}, [])
    if file is None:
        return metadata
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --metadata.")
    rows = read_rows(file, columns=2)
    for _, header in rows:
        keys = [heading(cell) for cell in header]
        if len(keys) > 1 and (named := [keys.index(key) for key in (*PHOTO_HEADINGS, "folder") if key in keys]):
            break
    else:
        raise InputError(f"{file} has no header with a column named image or folder. Add one.")

    index, folders = PhotoIndex(ids), _by_folder(ids) if keys[named[0]] == "folder" else None
    for line, cells in rows:
        row = dict(zip(header, map(from_text, cells), strict=False))
        name = row.pop(header[named[0]], "")
        facts = {key.casefold(): value for key, value in row.items() if key and value}
        photos = (
            folders[spelling(f"{name}/")[:-1]] if folders is not None else [index.only(name, f"{file}, line {line}")]
        )
        if not any(photos):
            metadata.unmatched.append(f"{name} (line {line})")
        if any(photo and metadata.facts.setdefault(photo, facts) != facts for photo in photos):
            raise InputError(f"{file}, line {line}: an earlier row gives {name} other values. Keep one.")
    if metadata.unmatched:
        say(f"{file}: no photo fits {some_of(metadata.unmatched)}.")
    return metadata


def _by_folder(ids: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    below: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for photo in ids:
        parts = spelling(photo)
        for depth in range(1, len(parts)):
            below[parts[:depth]].append(photo)
    return below
