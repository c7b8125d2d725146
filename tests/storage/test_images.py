import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from densedet.boxes import Size
from densedet.errors import PhotoError
from densedet.storage.images import decode, read_header
from densedet.training.scenes import draw_scene
from tests.driving import encoded

PHOTO = draw_scene(1, Size(330, 250)).image
GREY = PHOTO.convert("L")


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("image", "kind", "options", "expected"),
    [
        (GREY, "JPEG", {"quality": 95}, GREY),
        (PHOTO.convert("CMYK"), "JPEG", {"quality": 95}, PHOTO),
        (PHOTO, "JPEG", {"quality": 95, "progressive": True}, PHOTO),
        (PHOTO.convert("RGBA"), "PNG", {}, PHOTO),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", {}, GREY),
        (PHOTO, "WEBP", {"quality": 95}, PHOTO),
        (PHOTO, "HEIF", {"quality": 95}, PHOTO),
        (PHOTO, "TIFF", {}, PHOTO),
    ],
    ids=["grey", "cmyk", "progressive", "alpha", "16-bit", "webp", "heic", "tiff"],
)
def test_every_kind_of_file_gives_the_rgb_photo(image, kind, options, expected):
    assert distance(decode(encoded(image, kind, **options)), expected) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(9))
def test_every_orientation_decodes_upright(orientation, kind):
    marked = PHOTO.copy()
    marked.getexif()[0x0112] = orientation
    expected = ImageOps.exif_transpose(marked)
    data = encoded(PHOTO, kind, orientation=orientation, **({} if kind == "TIFF" else {"quality": 95}))
    assert read_header(data).upright == expected.size
    assert distance(decode(data), expected) < 4
    small = Size(expected.width // 3, expected.height // 3)
    assert distance(decode(data, small), expected.resize(small, Image.Resampling.BILINEAR)) < 5


@pytest.mark.parametrize("orientation", range(9))
def test_boxes_turn_with_the_photo(orientation):
    stored = Image.new("RGB", (200, 100))
    stored.paste("white", (10, 20, 50, 40))
    data = encoded(stored, "PNG", orientation=orientation)
    assert read_header(data).boxes_upright(np.array([[10, 20, 50, 40]])).tolist() == [list(decode(data).getbbox())]


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_without_its_end_marker_decodes_but_one_cut_short_does_not(progressive):
    data = encoded(PHOTO, progressive=progressive)
    assert decode(data[:-2]) == decode(data)
    for share in (0.5, 0.97):
        with pytest.raises(PhotoError, match="cut short"):
            decode(data[: int(share * len(data))])


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"hello", "not a JPEG")])
def test_what_is_no_picture_says_so(data, cause):
    with pytest.raises(PhotoError, match=cause):
        decode(data)


def test_a_picture_past_the_limit_is_refused_from_its_header():
    data = encoded(kind="PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    with pytest.raises(PhotoError, match="20000 x 20000 px is over the limit"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
