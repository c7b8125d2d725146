"""Detecting, matching and surveying the photos of a shard."""

import hashlib
import itertools
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from densedet.boxes import Detections
from densedet.errors import InputError, PhotoError
from densedet.evaluation.matching import match
from densedet.formats.classes import ClassMap
from densedet.inference.base import BasePredictor, DetectionModel, in_photo
from densedet.inference.devices import Precision
from densedet.inference.memory import keep_freed_memory
from densedet.merge import AnyMerger
from densedet.retail.survey import survey
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.tasks import Done, Task
from densedet.storage.images import read_header
from densedet.storage.location import Location
from densedet.storage.sets import MANIFEST, checked_samples
from densedet.storage.shards import Sample
from densedet.threads import in_pool


@dataclass(frozen=True)
class WorkOrder:
    """All that a worker needs, weights included. Calling it builds the worker."""

    set: Location
    model: DetectionModel
    merger: AnyMerger
    precision: Precision
    classes: ClassMap | None
    """None where nothing is matched to labels."""
    audit_threshold: float | None = None
    needs: tuple[Location, ...] = ()
    """Places besides the set that a worker must be able to see."""

    def __call__(self, device: str, threads: int | None) -> "ShardWorker":
        if hidden := next((place for place in (self.set / MANIFEST, *self.needs) if not place.exists()), None):
            raise InputError(f"A worker cannot see {hidden}. Use S3, or mount it at that path on every node.")
        keep_freed_memory()
        runtime = self.model.runtime("cuda" if device == "cuda" else "cpu", self.precision)
        return ShardWorker(self, self.model.predictor(runtime, threads=1), threads or os.cpu_count() or 1)


class ShardWorker:
    """Photos go side by side in lanes, which scales better than all cores on one photo. Reading runs ahead of them."""

    def __init__(self, order: WorkOrder, predictor: BasePredictor, cores: int) -> None:
        self._order, self._predictor, self._stopwatch, self._cores = order, predictor, predictor.stopwatch, cores
        # The threads last, and so does the working memory that each has gathered.
        self._width = predictor.concurrency(cores)
        self._rows, self._files, self._lanes = map(ThreadPoolExecutor, (1, self._width, self._width))

    def run(self, task: Task) -> Done:
        lanes = min(self._width, len(task.rows))
        with self._stopwatch("read"):
            samples = itertools.islice(checked_samples(self._order.set, task.shard), task.rows.start, None)

        def fetch(row: Future[Sample]) -> Sample:
            return row.result().failed(task.given_up) if task.given_up else row.result().fetched()

        def finish(fetched: Future[Sample]) -> PhotoResult:
            with self._stopwatch("read"):
                sample = fetched.result()
            return self._result(sample)

        fetching = (self._files.submit(fetch, self._rows.submit(next, samples)) for _ in task.rows)
        results = list(in_pool(self._lanes, finish, fetching, 2 * lanes))
        return Done(to_table(results), self._stopwatch.take())

    def _result(self, sample: Sample) -> PhotoResult:
        try:
            result = self._detected(sample)
        except PhotoError as error:
            result = PhotoResult(replace(sample.photo, error=str(error)), Detections.of(), None)
        if not (classes := self._order.classes) or result.photo.targets is None:
            return result
        with self._stopwatch("match"):
            return replace(result, matches=match(*classes.apply(result.detections, result.photo.targets)))

    def _detected(self, sample: Sample) -> PhotoResult:
        merger, threshold, surveyed = self._order.merger, self._order.audit_threshold, None
        data = sample.readable()
        photo = replace(sample.photo, size=read_header(data).upright)
        proposal = self._predictor.propose(data, merger.min_objectness)
        picture, candidates = proposal.picture, proposal.candidates
        with self._stopwatch("merge"):
            found = merger(candidates)
        if threshold is not None:
            with self._stopwatch("survey"):
                surveyed = survey(picture, found, threshold, photo.size, hashlib.sha256(data).hexdigest())
        return PhotoResult(photo, in_photo(found, candidates.frame, photo.size), None, surveyed)
