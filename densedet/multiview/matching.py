"""Matching keypoints by their descriptors: between two photos, and among many to tell which pairs are worth a look."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.compiled import compiled
from densedet.multiview.features import LocalFeatures


class MatchingThresholds(NamedTuple):
    farthest: int = 64
    close: int = 48
    """Of a descriptor's 256 bits, at most so many differ in a match, and in one that votes for a pair of photos."""
    reach: int = 70
    support: int = 3
    """A match is kept if so many others within so many pixels move as it does."""
    orders: int = 8
    window: int = 4
    """How often all descriptors are sorted, and with how many neighbours each is then compared."""


MATCHING = MatchingThresholds()
_MOST_MATCHES = 4_000_000
"""It bounds memory where thousands of photos are all alike."""


def nearest_descriptors(descriptors: np.ndarray, others: np.ndarray) -> Ints:
    """For each descriptor, the place of the nearest other by Hamming distance, or -1 if that is too far."""
    nearest = np.full(len(descriptors), -1)
    _nearest(descriptors, others.T.copy(), nearest)
    return nearest


def match_features(first: LocalFeatures, second: LocalFeatures) -> Floats:
    """N x 2 x 2: the two ends, in the small copies, of each match that its neighbours support."""
    nearest = nearest_descriptors(first.descriptors, second.descriptors)
    own = np.flatnonzero(nearest >= 0)
    level, support = np.stack([first.level_points[own], second.level_points[nearest[own]]], axis=1), np.zeros_like(own)
    _support(level, np.ones(len(own), bool), np.array([0, len(own)]), support)
    own = own[support >= MATCHING.support]
    return np.stack([first.points[own], second.points[nearest[own]]], axis=1).astype(np.float64)


def likely_pairs(photos: Sequence[LocalFeatures], split: int = 0) -> tuple[Ints, Ints]:
    """N x 2 places of photos, the lesser first, and each pair's votes. With `split`, only pairs that lie across it.

    Sorting by some of their bits brings like descriptors together, so the cost is about linear in the photos.
    """
    descriptors = np.concatenate([photo.descriptors for photo in photos])
    owner = np.repeat(np.arange(len(photos)), [len(photo.points) for photo in photos])
    side = (owner >= split).astype(np.int64) if split else owner
    found, places = np.empty(len(owner) * MATCHING.window, np.int64), np.arange(len(owner), dtype=np.uint64)
    close, rng = [], np.random.default_rng(0)
    for _ in range(
        max(round(MATCHING.orders * (len(photos) / 40) ** 0.2), MATCHING.orders)
    ):  # among more, fewer come together
        keys = places.copy()
        _add_keys(descriptors, rng.permutation(256)[:24], keys)
        keys.sort()
        order = (keys & np.uint64(0xFFFFFFFF)).astype(np.int64)
        close.append(found[: _close_neighbours(descriptors.take(order, axis=0), side[order], order, found)].copy())
        if sum(map(len, close)) > _MOST_MATCHES:
            break
    once = np.sort(np.concatenate(close))
    keypoints = np.stack(np.divmod(once[np.diff(once, prepend=-1) > 0], 1 << 32), axis=1)
    if not len(keypoints):
        return np.empty((0, 2), np.int64), np.empty(0, np.int64)
    pairs = owner[keypoints] @ (len(photos), 1)
    by_pair = np.argsort(pairs)
    starts = np.flatnonzero(np.diff(pairs[by_pair], prepend=-1, append=-1))
    points, support = np.concatenate([photo.level_points for photo in photos]), np.zeros(len(pairs), np.int64)
    keypoints, best = keypoints[by_pair], np.zeros(len(pairs), bool)
    _mutual(descriptors, keypoints, starts, np.zeros(len(owner), np.int64), best)
    _support(points[keypoints], best, starts, support)
    votes = np.add.reduceat(support.clip(max=MATCHING.support), starts[:-1])
    return np.stack(np.divmod(pairs[by_pair][starts[:-1]], len(photos)), axis=1), votes


@compiled
def count_bits(bits: np.uint64) -> np.int64:
    """LLVM knows these steps for a count of bits, and makes one instruction of them."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))


@compiled
def _nearest(descriptors: np.ndarray, others: np.ndarray, nearest: Ints) -> None:
    """`others` is 4 x M, so that many are compared at once."""
    for one in range(len(descriptors)):
        a, b, c, d = descriptors[one, 0], descriptors[one, 1], descriptors[one, 2], descriptors[one, 3]
        least = np.int64(MATCHING.farthest + 1) << 32
        for at in range(others.shape[1]):
            half = count_bits(a ^ others[0, at]) + count_bits(b ^ others[1, at])
            least = min(least, half + count_bits(c ^ others[2, at]) + count_bits(d ^ others[3, at]) << 32 | at)
        if least >> 32 <= MATCHING.farthest:
            nearest[one] = least & 0xFFFFFFFF


@compiled
def _mutual(descriptors: np.ndarray, matches: Ints, starts: Ints, least: Ints, best: Flags) -> None:
    """Within each run of matches, flag those that are the best of both their keypoints. `least` is room to work in."""
    for run in range(len(starts) - 1):
        for at in range(starts[run], starts[run + 1]):
            least[matches[at, 0]] = least[matches[at, 1]] = 1 << 62
        for at in range(starts[run], starts[run + 1]):
            one, other = matches[at, 0], matches[at, 1]
            rank = _distance(descriptors, one, other) << 32 | at
            least[one], least[other] = min(least[one], rank), min(least[other], rank)
        for at in range(starts[run], starts[run + 1]):
            best[at] = least[matches[at, 0]] & 0xFFFFFFFF == at == least[matches[at, 1]] & 0xFFFFFFFF


@compiled
def _distance(descriptors: np.ndarray, one: int, other: int) -> int:
    distance = 0
    for word in range(4):
        distance += int(count_bits(descriptors[one, word] ^ descriptors[other, word]))
    return distance


@compiled
def _support(matches: Floats, used: Flags, starts: Ints, support: Ints) -> None:
    """Within each run of matches: how many others lie near each, and keep their distance and direction from it.

    Those at its own height are left out, since any two shelf edges match all along.
    """
    for run in range(len(starts) - 1):
        for one in range(starts[run], starts[run + 1]):
            for other in range(one + 1, starts[run + 1] if used[one] else 0):
                x, y = matches[other, 0, 0] - matches[one, 0, 0], matches[other, 0, 1] - matches[one, 0, 1]
                u, v = matches[other, 1, 0] - matches[one, 1, 0], matches[other, 1, 1] - matches[one, 1, 1]
                apart = max(x * x + y * y, u * u + v * v)
                is_near = used[other] and 64 < apart < MATCHING.reach**2
                if is_near and abs(y) > 3 and (x - u) ** 2 + (y - v) ** 2 < 0.25 * apart:
                    support[one] += 1
                    support[other] += 1


@compiled
def _add_keys(descriptors: np.ndarray, bits: Ints, keys: np.ndarray) -> None:
    """Put those bits of each descriptor in the upper half of its key."""
    for one in range(len(keys)):
        key = np.uint64(0)
        for bit in bits:
            key = key << np.uint64(1) | descriptors[one, bit >> 6] >> np.uint64(bit & 63) & np.uint64(1)
        keys[one] |= key << np.uint64(32)


@compiled
def _close_neighbours(descriptors: np.ndarray, side: Ints, order: Ints, found: Ints) -> int:
    """Put in `found` the pairs of like descriptors that stand near each other, each as one number. Returns how many."""
    count = 0
    for one in range(len(order)):
        for other in range(one + 1, min(one + 1 + MATCHING.window, len(order))):
            if _distance(descriptors, one, other) <= MATCHING.close and side[one] != side[other]:
                found[count] = min(order[one], order[other]) << 32 | max(order[one], order[other])
                count += 1
    return count
