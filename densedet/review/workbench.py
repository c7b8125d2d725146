"""A review's queue, and the decisions that it takes."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from densedet.analytics.shown import shown_in
from densedet.auditing.confirmed import confirmed
from densedet.boxes import CORNERS, as_boxes
from densedet.errors import InputError
from densedet.formats.retail.corrections import OF_PHOTOS, CorrectionRow
from densedet.retail.fusion.tracks import same_holes
from densedet.retail.model import Correction
from densedet.review.decisions import Decisions
from densedet.review.estimate import estimate
from densedet.review.pool import Naming
from densedet.review.snapshot import Item, Snapshot

_AHEAD, _LISTED = 3, 100
"""So many questions of each kind are sent, and so many corrections that fit nothing."""


class Workbench:
    """Threads may share one."""

    def __init__(self, decisions: Decisions, snapshot: Snapshot) -> None:
        self.decisions, self.snapshot, self._lock = decisions, snapshot, threading.Lock()
        self._skipped: set[str] = set()
        self._known: tuple[object, Snapshot, list[tuple[CorrectionRow, Correction]], Naming] | None = None

    def decide(self, rows: Sequence[CorrectionRow]) -> None:
        """Takes the rows as one decision."""
        snapshot = self.snapshot
        others = (row.value for row in rows if row.action in OF_PHOTOS)
        if strange := {*(row.image for row in rows), *others} - snapshot.photos.keys():
            raise InputError(f"{min(strange)} is no photo of this audit now. Load the page again.")
        contents = ((row, snapshot.content_of(row.value) * (row.action in OF_PHOTOS)) for row in rows)
        self.decisions.add(
            [replace(row, content=snapshot.content_of(row.image), value_content=other) for row, other in contents]
        )

    def rename(self, product: str, name: str) -> None:
        """Gives a product's confirmed facings another name, as one decision. A name that is in use merges the two."""
        snapshot, said, _ = self._current()
        own = [each for each in confirmed(each for _, each in said) if each.value == product]
        self.decide([CorrectionRow(snapshot.images[each.content], "name", each.box, name) for each in own])

    def skip(self, ids: Sequence[str]) -> None:
        """Until the review ends."""
        self._skipped.update(ids)

    def state(self) -> dict[str, Any]:
        """The queue, and how far the review has come."""
        snapshot, said, naming = self._current()
        rows, named = self.decisions.rows(), np.array(naming.names.products, object).astype(bool)
        questions = [
            item for item in self._unanswered(snapshot, [each for _, each in said]) if item["id"] not in self._skipped
        ]
        by_kind = {kind: [item for item in questions if item["kind"] == kind] for kind in ("link", "gap")}
        queue = [
            *islice(self._sheets(snapshot, naming), _AHEAD),
            *(item for own in by_kind.values() for item in own[:_AHEAD]),
        ]
        facings = Counter(np.array(naming.names.products, object)[naming.counts & named].tolist())
        confirmations = Counter(each.value for each in confirmed(each for _, each in said))
        classes = snapshot.run.spec.model.classes
        products = {
            *confirmations,
            *(snapshot.catalog.products if snapshot.catalog else ()),
            *classes * (len(classes) > 1),
        }
        by_line = {row.line: row for row in rows}
        return {
            "queue": sorted(queue, key=lambda item: -item["worth"]),
            "left": {
                "sheet": int((naming.is_open & ~named).sum()),
                **{kind: len(own) for kind, own in by_kind.items()},
            },
            "facings": int(naming.counts.sum()),
            "named": facings.total(),
            "estimate": estimate(snapshot, rows),
            "is_whole": snapshot.pool.is_whole,
            "decisions": len({row.stroke for row in rows}),
            "last": _told([row for row in rows if row.stroke == rows[-1].stroke]) if rows else None,
            "products": [
                {"name": name, "facings": facings[name], "confirmed": confirmations[name]} for name in sorted(products)
            ],
            "unfit": [
                _told([own]) | {"reason": row["reason"]}
                for row in snapshot.unfit[:_LISTED]
                if (own := by_line.get(row["line"])) and own.action == row["action"]
            ],
            "unfit_count": len(snapshot.unfit),
        }

    def photo(self, image: str) -> dict[str, Any]:
        """What the audit last found in it, and its corrections, which may be newer."""
        snapshot, said, _ = self._current()
        if not (content := snapshot.content_of(image)):
            raise InputError(f"{image} does not count in this audit, so it cannot be corrected.")
        shown = shown_in(snapshot.run.folder, [image])[image]
        return {
            "facings": shown.facings.select([*CORNERS, "product", "decided"]).to_pylist(),
            "gaps": shown.gaps.select([*CORNERS, "confidence", "missing_facings"]).to_pylist(),
            "ignored": shown.ignored.select(CORNERS).to_pylist(),
            "corrections": [_told([row]) for row, each in said if content in (each.content, each.value)],
        }

    def _current(self) -> tuple[Snapshot, list[tuple[CorrectionRow, Correction]], Naming]:
        with self._lock:
            rows, snapshot = self.decisions.rows(), self.snapshot
            if not self._known or self._known[0] is not rows or self._known[1] is not snapshot:
                said = snapshot.corrections(rows)
                self._known = (
                    rows,
                    snapshot,
                    said,
                    snapshot.pool.naming([each for _, each in said], snapshot.embeddings, snapshot.counting),
                )
            return self._known[1:]

    def _sheets(self, snapshot: Snapshot, naming: Naming) -> Iterator[Item]:
        pool = snapshot.pool
        ids = [f"{pool.images[photo]} {at}" for at, photo in enumerate(pool.photos.tolist())]
        for sheet in pool.sheets(naming, np.array([each in self._skipped for each in ids], bool)):
            crops = [
                {"id": ids[at], "image": pool.images[pool.photos[at]], "box": pool.boxes[at].tolist()}
                for at in sheet.members.tolist()
            ]
            own = {name: getattr(sheet, name) for name in ("worth", "split", "product", "suggestions")}
            yield own | {"kind": "sheet", "id": " ".join(crop["id"] for crop in crops), "crops": crops}

    def _unanswered(self, snapshot: Snapshot, said: Sequence[Correction]) -> Iterator[Item]:
        """The audit may not yet have taken in the latest answers."""
        pairs = {frozenset((each.content, each.value)) for each in said if not each.box}
        of_gaps = [each for each in said if each.action in ("add_gap", "not_gap")]
        for item in snapshot.questions:
            if item["kind"] == "link":
                is_answered = frozenset(map(snapshot.content_of, item["images"])) in pairs
            else:
                own = as_boxes(
                    [each.box for each in of_gaps if each.box and each.content == snapshot.content_of(item["image"])]
                )
                is_answered = bool(len(own) and same_holes(as_boxes([item["box"]]), own).any())
            if not is_answered:
                yield item


def _told(rows: Sequence[CorrectionRow]) -> dict[str, Any]:
    """Rows of one decision, as the page gets them."""
    first = rows[0]
    return {name: getattr(first, name) for name in ("stroke", "key", "image", "action", "value", "box")} | {
        "rows": len(rows)
    }
