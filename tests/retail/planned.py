"""Shelves and plans written as text, with a letter for each product."""

import string

import numpy as np

from densedet.boxes import Size, as_boxes
from densedet.formats.retail.planogram import read_planogram
from densedet.retail.assortment import Assortment
from densedet.retail.fusion.sections import link_visit
from densedet.retail.model import ShelfPhoto
from densedet.retail.visits.places import Place
from densedet.storage.location import Location

WIDTH, HEIGHT, PITCH = 50, 80, 200
LETTERS = {"ok": "o", "empty": "e", "wrong_product": "w", "unknown": "u", "not_seen": "-"}


def photo(*shelves, image="a.jpg", margin=120, **place):
    """A capital is a product, a small letter an unknown one that is like its capital, and `?` one that may be any.

    `.` is a gap, `:` a faint one and `_` room where nothing was found. A shelf that starts with `^` is stacked on the
    next.
    """
    boxes, names, row_of, rows, gaps, faint = [], [], [], [], [], []
    for text in shelves:
        row, stacked = len(rows) + 1, text.startswith("^")
        floor = row * PITCH - HEIGHT * stacked
        for at, letter in enumerate(text.removeprefix("^")):
            x = margin + at * WIDTH
            if letter == "." and text[at - 1 : at] == ".":
                gaps[-1] |= {"x2": x + WIDTH, "missing_facings": gaps[-1]["missing_facings"] + 1}
            elif letter == ".":
                box = {"x1": x, "y1": floor - HEIGHT, "x2": x + WIDTH, "y2": floor}
                gaps.append({"row": row, "missing_facings": 1, "confidence": 0.9, "at_row_end": False, **box})
            elif letter == ":":
                faint.append((x, floor - HEIGHT, x + WIDTH, floor))
            elif letter != "_":
                boxes.append((x + 1, floor - HEIGHT, x + WIDTH - 1, floor))
                names.append(letter)
                row_of.append(row)
        if not stacked:
            rows.append({"row": row, "x1": margin, "y1": floor, "x2": margin + len(text) * WIDTH, "y2": floor})
    size = Size(2 * margin + WIDTH * max(len(text.removeprefix("^")) for text in shelves), PITCH * len(rows) + 50)
    return ShelfPhoto(
        image=image,
        content=image,
        place=Place(**place),
        size=size,
        boxes=as_boxes(boxes),
        scores=np.ones(len(boxes)),
        labels=np.zeros(len(boxes), np.int64),
        row_of=np.array(row_of, np.int64),
        rows=rows,
        gaps=gaps,
        assessed=True,
        faint_gaps=as_boxes(faint),
        products=np.array([name if name.isupper() else None for name in names], object),
        rivals=np.fromiter(([name.upper(), *string.ascii_uppercase * (name == "?")] for name in names), object),
    )


def plan(folder, *shelves, **bays):
    rows = [
        f"{bay},{level},{position},{product}"
        for bay, own in (bays or {"": shelves}).items()
        for level, shelf in enumerate(own, 1)
        for position, product in enumerate(shelf, 1)
    ]
    return plan_of(folder, "\n".join(["bay,shelf,position,product", *rows]))


def plan_of(folder, text, name="plan.csv"):
    (folder / name).write_text(text)
    return read_planogram(Location.of(folder / name), None, string.ascii_uppercase)


def tables(planogram, *photos, links=(), catalog=None):
    visit = link_visit(photos[0].place.store, None, photos, links)
    made = Assortment(catalog, planogram)([visit])
    return {name: table.to_pylist() for name, table in made.items()} | {"gaps": visit.gaps}


def statuses(made):
    """A word for each planned shelf, in the plan's order."""
    words = {}
    for row in made["compliance"]:
        words[row["bay"], row["shelf"]] = words.get((row["bay"], row["shelf"]), "") + LETTERS[row["status"]]
    return " ".join(words.values())
