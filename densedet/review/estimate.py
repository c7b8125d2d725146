"""An audit's totals with the decisions that it has yet to take in. In a large audit that takes seconds."""

from collections import Counter
from collections.abc import Sequence

from densedet.analytics.shown import shown_in
from densedet.boxes import as_boxes, boxes_in
from densedet.formats.retail.corrections import CorrectionRow
from densedet.multiview.geometry import covered
from densedet.review.snapshot import Snapshot

_EFFECTS = {
    "not_product": ("facings", -1),
    "add_product": ("facings", 1),
    "not_gap": ("gaps", -1),
    "add_gap": ("gaps", 1),
}


def estimate(snapshot: Snapshot, rows: Sequence[CorrectionRow]) -> dict[str, int | None]:
    """Its `facings` and `gaps`. Only the audit itself can tell what a link does, or the undoing of a region."""
    now, change = {row.key: row for row in rows}, Counter[str]()
    new, undone = (
        [own[key] for key in own.keys() - other.keys()] for own, other in ((now, snapshot.rows), (snapshot.rows, now))
    )
    for row, sign in (*((row, 1) for row in new), *((row, -1) for row in undone)):
        if row.image not in snapshot.present or not row.box:
            continue
        if row.action in ("ignore", "add_gap") and sign > 0:
            shown = shown_in(snapshot.run.folder, [row.image])[row.image]
            for name, table in {"gaps": shown.gaps, "facings": shown.facings}.items():
                inside = int((covered(boxes_in(table), as_boxes([row.box])) > 0.5).sum())
                change[name] -= inside * (row.action == "ignore" or name == "gaps")
        name, step = _EFFECTS.get(row.action, ("", 0))
        change[name] += sign * step
    return {name: None if total is None else max(total + change[name], 0) for name, total in snapshot.figures.items()}
