"""A run that has all its results, read back."""

from dataclasses import dataclass

from densedet.runs.folder import Run
from densedet.runs.reducer import Reduction, reduce
from densedet.runs.summary import Summary
from densedet.storage.location import Location


@dataclass(frozen=True)
class Finished:
    run: Run
    summary: Summary
    reduction: Reduction

    @classmethod
    def open(cls, folder: Location) -> "Finished":
        """Under the protocol that it was last scored with."""
        run = Run.open(folder)
        summary = run.read_summary()
        results = run.results(class_agnostic=summary.protocol.class_agnostic)
        return cls(run, summary, reduce(run.spec, results, summary.protocol))
