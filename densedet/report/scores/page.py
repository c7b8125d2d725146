"""report.html: one file that needs no network, of bounded size whatever the run's."""

from typing import Any

from densedet.evaluation.by_class import most_mistaken
from densedet.evaluation.gate import Comparison
from densedet.evaluation.history import History
from densedet.evaluation.mistakes import FOUND
from densedet.evaluation.names import NAMES, kinds_of_error
from densedet.evaluation.slices import slice_tables
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import REPORT
from densedet.report import overlay, plots
from densedet.report.scores import crops, gallery, verdict
from densedet.report.scores.originals import Originals
from densedet.report.templating import TEMPLATES
from densedet.storage.location import Location

LISTED = 100
NIGHTS = 90

TEMPLATES.globals.update(names=NAMES, colours=overlay, verdict=verdict, listed=LISTED)


def write_report(
    folder: Location, finished: Finished, comparison: Comparison | None = None, history: History | None = None
) -> None:
    """Into the run's own folder, or another, which leaves the run as it is."""
    run, reduction, summary = finished.run, finished.reduction, finished.summary
    worsened = [photo.position for photo in comparison.worsened] if comparison else []
    worst = [position for position in gallery.most_mistaken(finished) if position not in worsened]
    originals = Originals(finished)
    pictures = gallery.pictures(finished, [*worst, *worsened], originals)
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
        worst=pictures[: len(worst)],
        worsened=pictures[len(worst) :],
        **(_errors(finished, originals) if labelled else {}),
    )
    (folder / REPORT).publish(page.encode())
    if folder.path_below(run.folder) == "":
        originals.kept.save()


def _errors(finished: Finished, originals: Originals) -> dict[str, Any]:
    """What the page says of the errors. It comes from the reduction, since an earlier release's summary lacks it."""
    reduction, lines = finished.reduction, finished.reduction.lines
    shown, confusions = crops.crops(finished, originals), reduction.confusions.commonest(LISTED)
    numbers = {name: number for number, name in enumerate(reduction.classes)}
    cropped = {number for crop in shown for number in (crop.predicted, crop.labelled)}
    confused = {(crop.labelled, crop.predicted) for crop in shown if crop.kind == "wrong_class"}
    pairs = {(numbers[pair.labelled], numbers[pair.predicted]): pair for pair in confusions}
    return {
        "kinds": kinds_of_error(len(numbers)),
        "costs": reduction.scores.costs,
        "classes": reduction.classes,
        "mistaken": most_mistaken(reduction.classes),
        "confusions": confusions,
        "slices": slice_tables(reduction.slices, lines["labelled"], lines["counted"], lines["outcomes"][:, FOUND]),
        "crops": shown,
        "crop_side": crops.SIDE,
        "class_options": sorted(
            (item for item in numbers.items() if item[1] in cropped), key=lambda n: n[0].casefold()
        ),
        "pair_options": {f"p{key[0]}-{key[1]}": pair for key, pair in pairs.items() if key in confused},
    }
