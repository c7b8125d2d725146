"""An audit's report.html."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from densedet.boxes import Floats, Size, as_boxes, rescaled
from densedet.errors import PhotoError
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row, Stage
from densedet.report import gallery, overlay
from densedet.report.page import TEMPLATES
from densedet.retail.tables import CORNERS
from densedet.retail.tally import LISTED, Tally
from densedet.retail.visits import Place
from densedet.storage.folders import STORE
from densedet.storage.images import decode, encode_jpeg
from densedet.threads import map_on_cores

OVERLAYS, CROPS_PER_PHOTO, CROP_SIDE = 6, 2, 260
PICTURE_SIDE = 1500


@dataclass(frozen=True)
class _Shown:
    name: str
    place: Place
    jpeg: bytes
    gap: Row | None = None


def render_audit(
    run: Run, stages: Sequence[Stage], tally: Tally, threshold: float, unmatched: list[str], skipped: Sequence[str]
) -> bytes:
    results = run.results_at([-notable.minus_position for notable in tally.emptiest], stages)

    def pictures_of(rank: int) -> list[_Shown]:
        result, place = results[rank], tally.emptiest[rank].place
        name, picture, gaps = result.row["id"], _kept_picture(run, result), result.row["gaps"][:CROPS_PER_PHOTO]
        shown = [_Shown(name, place, _crop(picture, result.photo.size, gap), gap) for gap in gaps]
        if rank < OVERLAYS:
            picture.thumbnail((gallery.SIDE, gallery.SIDE), Image.Resampling.BILINEAR)
            shown.append(_Shown(name, place, gallery.bounded_jpeg(draw_survey(picture, result, threshold))))
        return shown

    shown = [each for own in map_on_cores(pictures_of, range(len(results)), min(len(results), 2)) for each in own]
    _forget_pictures(run, keep=results)
    page = TEMPLATES.get_template("audit.html").render(
        tally=tally,
        overlays=[each for each in shown if not each.gap],
        crops=sorted((each for each in shown if each.gap), key=lambda each: -(each.gap or {})["confidence"]),
        attempt=run.attempt,
        threshold=threshold,
        unmatched=unmatched,
        skipped=skipped,
        listed=LISTED,
    )
    return page.encode()


def _kept_picture(run: Run, result: PhotoResult) -> Image.Image:
    """The store keeps a reduced copy of each photo in the report, so that the next command need not read it."""
    file = run.folder / STORE / "pictures" / _picture_name(run, result)
    try:
        return decode(file.read_bytes())
    except (FileNotFoundError, PhotoError):
        pass
    try:
        picture = overlay.reduced(run.read_photo(result), result.photo.size, PICTURE_SIDE)
    except PhotoError:
        return gallery.blank(result.photo.size)
    file.publish(encode_jpeg(picture, 90))
    return picture


def _forget_pictures(run: Run, keep: Sequence[PhotoResult]) -> None:
    folder = run.folder / STORE / "pictures"
    for name in set(folder.names()) - {_picture_name(run, result) for result in keep}:
        (folder / name).remove()


def _picture_name(run: Run, result: PhotoResult) -> str:
    return f"{result.row['content']}{'-unrotated' * run.attempt.ignore_exif_rotation}.jpg"


def _corners(members: Sequence[Row]) -> Floats:
    return as_boxes([[member[corner] for corner in CORNERS] for member in members])


def draw_survey(picture: Image.Image, result: PhotoResult, threshold: float) -> Image.Image:
    """Facings, shelf edges and gap candidates."""
    size, width = result.photo.size, max(round(max(picture.size) / 900), 1)
    overlay.draw_boxes(picture, result.detections.counted(threshold).boxes, size, overlay.HIT, width)
    for line in rescaled(_corners(result.row["rows"]), size, Size(*picture.size)).tolist():
        ImageDraw.Draw(picture).line(line, overlay.MISSED, 3 * width)
    overlay.draw_boxes(picture, _corners(result.row["gaps"]), size, overlay.FALSE, 4 * width)
    return picture


def _crop(picture: Image.Image, frame: Size, gap: Row) -> bytes:
    """A square about the gap, with enough of its neighbours to judge it by."""
    box = rescaled(_corners([gap])[0], frame, Size(*picture.size))
    side = min(2.2 * (box[2:] - box[:2]).max(), *picture.size)
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, np.subtract(picture.size, side))
    crop = picture.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR, (*corner, *(corner + side - 1e-6)))
    ImageDraw.Draw(crop).rectangle(
        ((box - np.tile(corner, 2)) * CROP_SIDE / side).tolist(), outline=overlay.FALSE, width=3
    )
    return encode_jpeg(crop, 80)
