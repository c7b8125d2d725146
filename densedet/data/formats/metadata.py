"""A CSV of facts about photos, such as the store: one column names the photo, and the others are kept as text."""

from collections.abc import Sequence

from densedet.data.folders import PhotoIndex
from densedet.data.formats.table import PHOTO_HEADINGS, from_text, heading, read_rows
from densedet.data.location import Location
from densedet.errors import InputError, some_of
from densedet.progress import say


def read_metadata(file: Location | None, ids: Sequence[str]) -> dict[str, dict[str, str]]:
    """By photo id. Rows that fit no photo are reported."""
    if file is None:
        return {}
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --metadata.")
    rows = read_rows(file, columns=2)
    for _, header in rows:
        keys = [heading(cell) for cell in header]
        if len(keys) > 1 and (named := [keys.index(key) for key in PHOTO_HEADINGS if key in keys]):
            break
    else:
        raise InputError(f"{file} has no header with a column named image. Add one.")

    index, strays = PhotoIndex(ids), []
    metadata: dict[str, dict[str, str]] = {}
    for line, cells in rows:
        row = dict(zip(header, map(from_text, cells), strict=False))
        name = row.pop(header[named[0]], "")
        facts = {key.casefold(): value for key, value in row.items() if key and value}
        if (photo := index.only(name, f"{file}, line {line}")) is None:
            strays.append(f"{name} (line {line})")
        elif metadata.setdefault(photo, facts) != facts:
            raise InputError(f"{file}, line {line}: {name} has another row with other values. Keep one.")
    if strays:
        say(f"{file}: no photo fits {some_of(strays)}.")
    return metadata
