import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin
from pillow_heif import register_heif_opener

from densedet.boxes import Size
from densedet.errors import PhotoError
from densedet.media.images import decode, read_header, time_taken, without_rotation
from densedet.training.scenes import draw_scene
from tests.driving import encoded

register_heif_opener()  # to write one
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


@pytest.mark.filterwarnings("error")
def test_a_jpeg_of_200_megapixels_is_within_the_limit():
    data = encoded(Image.new("L", (16_320, 12_240), 90), "JPEG")
    assert read_header(data).upright == (16_320, 12_240)
    assert decode(data, Size(400, 300)).getpixel((200, 150)) == (90, 90, 90)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(9))
def test_a_rotation_can_be_taken_away_and_the_pixels_stay(orientation, kind):
    assert decode(without_rotation(encoded(PHOTO, kind, orientation=orientation))) == decode(encoded(PHOTO, kind))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@given(changes=st.dictionaries(st.integers(6, 70), st.integers(0, 255), max_size=6), length=st.integers(7, 90))
def test_a_damaged_exif_block_does_not_cost_the_pixels(kind, changes, length):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72.0, 0x0128: 2, 0x010F: "a camera maker"})
    block = bytes(changes.get(place, byte) for place, byte in enumerate(exif.tobytes()))[:length]
    data = encoded(Image.new("RGB", (20, 10)), kind, exif=block)
    assert decode(data).size == read_header(data).upright
    assert read_header(data).stored == (20, 10)


def test_a_png_header_is_read_without_decoding_even_if_its_exif_comes_last(monkeypatch):
    data = encoded(kind="PNG", orientation=6)
    start, pixels, end = (data.index(chunk) - 4 for chunk in (b"eXIf", b"IDAT", b"IEND"))
    data = data[:start] + data[pixels:end] + data[start:pixels] + data[end:]
    assert decode(data).size == (100, 200)
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", None)
    assert (read_header(data).upright, read_header(encoded(kind="PNG")).upright) == ((100, 200), (200, 100))


def test_pillows_size_guard_is_left_as_the_host_program_set_it():
    program = (
        "import sys; from PIL import Image; Image.MAX_IMAGE_PIXELS = 7\n"
        "from densedet.media.images import decode\n"
        "print(decode(sys.stdin.buffer.read()).size, Image.MAX_IMAGE_PIXELS)"
    )
    result = subprocess.run([sys.executable, "-c", program], input=encoded(kind="TIFF"), capture_output=True)
    assert (result.stdout.strip(), result.stderr) == (b"(200, 100) 7", b"")


@given(st.builds(Size, *[st.integers(1, 300)] * 2), st.floats(0.05, 3), st.sampled_from(["JPEG", "PNG"]))
@example(Size(200, 100), 1, "PNG")
@example(Size(2100, 2100), 0.1, "BMP")
def test_resizing_gives_pillows_picture(size, factor, kind):
    noise = np.random.default_rng(0).integers(256, size=(size.height, size.width, 3), dtype=np.uint8)
    data, view = encoded(Image.fromarray(noise), kind), size.scaled(factor)
    image = Image.open(io.BytesIO(data))
    _, box = image.draft("RGB", view) or (None, None)
    expected = image.resize(view, Image.Resampling.BILINEAR, box)
    np.testing.assert_allclose(np.array(decode(data, view), int), np.array(expected, int), atol=2)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_the_date_taken_outlasts_the_removal_of_the_rotation(kind):
    exif = Image.Exif()
    exif[0x0112], exif[0x8769] = 6, {0x9003: "2026:03:09 10:11:12"}
    unrotated = without_rotation(encoded(kind=kind, exif=exif))
    assert (str(time_taken(unrotated).date()), read_header(unrotated).orientation) == ("2026-03-09", 1)


SHORT_OF_MEMORY = """
import resource, sys
from densedet.errors import PhotoError
from densedet.media.images import decode

def fault(data):
    try:
        decode(data)
    except PhotoError as error:
        return type(error).__name__

for name in sys.argv[1:]:
    data = open(name, "rb").read()
    assert fault(data) is None
    for spare in range(2, 42, 4):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
        print(name[-4:], fault(data))
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_decoder_that_runs_out_of_memory_does_not_blame_the_file(tmp_path):
    large = GREY.resize((2000, 1500)).convert("RGB")
    large.save(tmp_path / "a.jpeg", progressive=True, subsampling=0)
    large.save(tmp_path / "a.webp", method=0)
    command = [sys.executable, "-c", SHORT_OF_MEMORY, *tmp_path.iterdir()]
    ended = subprocess.run(
        command, env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}, capture_output=True, check=True
    )
    faults = {line for line in ended.stdout.decode().splitlines() if not line.endswith("None")}
    assert faults == {"jpeg UnavailableError", "webp UnavailableError"}
