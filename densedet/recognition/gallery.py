"""Naming facings by their likeness to a catalogue's references, and to the facings that a person has confirmed.

The two are kept apart. Shelf crops resemble each other more than any pack shot, so in one pool a product that has
some would take the facings of its look-alikes.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.media.one_thread import one_blas_thread
from densedet.recognition.embedder import EMBEDDING, Embeddings, Vectors
from densedet.recognition.exemplars import SHORTLIST, Exemplars, highest
from densedet.recognition.layouts import agreement, clash
from densedet.recognition.queries import Queries

LEAST_SCORE = 0.5
"""A facing that scores less is unknown."""


class NamingThresholds(NamedTuple):
    least: float = 0.4
    rise: float = 0.015
    """The similarity that earns `LEAST_SCORE` from one reference. It rises with the logarithm of the number of like
    references, since the centre of many, and the nearest of many, lie closer to a stranger too."""
    tidy: float = 0.5
    """It also rises by this share of what a tidy shelf's `same_product` has over `least_confirmed`."""
    least_chance: float = 0.1
    """What a facing reaches by chance is its similarity to the last on the shortlist, but no less than this."""
    alike: float = 0.08
    layout: float = 0.45
    """Among the products within so much of the best similarity, the agreement of layouts has this weight."""
    doubt: tuple[float, float] = (0.2, 0.1)
    """The products within so much of the best are a facing's rivals: if it is named, and if it is unknown."""
    doubt_ratio: float = 1.6
    """None is more than so many times as far from it as the best."""
    confirmed: float = 0.3
    overrules: float = 0.28
    """Where a confirmed facing is liker than the product's references, this share of its lead counts. To take a name
    from another product, it must be so much liker than that one's references."""
    least_confirmed: float = 0.55
    """A confirmed facing names none that is less like it, however untidy the shelves."""
    clash: float = 0.2
    slack: float = 0.1
    """Its similarity loses that share of the logarithm of their colours' `clash`, and may then fall so much short."""
    lends: float = 0.6
    reach: tuple[float, float] = (0.47, 0.25)
    """Its name, with that score, passes on to unknown neighbours that are still so like it: in rows, where the next
    flavour stands beside it, and in a pile."""
    off_the_shelf: float = 0.2
    """A product without references is taken to have some that are so much less alike than its confirmed facings."""


NAMING = NamingThresholds()
_NONE = np.empty(0, EMBEDDING)


class Names(NamedTuple):
    """An item for each facing."""

    products: list[str | None]
    """None where it is unknown."""
    scores: Floats
    """From 0 to 1: how well the catalogue fits it."""
    rivals: list[list[str]]
    """The products that it may be: the best fit, however bad, then those that fit nearly as well."""


class Ranking(NamedTuple):
    products: Ints
    similarities: Vectors
    """Both are facings x `SHORTLIST`, the best first. A place that no product takes has -1."""
    scores: Floats


class Gallery:
    def __init__(
        self,
        names: Sequence[str] = (),
        counts: Sequence[int] = (),
        embeddings: Embeddings = _NONE,
        confirmed: Flags | None = None,
    ) -> None:
        """The first `counts[0]` of `embeddings` show `names[0]`, and so on. `confirmed` tells which are facings."""
        self.names, self.embeddings = list(names), embeddings
        self.owners = np.repeat(np.arange(len(names)), np.array(counts, np.int64))
        self.is_confirmed = np.zeros(len(embeddings), bool) if confirmed is None else confirmed
        self._references, self._confirmed = (
            Exemplars(np.bincount(self.owners[own], minlength=len(names)), embeddings[own])
            for own in (~self.is_confirmed, self.is_confirmed)
        )
        # A pack's front and back count as one.
        alike = (np.square(self._references.sums).sum(axis=1) / self._references.counts.clip(1)).clip(1)
        self._thresholds = NAMING.least + NAMING.rise * np.log(alike)

    def with_confirmed(self, names: Sequence[str], facings: Embeddings) -> "Gallery":
        """With more confirmed facings, each of the product of that name."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys([*self.names, *names]))}
        owners = np.r_[self.owners, np.array([numbers[name] for name in names], np.int64)]
        order, confirmed = np.argsort(owners, kind="stable"), np.r_[self.is_confirmed, np.ones(len(names), bool)]
        embeddings = np.concatenate([self.embeddings, facings])[order]
        return Gallery(list(numbers), np.bincount(owners).tolist(), embeddings, confirmed[order])

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.names, self.owners.tolist(), self.is_confirmed.tolist()]).encode())
        digest.update(self.embeddings.data)
        return digest.hexdigest()

    @one_blas_thread
    def name(self, facings: Embeddings, boxes: Floats | None = None) -> Names:
        """`facings` are of one photo. Without their N x 4 `boxes`, none has neighbours."""
        own = Queries(facings, boxes)
        return self.name_ranked(own, self.by_references(own))

    @one_blas_thread
    def name_ranked(self, facings: Queries, ranking: Ranking) -> Names:
        """`ranking` is `by_references`."""
        if len(self._confirmed.products) and len(facings):
            learnt = self._by_confirmed(facings, ranking)
            ranking = self._by_neighbours(facings, learnt, learnt.scores > ranking.scores.clip(NAMING.lends))
        products, similarities, scores = ranking
        known = scores >= LEAST_SCORE
        doubt = np.minimum(np.where(known, *NAMING.doubt), (NAMING.doubt_ratio - 1) * (1 - similarities[:, 0]).clip(0))
        near = (similarities >= similarities[:, :1] - doubt[:, None]) & (products >= 0)
        rivals = [[self.names[at] for at in own if at >= 0] for own in np.where(near, products, -1).tolist()]
        return Names([own[0] if fits else None for own, fits in zip(rivals, known, strict=True)], scores, rivals)

    def by_references(self, facings: Queries) -> Ranking:
        """It is the same whatever is confirmed."""
        products, similarities = self._references.shortlist(facings.vectors)
        if not products.size:
            return _filled(products, similarities, np.zeros(len(facings)))
        # In a large catalogue, or one of a single kind of pack, a stranger is like many products at once.
        chance = similarities[:, 1:][:, -1:].max(axis=1, initial=NAMING.least_chance).astype(np.float64) / 2
        self._weigh_layouts(facings.embeddings, products, similarities)
        margin = (similarities[:, 0] - chance) / (1 - chance)
        thresholds = self._thresholds[products[:, 0]] + NAMING.tidy * (facings.bars - NAMING.least_confirmed).clip(0)
        return _filled(products, similarities, _scores(margin, thresholds))

    def _weigh_layouts(self, facings: Embeddings, products: Ints, similarities: Vectors) -> None:
        """Sort the products that are nearly as like a facing as the best again, with the agreement of layouts."""
        alike = (similarities > similarities[:, :1] - NAMING.alike).sum(axis=1)
        for facing in np.flatnonzero((similarities[:, 0] > NAMING.least) & (alike > 1)).tolist():
            own = slice(alike[facing])
            pictures, firsts = self._references.pictures_of(products[facing, own])
            fits = agreement(facings["layout"][facing], self._references.embeddings["layout"][pictures])
            both = (1 - NAMING.layout) * similarities[facing, own] + NAMING.layout * np.maximum.reduceat(fits, firsts)
            order = np.argsort(-both, kind="stable")
            for column in (products, similarities):
                column[facing, own] = column[facing, order]

    def _by_confirmed(self, facings: Queries, before: Ranking) -> Ranking:
        """Only the nearest confirmed facing counts, so one more takes no likeness away from any facing."""
        vectors, bars = facings.vectors, facings.bars.clip(NAMING.least_confirmed)
        table = self._confirmed.to_nearest(vectors, self._confirmed.products)
        columns = highest(table, min(SHORTLIST, table.shape[1]))
        products, similarities = self._confirmed.products[columns], np.take_along_axis(table, columns, 1)
        listed = self._references.similarities(vectors, products)
        base = np.where(np.isnan(listed), similarities - NAMING.off_the_shelf, listed)
        merit = base + NAMING.confirmed * (similarities - base).clip(0)
        order = np.argsort(-np.where(similarities >= bars[:, None], merit + 2, similarities), axis=1, kind="stable")
        products, similarities = np.take_along_axis(products, order, 1), np.take_along_axis(similarities, order, 1)
        after, best = (
            _filled(products, similarities, _scores(similarities[:, 0], bars)),
            (range(len(order)), order[:, 0]),
        )

        held = before.similarities[:, 0]
        overrules = (merit[best] > held) & (np.isnan(listed[best]) | (similarities[:, 0] >= held + NAMING.overrules))
        is_contested = (before.scores >= LEAST_SCORE) & (before.products[:, 0] != products[:, 0])
        wins = np.where(is_contested, overrules & (after.scores >= LEAST_SCORE), after.scores >= before.scores)
        named = np.flatnonzero(wins & (after.scores >= LEAST_SCORE))
        wins[named] = self._likeness(facings, named, products[named, 0]) >= bars[named] - NAMING.slack
        return Ranking(
            np.where(wins[:, None], after.products, before.products),
            np.where(wins[:, None], after.similarities, before.similarities),
            np.where(wins, after.scores, before.scores),
        )

    def _by_neighbours(self, facings: Queries, ranking: Ranking, is_sure: Flags) -> Ranking:
        """Shops put a product's facings together. So sure names spread through a block or a pile, one to the next."""
        products, similarities, scores = ranking.products.copy(), ranking.similarities.copy(), ranking.scores.copy()
        reached, latest = is_sure.copy(), is_sure
        while latest.any():
            takers, lenders = facings.neighbours
            pairs = facings.neighbours[:, latest[lenders] & ~reached[takers]]
            is_unknown = scores[pairs[0]] < LEAST_SCORE
            agreeing, offered = pairs[0, ~is_unknown & np.equal(*products[pairs, 0])], pairs[:, is_unknown]
            # Many neighbours offer a facing the same name.
            offers, which = np.unique(offered[0] * len(self.names) + products[offered[1], 0], return_inverse=True)
            likeness = self._likeness(facings, *np.divmod(offers, len(self.names)))[which]
            takers, lenders = offered[:, likeness >= np.interp(facings.piled[offered[0]], (0, 1), NAMING.reach)]
            products[takers], similarities[takers] = products[lenders], similarities[lenders]
            scores[takers] = LEAST_SCORE
            latest = np.isin(np.arange(len(facings)), np.r_[agreeing, takers])
            reached |= latest
        return Ranking(products, similarities, scores)

    def _likeness(self, facings: Queries, some: Ints, products: Ints) -> Floats:
        """Of the facings at `some` places, each to the nearest confirmed one of its product, with colours weighed."""
        nearest, similarities = self._confirmed.nearest(facings.vectors[some], products)
        clashes = clash(facings.embeddings["layout"][some], self._confirmed.embeddings["layout"][nearest])
        return np.asarray(similarities - NAMING.clash * np.log(clashes.clip(1)))


def _scores(margins: np.ndarray, thresholds: Floats) -> Floats:
    """From 0 to 1, and `LEAST_SCORE` at the thresholds."""
    return np.asarray(margins.astype(np.float64).clip(0, 1) ** (math.log(LEAST_SCORE) / np.log(thresholds)))


def _filled(products: Ints, similarities: Vectors, scores: Floats) -> Ranking:
    padding = (0, 0), (0, SHORTLIST - products.shape[1])
    return Ranking(
        np.pad(products, padding, constant_values=-1), np.pad(similarities, padding, constant_values=-1), scores
    )
