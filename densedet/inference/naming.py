"""Naming facings by their likeness to a catalogue's references."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.inference.embedder import Vectors, unit
from densedet.inference.layouts import Layouts, agreement

LEAST_SCORE = 0.7
_ALIKE, _LAYOUT_WEIGHT = 0.15, 0.3
"""Among the products within so much of the best similarity, the agreement of layouts counts too."""
_DOUBT, _DOUBT_IF_UNKNOWN = 0.08, 0.15
"""The true product's similarity is within so much of the best for 98% of facings."""
_SHORTLIST = 6
_BLOCK = 256


class Names(NamedTuple):
    """An item for each facing."""

    products: list[str | None]
    """None where it is unknown."""
    scores: Floats
    """From 0 to 1: how well its guess fits."""
    guesses: list[str]
    """The product that fits best, however badly."""
    rivals: list[list[str]]
    """The products that it may be: its guess, then those that fit nearly as well."""


class Gallery:
    """The embeddings of each product's reference pictures."""

    def __init__(
        self, names: Sequence[str], counts: Sequence[int], vectors: Vectors, layouts: Layouts | None = None
    ) -> None:
        """The first `counts[0]` of `vectors` show `names[0]`, and so on. Each product has at least one."""
        self.names, self.counts, self.vectors = list(names), np.array(counts), vectors
        self.layouts = layouts
        self.starts = np.cumsum(counts) - self.counts
        self.centres = unit(np.add.reduceat(vectors, self.starts))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.names, self.counts.tolist()]).encode())
        digest.update(self.vectors.data)
        return digest.hexdigest()

    def name(self, facings: Vectors, layouts: Layouts | None = None) -> Names:
        """`facings` are those of one photo."""
        products, similarities = self.nearest(facings)
        scores = similarities[:, 0].clip(0, 1).astype(np.float64)
        if layouts is not None:
            self._weigh_layouts(layouts, products, similarities)
        guesses = [self.names[product] for product in products[:, 0]]
        known = scores >= LEAST_SCORE
        near = similarities >= similarities[:, :1] - np.where(known, _DOUBT, _DOUBT_IF_UNKNOWN)[:, None]
        rivals = [[self.names[product] for product in own[close]] for own, close in zip(products, near, strict=True)]
        named = [guess if fits else None for guess, fits in zip(guesses, known, strict=True)]
        return Names(named, scores, guesses, rivals)

    def nearest(self, facings: Vectors) -> tuple[Ints, Vectors]:
        """For each facing, the few products that it is most like, best first, and its similarities to them.

        Only those whose centres are nearest are compared reference by reference, which keeps a large catalogue quick.
        """
        listed = min(_SHORTLIST, len(self.names))
        products, similarities = (
            np.empty((len(facings), listed), np.int64),
            np.empty((len(facings), listed), np.float32),
        )
        for start in range(0, len(facings), _BLOCK):
            block = slice(start, start + _BLOCK)
            to_centres, rows = facings[block] @ self.centres.T, np.arange(len(facings[block]))
            for place in range(listed):  # several times as quick as argpartition
                products[block, place] = best = to_centres.argmax(axis=1)
                similarities[block, place] = (to_centres[rows, best] + self._to_nearest(facings[block], best)) / 2
                to_centres[rows, best] = -np.inf
        order = np.argsort(-similarities, axis=1, kind="stable")
        return np.take_along_axis(products, order, 1), np.take_along_axis(similarities, order, 1)

    def _weigh_layouts(self, layouts: Layouts, products: Ints, similarities: Vectors) -> None:
        """Lower the similarities of the look-alikes whose layouts agree less, and sort both arrays again."""
        assert self.layouts is not None
        alike = similarities > similarities[:, :1] - _ALIKE
        for facing in np.flatnonzero(alike.sum(axis=1) > 1).tolist():
            own = products[facing, alike[facing]]
            references, firsts = self._references(own)
            fits = np.maximum.reduceat(agreement(layouts[facing], self.layouts[references]), firsts)
            similarities[facing, : len(own)] += _LAYOUT_WEIGHT * (fits - fits.max())
            order = np.argsort(-similarities[facing], kind="stable")
            products[facing], similarities[facing] = products[facing, order], similarities[facing, order]

    def _references(self, products: Ints) -> tuple[Ints, Ints]:
        """Those of each product in turn, and where each product's start."""
        counts = self.counts[products]
        firsts = np.cumsum(counts) - counts
        return np.arange(counts.sum()) + np.repeat(self.starts[products] - firsts, counts), firsts

    def _to_nearest(self, facings: Vectors, products: Ints) -> Vectors:
        """Each facing's similarity to the nearest reference of its product."""
        references, firsts = self._references(products)
        pairs = np.einsum("nd,nd->n", np.repeat(facings, self.counts[products], axis=0), self.vectors[references])
        return np.asarray(np.maximum.reduceat(pairs, firsts))
