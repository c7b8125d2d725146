"""Building a catalogue from embeddings: groups of like facings, the few that stand for many, and doubts about them."""

import numpy as np

from densedet.boxes import Ints
from densedet.media.one_thread import one_blas_thread
from densedet.recognition.embedder import Vectors, unit, vectors_of
from densedet.recognition.exemplars import Exemplars, nearest_other
from densedet.recognition.queries import same_product

_MISLABELLED = 0.15
"""How much better another product must fit a reference than its own does."""
_FITS = 0.45
_FIRST = 0.05
"""Within a photo, groups are joined beforehand only if they are so much liker."""
_TWINS = 0.75


def group(vectors: Vectors, photos: Ints) -> list[Ints]:
    """The places of each group's members, the largest group first. `photos` says which photo each facing is in.

    Each photo's facings are joined first, which leaves far fewer to compare across photos. Two folders of one product
    are soon put together, where one folder of two products has to be sorted picture by picture.
    """
    by_photo = [np.flatnonzero(photos == photo) for photo in np.unique(photos)]
    with one_blas_thread:
        least = float(np.median([same_product(vectors[own]) for own in by_photo] or [0]))
        singles = ((vectors[own], [[at] for at in own.tolist()]) for own in by_photo)
        within = [each for own in singles for each in _joined(*own, least + _FIRST)]
    sums = np.array([vectors[members].sum(axis=0) for members in within], np.float32)
    return sorted(map(np.sort, _joined(sums, within, least)), key=lambda own: (-len(own), own[0]))


def _joined(sums: Vectors, members: list[list[int]], least: float) -> list[list[int]]:
    """Average linkage, in which all pairs that are each other's nearest are joined at once.

    The mean similarity of two groups is the product of their mean vectors, so no table of all pairs is kept. A group's
    nearest stays so until one of the two is joined.
    """
    sums, sizes, active = sums.copy(), np.array(list(map(len, members)), np.float32), np.arange(len(members))
    nearest, similarity, stale = active.copy(), np.zeros(len(members), np.float32), active
    while len(active) > 1:
        found, similarity[stale] = nearest_other(sums[active] / sizes[active, None], np.searchsorted(active, stale))
        nearest[stale] = active[found]
        active = active[similarity[active] >= least]
        firsts = active[(nearest[nearest[active]] == active) & (active < nearest[active])]
        if not len(firsts):
            break
        seconds = nearest[firsts]
        for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True):
            members[first], members[second] = members[first] + members[second], []
        sums[firsts] += sums[seconds]
        sizes[firsts] += sizes[seconds]
        active = np.setdiff1d(active, seconds)
        stale = active[np.isin(nearest[active], np.r_[firsts, seconds])]
    return list(filter(None, members))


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


def twins(pictures: Exemplars) -> list[tuple[int, int, float]]:
    """Two products that cannot be told apart, and their similarity. The most alike come first."""
    if len(pictures.counts) < 2:
        return []
    nearest, similarity = nearest_other(pictures.centres)
    pairs = {(min(at, other), max(at, other)): float(similarity[at]) for at, other in enumerate(nearest.tolist())}
    return sorted(((*pair, score) for pair, score in pairs.items() if score >= _TWINS), key=lambda each: -each[2])


def mislabelled(pictures: Exemplars) -> dict[int, int]:
    """By a picture's place, the other product that it looks like. Each is named as a facing is, without itself."""
    if len(pictures.counts) < 2:
        return {}
    owners = pictures.owners
    vectors = vectors_of(pictures.embeddings)
    own = (vectors * unit(pictures.sums[owners] - vectors)).sum(axis=1)
    odd = np.flatnonzero((pictures.counts[owners] > 1) & (own < 1 - _MISLABELLED))
    products, similarities = pictures.shortlist(vectors[odd])
    found: dict[int, int] = {}
    for place, candidates, scores in zip(odd.tolist(), products, similarities, strict=True):
        rival = int((candidates != owners[place]).argmax())
        if scores[rival] >= max(own[place] + _MISLABELLED, _FITS):
            found[place] = int(candidates[rival])
    return found
