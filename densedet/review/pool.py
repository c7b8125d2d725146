"""The facings that a review sorts into sheets, and their names as its decisions leave them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densedet.analytics.shown import shown_in
from densedet.auditing.confirmed import confirmed, key_of, learnt
from densedet.auditing.identify import Embed
from densedet.boxes import Flags, Floats, Ints, as_boxes, boxes_in
from densedet.pipeline.detect import Detect
from densedet.pipeline.run import Run
from densedet.recognition.embedder import EMBEDDING
from densedet.recognition.gallery import Gallery, Names
from densedet.recognition.queries import Queries
from densedet.recognition.sheets import Sheet, Sheets
from densedet.retail.corrections.facings import OF_FACINGS, fitting
from densedet.retail.model import Correction

MOST_FACINGS = 10_000
"""Of a larger audit, whole photos are taken from all over it. It keeps a decision under a second."""
_AT_ONCE = 64


class Naming(NamedTuple):
    """An item for each facing of the pool."""

    names: Names
    is_open: Flags
    """Whether it counts, and no correction is about it."""
    counts: Flags


class Pool:
    def __init__(self, run: Run, positions: Sequence[int], gallery: Gallery) -> None:
        """`positions` are those of the run's photos that count, and `gallery` is of its catalogue alone."""
        self._folder, self._gallery = run.folder, gallery
        self.images: list[str] = []
        self._spans: dict[str, slice] = {}
        """By content key."""
        boxes, embeddings, size = [as_boxes([])], [np.empty(0, EMBEDDING)], 0
        order = np.random.default_rng(0).permutation(positions).tolist() if Embed.name in run.attempt.stages else []
        batches = (run.results_at(order[at : at + _AT_ONCE], [Detect, Embed]) for at in range(0, len(order), _AT_ONCE))
        for result in (result for batch in batches for result in batch if result.row["content"] not in self._spans):
            if size >= MOST_FACINGS:
                break
            embeddings.append(np.frombuffer(result.row["embeddings"], EMBEDDING))
            boxes.append(result.detections.boxes[: len(embeddings[-1])].round(1))
            self._spans[result.row["content"]] = slice(size, size := size + len(boxes[-1]))
            self.images.append(result.row["id"])
        self.is_whole = size < MOST_FACINGS
        self.boxes: Floats = np.concatenate(boxes)
        self.photos: Ints = np.repeat(np.arange(len(self.images)), [len(own) for own in boxes[1:]])
        self.queries = Queries(np.concatenate(embeddings), self.boxes, [len(own) for own in boxes[1:]])
        self._sheets, self._ranking = Sheets(self.queries), gallery.by_references(self.queries)
        self._places: dict[int, int | None] = {}

    def counting(self) -> Flags:
        """Which are the one view of their facing that counts, by the audit's tables."""
        counts, shown = np.zeros(len(self.boxes), bool), shown_in(self._folder, self.images)
        for image, span in zip(self.images, self._spans.values(), strict=True):
            own = shown[image].facings
            counted = set(map(tuple, boxes_in(own.filter(own["counted"])).tolist()))
            counts[span] = [tuple(box) in counted for box in self.boxes[span].tolist()]
        return counts

    def naming(self, corrections: Sequence[Correction], stored: Mapping[str, bytes], counting: Flags) -> Naming:
        """`stored` are the embeddings that the audit has of named facings. The pool has those of the latest."""
        said = {at: each for each in corrections if each.action in OF_FACINGS and (at := self._place(each)) is not None}
        own = {key_of(each): self.queries.embeddings[at].tobytes() for at, each in said.items()}
        gallery = learnt(self._gallery, confirmed(corrections), own | dict(stored))
        names = gallery.name_ranked(self.queries, self._ranking)
        is_open, counts = counting.copy(), counting.copy()
        for at, each in said.items():
            is_open[at], names.products[at] = False, each.value or names.products[at]
            counts[at] &= each.action != "not_product"
        return Naming(names, is_open, counts)

    def sheets(self, naming: Naming, skipped: Flags) -> Iterator[Sheet]:
        return self._sheets.best_first(naming.names, naming.is_open & ~skipped)

    def _place(self, said: Correction) -> int | None:
        if said.id not in self._places:
            span = self._spans.get(said.content, slice(0, 0))
            self._places[said.id] = None if (at := fitting(said.box, self.boxes[span])) is None else span.start + at
        return self._places[said.id]
