"""Photos that repeat an earlier one."""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from densedet.multiview.union_find import Groups

_BANDS, _BAND_BITS = 16, 16
NEAR = 20
"""Of a likeness hash's 256 bits, at most this many differ between near-copies."""
_COMPARED = 16
"""The latest photos of a bucket. It bounds the work where many pictures are blank."""
_TURNS = np.array([np.roll(np.arange(16), 4 * quarters) for quarters in range(4)])
"""Where the words of a photo's four hashes lie once it is turned."""


def likeness_hash(grey: Image.Image) -> str:
    """Four hashes of 256 bits, in hex: of the picture, and of it after each quarter turn.

    A bit tells which of two neighbouring cells of a grid is brighter, so it survives resizing and recompression.
    """
    cells = np.asarray(grey.resize((17, 17), Image.Resampling.BOX))
    turns = np.array([np.rot90(cells, quarters)[:16] for quarters in range(4)])
    return np.packbits(turns[..., 1:] > turns[..., :-1]).tobytes().hex()


def turned_copies(likenesses: Sequence[str]) -> list[list[int]]:
    """The places of each group of photos that are one picture, lying different ways up. The cost is quadratic."""
    hashes = np.array([np.resize(np.frombuffer(bytes.fromhex(each), np.uint64), 16) for each in likenesses])
    groups = Groups(len(hashes))
    for at in range(1, len(hashes)):
        alike = np.bitwise_count(hashes[:at, None] ^ hashes[at][_TURNS]).sum(axis=2) <= 4 * NEAR
        for other in np.flatnonzero(alike.any(axis=1) & ~alike[:, 0]).tolist():
            groups.join(at, other)
    return [members for members in groups.members() if len(members) > 1]


class NearCopies:
    def __init__(self) -> None:
        self._hashed: list[tuple[int, str]] = []
        # Each band's buckets are linked lists in flat arrays, which take a tenth of the memory of dicts.
        self._latest, self._before = array("i", [-1]) * (_BANDS << _BAND_BITS), array("i")

    def near_copy_of(self, photo: str, likeness: str) -> str | None:
        """An earlier photo that looks the same. Two such hashes nearly always agree in one whole band."""
        bits, match = int(likeness[:64], 16), None
        for band in range(_BANDS):
            bucket = band << _BAND_BITS | bits >> band * _BAND_BITS & 0xFFFF
            near = (name for other, name in self._in(bucket) if (other ^ bits).bit_count() <= NEAR)
            match = match or next(near, None)
            self._before.append(self._latest[bucket])
            self._latest[bucket] = len(self._before) - 1
        self._hashed.append((bits, photo))
        return match

    def _in(self, bucket: int) -> Iterator[tuple[int, str]]:
        link = self._latest[bucket]
        for _ in range(_COMPARED):
            if link < 0:
                return
            yield self._hashed[link // _BANDS]
            link = self._before[link]
