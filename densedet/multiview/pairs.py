"""Which pairs of photos show the same scene: within a set, and between an earlier set and a later one.

Only a few of each photo's likeliest pairs are registered, so the cost is about linear in the photos.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from densedet.multiview.features import LocalFeatures
from densedet.multiview.geometry import IN_VIEW, TwoView, share_in_view, warp_boxes
from densedet.multiview.hints import Hints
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
    look_alike: float = 0.2
    """To a photo with no link, a look-alike is this share of a failure: among many, its own may not come first."""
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
    same_goods: float = 0.12
    """From this photometric ratio, two sets' photos are linked as showing the same goods, if otherwise arranged."""
    rigid: float = 0.54
    rigid_in_a_row: float = 0.46
    rigid_in_one_place: float = 0.3
    """The rigid ratio that is proof by itself, and with each hint. Two vending machines of one plan reach 0.48 once in
    3,500 pairs. They may stand side by side, so shots in a row need nearly as much as others."""


PAIRS = PairThresholds()
Register = Callable[[str, str], TwoView | None]
"""Gives the geometry of two photos, by their keys, if they have any."""
_Candidate = tuple[str, str, int]
"""Two keys, and after how many failures of both the pair is not worth a try. With 0, it is tried if they are apart."""


class Link(Record, frozen=True):
    """Two photos, by their keys, that show some of the same scene."""

    first: str
    second: str
    sure: bool
    """False where the scenes may only look alike."""


def links_within(
    photos: Mapping[str, LocalFeatures], register: Register, hints: Hints, threads: int = 1
) -> Iterator[Link]:
    """The likeliest first."""
    place, joined = {key: at for at, key in enumerate(photos)}, UnionFind(len(photos))
    failed, linked, tried = defaultdict[str, float](float), Counter[str](), set[tuple[str, str]]()

    def are_apart(first: str, second: str) -> bool:
        return joined.find(place[first]) != joined.find(place[second])

    def is_wanted(first: str, second: str, tries: int) -> bool:
        if (first, second) in tried or (not (apart := are_apart(first, second)) and not tries):
            return False
        done = (failed[key] >= tries or (not apart and linked[key] >= PAIRS.links) for key in (first, second))
        return not tries or not all(done)

    def is_same(found: TwoView, *pair: str) -> bool:
        if hints.in_one_place(*pair) and (may_be_same(found) or found.rigid >= PAIRS.rigid_in_one_place):
            return True
        in_a_row = hints.in_a_row(*pair) and found.rigid >= PAIRS.rigid_in_a_row
        return in_a_row or is_proven(found, strictly=are_apart(*pair))

    hinted = ((min(pair), max(pair), 0) for pair in hints.pairs())
    for (first, second, tries), found in _registered(chain(hinted, _likely(photos, 0)), is_wanted, register, threads):
        tried.add((first, second))
        sure = found is not None and is_same(found, first, second)
        if found and (sure or may_be_same(found) or found.epipolar >= PAIRS.doubtful_epipolar):
            yield Link(first, second, sure)
        if sure:
            joined.union(place[first], place[second])
            linked.update((first, second))
        for key in (first, second) if tries and not sure else ():
            failed[key] += PAIRS.look_alike if found and found.rigid and not linked[key] else 1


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

    likely = _likely(photos, len(earlier)) if earlier and later else ()
    for (first, second, _), found in _registered(likely, is_wanted, register, threads):
        if found and (may_be_same(found) or found.photometric >= PAIRS.same_goods):
            yield Link(first, second, is_proven(found))
        if not found or not may_be_same(found):
            failed.update((first, second))
            continue
        linked.update((first, second))
        for way in (found, found.reversed()):
            warped = warp_boxes(objects[way.first], way.homography)
            shown[way.first] |= share_in_view(warped, photos[way.second].photo) > IN_VIEW


def may_be_same(found: TwoView) -> bool:
    usual, even, band = PAIRS.doubtful
    return found.photometric >= (even if found.weakest_band >= band else usual) or found.rigid >= PAIRS.rigid


def is_proven(found: TwoView, *, strictly: bool = True) -> bool:
    if found.rigid >= (PAIRS.rigid if strictly else PAIRS.rigid_in_a_row):
        return True
    _, photometric, band, epipolar = next(least for least in PAIRS.proof if found.overlap < least[0])
    if not strictly or found.photometric > PAIRS.all_but_same:
        photometric, epipolar = PAIRS.lenient
    return found.photometric >= photometric and found.weakest_band >= band and found.epipolar >= epipolar


def _likely(photos: Mapping[str, LocalFeatures], split: int) -> Iterator[_Candidate]:
    """By their keypoints' votes, the likeliest first."""
    if len(keys := list(photos)) > 1:
        pairs, votes = likely_pairs(list(photos.values()), split)
        for at in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= PAIRS.fewest_votes)]:
            yield keys[pairs[at, 0]], keys[pairs[at, 1]], 1 if votes[at] < PAIRS.many_votes else PAIRS.failures


def _registered(
    candidates: Iterable[_Candidate], is_wanted: Callable[[str, str, int], bool], register: Register, threads: int
) -> Iterator[tuple[_Candidate, TwoView | None]]:
    """Those that are wanted when their turn comes.

    Threads register the next few ahead of their turn. A pair that is not wanted never is again, so the result is that
    of one thread.
    """
    with ThreadPoolExecutor(threads) as pool:
        wanted = (each for each in candidates if is_wanted(*each))
        for each, found in in_pool(pool, lambda each: (each, register(*each[:2])), wanted, 2 * threads - 1):
            if is_wanted(*each):
                yield each, found
