"""Which photos show the same shelves: within a visit, and between two.

Only a few of each photo's likeliest pairs are examined, so the cost is about linear in the photos.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from densedet.retail.corners import likely_pairs
from densedet.retail.groups import Groups
from densedet.retail.landmarks import Landmarks
from densedet.retail.looks import compare_looks
from densedet.retail.planes import Link, moved_points
from densedet.retail.registration import Evidence, View, register

VERSION = 2
"""Raise it when the code gives other links, so that stored ones are found again."""
_FEWEST_VOTES = 10
_FAILURES, _LINKS = 2, 4
"""A photo is not tried further for its own sake after this many pairs have failed, or this many are linked."""
_RIGID = 0.33
_DECODED = 128


def links_within(photos: Sequence[Landmarks]) -> list[Link]:
    view, joined, links = _views(photos), Groups(len(photos)), []
    failed: Counter[int] = Counter()
    linked: Counter[int] = Counter()
    for pair in _candidates(photos):
        first, second = pair
        apart = joined.of(first) != joined.of(second)
        if all(failed[at] >= _FAILURES or (not apart and linked[at] >= _LINKS) for at in pair):
            continue
        found = register(view(first), view(second))
        sure = found is not None and _is_same(found, strictly=apart)
        if found and (_may_be_same(found) or found.rigid >= _RIGID):
            links.append(replace(_link(first, second, view, found), sure=sure))
        if sure:
            joined.join(first, second)
        (linked if sure else failed).update(pair)
    return links


def links_between(photos: Sequence[Landmarks], split: int, *, same_store: bool) -> list[Link]:
    """From an earlier visit's photos, which stand before `split`, to a later one's.

    Restocked shelves look no more like themselves than another store's do. Only in one store is that enough.
    """
    view, links = _views(photos), []
    failed: Counter[int] = Counter()
    linked: Counter[int] = Counter()
    for pair in _candidates(photos, split):
        first, second = pair
        if all(failed[at] >= _FAILURES or linked[at] >= _LINKS for at in pair):
            continue
        found = register(view(first), view(second), restocked=True)
        if found and (_may_be_same(found) if same_store else _is_same(found)):
            looks = compare_looks(view(first), view(second), found)
            links.append(replace(_link(first, second, view, found), looks=looks))
            linked.update(pair)
        else:
            failed.update(pair)
    return links


def _is_same(found: Evidence, *, strictly: bool = True) -> bool:
    """Photos that are already joined through others need less proof."""
    return found.alike >= 0.55 and found.weakest_band >= 0.25 and found.rigid >= _RIGID / (1 if strictly else 2)


def _may_be_same(found: Evidence) -> bool:
    return found.alike >= 0.4 and found.weakest_band >= 0.15


def _candidates(photos: Sequence[Landmarks], split: int = 0) -> Iterator[tuple[int, int]]:
    """The likeliest first."""
    pairs, votes = likely_pairs(photos, split)
    order = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _FEWEST_VOTES)]
    return map(tuple, pairs[order].tolist())


def _views(photos: Sequence[Landmarks]) -> Callable[[int], View]:
    cv2.setNumThreads(1)  # visits are already spread over the cores
    return lru_cache(_DECODED)(lambda at: View(photos[at]))


def _link(first: int, second: int, view: Callable[[int], View], found: Evidence) -> Link:
    """In the pixels of the photos themselves."""
    one, other = view(first).to_photo, view(second).to_photo
    ties = np.stack([moved_points(found.ties[:, 0], one), moved_points(found.ties[:, 1], other)], axis=1)
    return Link(first, second, other @ found.homography @ np.linalg.inv(one), ties, likeness=found.alike + found.rigid)
