"""A CSV row for each box: SKU-110K's labels, predictions, and Roboflow's and others' tables."""

import re
from dataclasses import replace

import numpy as np

from densedet.boxes import Flags, Floats, Ints, Size, Targets
from densedet.errors import InputError, some_of
from densedet.formats.box_file import BoxFile, Source
from densedet.formats.classes import DEFAULT_CLASS, Category, Classes
from densedet.formats.columns import CORNERS, MEANINGS, corners, heading, layout_of, rival_layouts
from densedet.formats.csv_columns import Columns, find_columns
from densedet.formats.csv_writing import as_text, from_text
from densedet.formats.names import Entry, path_of
from densedet.formats.table import as_number, read_table
from densedet.formats.understood import Understood
from densedet.storage.folders import is_photo
from densedet.storage.location import Location

_TOTALS = ("total", "totals", "sum", "grandtotal")


def read(file: Location, source: Source) -> BoxFile:
    columns = find_columns(read_table(file, source.encoding, 5), source)
    if not source.scored:
        columns = replace(columns, places={key: place for key, place in columns.places.items() if key != "score"})
    table, places, layout = columns.body, columns.places, layout_of(columns.places) or CORNERS
    numeric = [*layout, *(name for name in ("score", "image_width", "image_height") if name in places)]
    values = dict(zip(numeric, table.numbers([places[name] for name in numeric]).T, strict=True))
    numbers = np.stack([values[name] for name in layout], axis=1)

    boxed, named, notes = _sort_rows(columns, values, source)
    if not named.any() and not source.scored:
        raise InputError(f"{file} has no rows of boxes. The columns are image_name,x1,y1,x2,y2,class.")
    photos, owners = _photos(columns, np.flatnonzero(named), values)
    rows = np.flatnonzero(boxed)
    classes, labels = _classes(columns, rows)
    crowds, codes = table.texts(places.get("crowd"))
    crowd = np.array([cell.casefold() in ("1", "1.0", "true", "yes") for cell in crowds], bool)[codes[rows]]

    order = sorted(places, key=places.__getitem__)
    return BoxFile(
        photos=photos,
        classes=classes,
        owners=owners[boxed[named]],
        targets=Targets.of(corners(numbers[rows], layout), labels, crowd),
        scores=values["score"][rows] if "score" in values else None,
        origin_of=lambda box: table.origin(rows[box]),
        understood=_describe(columns, source, notes),
        rivals=rival_layouts(numbers[rows], layout, ",".join(["image", "{}", *order[5:]])) if columns.assumed else {},
    )


def _sort_rows(columns: Columns, values: dict[str, Floats], source: Source) -> tuple[Flags, Flags, list[int]]:
    """Which rows have a box, which name a photo (with or without a box), and the titles, notes and totals."""
    table, places = columns.body, columns.places
    needed = [name for name in values if not name.startswith("image_")]
    boxed = np.isfinite(sum(values[name] for name in needed))
    names, codes = table.texts(name_place := places.get("image", places.get("image_id")))
    bare_names = boxed.any() and not is_photo(names[codes[boxed.argmax()]])
    sized = np.isfinite(values.get("image_width", np.full(len(table), np.nan)))
    named, notes = boxed.copy(), []
    for row in np.flatnonzero(~boxed).tolist():
        cells, name = table.row(row), names[codes[row]]
        box = [cells[places[each]] if places[each] < len(cells) else "" for each in needed]
        if not any(cells) or all(MEANINGS.get(heading(cell)) for cell in box):  # blank, or the header again
            continue
        if (
            not any(box[:4])
            and name
            and (is_photo(name) or ((sized[row] or bare_names) and heading(name) not in _TOTALS))
        ):
            named[row] = True  # a name alone is a photo that holds nothing
        elif not is_photo(name) and (name[:1] == "#" or heading(name) in _TOTALS or _is_prose(box)):
            notes.append(row)
        else:
            column, cell = next((n, c) for n, c in zip(needed, box, strict=True) if not np.isfinite(values[n][row]))
            raise InputError(
                f"{table.origin(row)}: {column} is '{cell}', where a number belongs. Correct or remove the box, or "
                f"say what the columns hold with {source.option('columns')}."
            )

    if len(rows := np.flatnonzero(boxed)) > 1 and heading(table.row(last := rows[-1])[name_place or 0]) in _TOTALS:
        sums = [values[name][rows[:-1]].sum() for name in needed[:4]]
        if np.allclose([values[name][last] for name in needed[:4]], sums) and (codes == codes[last]).sum() == 1:
            boxed[last] = named[last] = False
            notes.append(last)
    return boxed, named, notes


def _is_prose(cells: list[str]) -> bool:
    return sum(not np.isnan(as_number(cell)) for cell in cells) < 2


def _photos(columns: Columns, rows: Ints, values: dict[str, Floats]) -> tuple[list[Entry], Ints]:
    """The photos in the order of their first row, and the place among them of each of `rows`."""
    table, places = columns.body, columns.places
    (folders, folder), (names, name), (ids, id_) = (table.texts(places.get(c)) for c in ("folder", "image", "image_id"))
    keys = ((folder * len(names) + name) * len(ids) + id_)[rows]
    runs = np.flatnonzero(np.diff(keys, prepend=-1))  # a photo's rows mostly follow one another
    sizes = np.stack([values.get(f"image_{side}", np.zeros(len(table)))[rows] for side in Size._fields], axis=1)
    sizes = np.nan_to_num(sizes)
    escaped = all(as_text(from_text(each)) == each for each in names)

    photos: list[Entry] = []
    known: dict[tuple[str, str], int] = {}
    by_key: dict[int, int] = {}
    for run, row in zip(runs.tolist(), rows[runs].tolist(), strict=True):
        if keys[run] in by_key:
            continue
        cell = names[name[row]] or ids[id_[row]]
        if not cell:
            raise InputError(f"{table.origin(row)}: the photo's name is empty. Repeat it on every row.")
        full, alias = (
            f"{folders[folder[row]]}/{n}" if folders[folder[row]] else n
            for n in (from_text(cell) if escaped else cell, cell)
        )
        by_key[keys[run]] = known.setdefault((path_of(full), ids[id_[row]]), len(photos))
        if by_key[keys[run]] == len(photos):
            size = Size(*sizes[run].astype(int).tolist()) if sizes[run].all() else None
            photos.append(Entry(full, table.origin(row), size, ids[id_[row]] or None, alias if alias != full else None))
    owners = np.repeat(
        np.array([by_key[key] for key in keys[runs].tolist()], np.int64), np.diff(runs, append=len(rows))
    )

    stated = np.array([photo.size or (0, 0) for photo in photos]).reshape(-1, 2)[owners]
    for wrong in np.flatnonzero((sizes != stated).any(axis=1) & (sizes.all(axis=1) | stated.all(axis=1)))[:1]:
        photo, origin = photos[owners[wrong]], table.origin(rows[wrong])
        if (sizes[wrong] % 1).any():
            raise InputError(
                f"{origin}: the size {sizes[wrong, 0]:g} x {sizes[wrong, 1]:g} is not whole pixels. "
                "Save it without thousands separators."
            )
        raise InputError(f"{origin}: {photo.name} has another size in {photo.origin}. Give it one size.")
    return photos, owners


def _classes(columns: Columns, rows: Ints) -> tuple[Classes, Ints]:
    by_id = "class" not in columns.places and "category_id" in columns.places
    cells, codes = columns.body.texts(columns.places.get("category_id" if by_id else "class"))
    used = np.flatnonzero(np.bincount(codes[rows], minlength=len(cells)))
    names = [from_text(cells[code]) or DEFAULT_CLASS for code in used]
    if all(re.fullmatch(r"\d+[.,]0+", name) for name in names):  # a tensor's class numbers are floats
        names = [str(int(as_number(name))) for name in names]
    classes, places = Classes.of_names(names)
    if by_id:
        classes = Classes(tuple(Category(None, name) for name in classes.names), numbering="coco")
    labels = np.zeros(len(cells), np.int64)
    labels[used] = places
    return classes, labels[codes[rows]]


def _describe(columns: Columns, source: Source, notes: list[int]) -> Understood:
    file, places = columns.body.file, columns.places
    unused = [columns.titles[place] for place in columns.unused()]
    used = {
        name: name if columns.assumed else columns.titles[places[name]]
        for name in sorted(places, key=places.__getitem__)
    }
    unknown = [title for title in unused if heading(title) not in MEANINGS]
    classless = unknown and not places.keys() & {"class", "category_id"} and not source.columns
    lines = some_of([str(columns.body.lines[row]) for row in notes])
    return source.read_as("CSV without a header" if columns.assumed else "CSV", used, unused) | Understood(
        notes=(f"{file}: titles, notes or totals were skipped on line {lines}.",) if notes else (),
        warnings=(
            f"{file} has no class column, so all its boxes are of one class, and {some_of(unknown)} was left out. "
            f"If that holds the class, say so with {source.option('columns')}.",
        )
        if classless
        else (),
    )
