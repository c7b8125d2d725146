"""Photos that repeat an earlier one."""

from array import array
from collections.abc import Iterator

import numpy as np
from PIL import Image

_BANDS, _BAND_BITS = 16, 16
NEAR = 20
"""Of a likeness hash's 256 bits, at most this many differ between near-copies."""
_COMPARED = 16
"""The latest photos of a bucket. It bounds the work where many pictures are blank."""


def likeness_hash(grey: Image.Image) -> str:
    """Which of two neighbouring cells is brighter, on a 16 x 16 grid. It survives resizing and recompression."""
    cells = np.asarray(grey.resize((17, 16), Image.Resampling.BOX))
    return np.packbits(cells[:, 1:] > cells[:, :-1]).tobytes().hex()


class Copies:
    def __init__(self) -> None:
        self._exact: dict[str, str] = {}
        self._hashed: list[tuple[int, str]] = []
        # Each band's buckets are linked lists in flat arrays, which take a tenth of the memory of dicts.
        self._latest, self._before = array("i", [-1]) * (_BANDS << _BAND_BITS), array("i")

    def original_of(self, photo: str, sha256: str) -> str | None:
        """The first photo with these very bytes, if that is another."""
        first = self._exact.setdefault(sha256, photo)
        return None if first == photo else first

    def near_copy_of(self, photo: str, likeness: str) -> str | None:
        """An earlier photo that looks the same. Two such hashes nearly always agree in one whole band."""
        bits, match = int(likeness, 16), None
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
