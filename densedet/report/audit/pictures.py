"""The pictures of an audit's report: a preview of every photo beside it, and as many inside it as a mail can carry."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from densedet.analytics.tables import AuditTables
from densedet.boxes import CORNERS, Size, rescaled
from densedet.errors import PhotoError
from densedet.formats.retail.catalog import Catalog
from densedet.media.images import decode, encode_jpeg, read_header
from densedet.pipeline import previews
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row
from densedet.progress import track
from densedet.report import overlay
from densedet.report.sound_pictures import keep_sound
from densedet.storage.folders import REPORT_FILES
from densedet.threads import in_threads, map_on_cores

EMBEDDED_BYTES = 6_500_000
"""Base64 adds a third, and a mail another."""
_MOST_EMBEDDED = 500
_CROP_SIDE = 240
_THUMBNAILS = 200


class Embedded(NamedTuple):
    pictures: dict[str, bytes]
    """By their previews' names."""
    is_all: bool
    """Whether these are all the previews, at their full size."""


class Previews:
    def __init__(self, run: Run, tables: AuditTables) -> None:
        self._run, self._tables, self._folder = run, tables, run.folder / previews.FOLDER
        ending = previews.preview_name("", run.attempt.ignore_exif_rotation)
        tables.define(f"CREATE MACRO preview(content) AS left(content, {previews.NAME_DIGITS}) || '{ending}'")

    @cached_property
    def names(self) -> list[str | None]:
        """By the photos' numbers. One that is not counted has none."""
        return self._tables.column("SELECT picture FROM shown_photos ORDER BY photo")

    def update(self) -> None:
        """Remove those of photos that are gone, and make those that are missing or damaged."""
        numbers = {name: number for number, name in enumerate(self.names) if name}
        sound = keep_sound(self._folder, numbers)
        missing = [number for name, number in numbers.items() if name not in sound]
        if missing:
            list(track(map_on_cores(self._make, missing, min(len(missing), 2)), "Making pictures", len(missing)))
            keep_sound(self._folder, numbers)

    def embedded(self, first: pa.Table) -> Embedded:
        """Those of the `first` gaps at full size. If not all the others fit, they are halved, the most needed first."""
        full = dict(self._read(_photos_of(first), EMBEDDED_BYTES // 2))
        room = EMBEDDED_BYTES - sum(map(len, full.values()))
        wanted = [number for number in self._by_need() if self.names[number] not in full]
        others = dict(self._read(wanted[:_MOST_EMBEDDED], 4 * room))
        if len(others) == len({self.names[number] for number in wanted}) and sum(map(len, others.values())) <= room:
            return Embedded(full | others, is_all=True)
        for name, data in zip(others, map_on_cores(_halved, others.values(), len(others)), strict=True):
            if (room := room - len(data)) < 0:
                break
            full[name] = data
        return Embedded(full, is_all=False)

    def _by_need(self) -> list[int]:
        """Each store's first gap to refill, then each one's second, and so on; then the photos without gaps."""
        needed = "SELECT photo, before_photo FROM shown_places WHERE is_due AND visit < ?"
        gaps = self._tables.table(f"{needed} ORDER BY rank, visit LIMIT ?", _MOST_EMBEDDED, 20 * _MOST_EMBEDDED)
        numbers = dict.fromkeys([*_photos_of(gaps), *range(len(self.names))])
        return [number for number in numbers if self.names[number]]

    def _read(self, numbers: Iterable[int], limit: int) -> Iterator[tuple[str, bytes]]:
        """Until `limit` bytes are reached."""

        def read(number: int) -> tuple[str, bytes]:
            name = str(self.names[number])
            try:
                return name, (self._folder / name).read_bytes()
            except FileNotFoundError:
                return name, b""

        for name, data in in_threads(read, numbers):
            if (limit := limit - len(data)) < 0:
                return
            if data:
                yield name, data

    def _make(self, number: int) -> None:
        photo = self._tables.row(
            "FROM shown_photos JOIN (SELECT image, content FROM files) USING (image) WHERE photo = ?", number
        )
        result = PhotoResult(photo["_photo"], {"id": photo["image"], "content": photo["content"]})
        size = Size(photo["width"], photo["height"])
        with suppress(PhotoError):  # the page then draws its boxes on a blank
            preview = previews.preview_of(self._run.read_photo(result), size)
            (self._folder / str(self.names[number])).publish(preview)


def thumbnails(run: Run, catalog: Catalog | None, products: pa.Table | None) -> dict[str, bytes]:
    """Pictures of the products that are missing most, then of the commonest. The run keeps them for next time."""
    folder, files = run.folder / REPORT_FILES / "products", {}
    if catalog and products:
        names = products.sort_by([("missing_facings", "descending")])["product"].to_pylist()
        pictured = [each for name in names if (each := catalog.products.get(name)) and each.pictures]
        for product in pictured[:_THUMBNAILS]:
            stamp = f"{product.pictures[0]} {catalog.stamps.get(product.pictures[0])}"
            files[product.name] = f"{hashlib.sha256(stamp.encode()).hexdigest()[:20]}.jpg"
    present = keep_sound(folder, set(files.values()))

    def kept(name: str) -> bytes:
        if files[name] in present:
            return (folder / files[name]).read_bytes()
        if not (picture := catalog and catalog.thumbnail(name)):
            return b""
        (folder / files[name]).publish(jpeg := encode_jpeg(picture, 75))
        return jpeg

    jpegs = dict(zip(files, map_on_cores(kept, files, min(len(files), 4)), strict=True))
    keep_sound(folder, set(files.values()))
    return jpegs


def crop(preview: bytes, gap: Row) -> bytes:
    """A square about a gap, with enough of its neighbours to judge it by. It is for viewers that run no script."""
    picture = decode(preview)
    box = rescaled(np.array([gap[name] for name in CORNERS]), Size(gap["width"], gap["height"]), Size(*picture.size))
    side = min(max(2.2 * (box[2:] - box[:2]).max(), 1), *picture.size)
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, np.subtract(picture.size, side))
    square = picture.resize((_CROP_SIDE,) * 2, Image.Resampling.BILINEAR, (*corner, *(corner + side - 1e-6)))
    outline = ((box - np.tile(corner, 2)) * _CROP_SIDE / side).tolist()
    ImageDraw.Draw(square).rectangle(outline, outline=overlay.FALSE, width=3)
    return encode_jpeg(square, 70)


def _photos_of(gaps: pa.Table) -> list[int]:
    pairs = zip(gaps["photo"].to_pylist(), gaps["before_photo"].to_pylist(), strict=True)
    return list(dict.fromkeys(number for pair in pairs for number in pair if number is not None))


def _halved(preview: bytes) -> bytes:
    """A JPEG decodes at exactly half its size in a fraction of the time."""
    try:
        width, height = read_header(preview).stored
        return encode_jpeg(decode(preview, Size(max(width // 2, 1), max(height // 2, 1))), previews.QUALITY)
    except PhotoError:
        return b""
