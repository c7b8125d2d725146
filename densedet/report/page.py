"""report.html: one file that needs no network, of bounded size whatever the run's."""

import base64
from dataclasses import dataclass

import jinja2

from densedet import __version__
from densedet.data.images import encode_jpeg
from densedet.data.sets import PhotoSet
from densedet.errors import PhotoError
from densedet.metrics.names import NAMES
from densedet.report import overlay, plots
from densedet.runs.folder import Run
from densedet.runs.reducer import Counts, Example, Reduction, scored_classes
from densedet.runs.summary import Summary

PICTURE_SIDE = 1200
LISTED_FAILURES = 200

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("densedet.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["embed"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
_TEMPLATES.filters["number"] = "{:,}".format


@dataclass(frozen=True)
class _Picture:
    name: str
    counts: Counts
    jpeg: bytes
    boxes: dict[str, int]
    """How many of each colour."""


def write_report(run: Run, summary: Summary, reduction: Reduction, photos: PhotoSet) -> None:
    pictures = (_picture(run, summary, example, photos) for example in reduction.examples)
    page = _TEMPLATES.get_template("report.html").render(
        version=__version__,
        spec=run.spec,
        attempt=run.attempt(),
        summary=summary,
        names=NAMES,
        failures=list(summary.failures.items())[:LISTED_FAILURES],
        curves=summary.metrics.ap is not None and plots.precision_recall(reduction.scores.precision[:, 0]),
        scatter=run.spec.set.labelled and reduction.counts and plots.counts_against_truth(reduction.counts),
        pictures=[picture for picture in pictures if picture],
        colours=overlay,
    )
    run.report.publish(page.encode())


def _picture(run: Run, summary: Summary, example: Example, photos: PhotoSet) -> _Picture | None:
    photo = example.result.photo
    try:
        picture = overlay.reduced(photos.sample_at(example.position).data, photo.size, PICTURE_SIDE)
    except (PhotoError, OSError, ValueError):  # the set was damaged after the run; the figures still stand
        return None
    counted, targets = example.result.detections.counted(summary.protocol.count_threshold), photo.targets
    if targets is not None and (classes := scored_classes(run.spec, summary.protocol)):
        counted, targets = classes.apply(counted, targets)
    outcomes = overlay.by_outcome(counted, targets)
    for colour, boxes in outcomes.items():
        overlay.draw_boxes(picture, boxes, photo.size, colour)
    sizes = {colour: len(boxes) for colour, boxes in outcomes.items()}
    return _Picture(photo.id, example.counts, encode_jpeg(picture, 80), sizes)
