"""An audit's report.html, and its overlays."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from densedet.audits.tally import LISTED, Notable, Tally
from densedet.boxes import Size, as_boxes, rescaled
from densedet.report import gallery, overlay
from densedet.report.page import TEMPLATES
from densedet.retail.survey import GapCandidate
from densedet.runs.results import PhotoResult
from densedet.runs.spec import Attempt
from densedet.storage.images import encode_jpeg
from densedet.storage.sets import PhotoSet

OVERLAYS, CROPS_PER_PHOTO, CROP_SIDE = 6, 2, 260


@dataclass(frozen=True)
class _Shown:
    photo: Notable
    jpeg: bytes
    gap: GapCandidate | None = None


def render_audit(
    found: Tally, photos: PhotoSet, attempt: Attempt | None, threshold: float, unmatched: list[str]
) -> bytes:
    overlays: list[_Shown] = []
    crops: list[_Shown] = []
    for notable in found.emptiest:
        result = notable.result
        picture = gallery.canvas(photos, -notable.earliness, result.photo.size, 2 * gallery.SIDE)
        gaps = result.survey.gaps[:CROPS_PER_PHOTO] if result.survey else ()
        crops += [_Shown(notable, _crop(picture, result.photo.size, gap), gap) for gap in gaps]
        if len(overlays) < OVERLAYS:
            picture.thumbnail((gallery.SIDE, gallery.SIDE))
            overlays.append(_Shown(notable, gallery.bounded_jpeg(draw_survey(picture, result, threshold))))
    crops.sort(key=lambda shown: -shown.gap.confidence if shown.gap else 0)
    values = {"attempt": attempt, "threshold": threshold, "unmatched": unmatched, "listed": LISTED}
    return TEMPLATES.get_template("audit.html").render(found=found, overlays=overlays, crops=crops, **values).encode()


def draw_survey(picture: Image.Image, result: PhotoResult, threshold: float) -> Image.Image:
    """Facings, shelf edges and gap candidates."""
    size, width = result.photo.size, max(round(max(picture.size) / 900), 1)
    overlay.draw_boxes(picture, result.detections.counted(threshold).boxes, size, overlay.HIT, width)
    if result.survey:
        for line in rescaled(as_boxes([row.line for row in result.survey.rows]), size, Size(*picture.size)).tolist():
            ImageDraw.Draw(picture).line(line, overlay.MISSED, 3 * width)
        overlay.draw_boxes(picture, as_boxes([gap.box for gap in result.survey.gaps]), size, overlay.FALSE, 4 * width)
    return picture


def _crop(picture: Image.Image, frame: Size, gap: GapCandidate) -> bytes:
    """A square about the gap, with enough of its neighbours to judge it by."""
    box = rescaled(np.array(gap.box), frame, Size(*picture.size))
    side = min(2.2 * (box[2:] - box[:2]).max(), *picture.size)
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, np.subtract(picture.size, side))
    crop = picture.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR, (*corner, *(corner + side - 1e-6)))
    ImageDraw.Draw(crop).rectangle(
        ((box - np.tile(corner, 2)) * CROP_SIDE / side).tolist(), outline=overlay.FALSE, width=3
    )
    return encode_jpeg(crop, 80)
