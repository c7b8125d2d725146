"""Judge a run against its baseline, or rank several, and write the verdict for people and for CI."""

import hashlib

from densedet.errors import DensedetError, RegressionError
from densedet.evaluation.gate import Comparison, compare_runs
from densedet.evaluation.history import History, is_judged_night
from densedet.evaluation.standings import Standings, rank_runs
from densedet.jobs.step_summary import add_to_step_summary
from densedet.options.base import Outcome
from densedet.options.runs import CompareJob
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import COMPARISONS, REPORT, VERDICTS, VERDICTS_MARK
from densedet.report.scores import standings
from densedet.report.scores.page import write_report
from densedet.report.scores.verdict import as_junit, as_markdown, culprits, headline
from densedet.settings import Settings
from densedet.storage.documents import claim, is_document, read_document, write_document
from densedet.storage.location import Location

_RANKING_PAGE = "ranking.html"


class Compared(Outcome, Comparison):
    report: Location

    def failure(self) -> DensedetError | None:
        return None if self.passed else RegressionError(f"{headline(self)}.{culprits(self)} See {self.report}.")


class Ranked(Outcome, Standings):
    report: Location | None


class _Mark(Settings):
    """Marks a folder as one that holds verdicts."""

    format_version: int = 1


def compare(job: CompareJob) -> Compared | Ranked:
    if job.others:
        return _ranked(job)
    run = Finished.open(job.run)
    comparison = compare_runs(Finished.open(job.baseline).for_gate(), run.for_gate(), job)
    compared = write_verdict(_folder_for(job), run, comparison)
    add_to_step_summary(as_markdown(comparison))
    return compared


def _ranked(job: CompareJob) -> Ranked:
    ranking = rank_runs([Finished.open(run).for_gate() for run in (job.baseline, job.run, *job.others)], job.by)
    if job.out:
        claim(job.out, VERDICTS_MARK, _Mark())
        write_document(job.out / "ranking.json", ranking)
        (job.out / "ranking.md").publish(standings.as_markdown(ranking).encode())
        (job.out / _RANKING_PAGE).publish(standings.as_page(ranking))
    add_to_step_summary(standings.as_markdown(ranking))
    return Ranked(**dict(ranking), report=job.out and job.out / _RANKING_PAGE)


def _folder_for(job: CompareJob) -> Location:
    """The run's own, unless that would replace a night's verdict or one against another baseline."""
    run, baseline = job.run.resolved(), job.baseline.resolved()
    if job.out and job.out.resolved() != run:
        folder = job.out
    elif is_judged_night(run):
        folder = run.parent / COMPARISONS / f"{run.name}-against-{_named(baseline)}"
    elif _holds_others(run, baseline):
        folder = job.run / COMPARISONS / f"against-{_named(baseline)}"
    else:
        return job.run
    claim(folder, VERDICTS_MARK, _Mark())
    return folder


def _holds_others(run: Location, baseline: Location) -> bool:
    """Whether a run holds a verdict against another baseline, or files of the user's under a verdict's names."""
    if not is_document(run / VERDICTS[0], "baseline"):
        return any((run / name).exists() for name in VERDICTS)
    return read_document(Comparison, run / VERDICTS[0]).baseline.resolved() != baseline


def _named(baseline: Location) -> str:
    """Two baselines may have one name."""
    return f"{baseline.name}-{hashlib.sha256(baseline.uri.encode()).hexdigest()[:6]}"


def write_verdict(folder: Location, run: Finished, comparison: Comparison, history: History | None = None) -> Compared:
    as_json, for_people, for_ci = (folder / name for name in VERDICTS)
    write_document(as_json, comparison)
    for_people.publish(as_markdown(comparison).encode())
    for_ci.publish(as_junit(comparison))
    write_report(folder, run, comparison, history)
    return Compared(**dict(comparison), report=folder / REPORT)
