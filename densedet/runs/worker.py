"""Detecting and matching the photos of a shard."""

import itertools
from dataclasses import dataclass, replace

import torch

from densedet.boxes import Detections
from densedet.data.location import Location
from densedet.data.sets import MANIFEST, checked_samples
from densedet.data.shards import Sample
from densedet.errors import InputError, PhotoError
from densedet.merge import AnyMerger
from densedet.metrics.classes import ClassMap
from densedet.metrics.matching import match
from densedet.models.base import BasePredictor, DetectionModel
from densedet.models.devices import Precision
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.tasks import Done, Task


@dataclass(frozen=True)
class WorkOrder:
    """All that a worker needs, weights included. Calling it builds the worker."""

    set: Location
    model: DetectionModel
    merger: AnyMerger
    precision: Precision
    classes: ClassMap | None
    """None for an unlabelled set."""

    def __call__(self, device: str, threads: int | None) -> "ShardWorker":
        if not (self.set / MANIFEST).is_file():
            raise InputError(
                f"A worker cannot see {self.set}. Put the set on S3, or mount it at that path on every node."
            )
        if threads:
            torch.set_num_threads(threads)
        return ShardWorker(self, self.model.predictor(torch.device(device), self.precision))


class ShardWorker:
    def __init__(self, order: WorkOrder, predictor: BasePredictor) -> None:
        self._order, self._predictor, self._stopwatch = order, predictor, predictor.stopwatch

    def run(self, task: Task) -> Done:
        results = []
        with self._stopwatch("read"):
            samples = itertools.islice(checked_samples(self._order.set, task.shard), task.rows.start, None)
        for _ in task.rows:
            with self._stopwatch("read"):
                sample = next(samples)
            results.append(self._result(sample, task.given_up))
        return Done(to_table(results), self._stopwatch.take())

    def _result(self, sample: Sample, given_up: str | None) -> PhotoResult:
        photo, classes = sample.photo, self._order.classes
        try:
            if given_up:
                raise PhotoError(given_up)
            detections = self._predictor.detect(sample.readable(), self._order.merger)
        except PhotoError as error:
            photo, detections = replace(photo, error=str(error)), Detections.of()
        with self._stopwatch("match"):
            matches = (
                match(*classes.apply(detections, photo.targets)) if classes and photo.targets is not None else None
            )
        return PhotoResult(photo, detections, matches)
