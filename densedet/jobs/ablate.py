"""The paper's ablation: each score with each merger, on the same candidates."""

from collections.abc import Iterator

from densedet.inference.loading import BUNDLED_NAME, open_model
from densedet.jobs.trial import Row, Trial, TrialJob
from densedet.merge import MERGERS, AnyMerger, Em
from densedet.options.base import Outcome
from densedet.progress import track
from densedet.storage.documents import write_document
from densedet.storage.location import Location

SCORES = {"objectness": 0.0, "Soft-IoU": 1.0, "both": Em().soft_iou_share}
EM_VARIANTS: dict[str, dict[str, float]] = {
    "em without box averaging": {"sharpness": 200.0},
    "em with an EM round": {"rounds": 1},
    "em without support rescoring": {"half_support": 0.0},
    "em without the cover penalty": {"cover_penalty": 0.0},
}


class AblateJob(TrialJob):
    model: str = BUNDLED_NAME


class Ablated(Outcome):
    format_version: int = 1
    out: Location
    photos: int
    rows: list[Row]


def ablate(job: AblateJob) -> Ablated:
    job.claim_out(Ablated)
    trial = Trial(job, open_model(job.model))
    methods = {name: trial.tuned(merger) for name, merger in track(_pairs(), "Tuning", len(SCORES) * len(MERGERS))}
    methods |= {name: methods["em, both"].model_copy(update=change) for name, change in EM_VARIANTS.items()}
    rows, photos = trial.rows(methods)
    outcome = Ablated(out=job.out, photos=photos, rows=rows)
    write_document(job.out, outcome)
    return outcome


def _pairs() -> Iterator[tuple[str, AnyMerger]]:
    for name, merger in MERGERS.items():
        for score, share in SCORES.items():
            yield f"{name}, {score}", merger.model_copy(update={"soft_iou_share": share})
