"""Shelves and plans written as text, with a letter for each product."""

import string
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq

from densedet.boxes import Size, as_boxes
from densedet.formats.retail.planogram import read_planogram
from densedet.jobs.audit import audit
from densedet.jobs.products import KnownProducts
from densedet.options.audits import AuditJob
from densedet.retail.fusion.sections import fuse
from densedet.retail.model import GapCandidate, ShelfPhoto, ShelfRow, Survey
from densedet.storage.folders import content_key
from densedet.storage.location import Location
from tests.driving import write_files
from tests.made_up import GridModel
from tests.pipeline.grids import grid

WIDTH, HEIGHT, PITCH = 50, 80, 200
LETTERS = {"ok": "o", "empty": "e", "wrong_product": "w", "unknown": "u", "not_seen": "-"}


def photo(*shelves, image="a.jpg", margin=120, **place):
    """A capital is a product, a small letter an unknown one that is like its capital, and `?` one that may be any.

    `.` is a gap, `:` a faint one and `_` room where nothing was found. A shelf that starts with `^` is stacked on the
    next. Its `content` stands for its path.
    """
    boxes, names, row_of, rows, gaps, faint = [], [], [], [], [], []
    for text in shelves:
        row, stacked = len(rows) + 1, text.startswith("^")
        floor = row * PITCH - HEIGHT * stacked
        for at, letter in enumerate(text.removeprefix("^")):
            x = margin + at * WIDTH
            if letter == "." and text[at - 1 : at] == ".":
                gaps[-1] = gaps[-1].but(
                    box=(*gaps[-1].box[:2], x + WIDTH, floor), missing_facings=gaps[-1].missing_facings + 1
                )
            elif letter == ".":
                gaps.append(GapCandidate(row, (x, floor - HEIGHT, x + WIDTH, floor), 1, 0.9, False))
            elif letter == ":":
                faint.append((x, floor - HEIGHT, x + WIDTH, floor))
            elif letter != "_":
                boxes.append((x + 1, floor - HEIGHT, x + WIDTH - 1, floor))
                names.append(letter)
                row_of.append(row)
        if not stacked:
            rows.append(ShelfRow(row, 1, 0, None, (margin, floor, margin + len(text) * WIDTH, floor)))
    size = Size(2 * margin + WIDTH * max(len(text.removeprefix("^")) for text in shelves), PITCH * len(rows) + 50)
    return ShelfPhoto(
        content=image,
        **place,
        size=size,
        boxes=as_boxes(boxes),
        scores=np.ones(len(boxes)),
        labels=np.zeros(len(boxes), np.int64),
        row_of=np.array(row_of, np.int64),
        survey=Survey(rows=tuple(rows), gaps=tuple(gaps), faint_gaps=tuple(faint)),
        product_scores=np.ones(len(boxes)),
        detection=np.arange(len(boxes)),
        decided=np.full(len(boxes), None),
        products=np.array([name if name.isupper() else None for name in names], object),
        rivals=[[name.upper(), *string.ascii_uppercase * (name == "?")] for name in names],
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


def tables(planogram, *photos, links=(), **options):
    """Those of an audit whose visits' photos are these, with these sure links."""
    files = {photo.content: grid(number, (40, 30)) for number, photo in enumerate(photos)}
    keys = {name: content_key(data) for name, data in files.items()}
    given = {keys[photo.content]: replace(photo, content=keys[photo.content]) for photo in photos}
    sure = [(replace(link, first=keys[link.first], second=keys[link.second]), True) for link in links]
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple("densedet.jobs.audit", open_model=lambda _: GridModel(), write_report=mock.DEFAULT),
        mock.patch.object(KnownProducts, "read", return_value=KnownProducts(None, planogram, None, True)),
        mock.patch(
            "densedet.auditing.fuse.fuse", lambda date, own, *_: fuse(date, [given[each.content] for each in own], sure)
        ),
    ):
        audit(AuditJob(images=write_files(Path(folder, "photos"), files), out=f"{folder}/out", workers=0, **options))
        return {file.stem: pq.read_table(file).to_pylist() for file in Path(folder).glob("out/*.parquet")}


def statuses(made):
    """A word for each planned shelf, in the plan's order."""
    words = {}
    for row in made["compliance"]:
        words[row["bay"], row["shelf"]] = words.get((row["bay"], row["shelf"]), "") + LETTERS[row["status"]]
    return " ".join(words.values())
