"""Draw how one photo's candidates become its count."""

from pathlib import PurePosixPath

from densedet.errors import InputError, PhotoError
from densedet.inference.loading import open_model
from densedet.inference.runtimes.devices import pick_device
from densedet.media.images import read_header
from densedet.media.pixels import Pixels
from densedet.options.base import Outcome
from densedet.options.models import ExplainJob
from densedet.report.method import method_picture
from densedet.report.overlay import reduced
from densedet.storage.documents import require_free
from densedet.storage.location import Location

PANEL_SIDE = 1000


class Explained(Outcome):
    out: Location
    candidates: int
    count: int
    count_threshold: float


def explain(job: ExplainJob) -> Explained:
    if (kind := PurePosixPath(job.out.uri).suffix.lower()[1:]) not in ("png", "jpg", "jpeg"):
        raise InputError(f"{job.out} is not a picture's name. End --out with .png or .jpg.")
    if not job.photo.is_file():
        raise InputError(f"There is no photo at {job.photo}. Check the path.")
    require_free(job.out, overwrite=job.overwrite)
    model, data = open_model(job.model), job.photo.read_bytes()
    merger = job.merger or model.default_merger
    threshold = model.count_threshold(merger)
    try:
        candidates = (
            model.predictor(model.runtime(pick_device(job.device)))
            .propose(Pixels(data), merger.min_objectness)
            .candidates
        )
        picture = reduced(data, read_header(data).upright, PANEL_SIDE)
    except PhotoError as error:
        raise InputError(f"{job.photo}: {error}.") from None

    candidates = candidates[candidates.objectness > merger.min_objectness]
    counted = merger(candidates).counted(threshold)
    weights = merger.scores(candidates)
    job.out.publish(method_picture(picture, candidates.frame, candidates.boxes, weights, counted.boxes, kind))
    return Explained(out=job.out, candidates=len(candidates), count=len(counted), count_threshold=threshold)
