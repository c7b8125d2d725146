"""Any one photo of a finished run, drawn on request."""

from PIL import Image

from densedet.analytics.shown import shown_photos
from densedet.boxes import boxes_in
from densedet.errors import InputError, PhotoError
from densedet.pipeline.reducing import scored_classes
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.report import overlay
from densedet.report.named_boxes import draw_named
from densedet.report.scores.gallery import blank, by_outcome


def find_photo(run: Run, image: str | int) -> PhotoResult:
    """By its name, or its position in the run."""
    names = [photo.id for chunk in run.chunks() for photo in chunk.only(()).read().photos()]
    if image not in (names if isinstance(image, str) else range(len(names))):
        raise InputError(f"The run has no photo {image!r}. It has {len(names):,}, such as {names[0]!r}.")
    [result] = run.results_at([names.index(image) if isinstance(image, str) else image])
    if error := result.photo.error:
        raise PhotoError(f"{result.photo.id} failed: {error}")
    if not all(result.photo.size):
        raise PhotoError(f"the size of {result.photo.id} is not known, so its boxes cannot be drawn")
    return result


def draw_scored(run: Run, result: PhotoResult, long_side: int) -> Image.Image:
    """The counted boxes and the missed labels, each in the colour of its outcome."""
    protocol = run.read_summary().protocol
    counted, picture = result.detections.counted(protocol.count_threshold), _picture(run, result, long_side)
    for colour, boxes in by_outcome(counted, result.photo.targets, scored_classes(run, protocol)).items():
        overlay.draw_boxes(picture, boxes, result.photo.size, colour)
    return picture


def draw_audited(run: Run, result: PhotoResult, long_side: int) -> Image.Image:
    """The facings, with their products where the audit names any, and the gaps."""
    [(_, shown)], picture = shown_photos(run, [result.photo.id]), _picture(run, result, long_side)
    if not shown:
        return picture
    products = shown.facings["product"].to_pylist()
    names = [product or "unknown" for product in products] if any(products) else None
    draw_named(picture, boxes_in(shown.facings), result.photo.size, names)
    overlay.draw_boxes(picture, boxes_in(shown.gaps), result.photo.size, overlay.FALSE, 6)
    return picture


def _picture(run: Run, result: PhotoResult, long_side: int) -> Image.Image:
    try:
        return overlay.reduced(run.read_photo(result), result.photo.size, long_side)
    except PhotoError:
        return blank(result.photo.size)
