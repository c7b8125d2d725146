"""Naming facings by their likeness to a catalogue's references."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.recognition.embedder import Embeddings, Vectors, unit, vectors_of
from densedet.recognition.layouts import agreement

LEAST_SCORE = 0.5
"""A facing that scores less is unknown."""
_LEAST, _RISE, _HIGHEST = 0.33, 0.075, 0.5
"""The likeness that earns that score from one reference. It rises with the logarithm of the number of like references,
since the centre of many, and the nearest of many, lie closer to a stranger too."""
_ALIKE, _LAYOUT_WEIGHT = 0.15, 0.25
"""Among the products within so much of the best similarity, the agreement of layouts counts too."""
_CERTAIN = 0.7
"""Above this similarity, and without a look-alike, a layout hardly ever changes the name."""
_DOUBT, _DOUBT_IF_UNKNOWN = 0.1, 0.15
"""From five references, the true product's similarity is within so much of the best for 98% of facings."""
_SHORTLIST = 6
_LEAST_CHANCE = 0.1
"""What a facing reaches by chance is its similarity to the last on the shortlist, but no less than this."""
_BLOCK = 256


class Names(NamedTuple):
    """An item for each facing."""

    products: list[str | None]
    """None where it is unknown."""
    scores: Floats
    """From 0 to 1: how well the catalogue fits it."""
    rivals: list[list[str]]
    """The products that it may be: the best fit, however bad, then those that fit nearly as well."""


class Gallery:
    """The embeddings of each product's reference pictures."""

    def __init__(self, names: Sequence[str], counts: Sequence[int], embeddings: Embeddings) -> None:
        """The first `counts[0]` of `embeddings` show `names[0]`, and so on. Each product has at least one."""
        self.names, self.counts, self.embeddings = list(names), np.array(counts), embeddings
        self.starts = np.cumsum(counts) - self.counts
        sums = np.add.reduceat(vectors_of(embeddings), self.starts)
        self.centres = unit(sums)
        like_references = (np.square(sums).sum(axis=1) / self.counts).clip(1)  # a pack's front and back count as one
        self.thresholds = np.minimum(_LEAST + _RISE * np.log(like_references), _HIGHEST)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.names, self.counts.tolist()]).encode())
        digest.update(self.embeddings.data)
        return digest.hexdigest()

    def name(self, facings: Embeddings) -> Names:
        products, similarities = self.nearest(vectors_of(facings))
        # In a large catalogue, or one of a single kind of pack, a stranger is like many products at once.
        chance = similarities[:, 1:][:, -1:].max(axis=1, initial=_LEAST_CHANCE).astype(np.float64) / 2
        alike = similarities > similarities[:, :1] - _ALIKE
        self._weigh_layouts(facings, products, similarities, alike)
        margin = ((similarities[:, 0] - chance) / (1 - chance)).clip(0, 1)
        scores = margin ** (math.log(LEAST_SCORE) / np.log(self.thresholds[products[:, 0]]))
        known = scores >= LEAST_SCORE
        near = alike & (similarities >= similarities[:, :1] - np.where(known, _DOUBT, _DOUBT_IF_UNKNOWN)[:, None])
        rivals = [[self.names[product] for product in own[close]] for own, close in zip(products, near, strict=True)]
        return Names([own[0] if fits else None for own, fits in zip(rivals, known, strict=True)], scores, rivals)

    def nearest(self, facings: Vectors) -> tuple[Ints, Vectors]:
        """For each facing, the few products that it is most like, best first, and its similarities to them.

        A similarity is the mean of two: to the centre of a product's references, and to the nearest of them. Only the
        nearest centres' references are compared, which keeps a large catalogue quick.
        """
        shape = len(facings), min(_SHORTLIST, len(self.names))
        products, similarities = np.empty(shape, np.int64), np.empty(shape, np.float32)
        for start in range(0, len(facings), _BLOCK):
            block = slice(start, start + _BLOCK)
            to_centres, rows = facings[block] @ self.centres.T, np.arange(len(facings[block]))
            for place in range(shape[1]):  # several times as quick as argpartition
                products[block, place] = best = to_centres.argmax(axis=1)
                similarities[block, place] = (to_centres[rows, best] + self._to_nearest(facings[block], best)) / 2
                to_centres[rows, best] = -np.inf
        order = np.argsort(-similarities, axis=1, kind="stable")
        return np.take_along_axis(products, order, 1), np.take_along_axis(similarities, order, 1)

    def _weigh_layouts(self, facings: Embeddings, products: Ints, similarities: Vectors, alike: Flags) -> None:
        """Mix the agreement of layouts into the similarities of the `alike`, and sort those again."""
        settled = (similarities[:, 0] > _CERTAIN) & (alike.sum(axis=1) == 1)
        for facing in np.flatnonzero((similarities[:, 0] > _LEAST - _ALIKE) & ~settled).tolist():
            own = products[facing, alike[facing]]
            references, firsts = self._references(own)
            fits = np.maximum.reduceat(
                agreement(facings["layout"][facing], self.embeddings["layout"][references]), firsts
            )
            similarities[facing, : len(own)] += _LAYOUT_WEIGHT * (fits - similarities[facing, : len(own)])
            order = np.argsort(-similarities[facing, : len(own)], kind="stable")
            for column in (products, similarities):
                column[facing, : len(own)] = column[facing, order]

    def _references(self, products: Ints) -> tuple[Ints, Ints]:
        """Those of each product in turn, and where each product's start."""
        counts = self.counts[products]
        firsts = np.cumsum(counts) - counts
        return np.arange(counts.sum()) + np.repeat(self.starts[products] - firsts, counts), firsts

    def _to_nearest(self, facings: Vectors, products: Ints) -> Vectors:
        """Each facing's similarity to the nearest reference of its product."""
        references, firsts = self._references(products)
        own = unit(self.embeddings["vector"][references])
        pairs = np.einsum("nd,nd->n", np.repeat(facings, self.counts[products], axis=0), own)
        return np.asarray(np.maximum.reduceat(pairs, firsts))
