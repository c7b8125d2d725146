"""The facings that are to be named, with what their photos tell: how alike one product is, and what stands where."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.recognition.embedder import Embeddings, Vectors, vectors_of
from densedet.recognition.exemplars import nearest_other


class QueryThresholds(NamedTuple):
    same_product: tuple[float, float] = (0.45, 0.64)
    slack: float = 0.13
    """Two facings are of one product from a similarity in that range: so much under what is usual in their photo."""
    near: float = 4
    like: float = 0.35
    """Neighbours lie within so many of their own sides of each other, and have at least this similarity."""
    ragged: tuple[float, float] = (0.07, 0.13)
    """How far out of line with its best aligned neighbour a typical facing is, in its sides: in rows, and in a pile."""


QUERIES = QueryThresholds()


class Queries:
    def __init__(self, embeddings: Embeddings, boxes: Floats | None = None, counts: Sequence[int] = ()) -> None:
        """`boxes` are N x 4. `counts` are of each photo in turn, if there are several."""
        self.embeddings, self.vectors, self._boxes = embeddings, vectors_of(embeddings), boxes
        counts = counts or [len(embeddings)]
        self._photos = list(starmap(slice, pairwise([0, *accumulate(counts)])))
        self.bars: Floats = np.repeat([same_product(self.vectors[photo]) for photo in self._photos], counts)
        """The `same_product` of each one's photo."""

    def __len__(self) -> int:
        return len(self.embeddings)

    @cached_property
    def piled(self) -> Floats:
        """For each facing, from 0 where its photo's products stand in rows or stacks to 1 where they lie in piles."""
        misses = np.full(len(self), np.inf)
        if self._boxes is not None:
            own, other = self._boxes[self.neighbours]
            (starts, ends), off = np.hsplit(own, 2), np.add(*np.hsplit(np.abs(own - other), 2))
            np.minimum.at(misses, self.neighbours[0], (off / (ends - starts)).min(axis=1, initial=np.inf))
        photos = [misses[photo] for photo in self._photos]
        typical = [np.median(own[own < 1]) if (own < 1).any() else 0 for own in photos]
        return np.repeat(np.interp(typical, QUERIES.ragged, (0, 1)), list(map(len, photos)))

    @cached_property
    def neighbours(self) -> Ints:
        """2 x pairs: the places of like facings that stand near each other, in both orders, and the likest last."""
        if self._boxes is None:
            return np.empty((2, 0), np.int64)
        found, similarities = [], []
        for photo in self._photos:
            table = self.vectors[photo] @ self.vectors[photo].T
            pairs = np.array(np.nonzero(table >= QUERIES.like))
            starts, ends = np.split(self._boxes[photo][pairs], 2, axis=2)
            is_near = np.abs(np.subtract(*(starts + ends))) < QUERIES.near * np.add(*(ends - starts))
            pairs = pairs[:, is_near.all(axis=1) & (pairs[0] != pairs[1])]
            found.append(pairs + photo.start)
            similarities.append(table[pairs[0], pairs[1]])
        return np.hstack(found)[:, np.argsort(np.concatenate(similarities), kind="stable")]


def same_product(vectors: Vectors) -> float:
    """The least similarity of two facings of one product, on the shelves that these facings of one photo stand on.

    On a tidy shelf a product's facings are nearly equal, and its flavours not far off. In a spiral they vary.
    """
    usual = np.median(nearest_other(vectors)[1]) if len(vectors) > 1 else 0
    return float(np.clip(usual - QUERIES.slack, *QUERIES.same_product))
