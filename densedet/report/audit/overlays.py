"""An audit's `overlays` folder, which follows its photos."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from densedet.analytics.shown import Shown, shown_photos
from densedet.boxes import Floats, Size, boxes_in, rescaled
from densedet.errors import InputError, PhotoError
from densedet.media.images import decode, encode_jpeg
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.progress import say, track
from densedet.report import overlay
from densedet.report.named_boxes import draw_named
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import OVERLAYS, STORE
from densedet.threads import map_on_cores

NAME_BYTES = 255
PIXELS_AT_ONCE = 64_000_000
"""Bounds the memory: a pixel takes about 10 bytes while its photo is decoded, turned and drawn."""


class _Index(Settings):
    format_version: int = 2
    drawn: dict[str, str]
    """What each overlay shows, if it exists: its photo's content, and a hash of what is drawn on it."""


class _Drawing(NamedTuple):
    """Boxes are in pixels of the upright photo."""

    facings: Floats
    names: list[str] | None
    gaps: Floats
    edges: Floats
    rows: list[str]

    @classmethod
    def of(cls, shown: Shown, *, named: bool) -> "_Drawing":
        names = [name or "?" for name in shown.facings["product"].to_pylist()] if named else None
        rows = [f" Row {row['row']}: {row['facings']} " for row in shown.rows.to_pylist()]
        return cls(boxes_in(shown.facings), names, boxes_in(shown.gaps), boxes_in(shown.rows), rows)

    def digest(self) -> str:
        cells = [each.tolist() if isinstance(each, np.ndarray) else each for each in self]
        return hashlib.sha256(repr(cells).encode()).hexdigest()[:16]


def update_overlays(run: Run, *, named: bool, draw: bool) -> None:
    """Remove the overlays that are out of date and, with `draw`, make those that are missing."""
    folder, index = run.folder / OVERLAYS, run.folder / STORE / "overlays.json"
    if not draw and not index.is_file():
        return
    try:
        earlier = read_document(_Index, index).drawn
    except (InputError, FileNotFoundError):
        earlier = {}

    def drawings() -> Iterator[tuple[str, PhotoResult, _Drawing]]:
        for result, shown in shown_photos(run):
            if shown:
                yield overlay_name(result.row["id"]), result, _Drawing.of(shown, named=named)

    wanted, largest, frame = {}, 1, "-unrotated" * run.attempt.ignore_exif_rotation
    for name, result, drawing in drawings():
        wanted[name] = f"{result.row['content']}{frame} {drawing.digest()}"
        largest = max(largest, result.row["width"] * result.row["height"])
    present = {file.path for file in folder.walk()} if folder.is_dir() else set()
    stale = {name for name in present if earlier.get(name) != wanted.get(name)}
    for name in stale:
        (folder / name).remove()
    folder.remove_empty_folders()
    write_document(index, _Index(drawn=wanted))
    if draw and (missing := wanted.keys() - (present - stale)):
        each = (own for own in drawings() if own[0] in missing)
        done = map_on_cores(lambda own: _write(run, *own), each, PIXELS_AT_ONCE // largest)
        list(track(done, "Drawing overlays", len(missing)))


def overlay_name(photo: str) -> str:
    """The photo's whole path and `.jpg`, so that a.png and a.jpg do not collide. A hash ends an overlong name."""
    folder, slash, name = re.sub("(?<![^/])/", "%2F", photo).rpartition("/")  # an S3 key may have empty parts
    if len(encoded := os.fsencode(name)) + len(".jpg") > NAME_BYTES:
        name = f"{encoded[: NAME_BYTES - 21].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return f"{folder}{slash}{name}.jpg"


def _write(run: Run, name: str, result: PhotoResult, drawing: _Drawing) -> None:
    try:
        picture = _drawn(decode(run.read_photo(result)), result.photo.size, drawing)
        (run.folder / OVERLAYS / name).publish(encode_jpeg(picture, 85))
    except PhotoError as error:
        say(f"No overlay for {result.row['id']}: {error}.")
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        say(f"No overlay for {result.row['id']}: a file and a folder would have one name.")


def _drawn(picture: Image.Image, size: Size, drawing: _Drawing) -> Image.Image:
    """With facings and any names, gaps, and shelf edges with each row's number and count."""
    draw_named(picture, drawing.facings, size, drawing.names)
    draw, width = ImageDraw.Draw(picture), max(round(max(picture.size) / 900), 1)
    edges = rescaled(drawing.edges, size, Size(*picture.size)).tolist()
    for edge in edges:
        draw.line(edge, overlay.MISSED, 3 * width)
    overlay.draw_boxes(picture, drawing.gaps, size, overlay.FALSE, 4 * width)
    font = ImageFont.load_default(15 * width)
    for text, (x, y, _, _) in zip(drawing.rows, edges, strict=True):
        corner = max(x, 0), min(max(y, 0), picture.height - 20 * width)
        draw.rectangle((*corner, corner[0] + font.getlength(text), corner[1] + 19 * width), overlay.MISSED)
        draw.text(corner, text, "black", font)
    return picture
