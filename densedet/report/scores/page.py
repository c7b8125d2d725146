"""report.html: a page that needs no network, of bounded size whatever the run's. What it cannot hold lies beside it."""

from typing import Any

from densedet.errors import some_of
from densedet.evaluation.by_class import most_mistaken
from densedet.evaluation.gate import Comparison
from densedet.evaluation.history import History
from densedet.evaluation.label_issues import LabelIssue, doubted, label_issues
from densedet.evaluation.names import NAMES, kinds_of_error
from densedet.evaluation.slices import slice_tables
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import REPORT
from densedet.progress import say
from densedet.report import overlay, plots
from densedet.report.page_data import PageData
from densedet.report.scores import error_browser, gallery, verdict
from densedet.report.scores.error_browser import ErrorBrowser
from densedet.report.scores.pictures import Pictures
from densedet.report.templating import TEMPLATES, page_of
from densedet.storage.location import Location

LISTED = 100
NIGHTS = 90

TEMPLATES.globals.update(names=NAMES, colours=overlay, verdict=verdict, listed=LISTED)


def write_report(
    folder: Location, finished: Finished, comparison: Comparison | None = None, history: History | None = None
) -> None:
    """Into the run's own folder, or another, which leaves the run as it is."""
    run, reduction, summary = finished.run, finished.reduction, finished.summary
    changes = comparison.worsened if comparison else []
    worsened, issues = [photo.position for photo in changes], label_issues(reduction)
    worst = [position for position in gallery.most_mistaken(finished) if position not in worsened]
    previews = Pictures(finished, folder, is_night=history is not None)
    browser = ErrorBrowser(finished, previews, [*worsened, *worst, *(issue.position for issue in issues[:LISTED])])
    if browser.misfits:
        say(f"Warning: some photos are not of the size that their boxes were drawn on: {some_of(browser.misfits)}.")
    pictures = gallery.pictures(finished, [*worst, *worsened], browser, previews)
    nights, labelled = history.nights[-NIGHTS:] if history else (), run.attempt.inputs.labelled
    data = PageData(folder, error_browser.ROOM)
    page = page_of(
        "report.html",
        spec=run.spec,
        attempt=run.attempt,
        labelled=labelled,
        summary=summary,
        comparison=comparison,
        nights=nights,
        trend=len(nights) > 1 and plots.trend(nights, ("ap", "mae")),
        curves=summary.metrics.ap is not None and plots.precision_recall(reduction.scores.precision[:, 0]),
        scatter=labelled and plots.counts_against_truth(reduction.lines["counted"], reduction.lines["labelled"]),
        worst=pictures[: len(worst)],
        worsened=list(zip(pictures[len(worst) :], changes, strict=True)),
        **(_errors(finished, issues, browser, data) if labelled else {}),
    )
    (folder / REPORT).publish(page)
    data.remove_unused()


def _errors(finished: Finished, issues: list[LabelIssue], browser: ErrorBrowser, data: PageData) -> dict[str, Any]:
    """What the page says of the errors. It comes from the reduction, since an earlier release's summary lacks it."""
    reduction, embedded = finished.reduction, browser.embedded()
    data.add(browser.files())
    return {
        "kinds": kinds_of_error(len(reduction.classes)),
        "costs": reduction.scores.costs,
        "classes": reduction.classes,
        "mistaken": most_mistaken(reduction.classes),
        "confusions": reduction.confusions.commonest(LISTED),
        "all_confusions": len(reduction.confusions.pairs),
        "slices": slice_tables(reduction.slices, reduction.lines),
        "issues": issues,
        "doubted": doubted(reduction, issues),
        "browser": browser,
        **data.for_page(browser.index(embedded), embedded, ["scores/errors", "scores/browser"]),
    }
