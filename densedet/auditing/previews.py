"""The small copy of each photo that an audit's report shows.

Workers make it from the picture that the network saw, so it costs no second decoding. It is a plain file and no
stage's column, because a browser must be able to open it.
"""

from PIL import Image

from densedet.boxes import Size
from densedet.media.pixels import jpeg_of, rgbx_of
from densedet.storage.folders import REPORT_FILES

FOLDER = f"{REPORT_FILES}/pictures"
NAME_DIGITS, QUALITY = 20, 55
MAX_PIXELS = 1_500_000


def encode_preview(picture: Image.Image, photo: Size) -> bytes:
    """A JPEG without EXIF, from the upright `picture` of a photo of this size. It is never larger than the photo."""
    size = Size(*picture.size)
    while size.width * size.height > MAX_PIXELS or size.width >= 2 * photo.width:
        size = size.scaled(0.5)
    return jpeg_of(rgbx_of(picture), size, QUALITY)


def preview_name(content: str, unrotated: bool) -> str:
    return f"{content[:NAME_DIGITS]}{'-unrotated' * unrotated}.jpg"
