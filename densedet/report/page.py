"""report.html: one file that needs no network, of bounded size whatever the run's."""

import base64

import jinja2

from densedet.evaluation.gate import Comparison
from densedet.evaluation.history import History
from densedet.evaluation.names import NAMES
from densedet.pipeline.reducing import Finished
from densedet.report import gallery, overlay, plots, verdict

LISTED = 100
NIGHTS = 90

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("densedet.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters["embed"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
TEMPLATES.filters["number"] = "{:,}".format
TEMPLATES.globals.update(names=NAMES, colours=overlay, verdict=verdict, listed=LISTED)


def render_report(finished: Finished, comparison: Comparison | None = None, history: History | None = None) -> bytes:
    run, reduction, summary = finished.run, finished.reduction, finished.summary
    worsened = [photo.position for photo in comparison.worsened] if comparison else []
    worst = [position for position in gallery.most_mistaken(finished) if position not in worsened]
    pictures = gallery.pictures(finished, [*worst, *worsened])
    nights, labelled = history.nights[-NIGHTS:] if history else (), run.attempt.inputs.labelled
    page = TEMPLATES.get_template("report.html").render(
        spec=run.spec,
        attempt=run.attempt,
        labelled=labelled,
        summary=summary,
        comparison=comparison,
        nights=nights,
        trend=len(nights) > 1 and plots.trend(nights),
        curves=summary.metrics.ap is not None and plots.precision_recall(reduction.scores.precision[:, 0]),
        scatter=labelled and plots.counts_against_truth(reduction.lines["counted"], reduction.lines["labelled"]),
        slices=reduction.slices,
        worst=pictures[: len(worst)],
        worsened=pictures[len(worst) :],
    )
    return page.encode()
