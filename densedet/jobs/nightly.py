"""One night of a benchmark: evaluate into a dated folder, compare with the pinned baseline, extend the history."""

import itertools
from datetime import date

from densedet.errors import DensedetError, NotComparableError
from densedet.evaluation.gate import Comparison, compare_runs
from densedet.evaluation.history import HISTORY, History, Night, Verdict
from densedet.inference.loading import open_model
from densedet.jobs.compare import Compared, write_verdict
from densedet.jobs.evaluate import evaluation
from densedet.jobs.scoring import Scored
from densedet.options.base import Outcome
from densedet.options.runs import NightlyJob
from densedet.pipeline.reducing import Finished
from densedet.report.scores.page import write_report
from densedet.storage.documents import claim, read_document, write_document


class Judged(Outcome):
    verdict: Verdict
    baseline: str | None
    """The pinned night, after tonight."""
    run: Scored
    comparison: Compared | None
    not_comparable: str | None

    def failure(self) -> DensedetError | None:
        if self.not_comparable:
            return NotComparableError(f'{self.not_comparable} To start afresh, set "baseline" to null in {HISTORY}.')
        return self.run.failure() or (self.comparison.failure() if self.comparison else None)


def nightly(job: NightlyJob) -> Judged:
    if not (job.out / HISTORY).is_file():
        claim(job.out, HISTORY, History())
    history = read_document(History, job.out / HISTORY)
    name = _tonight(job, history)
    with evaluation(job.model_copy(update={"out": job.out / name}), needs_labels=True) as (scored, finished):
        comparison, refusal = None, None
        if history.baseline and scored.complete:
            try:
                baseline = Finished.open(job.out / history.baseline)
                comparison = compare_runs(baseline.for_gate(), finished.for_gate(), job)
            except NotComparableError as error:
                refusal = str(error)
        verdict = _verdict(scored, comparison, refusal)
        night = Night(
            run=name,
            verdict=verdict,
            baseline=history.baseline if comparison else None,
            **scored.metrics.model_dump(include={"ap", "mae", "rmse"}),
            count_threshold=scored.protocol.count_threshold,
            failed_photos=scored.images.failed,
        )
        pinned = verdict == "baseline" or (verdict == "passed" and job.pin)
        history = History(baseline=name if pinned else history.baseline, nights=(*history.nights, night))

        compared = write_verdict(job.out / name, finished, comparison, history) if comparison else None
        if not comparison:
            write_report(finished.run.folder, finished, None, history)
        write_document(finished.run.summary, scored)
    history.save(job.out)
    return Judged(verdict=verdict, baseline=history.baseline, run=scored, comparison=compared, not_comparable=refusal)


def _tonight(job: NightlyJob, history: History) -> str:
    """A night without a verdict resumes. One with a verdict is never touched again."""
    stem, taken = f"{date.today()}-{open_model(job.model).fingerprint()[:8]}", {night.run for night in history.nights}
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def _verdict(scored: Scored, comparison: Comparison | None, refusal: str | None) -> Verdict:
    if not scored.complete:
        return "incomplete"
    if comparison:
        return "passed" if comparison.passed else "regression"
    return "not comparable" if refusal else "baseline"
