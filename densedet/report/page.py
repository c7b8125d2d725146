"""report.html: one file that needs no network, of bounded size whatever the run's."""

import base64

import jinja2

from densedet.evaluation.names import NAMES
from densedet.report import gallery, overlay, plots, verdict
from densedet.runs.comparison import Comparison
from densedet.runs.finished import Finished
from densedet.runs.history import History

LISTED = 100
NIGHTS = 90

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("densedet.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters["embed"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
TEMPLATES.filters["number"] = "{:,}".format
TEMPLATES.globals.update(names=NAMES, colours=overlay, verdict=verdict, listed=LISTED)


def render_report(finished: Finished, comparison: Comparison | None = None, history: History | None = None) -> bytes:
    spec, reduction = finished.run.spec, finished.reduction
    worsened = comparison.worsened if comparison else []
    nights = history.nights[-NIGHTS:] if history else ()
    page = TEMPLATES.get_template("report.html").render(
        spec=spec,
        attempt=finished.run.attempt(),
        summary=finished.summary,
        comparison=comparison,
        nights=nights,
        trend=len(nights) > 1 and plots.trend(nights),
        curves=finished.summary.metrics.ap is not None and plots.precision_recall(reduction.scores.precision[:, 0]),
        scatter=spec.set.labelled
        and plots.counts_against_truth(reduction.lines["counted"], reduction.lines["labelled"]),
        slices=reduction.slices.tables(),
        worst=list(gallery.pictures(finished, reduction.examples)),
        worsened=list(
            gallery.pictures(finished, gallery.examples_at(finished, [photo.position for photo in worsened]))
        ),
    )
    return page.encode()
