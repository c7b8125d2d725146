"""Which pairs of photos show the same scene: within a set, and between an earlier set and a later one.

Only a few of each photo's likeliest pairs are registered, so the cost is about linear in the photos.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from densedet.multiview.features import LocalFeatures
from densedet.multiview.geometry import IN_VIEW, TwoView, share_in_view, warp_boxes
from densedet.multiview.matching import likely_pairs
from densedet.multiview.union_find import UnionFind
from densedet.records import Record
from densedet.threads import in_pool


class PairThresholds(NamedTuple):
    fewest_votes: int = 8
    many_votes: int = 25
    failures: int = 2
    links: int = 4
    """A photo is not tried further for its own sake after so many pairs have failed, or so many are linked. A pair with
    under `many_votes` is not worth a try after one failure."""
    proof: tuple[tuple[float, float, float, float], ...] = (
        (0.3, 0.5, 0.2, 0.27),
        (0.4, 0.5, 0.3, 0.27),
        (0.6, 0.62, 0.3, 0.27),
        (np.inf, 0.62, 0.3, 0.34),
    )
    """Up to each overlap, the least photometric ratio, weakest band and epipolar ratio of the same scene. Photos that
    share little were taken far apart, and have much parallax. Two fixtures of one plan mostly fill both."""
    all_but_same: float = 0.9
    lenient: tuple[float, float] = (0.5, 0.17)
    """Above that photometric ratio, or if other photos join the two already, these two ratios are enough."""
    doubtful: tuple[float, float, float] = (0.5, 0.4, 0.15)
    """The scene may be the same from this photometric ratio, or from the second with such a weakest band."""
    doubtful_epipolar: float = 1 / 3
    """Within a set, also from this epipolar ratio."""


PAIRS = PairThresholds()
Register = Callable[[str, str], TwoView | None]
"""Gives the geometry of two photos, by their keys, if they have any."""


class Link(Record, frozen=True):
    """Two photos, by their keys, that show some of the same scene."""

    first: str
    second: str
    sure: bool
    """False where the scenes may only look alike."""


def links_within(photos: Mapping[str, LocalFeatures], register: Register, threads: int = 1) -> Iterator[Link]:
    """The likeliest first."""
    place, joined = {key: at for at, key in enumerate(photos)}, UnionFind(len(photos))
    failed, linked = Counter[str](), Counter[str]()

    def are_apart(first: str, second: str) -> bool:
        return joined.find(place[first]) != joined.find(place[second])

    def is_wanted(first: str, second: str, tries: int) -> bool:
        apart = are_apart(first, second)
        return not all(failed[key] >= tries or (not apart and linked[key] >= PAIRS.links) for key in (first, second))

    for first, second, found in _registered(photos, 0, is_wanted, register, threads):
        sure = found is not None and _is_same(found, strictly=are_apart(first, second))
        if found and (may_be_same(found) or found.epipolar >= PAIRS.doubtful_epipolar):
            yield Link(first, second, sure)
        if sure:
            joined.union(place[first], place[second])
        (linked if sure else failed).update((first, second))


def links_between(
    earlier: Mapping[str, LocalFeatures], later: Mapping[str, LocalFeatures], register: Register, threads: int = 1
) -> Iterator[Link]:
    """The likeliest first. Restocked shelves look no more like themselves than like others, so doubtful links count."""
    photos, failed, linked = {**earlier, **later}, Counter[str](), Counter[str]()
    objects = {key: warp_boxes(photo.objects[: photo.clear], photo.to_photo) for key, photo in photos.items()}
    shown = {key: np.zeros(photo.clear, bool) for key, photo in photos.items()}

    def is_wanted(first: str, second: str, tries: int) -> bool:
        return any(
            failed[at] < tries and linked[at] < (1 if shown[at].all() else PAIRS.links) for at in (first, second)
        )

    for first, second, found in (
        _registered(photos, len(earlier), is_wanted, register, threads) if earlier and later else ()
    ):
        if not found or not may_be_same(found):
            failed.update((first, second))
            continue
        yield Link(first, second, _is_same(found))
        linked.update((first, second))
        for way in (found, found.reversed()):
            warped = warp_boxes(objects[way.first], way.homography)
            shown[way.first] |= share_in_view(warped, photos[way.second].photo) > IN_VIEW


def may_be_same(found: TwoView) -> bool:
    usual, even, band = PAIRS.doubtful
    return found.photometric >= (even if found.weakest_band >= band else usual)


def _is_same(found: TwoView, *, strictly: bool = True) -> bool:
    _, photometric, band, epipolar = next(least for least in PAIRS.proof if found.overlap < least[0])
    if not strictly or found.photometric > PAIRS.all_but_same:
        photometric, epipolar = PAIRS.lenient
    return found.photometric >= photometric and found.weakest_band >= band and found.epipolar >= epipolar


def _registered(
    photos: Mapping[str, LocalFeatures],
    split: int,
    is_wanted: Callable[[str, str, int], bool],
    register: Register,
    threads: int,
) -> Iterator[tuple[str, str, TwoView | None]]:
    """The likely pairs that are wanted when their turn comes, given the failures after which they are not worth a try.

    Threads register the next few ahead of their turn. A pair that is not wanted never is again, so the result is that
    of one thread.
    """
    if len(keys := list(photos)) < 2:
        return
    pairs, votes = likely_pairs(list(photos.values()), split)
    order = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= PAIRS.fewest_votes)]
    tries = np.where(votes[order] < PAIRS.many_votes, 1, PAIRS.failures).tolist()
    listed = ((keys[first], keys[second], most) for (first, second), most in zip(pairs[order], tries, strict=True))
    with ThreadPoolExecutor(threads) as pool:
        wanted = (pair for pair in listed if is_wanted(*pair))
        for pair, found in in_pool(pool, lambda pair: (pair, register(*pair[:2])), wanted, 2 * threads - 1):
            if is_wanted(*pair):
                yield *pair[:2], found
