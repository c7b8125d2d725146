"""Parts of an audit's photos, at more detail than its report keeps."""

from functools import lru_cache

from PIL import Image

from densedet.boxes import Floats, Size, rescaled
from densedet.media.images import decoded, encode_jpeg
from densedet.media.pixels import within
from densedet.review.snapshot import Snapshot

_PHOTO_SIDE = 1400
"""A JPEG is halved as it decodes while its short side keeps so many pixels."""
_KEPT_PHOTOS = 6


class Crops:
    def __init__(self) -> None:
        self._picture = lru_cache(_KEPT_PHOTOS)(_picture)

    def jpeg(self, snapshot: Snapshot, image: str, box: Floats, side: int, quality: int = 85) -> bytes:
        """A box, 1 x 4, at no more than `side` pixels either way, and without metadata. May raise `PhotoError`."""
        picture = self._picture(snapshot, image)
        [inside] = within(picture.size, rescaled(box, snapshot.sizes[image], Size(*picture.size))).tolist()
        crop = picture.crop(inside)
        crop.thumbnail((side, side))
        return encode_jpeg(crop, quality)


def _picture(snapshot: Snapshot, image: str) -> Image.Image:
    size = snapshot.sizes[image]
    return decoded(
        snapshot.run.read_photo(snapshot.photos[image]), size.scaled(min(_PHOTO_SIDE / min(size), 1))
    ).unresized()
