"""Photos that repeat an earlier one."""

from collections import defaultdict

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
        self._buckets: dict[int, list[tuple[int, str]]] = defaultdict(list)

    def original_of(self, photo: str, sha256: str) -> str | None:
        """The first photo with these very bytes, if that is another."""
        first = self._exact.setdefault(sha256, photo)
        return None if first == photo else first

    def near_copy_of(self, photo: str, likeness: str) -> str | None:
        """An earlier photo that looks the same. Two such hashes nearly always agree in one whole band."""
        bits, match = int(likeness, 16), None
        entry = (bits, photo)
        for band in range(_BANDS):
            bucket = self._buckets[band << _BAND_BITS | bits >> band * _BAND_BITS & 0xFFFF]
            match = match or next(
                (name for other, name in bucket[-_COMPARED:] if (other ^ bits).bit_count() <= NEAR), None
            )
            bucket.append(entry)
        return match
