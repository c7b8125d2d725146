"""An audit's `overlays` folder, which follows its photos."""

import hashlib
import os
import re
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from densedet.auditing.identify import Identify
from densedet.auditing.survey import SurveyShelves, survey_of
from densedet.boxes import Size, as_boxes, rescaled
from densedet.errors import InputError, PhotoError
from densedet.media.images import decode, encode_jpeg
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.pipeline.stage import FrameStage
from densedet.progress import bar, say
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
    """What each overlay shows, if it exists: its photo's content, and the fingerprints of its survey and names."""


def update_overlays(run: Run, ids: Sequence[str], threshold: float, *, draw: bool) -> None:
    """Remove the overlays that are out of date and, with `draw`, make those that are missing."""
    folder, index = run.folder / OVERLAYS, run.folder / STORE / "overlays.json"
    if not draw and not index.is_file():
        return
    try:
        earlier = read_document(_Index, index).drawn
    except (InputError, FileNotFoundError):
        earlier = {}
    terms = " ".join(run.attempt.stages[stage.name].fingerprint for stage in _drawn_stages(run))
    names = list(map(overlay_name, ids))
    wanted = {name: f"{key} {terms}" for name, key in zip(names, run.contents(), strict=True) if key}
    present = {file.path for file in folder.walk()} if folder.is_dir() else set()
    stale = {name for name in present if earlier.get(name) != wanted.get(name)}
    for name in stale:
        (folder / name).remove()
    folder.remove_empty_folders()
    write_document(index, _Index(drawn=wanted))
    if draw:
        current = present - stale
        _draw(run, {position for position, name in enumerate(names) if name not in current}, threshold)


def overlay_name(photo: str) -> str:
    """The photo's whole path and `.jpg`, so that a.png and a.jpg do not collide. A hash ends an overlong name."""
    folder, slash, name = re.sub("(?<![^/])/", "%2F", photo).rpartition("/")  # an S3 key may have empty parts
    if len(encoded := os.fsencode(name)) + len(".jpg") > NAME_BYTES:
        name = f"{encoded[: NAME_BYTES - 21].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return f"{folder}{slash}{name}.jpg"


def _drawn_stages(run: Run) -> list[type[FrameStage]]:
    return [SurveyShelves, Identify] if Identify.name in run.attempt.stages else [SurveyShelves]


def _draw(run: Run, positions: set[int], threshold: float) -> None:
    def write(result: PhotoResult) -> None:
        try:
            picture = draw_survey(decode(run.read_photo(result)), result, threshold, run.spec.model.classes)
            (run.folder / OVERLAYS / overlay_name(result.row["id"])).publish(encode_jpeg(picture, 85))
        except PhotoError as error:
            say(f"No overlay for {result.row['id']}: {error}.")
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            say(f"No overlay for {result.row['id']}: a file and a folder would have one name.")

    with bar("Drawing overlays", len(positions)) as progress:
        for chunk in run.chunks([Detect, *_drawn_stages(run)]):
            if positions.isdisjoint(range(chunk.first, chunk.first + chunk.photos)):
                continue
            results = [result for result in chunk.read() if result.position in positions and not result.row["error"]]
            largest = max((result.row["width"] * result.row["height"] for result in results), default=1)
            for _ in map_on_cores(write, results, PIXELS_AT_ONCE // largest):
                progress.advance()


def draw_survey(picture: Image.Image, result: PhotoResult, threshold: float, classes: Sequence[str]) -> Image.Image:
    """Facings with any names, gaps, and shelf edges with each row's number and count."""
    size, width = result.photo.size, max(round(max(picture.size) / 900), 1)
    counted = result.detections.counted(threshold)
    names = result.row.get("product", [classes[label] for label in counted.labels] if len(classes) > 1 else None)
    draw_named(picture, counted.boxes, size, None if names is None else [name or "?" for name in names])
    draw, survey = ImageDraw.Draw(picture), survey_of(result.row)
    edges = rescaled(as_boxes([row.line for row in survey.rows]), size, Size(*picture.size)).tolist()
    for edge in edges:
        draw.line(edge, overlay.MISSED, 3 * width)
    overlay.draw_boxes(picture, as_boxes([gap.box for gap in survey.gaps]), size, overlay.FALSE, 4 * width)
    font = ImageFont.load_default(15 * width)
    for row, (x, y, _, _) in zip(survey.rows, edges, strict=True):
        text, corner = f" Row {row.row}: {row.facings} ", (max(x, 0), min(max(y, 0), picture.height - 20 * width))
        draw.rectangle((*corner, corner[0] + font.getlength(text), corner[1] + 19 * width), overlay.MISSED)
        draw.text(corner, text, "black", font)
    return picture
