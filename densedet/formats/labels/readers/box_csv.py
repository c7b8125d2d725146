"""A CSV row for each box: SKU-110K's labels, predictions, and Roboflow's and others' tables."""

import math
import re
from dataclasses import replace

import numpy as np

from densedet.boxes import Flags, Floats, Ints, Size, Targets
from densedet.errors import InputError, some_of
from densedet.formats.columns import CORNERS, MEANINGS, corners, heading, layout_of, plausible_orders
from densedet.formats.csv_writing import as_text, from_text
from densedet.formats.labels.box_file import BoxFile, Source
from densedet.formats.labels.categories import DEFAULT_CLASS, Category, Classes
from densedet.formats.labels.readers.csv_columns import Columns, find_columns
from densedet.formats.names import Entry, path_of
from densedet.formats.parse_report import ParseReport
from densedet.formats.table import as_number, read_table
from densedet.storage.folders import is_photo
from densedet.storage.location import Location

_TOTALS = ("total", "totals", "sum", "grandtotal")


def read(file: Location, source: Source) -> BoxFile:
    return of_columns(find_columns(read_table(file, source.encoding, 5), source), source, "CSV")


def of_columns(columns: Columns, source: Source, format: str) -> BoxFile:
    if not source.scored:
        columns = replace(columns, places={key: place for key, place in columns.places.items() if key != "score"})
    table, places, layout = columns.body, columns.places, layout_of(columns.places) or CORNERS
    numeric = [*layout, *(name for name in ("score", "image_width", "image_height") if name in places)]
    values = dict(zip(numeric, table.numbers([places[name] for name in numeric]).T, strict=True))

    boxed, named, notes = _sort_rows(columns, values, source)
    if not named.any() and (not source.scored or (notes and columns.assumed)):
        raise InputError(
            f"{table.file} has no rows of boxes. The columns are image_name,x1,y1,x2,y2,class, with commas, "
            "semicolons or tabs between them."
        )
    photos, owners = _photos(columns, np.flatnonzero(named), values)
    rows = np.flatnonzero(boxed)
    numbers = np.stack([values[name][rows] for name in layout], axis=1)
    classes, labels = _classes(columns, rows)
    crowds, codes = table.texts(places.get("crowd"))
    crowd = np.array([cell.casefold() in ("1", "1.0", "true", "yes") for cell in crowds], bool)[codes[rows]]

    line = ",".join(["image", "{}", *columns.order[5:]])
    return BoxFile(
        photos=photos,
        classes=classes,
        owners=owners[boxed[named]],
        targets=Targets.of(corners(numbers, layout), labels, crowd),
        scores=values["score"][rows] if "score" in values else None,
        origin_of=lambda box: table.origin(rows[box]),
        understood=_describe(columns, source, format, notes),
        orders=plausible_orders(numbers, layout, line) if columns.assumed else {},
    )


def _sort_rows(columns: Columns, values: dict[str, Floats], source: Source) -> tuple[Flags, Flags, list[int]]:
    """Which rows have a box, which name a photo (with or without a box), and which are titles, notes or totals."""
    table, places = columns.body, columns.places
    needed = [name for name in values if not name.startswith("image_")]
    boxed = np.isfinite(sum(values[name] for name in needed))
    sized = np.isfinite(values.get("image_width", np.full(len(table), np.nan)))
    names, codes = table.texts(places.get("image", places.get("image_id")))
    without_suffixes = boxed.any() and not is_photo(names[codes[boxed.argmax()]])

    named, notes = boxed.copy(), []
    for row in np.flatnonzero(~boxed).tolist():
        whole, name = table.row(row), names[codes[row]]
        cells = {each: whole[places[each]] if places[each] < len(whole) else "" for each in needed}
        if not any(whole) or all(heading(cell) in MEANINGS for cell in cells.values()):
            continue  # blank, or the header again
        is_total, numbers = heading(name) in _TOTALS, sum(np.isfinite(values[each][row]) for each in needed)
        is_name = is_photo(name) or (name and not is_total and (sized[row] or (without_suffixes and " " not in name)))
        if is_name and not any(cells[each] for each in needed[:4]):
            named[row] = True  # a name alone is a photo that holds nothing
        elif not is_photo(name) and (is_total or name.startswith("#") or numbers < 2):
            notes.append(row)
        else:
            column = next(each for each in needed if not np.isfinite(values[each][row]))
            raise InputError(
                f"{table.origin(row)}: {column} is '{cells[column]}', where a number belongs. Correct or remove the "
                f"box, or say what the columns hold with {source.option('columns')}."
            )

    # A photo may be named Total. A row of totals is the last, and holds the sums of those above it.
    *above, last = np.flatnonzero(boxed)[-2:].tolist() or [0]
    if above and heading(names[codes[last]]) in _TOTALS and (codes == codes[last]).sum() == 1:
        box = np.stack([values[name][boxed] for name in needed[:4]], axis=1)
        if np.allclose(box[-1], box[:-1].sum(axis=0)):
            boxed[last] = named[last] = False
            notes.append(last)
    return boxed, named, notes


def _photos(columns: Columns, rows: Ints, values: dict[str, Floats]) -> tuple[list[Entry], Ints]:
    """The photos in the order of their first row, and the place among them of each of `rows`."""
    table = columns.body
    texts = [table.texts(columns.places.get(meaning)) for meaning in ("folder", "image", "image_id")]
    # Only a file in which no name starts like a formula can have had quotes put before such names.
    quoted = all(as_text(from_text(name)) == name for name in texts[1][0])
    sizes = np.zeros((len(rows), 2))
    if values.keys() >= {"image_width", "image_height"}:
        sizes = np.nan_to_num(np.stack([values["image_width"][rows], values["image_height"][rows]], axis=1))

    # A photo's rows mostly follow one another, so only the first of each such run needs looking at.
    starts = np.flatnonzero(sum(np.diff(codes[rows], prepend=-1) != 0 for _, codes in texts))
    photos: list[Entry] = []
    known: dict[tuple[str, str], int] = {}
    places = []
    for start, row in zip(starts.tolist(), rows[starts].tolist(), strict=True):
        folder, cell, id_ = (cells[codes[row]] for cells, codes in texts)
        if not (cell or id_):
            raise InputError(f"{table.origin(row)}: the photo's name is empty. Repeat it on every row.")
        name = "/".join(filter(None, [folder, from_text(cell) if quoted else cell])) or id_
        places.append(known.setdefault((path_of(name), id_), len(photos)))
        if places[-1] == len(photos):
            size = Size(*sizes[start].astype(int).tolist()) if sizes[start].all() else None
            alias = cell if cell != from_text(cell) else None
            photos.append(Entry(name, table.origin(row), size, id_ or None, alias))
    owners = np.repeat(np.array(places, np.int64), np.diff(starts, append=len(rows)))

    if sizes.any():
        stated = np.array([photo.size or (0, 0) for photo in photos]).take(owners, axis=0)
        for wrong in np.flatnonzero((sizes[:, 0] != stated[:, 0]) | (sizes[:, 1] != stated[:, 1]))[:1]:
            photo, origin, (width, height) = photos[owners[wrong]], table.origin(rows[wrong]), sizes[wrong]
            if width % 1 or height % 1:
                raise InputError(
                    f"{origin}: the size {width:g} x {height:g} is not whole. Remove thousands separators."
                )
            raise InputError(f"{origin}: {photo.name} has another size in {photo.origin}. Give it one size.")
    return photos, owners


def _classes(columns: Columns, rows: Ints) -> tuple[Classes, Ints]:
    """By name, by id or by both: two ids are two classes, even if they have one name."""
    places = columns.places
    (names, name_codes), (ids, id_codes) = (columns.body.texts(places.get(each)) for each in ("class", "class_id"))
    names, ids = [from_text(name) for name in _whole(names)], _whole(ids)
    used, codes = np.unique((name_codes * len(ids) + id_codes)[rows], return_inverse=True)
    pairs = [divmod(code, len(ids)) for code in used.tolist()]
    own = [Category(names[n] or (None if ids[i] else DEFAULT_CLASS), ids[i] or None) for n, i in pairs]
    ordered = sorted(set(own), key=lambda each: (str(each).casefold(), str(each), each.id or ""))
    numbers = {category: place for place, category in enumerate(ordered)}
    is_coco = "class_id" in places and heading(columns.titles[places["class_id"]]) == "categoryid"
    classes = Classes(tuple(ordered), numbering="coco" if is_coco else None)
    return classes, np.array([numbers[each] for each in own], np.int64)[codes]


def _whole(cells: list[str]) -> list[str]:
    """Class numbers that came from a tensor are written 0.0, 1.0 and so on."""
    numbers = [cell for cell in cells if not math.isnan(as_number(cell))]
    if not all(re.fullmatch(r"\d+[.,]0+", cell) for cell in numbers):
        return cells
    return [re.sub(r"^(\d+)[.,]0+$", r"\1", cell) for cell in cells]


def _describe(columns: Columns, source: Source, format: str, skipped: list[int]) -> ParseReport:
    file, places = columns.body.file, columns.places
    used = {name: name if columns.assumed else columns.titles[places[name]] for name in columns.order}
    unused = [columns.titles[place] for place in columns.unused()]
    understood = source.read_as(format + " without a header" * columns.assumed, used, unused)
    if lines := [str(columns.body.lines[row]) for row in skipped]:
        understood |= ParseReport(notes=(f"{file}: skipped as a title, a note or totals: line {some_of(lines)}.",))
    unknown = [title for title in unused if heading(title) not in MEANINGS]
    if unknown and not places.keys() & {"class", "class_id"} and not source.columns:
        warning = (
            f"{file} has no class column, so all its boxes are of one class, and {some_of(unknown)} was left out. "
            f"If that holds the class, say so with {source.option('columns')}."
        )
        understood |= ParseReport(warnings=(warning,))
    return understood
