"""One night of a benchmark: evaluate into a dated folder, compare with the pinned baseline, extend the history."""

import itertools
from datetime import date

from densedet.errors import DensedetError, NotComparableError
from densedet.evaluation.gate import Comparison, compare_runs
from densedet.evaluation.history import HISTORY, HISTORY_PAGE, History, Verdict
from densedet.inference.loading import open_model
from densedet.jobs.compare import Compared, write_verdict
from densedet.jobs.evaluate import evaluation
from densedet.jobs.nightly.record import completed, night_of
from densedet.jobs.nightly.timing import keep_model, with_speed
from densedet.jobs.nightly.tracking import require_mlflow, send_nights
from densedet.jobs.scoring import Scored
from densedet.jobs.step_summary import add_to_step_summary
from densedet.options.base import Outcome
from densedet.options.runs import NightlyJob
from densedet.pipeline.outputs import keep_as_yours
from densedet.pipeline.reducing import Finished
from densedet.report.scores.nights import as_markdown, history_page, is_history_page
from densedet.report.scores.page import write_report
from densedet.storage.documents import claim, read_document, write_document
from densedet.storage.location import Location


class Judged(Outcome):
    verdict: Verdict
    baseline: str | None
    """The pinned night, after tonight."""
    run: Scored
    comparison: Compared | None
    not_comparable: str | None
    history: Location
    """The page of all nights."""
    sent_to_mlflow: int | None = None
    """The nights that it lacked. None where it was not asked, or could not be reached."""

    def failure(self) -> DensedetError | None:
        if self.not_comparable:
            advice = f'If that is meant, set "baseline" in {HISTORY} to this night\'s name, or to null.'
            return NotComparableError(f"{self.not_comparable} {advice}")
        return self.run.failure() or (self.comparison.failure() if self.comparison else None)


def nightly(job: NightlyJob) -> Judged:
    if job.mlflow:
        require_mlflow(job.mlflow)
    if not (job.out / HISTORY).is_file():
        claim(job.out, HISTORY, History())
    model = open_model(job.model)
    history, comparison, refusal = read_document(History, job.out / HISTORY), None, None
    folder = job.out / _tonight(model.fingerprint(), history)
    with evaluation(job.model_copy(update={"out": folder}), model, is_night=True) as (scored, finished):
        keep_model(job.out, model)
        if history.baseline:
            try:
                baseline = Finished.open(job.out / history.baseline)
                comparison = compare_runs(baseline.for_gate(), finished.for_gate(), job)
                comparison = with_speed(comparison, job, baseline.run, finished, model)
            except NotComparableError as error:
                refusal = str(error) if scored.complete else None
        verdict = _verdict(scored, comparison, refusal)
        night = night_of(finished, verdict, history.baseline, comparison, refusal, job.tags)
        pinned = verdict == "baseline" or (verdict == "passed" and job.pin)
        history = read_document(History, job.out / HISTORY)  # another night may have ended meanwhile
        earlier = (completed(each, job.out) for each in history.nights)
        history = History(baseline=night.run if pinned else history.baseline, nights=(*earlier, night))

        compared = write_verdict(folder, finished, comparison, history) if comparison else None
        if not comparison:
            write_report(folder, finished, None, history)
        write_document(finished.run.summary, scored)
    history.save(job.out)
    if (page := job.out / HISTORY_PAGE).is_file() and not is_history_page(page.read_bytes()):
        keep_as_yours(job.out, HISTORY_PAGE)
    page.publish(history_page(history))
    add_to_step_summary(as_markdown(night, comparison))
    return Judged(
        verdict=verdict,
        baseline=history.baseline,
        run=scored,
        comparison=compared,
        not_comparable=refusal,
        history=page,
        sent_to_mlflow=send_nights(job.mlflow, job.experiment, job.out, history) if job.mlflow else None,
    )


def _tonight(fingerprint: str, history: History) -> str:
    """A night without a verdict resumes. One with a verdict is never touched again."""
    stem, taken = f"{date.today()}-{fingerprint[:8]}", {night.run for night in history.nights}
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def _verdict(scored: Scored, comparison: Comparison | None, refusal: str | None) -> Verdict:
    if not scored.complete:
        return "incomplete"
    if comparison:
        return "passed" if comparison.passed else "regression"
    return "not comparable" if refusal else "baseline"
