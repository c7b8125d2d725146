"""Sheets of like facings for a person to name at a stroke, those first that would name the most others."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Ints
from densedet.recognition.embedder import Vectors
from densedet.recognition.gallery import Names
from densedet.recognition.layouts import clash
from densedet.recognition.queries import QUERIES, Queries


class SheetThresholds(NamedTuple):
    crops: int = 24
    neighbours: int = 96
    """A name is reckoned to reach at most so many others."""
    like: tuple[float, float] = (0.55, 0.72)
    """A sheet's facings have this similarity, on the loosest shelves and the tidiest. An odd one costs a decision."""
    parted: float = 0.09
    """They are of two flavours if, cut in two, each part is so much liker within itself than to the other."""
    clash: float = 1.5
    """The most by which the colours of two of them clash."""
    sure: float = 0.65
    doubtful: float = 0.1
    """The worth of settling a facing that has a name, but a rival or a score under that. An unknown one has 1."""


SHEETS = SheetThresholds()
_BLOCK = 512


class Sheet(NamedTuple):
    members: Ints
    """From one end of their differences to the other."""
    split: int
    """Where they are best cut in two."""
    worth: float
    """In facings."""
    product: str | None
    """The name that they have."""
    suggestions: list[str]


class Sheets:
    def __init__(self, facings: Queries) -> None:
        self.vectors = vectors = facings.vectors
        self.bars, self._layouts = facings.bars, facings.embeddings["layout"]
        count = min(SHEETS.neighbours, len(vectors))
        self._near, self._likeness = (
            np.empty((len(vectors), count), np.int64),
            np.empty((len(vectors), count), np.float32),
        )
        for block in (slice(start, start + _BLOCK) for start in range(0, len(vectors), _BLOCK)):
            table = vectors[block] @ vectors.T
            self._near[block] = np.argpartition(table, -count, axis=1)[:, -count:]
            self._likeness[block] = np.take_along_axis(table, self._near[block], 1)

    def best_first(self, names: Names, is_open: Flags) -> Iterator[Sheet]:
        """Of the facings that are unknown or in doubt. `is_open` is false for those that a person has dealt with."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names.products))}
        kinds = np.array([numbers[name] for name in names.products], np.int64)
        pairs = zip(names.products, names.rivals, names.scores < SHEETS.sure, strict=True)
        need = is_open * np.array(
            [SHEETS.doubtful * (len(rivals) > 1 or faint) if name else 1 for name, rivals, faint in pairs], float
        )
        reach = (self._likeness >= self.bars[self._near]) & (kinds[self._near] == kinds[:, None])
        worth = (need[self._near] * reach).sum(axis=1) * (need > 0)
        while worth.any():
            seed = int(worth.argmax())
            reached = self._near[seed, reach[seed] & (worth[self._near[seed]] > 0)]
            members = self._same_colours(self._one_flavour(self._core(seed, reached)))
            rivals = Counter(name for at in members.tolist() for name in names.rivals[at])
            yield Sheet(
                *_in_order(members, self.vectors[members]),
                float(worth[seed]),
                names.products[seed],
                [name for name, _ in rivals.most_common(5)],
            )
            worth[reached] = worth[seed] = 0

    def _one_flavour(self, members: Ints) -> Ints:
        """The larger part, for as long as they fall into two."""
        while len(members) > 2:
            ordered, split = _in_order(members, self.vectors[members])
            parts = sorted((ordered[:split], ordered[split:]), key=len)
            small, large = (self.vectors[part] for part in parts)
            within = (np.square(large.sum(axis=0)).sum() - len(large)) / (len(large) * (len(large) - 1))
            if within - small.mean(axis=0) @ large.mean(axis=0) < SHEETS.parted:
                break
            members = parts[1]
        return members

    def _same_colours(self, members: Ints) -> Ints:
        """Without those whose colours clash most with the others', as a flavour's band or fruit does."""
        table, pairs = np.zeros((len(members), len(members))), np.triu_indices(len(members), 1)
        table[pairs] = table.T[pairs] = clash(*self._layouts[members[np.array(pairs)]])
        while (is_odd := table.max(axis=1) > SHEETS.clash).any():
            kept = np.arange(len(members)) != (table.sum(axis=1) * is_odd).argmax()
            members, table = members[kept], table[np.ix_(kept, kept)]
        return members

    def _core(self, seed: int, others: Ints) -> Ints:
        """The seed, and of the others those that are like it and like each other. They are as varied as that allows."""
        least = np.interp(self.bars[seed], QUERIES.same_product, SHEETS.like)
        others = others[(others != seed) & (self.vectors[others] @ self.vectors[seed] >= least)]
        members = np.r_[seed, others]
        table = self.vectors[members] @ self.vectors[members].T
        kept = np.ones(len(members), bool)
        while kept.sum() > 1:
            means = np.where(kept, ((table * kept).sum(axis=1) - 1) / (kept.sum() - 1), np.inf)[1:]
            if means.min() >= least:
                break
            kept[1 + means.argmin()] = False
        members = members[kept][np.argsort(-table[0, kept], kind="stable")]
        return np.asarray(
            members[np.linspace(0, len(members) - 1, min(len(members), SHEETS.crops)).round().astype(int)]
        )


def _in_order(members: Ints, vectors: Vectors) -> tuple[Ints, int]:
    """Along their first principal axis, and the cut that parts them most."""
    along = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[0][:, 0]
    order, sizes = np.argsort(along), np.arange(1, len(members))
    parted = np.cumsum(along[order])[:-1] ** 2 / (sizes * sizes[::-1])
    return members[order], 1 + int(parted.argmax()) if len(sizes) else 1
