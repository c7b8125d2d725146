"""Building a catalogue from embeddings: groups of like facings, the few that stand for many, and doubts about them."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Ints
from densedet.recognition.embedder import Vectors, unit, vectors_of
from densedet.recognition.gallery import Gallery

_LOOSEST, _STRICTEST, _SLACK = 0.45, 0.72, 0.15
"""Of the least mean similarity between two groups that are joined. Two folders of one product are soon put
together, where one folder of two products has to be sorted picture by picture."""
_MISLABELLED = 0.15
"""How much better another product must fit a reference than its own does."""
_FITS = 0.45
_TWINS = 0.75
_BLOCK = 1024


class Doubts(NamedTuple):
    mislabelled: dict[int, int]
    """By a reference's place in the gallery: the product that it looks like."""
    alike: list[tuple[int, int, float]]
    """Two products that cannot be told apart, and their similarity. The most alike come first."""


def group(vectors: Vectors, photos: Ints) -> list[Ints]:
    """The places of each group's members, the largest group first. `photos` says which photo each facing is in.

    Average linkage, in which all pairs that are each other's nearest are joined at once. The mean similarity of two
    groups is the product of their mean vectors, so no table of all pairs is kept.
    """
    members, sums = [[place] for place in range(len(vectors))], vectors.copy()
    active, least = np.arange(len(vectors)), _least_similarity(vectors, photos)
    while len(active) > 1:
        means: np.ndarray = sums[active] / np.array([[len(members[at])] for at in active], np.float32)
        nearest, similarity = _nearest_other(means)
        places, stays = np.arange(len(active)), similarity >= least
        firsts = np.flatnonzero(stays & (nearest[nearest] == places) & (places < nearest))
        if not len(firsts):
            break
        for first, second in zip(active[firsts], active[nearest[firsts]], strict=True):
            members[first], members[second] = members[first] + members[second], []
            sums[first] += sums[second]
        stays[nearest[firsts]] = False
        active = active[stays]
    return sorted((np.sort(each) for each in members if each), key=len, reverse=True)


def _least_similarity(vectors: Vectors, photos: Ints) -> float:
    """On a tidy shelf a product's facings are nearly equal, and its flavours not far off. In a spiral they vary.

    How like a facing is to its likest in the same photo tells which kind these are.
    """
    likest = [_nearest_other(vectors[photos == photo])[1] for photo in np.unique(photos)]
    return float(np.clip(np.median(np.concatenate(likest or [np.zeros(1, np.float32)])) - _SLACK, _LOOSEST, _STRICTEST))


def representatives(vectors: Vectors, count: int) -> list[int]:
    """The most typical first, then whichever most helps the rest to have a like one: other sides, other light."""
    similarities = vectors @ vectors.T
    covered, chosen = np.full(len(vectors), -1, np.float32), list[int]()
    for _ in range(min(count, len(vectors))):
        gains = np.maximum(similarities, covered).sum(axis=1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarities[chosen[-1]])
    return chosen


def doubts(gallery: Gallery) -> Doubts:
    if len(gallery.names) < 2:
        return Doubts({}, [])
    nearest, similarity = _nearest_other(gallery.centres)
    pairs = {(min(at, other), max(at, other)): float(similarity[at]) for at, other in enumerate(nearest.tolist())}
    alike = sorted(((*pair, score) for pair, score in pairs.items() if score >= _TWINS), key=lambda each: -each[2])
    return Doubts(_mislabelled(gallery), alike)


def _mislabelled(gallery: Gallery) -> dict[int, int]:
    """Each reference is named as a facing would be, without itself."""
    owners, vectors = np.repeat(np.arange(len(gallery.names)), gallery.counts), vectors_of(gallery.embeddings)
    own = (vectors * unit(np.add.reduceat(vectors, gallery.starts)[owners] - vectors)).sum(axis=1)
    odd = np.flatnonzero((gallery.counts[owners] > 1) & (own < 1 - _MISLABELLED))
    products, similarities = gallery.nearest(vectors[odd])
    found: dict[int, int] = {}
    for place, candidates, scores in zip(odd.tolist(), products, similarities, strict=True):
        rival = int((candidates != owners[place]).argmax())
        if scores[rival] >= max(own[place] + _MISLABELLED, _FITS):
            found[place] = int(candidates[rival])
    return found


def _nearest_other(vectors: Vectors) -> tuple[Ints, Vectors]:
    nearest, similarity = np.empty(len(vectors), np.int64), np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK] @ vectors.T
        np.fill_diagonal(block[:, start:], -np.inf)
        nearest[start : start + _BLOCK], similarity[start : start + _BLOCK] = block.argmax(axis=1), block.max(axis=1)
    return nearest, similarity
