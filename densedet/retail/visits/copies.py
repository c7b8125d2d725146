"""Photos that repeat an earlier one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from densedet.boxes import Ints
from densedet.compiled import compiled
from densedet.multiview.matching import count_bits
from densedet.multiview.union_find import UnionFind

NEAR = 20
"""Of a perceptual hash's 256 bits, at most this many differ between near-copies."""
_BANDS, _COMPARED = 16, 16
"""A hash's pieces of 16 bits, and the latest photos of a piece's bucket. It bounds the work where many are blank."""
_TURNS = np.array([np.roll(np.arange(16), 4 * quarters) for quarters in range(4)])
"""Where the words of a photo's four hashes lie once it is turned."""


def perceptual_hash(grey: Image.Image) -> bytes:
    """Four hashes of 256 bits: of the picture, and of it after each quarter turn.

    A bit tells which of two neighbouring cells of a grid is brighter, so it survives resizing and recompression.
    """
    cells = np.asarray(grey.resize((17, 17), Image.Resampling.BOX))
    turns = np.array([np.rot90(cells, quarters)[:16] for quarters in range(4)])
    return np.packbits(turns[..., 1:] > turns[..., :-1]).tobytes()


def turned_copies(hashes: Sequence[bytes]) -> list[list[int]]:
    """The places of each group of photos that are one picture, lying different ways up. The cost is quadratic."""
    groups, turned = UnionFind(len(hashes)), np.zeros((len(hashes),) * 2, bool)
    _mark_turned(_words(hashes), turned)
    for one, other in np.argwhere(turned).tolist():
        groups.union(one, other)
    return [members for members in groups.groups() if len(members) > 1]


def near_copies(hashes: Sequence[bytes]) -> Ints:
    """For each photo, the place of an earlier one that looks the same, or -1."""
    words, originals = _words(hashes), np.full(len(hashes), -1)
    _find_near(words, words.view(">u2")[:, _BANDS - 1 :: -1].astype(np.int64, order="C"), originals)
    return originals


def _words(hashes: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 16)


@compiled
def _mark_turned(words: np.ndarray, turned: np.ndarray) -> None:
    for one in range(len(words)):
        for other in range(one):
            for turn in range(4):
                distance = 0
                for word in range(16):
                    distance += int(count_bits(words[other, word] ^ words[one, _TURNS[turn, word]]))
                if distance <= 4 * NEAR:
                    turned[one, other] = turn > 0
                    break


@compiled
def _find_near(words: np.ndarray, bands: Ints, originals: Ints) -> None:
    """Two such hashes nearly always agree in one whole band. Each band's buckets are linked lists."""
    for band in range(_BANDS):
        latest, before = np.full(1 << 16, -1), np.full(len(words), -1)
        for photo in range(len(words)):
            other = before[photo] = latest[bands[photo, band]]
            latest[bands[photo, band]] = photo
            for _ in range(_COMPARED):
                if other < 0 or originals[photo] >= 0:
                    break
                distance = 0
                for word in range(4):
                    distance += int(count_bits(words[photo, word] ^ words[other, word]))
                originals[photo], other = other if distance <= NEAR else -1, before[other]
