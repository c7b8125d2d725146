"""Reducing a stored run: workers each take a chunk, and the driver merges what they return."""

from dataclasses import dataclass
from functools import partial

from densedet.evaluation.gate import Evaluated, Setup
from densedet.evaluation.precision import Mapper
from densedet.evaluation.reducer import Reducer, Reduction
from densedet.evaluation.scorer import Protocol
from densedet.evaluation.summary import Summary
from densedet.formats.labels.classes import ClassMap
from densedet.pipeline.results import Chunk
from densedet.pipeline.run import Run
from densedet.progress import track
from densedet.storage.location import Location
from densedet.threads import map_on_cores


def scored_classes(run: Run, protocol: Protocol) -> ClassMap | None:
    """How the model's classes pair with the labels'. None for a run without labels."""
    if not (inputs := run.attempt.inputs).labelled:
        return None
    pairs = protocol.class_map if run.spec.kind == "eval" else None  # `score` stores its classes already paired
    return ClassMap.between(run.spec.model.classes, inputs.classes, agnostic=protocol.class_agnostic, class_map=pairs)


def reduce_run(run: Run, protocol: Protocol, mapper: Mapper = map_on_cores) -> Reduction:
    classes, chunks = scored_classes(run, protocol), run.chunks()
    total = Reducer(classes, protocol)
    for part in track(mapper(partial(_reduced, classes, protocol), chunks, len(chunks)), "Scoring", len(chunks)):
        total.merge(part)
    return total.result(mapper)


def _reduced(classes: ClassMap | None, protocol: Protocol, chunk: Chunk) -> Reducer:
    reducer, results = Reducer(classes, protocol), chunk.read()
    reducer.add(results.photos(), results.batch(), chunk.first)
    return reducer


@dataclass(frozen=True)
class Finished:
    """A run that has all its results, with their reduction."""

    run: Run
    summary: Summary
    reduction: Reduction

    @classmethod
    def open(cls, folder: Location) -> "Finished":
        """Reduce a run again, under the protocol that it was last scored with."""
        run = Run.open(folder)
        summary = run.read_summary()
        return cls(run, summary, reduce_run(run, summary.protocol))

    def for_gate(self) -> Evaluated:
        spec, attempt = self.run.spec, self.run.attempt
        setup = Setup(
            model=attempt.model,
            weights=spec.model.sha256[:12],
            merger=spec.merger.model_dump() if spec.merger else None,
            precision=attempt.runtime["precision"] if attempt.runtime else spec.precision,
            count_threshold=self.summary.protocol.count_threshold,
            densedet=attempt.densedet,
        )
        files = self.run.contents() if attempt.stages else None  # other runs' keys are only positions
        pixels = None if spec.kind == "score" else self.run.pixels_sha256()
        return Evaluated(self.run.folder, self.summary, self.reduction, setup, files, pixels)
