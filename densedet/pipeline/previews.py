"""The small copy of each photo that an audit's report shows.

Workers make it from the picture that the network saw, so it costs no second decoding. It is a plain file and no
stage's column, because a browser must be able to open it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from PIL import Image

from densedet.boxes import Size
from densedet.storage.folders import REPORT_FILES
from densedet.storage.images import encode_jpeg
from densedet.threads import in_threads

if TYPE_CHECKING:
    from densedet.pipeline.run import Run

FOLDER = f"{REPORT_FILES}/pictures"
QUALITY = 55
MAX_PIXELS = 1_500_000


def encode_preview(picture: Image.Image, photo: Size) -> bytes:
    """A JPEG without EXIF, from the upright `picture` of a photo of this size. It is never larger than the photo."""
    while picture.width * picture.height > MAX_PIXELS or picture.width >= 2 * photo.width:
        picture = picture.reduce(2)
    return encode_jpeg(picture, QUALITY)


def preview_name(run: "Run", content: str) -> str:
    return f"{content[:20]}{'-unrotated' * run.attempt.ignore_exif_rotation}.jpg"


def publish_previews(run: "Run", previews: Mapping[str, bytes]) -> None:
    """`previews` are by content key."""

    def publish(content: str) -> None:
        (run.folder / FOLDER / preview_name(run, content)).publish(previews[content])

    list(in_threads(publish, previews))
