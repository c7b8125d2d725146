"""The errors that a report shows one by one. Their number is bounded, and so are the photos that are decoded."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from densedet.boxes import Floats, Ints, Size, rescaled
from densedet.errors import PhotoError
from densedet.evaluation.error_log import ERROR, overlaps_of
from densedet.evaluation.mistakes import KINDS, WRONG_CLASS
from densedet.evaluation.reducer import Reduction
from densedet.media.images import decode
from densedet.pipeline.reducing import Finished
from densedet.pipeline.results import PhotoResult
from densedet.report.scores.gallery import bounded_jpeg
from densedet.report.scores.originals import Original, Originals
from densedet.threads import map_on_cores

CROPS, PHOTOS = 600, 100
SIDE = 160
MAX_BYTES = 5000
"""For each crop."""
_PIXELS, _SHARE, _USUAL_PIXELS = 48e6, 0.015, 8e6
"""Decoded for crops: half a second's worth and a share of the run's. A photo of unknown size is taken as usual."""
_MARGIN, _NEIGHBOURS = 1.35, 30


@dataclass(frozen=True)
class Crop:
    """Boxes are SVG paths in a square of `SIDE` pixels, and empty where there is none."""

    image: str
    kind: str
    predicted: int
    labelled: int
    """Class numbers, or -1."""
    score: float | None
    iou: float | None
    box: str
    true_box: str
    jpeg: bytes | None
    neighbours: str
    """The labels around it, which stand in for a photo that is not at hand."""


def crops(finished: Finished, originals: Originals) -> list[Crop]:
    """With the highest score first, since a confident error is the most telling."""
    reduction = finished.reduction
    errors = _sample(reduction, decoded=originals.expected)

    def of_photo(result: PhotoResult) -> list[Crop]:
        return _cropped(result, errors[errors["photo"] == result.position], originals)

    results = finished.run.results_at(np.unique(errors["photo"]).tolist())
    every = (crop for own in map_on_cores(of_photo, results, min(len(results), 4)) for crop in own)
    return sorted(every, key=lambda crop: -(crop.score or 0))


def _sample(reduction: Reduction, *, decoded: bool) -> np.ndarray:
    """Up to `CROPS` errors. Every kind and class gets one before any gets many, and the common ones get more."""
    classes = len(reduction.classes)
    totals, richest = _survey(reduction)
    photos = _photos(reduction, totals, richest, decoded=decoded)
    errors = np.concatenate([np.zeros(0, ERROR), *(part[np.isin(part["photo"], photos)] for part in reduction.errors)])
    errors = errors[np.random.default_rng(0).permutation(len(errors))]
    cells = _cells(errors, classes)
    order = np.argsort(cells, kind="stable")
    errors, cells = errors[order], cells[order]
    turns = np.arange(len(cells)) - cells.searchsorted(cells) + 0.5
    return errors[np.argsort(turns / np.sqrt(totals[cells]), kind="stable")[:CROPS]]


def _cells(errors: np.ndarray, classes: int) -> Ints:
    """One number for each kind and class."""
    return errors["kind"].astype(np.int64) * classes + np.where(
        errors["labelled"] < 0, errors["predicted"], errors["labelled"]
    )


def _survey(reduction: Reduction) -> tuple[Ints, Ints]:
    """For each cell, how many errors it has, and the photo that has most of them."""
    classes, photos = len(reduction.classes), len(reduction.ids)
    totals, best = np.zeros((2, len(KINDS) * classes), np.int64)
    for errors in reduction.errors:
        keys, counts = np.unique(_cells(errors, classes) * photos + errors["photo"], return_counts=True)
        np.add.at(totals, keys // photos, counts)
        np.maximum.at(best, keys // photos, counts * photos + keys % photos)
    return totals, best % photos


def _photos(reduction: Reduction, totals: Ints, richest: Ints, *, decoded: bool) -> Ints:
    """The richest photo of each kind's commonest class, then of its next, and so on; then the most mistaken photos."""
    by_kind, lines = totals.reshape(len(KINDS), -1), reduction.lines
    places = np.argsort(np.argsort(-by_kind, kind="stable")) + (np.arange(len(KINDS)) != WRONG_CLASS)[:, None] / 2
    cells = np.argsort(places.ravel(), kind="stable")
    wanted = np.append(richest[cells[totals[cells] > 0]], np.argsort(-lines["mistakes"], kind="stable")[:PHOTOS])
    photos = np.array(list(dict.fromkeys(wanted.tolist()))[:PHOTOS], np.int64)
    if not decoded:
        return photos
    pixels = np.where(lines["pixels"], lines["pixels"], _USUAL_PIXELS)
    affordable = np.cumsum(pixels[photos]).searchsorted(_PIXELS + _SHARE * pixels.sum(), "right")
    return photos[: max(int(affordable), len(KINDS))]


def _cropped(result: PhotoResult, errors: np.ndarray, originals: Originals) -> list[Crop]:
    photo, original = result.photo, originals.absent(result) if originals.knows_sizes else originals.of(result)
    _, size, frame = original
    boxes, true_boxes = (rescaled(errors[side], frame, size) for side in ("box", "true_box"))
    low, high = np.fmin(boxes[:, :2], true_boxes[:, :2]), np.fmax(boxes[:, 2:], true_boxes[:, 2:])
    # A stray box may be of any size, and a window must fit in memory.
    sides = (_MARGIN * (high - low).max(axis=1)).clip(max(size) / 200, _MARGIN * max(size))
    corners = (low + high - sides[:, None]) / 2

    def draw() -> list[bytes] | None:
        return _windows(originals.of(result) if originals.knows_sizes else original, corners, sides)

    jpegs = originals.kept.of(result, corners.tobytes() + sides.tobytes(), draw)
    labels = rescaled(photo.targets.boxes, frame, size) if photo.targets and not jpegs else np.zeros((0, 4))

    crops = []
    for row, (error, iou) in enumerate(zip(errors, overlaps_of(errors).tolist(), strict=True)):
        corner, side = corners[row], sides[row]
        shown = (np.vstack([boxes[row], true_boxes[row], labels]) - np.tile(corner, 2)) * SIDE / side
        inside = ((shown[2:, :2] < SIDE) & (shown[2:, 2:] > 0)).all(axis=1)
        crops.append(
            Crop(
                photo.id,
                KINDS[error["kind"]],
                int(error["predicted"]),
                int(error["labelled"]),
                None if error["predicted"] < 0 else float(error["score"]),
                None if math.isnan(iou) else iou,
                _path(shown[:1]),
                _path(shown[1:2]),
                jpegs[row] if jpegs else None,
                _path(shown[2:][inside][:_NEIGHBOURS]),
            )
        )
    return crops


def _windows(original: Original, corners: Floats, sides: Floats) -> list[bytes] | None:
    """A JPEG of each square, or None where the photo is not at hand."""
    shrink = 2 ** int(np.clip(np.log2(1.3 * np.median(sides) / SIDE), 0, 3))  # as a JPEG can be decoded
    try:
        picture = decode(original.data or b"", Size(*(math.ceil(side / shrink) for side in original.size)))
    except PhotoError:
        return None
    return [_window(picture, corner / shrink, side / shrink) for corner, side in zip(corners, sides, strict=True)]


def _window(picture: Image.Image, corner: Floats, side: float) -> bytes:
    """A square of the picture, black beyond its edge."""
    start, end = corner.clip(0, picture.size), (corner + side).clip(0, picture.size)
    left, top, right, bottom = np.round((np.array([start, end]) - corner) * SIDE / side).astype(int).ravel().tolist()
    window = Image.new("RGB", (SIDE, SIDE))
    if right > left and bottom > top:
        part = picture.resize((right - left, bottom - top), Image.Resampling.BILINEAR, (*start, *end))
        window.paste(part, (left, top))
    return bounded_jpeg(window, MAX_BYTES)


def _path(boxes: Floats) -> str:
    corners = boxes[~np.isnan(boxes[:, 0])].clip(-9, SIDE + 9).tolist()
    return "".join(f"M{x1:.0f} {y1:.0f}H{x2:.0f}V{y2:.0f}H{x1:.0f}z" for x1, y1, x2, y2 in corners)
