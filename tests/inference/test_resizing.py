import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from densedet.boxes import Size
from densedet.inference.resizing import resized
from densedet.storage.images import decode
from tests.driving import encoded


@given(st.builds(Size, *[st.integers(1, 300)] * 2), st.floats(0.05, 3), st.sampled_from(["JPEG", "PNG"]))
@example(Size(200, 100), 1, "PNG")
@example(Size(2100, 2100), 0.1, "BMP")
def test_the_quick_resizing_gives_pillows_picture(size, factor, kind):
    noise = np.random.default_rng(0).integers(256, size=(size.height, size.width, 3), dtype=np.uint8)
    data, view = encoded(Image.fromarray(noise), kind), size.scaled(factor)
    np.testing.assert_allclose(np.array(decode(data, view, resized), int), np.array(decode(data, view), int), atol=2)
