"""A CSV of facts about photos, such as the store. One column names a photo or a folder; the others are kept as text."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from densedet.errors import InputError, some_of
from densedet.formats.columns import HEADINGS, heading
from densedet.formats.csv_writing import from_text
from densedet.formats.names import PhotoIndex, path_of, place_key
from densedet.formats.parse_report import FileRead, ParseReport
from densedet.formats.table import read_table
from densedet.storage.location import Location

_PHOTO_HEADINGS = (*HEADINGS["image"].split(), "sourcefile", "imageid")


class Metadata(NamedTuple):
    facts: dict[str, dict[str, str]]
    """By photo id, and then by heading in lower case."""
    unmatched: list[str]
    """The rows that fit no photo."""
    understood: ParseReport


def read_metadata(file: Location | None, ids: Sequence[str], encoding: str | None = None) -> Metadata:
    if file is None:
        return Metadata({}, [], ParseReport())
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --metadata.")
    table = read_table(file, encoding, 2)
    for row, header in enumerate(table.rows()):
        keys = [heading(cell) for cell in header]
        named = [keys.index(key) for key in (*_PHOTO_HEADINGS, "folder") if key in keys]
        if named and sum(map(bool, keys)) > 1:
            table, column = table.after(row), named[0]
            break
    else:
        raise InputError(f"{file} has no header with a column named image or folder. Add one.")
    titles = {place: cell.casefold() for place, cell in enumerate(header) if cell and place != column}
    if repeated := [title for title, count in Counter(titles.values()).items() if count > 1]:
        raise InputError(f"{file}: two columns are named {repeated[0]}. Rename one.")

    folders = _by_folder(ids) if keys[column] == "folder" else None
    index = PhotoIndex([(photo,) for photo in ids if folders is None])
    facts: dict[str, dict[str, str]] = {}
    unmatched = []
    for row, cells in enumerate(table.rows()):
        if not any(cells) or cells == header:
            continue
        name = from_text(cells[column])
        if folders is not None:
            path = path_of(f"{name}/")
            while path and _folder_key(path) not in folders:  # a path from above the photos' folder
                path = path.partition("/")[2]
            alike = folders.get(_folder_key(path), {})
            photos = alike.get(path) or [photo for own in alike.values() for photo in own]
        else:
            names = [f"{cells[keys.index('folder')]}/{name}"] if "folder" in keys else []
            place = index.best([*names, name, cells[column]], table.origin(row))[1]
            photos = [] if place is None else [ids[place]]
        if not photos:
            unmatched.append(f"{name} (line {table.lines[row]})")
        values = {title: from_text(cells[place]) for place, title in titles.items() if cells[place]}
        if any(facts.setdefault(photo, values) != values for photo in photos):
            raise InputError(f"{table.origin(row)}: an earlier row gives {name} other values. Keep one.")

    used = {"folder" if folders is not None else "image": header[column]} | {
        header[place]: header[place] for place in titles
    }
    understood = ParseReport(
        files=(FileRead(role="metadata", path=str(file), format="CSV", used=used),),
        photos={"with_metadata": len(facts)},
        warnings=(f"{file}: no photo fits {some_of(unmatched)}.",) if unmatched else (),
    )
    return Metadata(facts, unmatched, understood)


@lru_cache(1024)
def _folder_key(path: str) -> str:
    return "/".join(map(place_key, path.split("/")))


def _by_folder(ids: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """The photos below each folder, by its path's key and then by its own."""
    below: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for photo in ids:
        parts = path_of(photo).split("/")
        for path in ("/".join([*parts[:depth], ""]) for depth in range(1, len(parts))):
            below[_folder_key(path)][path].append(photo)
    return below
