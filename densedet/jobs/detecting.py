"""The start that `eval` and `audit` share: the detect stage of a job, and the records of its run."""

from collections.abc import Sequence
from typing import Literal

from densedet.inference.base import DetectionModel
from densedet.inference.loading import BUNDLED_NAME
from densedet.options.runs import Detecting
from densedet.pipeline.detect import Detect
from densedet.pipeline.records import Attempt, Inputs, ModelIdentity, RunSpec, StageRecord
from densedet.pipeline.sources import Source
from densedet.pipeline.stage import Stage, in_order
from densedet.pipeline.workers import Workers

EARLIER_BUNDLED = (
    "beec46340738e85627de5ba6f6fb85a0023d5d1005e018a896d18adab6b397f2",
    "414020ea36ea0394b38e88cb9ae43980dfe38b4fe04738340bfd898a33717cdd",
)
"""The fingerprints of the weights that were bundled from 0.4.0 on."""


def run_spec(kind: Literal["eval", "audit"], job: Detecting, model: DetectionModel) -> RunSpec:
    identity = ModelIdentity(sha256=model.fingerprint(), classes=model.classes)
    return RunSpec(kind=kind, model=identity, merger=job.merger or model.default_merger, precision=job.precision)


def earlier_models(job: Detecting) -> tuple[str, ...]:
    """The fingerprints that the job's model had before an upgrade, after which the same command must still work."""
    return EARLIER_BUNDLED if job.model == BUNDLED_NAME else ()


def detect_stage(job: Detecting, model: DetectionModel, spec: RunSpec, workers: Workers) -> Detect:
    return Detect(
        model=model,
        weights=spec.model.sha256,
        runtime=model.runtime(workers.device, job.precision),
        merger=job.merger or model.default_merger,
    )


def attempt_of(job: Detecting, source: Source, stages: Sequence[Stage]) -> Attempt:
    stages = in_order(stages)
    [detect] = (stage for stage in stages if isinstance(stage, Detect))
    # Every stage sees other pixels when the rotation is ignored.
    frame = "-unrotated" if job.ignore_exif_rotation else ""
    return Attempt(
        source=source.location.absolute(),
        model=job.model,
        inputs=Inputs(
            photos=source.photos,
            shards=source.shards,
            classes=source.classes,
            labelled=source.labelled,
            generated=source.generated,
        ),
        ignore_exif_rotation=job.ignore_exif_rotation,
        runtime=detect.runtime.model_dump(),
        stages={
            each.name: StageRecord(version=each.version, fingerprint=each.fingerprint() + frame) for each in stages
        },
    )
