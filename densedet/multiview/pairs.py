"""Which photos show the same shelves: within a visit, and between two.

Only a few of each photo's likeliest pairs are examined, so the cost is about linear in the photos.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from densedet.media.opencv_threads import one_opencv_thread
from densedet.multiview.features import Landmarks
from densedet.multiview.geometry import IN_VIEW, Link, inverse, moved_boxes, moved_points, share_in_view
from densedet.multiview.matching import likely_pairs
from densedet.multiview.registration import Evidence, View, register
from densedet.multiview.union_find import Groups
from densedet.retail.changes.appearance import compare_looks
from densedet.threads import in_pool

VERSION = 4
"""Raise it when the code gives other links, so that stored ones are found again."""
_FEWEST_VOTES, _MANY_VOTES = 8, 25
_FAILURES, _LINKS = 2, 4
"""A photo is not tried further for its own sake after this many pairs have failed, or this many are linked."""
_PROOF = {0.3: (0.5, 0.2, 0.27), 0.4: (0.5, 0.3, 0.27), 0.6: (0.62, 0.3, 0.27), np.inf: (0.62, 0.3, 0.34)}
"""Up to each extent of overlap, the least `alike`, `weakest_band` and `rigid` of the same shelves.

Photos that share little were taken far apart, and have much parallax. Two fixtures of one plan mostly fill both.
"""
_DECODED = 128

Result = TypeVar("Result")
_Candidate = tuple[int, int, int]
"""Two photos, and the failures after which a photo is not worth this try."""


@one_opencv_thread
def links_within(photos: Sequence[Landmarks], threads: int = 1) -> list[Link]:
    view, joined, links = _views(photos), Groups(len(photos)), []
    failed: Counter[int] = Counter()
    linked: Counter[int] = Counter()

    def is_wanted(first: int, second: int, tries: int) -> bool:
        apart = joined.of(first) != joined.of(second)
        return not all(failed[at] >= tries or (not apart and linked[at] >= _LINKS) for at in (first, second))

    def examine(first: int, second: int) -> Evidence | None:
        return register(view(first), view(second))

    for first, second, found in _examined(_candidates(photos), is_wanted, examine, threads):
        apart = joined.of(first) != joined.of(second)
        sure = found is not None and _is_same(found, strictly=apart)
        if found and (_may_be_same(found) or found.rigid >= 1 / 3):
            links.append(replace(_link(first, second, view, found), sure=sure))
        if sure:
            joined.join(first, second)
        (linked if sure else failed).update((first, second))
    return links


@one_opencv_thread
def links_between(photos: Sequence[Landmarks], split: int, threads: int = 1) -> list[Link]:
    """From an earlier visit's photos, which stand before `split`, to a later one's.

    Restocked shelves look no more like themselves than like others of the same plan, so doubtful links are used too.
    """
    view, links = _views(photos), []
    failed: Counter[int] = Counter()
    shown = [np.zeros(photo.clear, bool) for photo in photos]
    linked: Counter[int] = Counter()

    def is_wanted(first: int, second: int, tries: int) -> bool:
        return any(failed[at] < tries and linked[at] < (1 if shown[at].all() else _LINKS) for at in (first, second))

    def examine(first: int, second: int) -> tuple[Evidence, Link] | None:
        if not (found := register(view(first), view(second), restocked=True)) or not _may_be_same(found):
            return None
        looks = compare_looks(view(first), view(second), found)
        return found, replace(_link(first, second, view, found), sure=_is_same(found), looks=looks)

    for first, second, examined in _examined(_candidates(photos, split), is_wanted, examine, threads):
        if examined is None:
            failed.update((first, second))
            continue
        found, link = examined
        links.append(link)
        linked.update((first, second))
        for at, other, homography in (
            (first, second, found.homography),
            (second, first, inverse(found.homography)),
        ):
            products = moved_boxes(photos[at].products[: photos[at].clear], homography)
            shown[at] |= share_in_view(products, view(other).size) > IN_VIEW
    return links


def _examined(
    candidates: Iterable[_Candidate],
    is_wanted: Callable[[int, int, int], bool],
    examine: Callable[[int, int], Result],
    threads: int,
) -> Iterator[tuple[int, int, Result]]:
    """The pairs that are wanted when their turn comes, in order, each with what was found.

    Threads examine the next few ahead of their turn. A pair that is not wanted never is again, so the result is that
    of one thread.
    """
    wanted = (candidate for candidate in candidates if is_wanted(*candidate))
    with ThreadPoolExecutor(threads) as pool:
        ahead = 2 * threads - 1
        for candidate, found in in_pool(pool, lambda each: (each, examine(*each[:2])), wanted, ahead):
            if is_wanted(*candidate):
                yield *candidate[:2], found


def _is_same(found: Evidence, *, strictly: bool = True) -> bool:
    """Photos that are all but the same, or are already joined through others, need less proof."""
    alike, band, rigid = next(least for extent, least in _PROOF.items() if found.extent < extent)
    if not strictly or found.alike > 0.9:
        alike, rigid = 0.5, 0.17
    return found.alike >= alike and found.weakest_band >= band and found.rigid >= rigid


def _may_be_same(found: Evidence) -> bool:
    return found.alike >= (0.4 if found.weakest_band >= 0.15 else 0.5)


def _candidates(photos: Sequence[Landmarks], split: int = 0) -> Iterator[_Candidate]:
    """The likeliest first."""
    pairs, votes = likely_pairs(photos, split)
    order = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _FEWEST_VOTES)]
    return zip(*pairs[order].T.tolist(), np.where(votes[order] < _MANY_VOTES, 1, _FAILURES).tolist(), strict=True)


def _views(photos: Sequence[Landmarks]) -> Callable[[int], View]:
    return lru_cache(_DECODED)(lambda at: View(photos[at]))


def _link(first: int, second: int, view: Callable[[int], View], found: Evidence) -> Link:
    """In the pixels of the photos themselves."""
    one, other = view(first).to_photo, view(second).to_photo
    ties = np.stack([moved_points(found.ties[:, 0], one), moved_points(found.ties[:, 1], other)], axis=1)
    return Link(first, second, other @ found.homography @ inverse(one), ties, likeness=found.alike + found.rigid)
