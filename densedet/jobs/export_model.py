"""Write a model as one ONNX file, for servers that do not run densedet."""

from densedet.errors import InputError
from densedet.inference.export.standalone import standalone_graph
from densedet.inference.file import Model
from densedet.inference.loading import open_model
from densedet.nets.architecture import FsafSettings, SoftIouSettings
from densedet.options.base import Outcome
from densedet.options.files import ExportJob
from densedet.storage.documents import require_free
from densedet.storage.location import Location


class ExportedModel(Outcome):
    out: Location
    classes: tuple[str, ...]
    count_threshold: float
    precision: str
    bytes: int


def export_model(job: ExportJob) -> ExportedModel:
    if not job.out.uri.lower().endswith(".onnx"):
        raise InputError(f"{job.out} would hold an ONNX model. End its name with .onnx.")
    require_free(job.out, overwrite=job.overwrite)
    if not isinstance(model := open_model(job.run.uri), Model):
        raise InputError(f"{job.run} is another library's detector. Give a model that `densedet train` wrote.")
    if not isinstance(head := model.card.architecture.head, SoftIouSettings | FsafSettings):
        raise InputError(f"The grouping of a {head.name} head has no ONNX form. Train a soft-iou or fsaf detector.")
    if model.card.architecture.has_foundation:
        raise InputError(
            f"{job.run} is built on a foundation model, which runs only in torch and has no ONNX form. Export "
            "`bundled`, or a model trained from it."
        )
    precision = job.precision or "fp32"
    if not (network := model.int8_graph() if precision == "int8" else model.fp32_graph()):
        mend = "Leave out --precision." if precision == "int8" else "Train with another backbone, such as a ResNet."
        raise InputError(f"In ONNX and {precision}, the network of {job.run} fails or gives other results. {mend}")
    threshold = model.count_threshold() if job.count_threshold is None else job.count_threshold
    job.out.publish(data := standalone_graph(network, model.card, float(threshold), precision))
    return ExportedModel(
        out=job.out, classes=model.classes, count_threshold=threshold, precision=precision, bytes=len(data)
    )
