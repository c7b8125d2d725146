"""Loading a model, and predicting with it in this process."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from PIL import Image
from pydantic import TypeAdapter

from densedet.api.inputs import Path, Photo, as_input_errors, encoded, location
from densedet.api.predictions import Prediction, Predictions
from densedet.errors import PhotoError, some_of
from densedet.inference.base import BasePredictor, DetectionModel, in_photo
from densedet.inference.loading import open_model
from densedet.inference.runtimes.devices import DeviceName, Precision, Runtime, pick_device
from densedet.media.pixels import Pixels
from densedet.merge import AnyMerger, Merger
from densedet.pipeline.host import borrowing_process
from densedet.storage.folders import list_photos
from densedet.storage.location import Location
from densedet.threads import cores, in_pool

if TYPE_CHECKING:
    from densedet.recognition.references import References

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class LoadedModel:
    """What `load_model` returns. Threads may share one."""

    classes: tuple[str, ...]
    """The names that a detection's label numbers."""
    count_threshold: float
    """The least score of a detection that counts."""
    runtime: Runtime
    """The engine, device and precision in use."""
    _model: DetectionModel = field(repr=False)
    _predictor: BasePredictor = field(repr=False)
    _merger: AnyMerger = field(repr=False)
    _threads: int | None = field(repr=False)
    _references: "References | None" = field(repr=False)

    @overload
    def predict(self, photo: bytes | Image.Image | np.ndarray, min_score: float | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, photo: Path, min_score: float | None = None) -> Any: ...
    @overload
    def predict(self, photo: Iterable[Photo], min_score: float | None = None) -> Predictions: ...
    def predict(self, photo: Photo | Iterable[Photo], min_score: float | None = None) -> Prediction | Predictions:
        """Find the objects in a photo, in a list of photos or in a folder tree.

        Args:
            photo: A path or s3:// URI, a file's bytes, a Pillow image, or a `uint8` RGB array of height x width x 3.
                Or a list of those, or a folder.
            min_score: By default `count_threshold`, so that `len` of a result is the count. Pass 0 to measure AP.

        Returns:
            For a photo, a `Prediction`: `boxes` (N x 4, `x1, y1, x2, y2` in pixels of the upright photo), `scores`
            and `labels`, best first. For a list or a folder, `Predictions`: a list of them, in order.

        Raises:
            densedet.errors.InputError: If a photo is missing or cannot be decoded. In a folder such a photo fails
                alone: it is named in a warning and in the result's `failures`.

        Example:
            >>> model = densedet.load_model()
            >>> prediction = model.predict("shelf.jpg")
            >>> prediction.boxes.shape == (len(prediction), 4)
            True
            >>> [len(each) for each in model.predict(["shelf.jpg", "shelf.jpg"])] == [len(prediction)] * 2
            True
        """
        least = self.count_threshold if min_score is None else min_score
        with as_input_errors():
            if isinstance(photo, str | os.PathLike):
                if (place := location(photo)).is_dir():
                    return self._predict_folder(place, least)
            elif isinstance(photo, Iterable) and not isinstance(photo, bytes | np.ndarray):
                return self._predict_each(photo, least)
            return self._predict(self._predictor, photo, "", least)

    def _predict_each(self, photos: Iterable[Photo], least: float) -> Predictions:
        predictor = self._predictor_of_many

        def predict_one(numbered: tuple[int, Photo]) -> Prediction:
            prediction = self._predict(predictor, numbered[1], str(numbered[0]), least)
            # The frames of a video would fill the memory if each result held its own.
            held = isinstance(photos, Sequence) or isinstance(numbered[1], str | os.PathLike)
            return prediction if held else replace(prediction, source=None)

        return Predictions(self._map(predict_one, enumerate(photos)))

    def _predict_folder(self, folder: Location, least: float) -> Predictions:
        listing, predictor, predictions = list_photos(folder), self._predictor_of_many, Predictions()

        def predict_one(name: str) -> Prediction | str:
            try:
                return self._predict(predictor, folder.absolute() / name, name, least)
            except PhotoError as error:
                return str(error).removeprefix(f"{name}: ")

        names = [file.path for file in listing.photos]
        predictions.failures = {file.path: str(file.error) for file in listing.unlisted}
        for name, result in zip(names, self._map(predict_one, names), strict=True):
            if isinstance(result, str):
                predictions.failures[name] = result
            else:
                predictions.append(result)
        if predictions.failures:
            warnings.warn(f"{folder}: {some_of(list(predictions.failures))} failed. See `failures`.", stacklevel=3)
        return predictions

    def _predict(self, predictor: BasePredictor, photo: Photo | Location, name: str, least: float) -> Prediction:
        if isinstance(photo, str | os.PathLike):
            name, photo = os.fspath(photo), location(photo).absolute()
        try:
            proposal = predictor.propose(pixels := Pixels(encoded(photo)), self._merger.min_objectness)
        except PhotoError as error:
            raise PhotoError(f"{name}: {error}" if name else str(error)) from None
        kept = in_photo(self._merger(proposal.candidates), proposal.candidates.frame, proposal.photo).counted(least)
        prediction = Prediction(kept.boxes, kept.scores, kept.labels, name, proposal.photo, self.classes, photo)
        if self._references is None:
            return prediction
        names = self._references.identify(pixels, kept.boxes)
        return replace(prediction, products=np.array(names.products, object), product_scores=names.scores)

    @cached_property
    def _predictor_of_many(self) -> BasePredictor:
        """A core for each photo is quicker than all cores on one."""
        shared = self._threads or self.runtime.device != "cpu"
        return self._predictor if shared else self._model.predictor(self.runtime, 1)

    def _map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        threads = self._predictor_of_many.concurrency(max(cores() // (self._threads or 1), 1))
        with ThreadPoolExecutor(threads) as pool:
            yield from in_pool(pool, function, items, 2 * threads)


@borrowing_process({})  # cv2 and torch set variables as they are imported
def load_model(
    name: Path = "bundled",
    *,
    merger: str | None = None,
    device: DeviceName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    catalog: Path | None = None,
    catalog_columns: str | None = None,
) -> LoadedModel:
    """Load a model to run in this process.

    Args:
        name: Whatever `--model` takes: "bundled", "bundled-large", a file, or another library's detector.
        merger: "em", "em-paper", "nms", "soft-nms" or "none". By default, the model's own.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        precision: "fp32", or "auto" for the fastest: int8 on a CPU and fp16 on a GPU.
        threads: How many work on each photo. By default, one for each core. For a list or a folder, 1. If you
            call `predict` from several threads, 1 is quickest.
        catalog: A folder of the products' pictures, by which each prediction gains `products`.
        catalog_columns: The headings in its catalog.csv, as "product=Title,sku=Ref".

    Raises:
        densedet.errors.InputError: If the model or the catalogue cannot be read, or the merger has no count
            threshold.
        ValueError: If `merger`, `device` or `precision` is none of these.

    Example:
        >>> model = densedet.load_model(device="cpu")
        >>> model.runtime.precision
        'int8'
    """
    if device not in ("auto", "cpu", "cuda") or precision not in ("auto", "fp32"):
        raise ValueError(f"device is auto, cpu or cuda, and precision auto or fp32; not {device!r} and {precision!r}")
    with as_input_errors():
        model = open_model(os.fspath(name))
        references = None if catalog is None else _references(location(catalog), catalog_columns, model.classes)
    chosen = TypeAdapter[AnyMerger](Merger).validate_python(merger) if merger else model.default_merger
    threshold, runtime = model.count_threshold(chosen), model.runtime(pick_device(device), precision)
    return LoadedModel(
        model.classes, threshold, runtime, model, model.predictor(runtime, threads), chosen, threads, references
    )


def _references(folder: Location, columns: str | None, classes: tuple[str, ...]) -> "References | None":
    from densedet.formats.retail.catalog import read_catalog
    from densedet.recognition.references import load_references

    return load_references(read_catalog(folder, columns=columns), classes)
