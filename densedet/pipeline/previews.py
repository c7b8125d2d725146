"""The small copy of each photo that a report shows.

Workers make it from the picture that the network saw, so it costs no second decoding. It is a plain file and no
stage's column, because a browser must be able to open it.
"""

from typing import TYPE_CHECKING

from PIL import Image

from densedet.boxes import Size
from densedet.media.images import decode
from densedet.media.pixels import jpeg_of, rgbx_of
from densedet.pipeline.stage import Frame
from densedet.storage.folders import REPORT_FILES

if TYPE_CHECKING:
    from densedet.inference.base import Proposal

FOLDER = f"{REPORT_FILES}/pictures"
NAME_DIGITS, QUALITY = 20, 55
MAX_PIXELS = 1_500_000
MOST_PHOTOS = 5000
"""A larger evaluation has previews of only a few photos."""
SHORT_SIDE = 704
"""Of one that is made from its file."""


def encode_preview(picture: Image.Image, photo: Size) -> bytes:
    """A JPEG without EXIF, from the upright `picture` of a photo of this size. It is never larger than the photo."""
    size = Size(*picture.size)
    while size.width * size.height > MAX_PIXELS or size.width >= 2 * photo.width:
        size = size.scaled(0.5)
    return jpeg_of(rgbx_of(picture), size, QUALITY)


def leave_preview(frame: Frame, proposal: "Proposal") -> Size:
    """Among the frame's files, from the largest picture that the network saw. Returns that picture's size."""
    sharpest = max([proposal.picture, *map(frame.pixels.at, proposal.earlier)], key=lambda picture: picture.width)
    name = preview_name(frame.content, frame.pixels.unrotated)
    frame.files[f"{FOLDER}/{name}"] = encode_preview(sharpest, proposal.photo)
    return Size(*sharpest.size)


def preview_of(data: bytes, photo: Size) -> bytes:
    """From a photo's file, where no worker has made one. Raises `PhotoError` if it cannot be decoded."""
    return encode_preview(decode(data, photo.scaled(min(SHORT_SIDE / min(photo), 1))), photo)


def preview_name(content: str, unrotated: bool) -> str:
    return f"{content[:NAME_DIGITS]}{'-unrotated' * unrotated}.jpg"
