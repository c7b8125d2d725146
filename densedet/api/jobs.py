"""The commands as calls. A keyword is the command's option, with underscores."""

import os
import tempfile
from typing import Any, TypeVar

from densedet.api.inputs import Path, as_input_errors, location
from densedet.api.results import Result, RunResult
from densedet.jobs import registry
from densedet.pipeline.host import borrowing_process

Kind = TypeVar("Kind", bound=Result)


def evaluate(images: Path, labels: Path | None = None, *, out: Path | None = None, **options: Any) -> RunResult:
    """Run a model over photos and score it, as `densedet eval` does.

    Args:
        images: A folder tree, an s3:// prefix or a set.
        labels: Their labels, in any format that is read. A set has its own.
        out: The run to write or bring up to date. By default, a temporary folder that lasts as long as the result.
        options: Such as `model="shop.safetensors"`, `max_detections=300` or `class_agnostic=True`.

    Returns:
        The keys of `--json` as attributes, such as `metrics.ap`, and tables such as `photos` and `errors`.

    Example:
        >>> run = densedet.evaluate("photos", "labels.csv")
        >>> run.metrics.ap50 > 0.5, run.to_arrow("photos").num_rows == run.images.scored
        (True, True)
    """
    return _run("eval", out, {"set": images, "labels": labels, **options})


def score(labels: Path, predictions: Path, *, out: Path | None = None, **options: Any) -> RunResult:
    """Score anyone's predictions, as `densedet score` does. The arguments and the result are as in `evaluate`."""
    return _run("score", out, {"labels": labels, "predictions": predictions, **options})


def audit(images: Path, *, out: Path | None = None, **options: Any) -> RunResult:
    """Count facings and find gaps, as `densedet audit` does.

    Args:
        images: A folder tree, an s3:// prefix or a set.
        out: The audit to write or bring up to date. By default, a temporary folder that lasts as long as the result.
        options: Such as `pattern="{store}/{date}/*"`, `catalog="products"` or `planogram="plan.xlsx"`.

    Returns:
        The keys of `--json` as attributes, such as `facings`, and the audit's tables.

    Example:
        >>> shelves = densedet.audit("photos")
        >>> shelves.facings > 50, "gaps" in shelves.tables
        (True, True)
    """
    return _run("audit", out, {"images": images, **options})


def catalog(images: Path, labels: Path | None = None, *, out: Path | None = None, **options: Any) -> Result:
    """Make a catalogue of products, as `densedet catalog` does.

    Args:
        images: Shelf photos, a set, or a folder of pack shots.
        labels: Boxes whose classes are products. Without them, like facings are grouped for you to name.
        out: The new catalogue. Without it, `images` is one to check.
        options: Such as `references=5`.

    Returns:
        The keys of `--json` as attributes.
    """
    return _finished(
        Result("catalog", _perform("catalog", {"images": images, "labels": labels, "out": out, **options}))
    )


def train(images: Path, labels: Path | None = None, *, out: Path, **options: Any) -> Result:
    """Train a detector, as `densedet train` does.

    Args:
        images: A folder tree or a set.
        labels: Their labels, in any format that is read. A set has its own. With `init`, photos need none.
        out: The model file to write, for `load_model`.
        options: Such as `init="bundled"`, `minutes=3` or `val="held-out-set"`.

    Returns:
        The keys of `--json` as attributes, such as `after.one_class.ap`. A notebook shows the curves.
    """
    return _finished(Result("train", _perform("train", {"set": images, "labels": labels, "out": out, **options})))


def _run(name: str, out: Path | None, options: dict[str, Any]) -> RunResult:
    scratch = tempfile.TemporaryDirectory(prefix="densedet-") if out is None else None
    folder = location(scratch.name if scratch else out or "")
    return _finished(RunResult(name, _perform(name, options | {"out": folder}), folder.absolute(), scratch))


def _finished(result: Kind) -> Kind:
    """Where the command would exit with an error although it has results, the error carries them."""
    if failure := result._outcome.failure():
        failure.result = result  # type: ignore[attr-defined]
        raise failure
    return result


def _perform(name: str, options: dict[str, Any]) -> Any:
    given = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in options.items()
        if value is not None
    }
    with as_input_errors(), borrowing_process({}):  # cv2 and torch set variables as they are imported
        return registry.perform(name, registry.prepare(name, given))
