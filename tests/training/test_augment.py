from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from densedet.boxes import Targets
from densedet.training.augment import Augmentation, random_crop


@given(st.integers(0, 10**6))
def test_a_box_follows_its_object_through_every_change(seed):
    picture = Image.new("RGB", (300, 260))
    picture.paste("white", (170, 60, 210, 120))
    settings = Augmentation(tilt=8, sideways_share=0.5, far_zoom_share=0, stretch=1.4)
    crop, targets = random_crop(Random(seed), picture, Targets.of([170, 60, 210, 120]), 1, 256, settings)
    bright = crop.convert("L").point(lambda level: level > 100).getbbox()
    if targets.count:
        np.testing.assert_allclose(targets.boxes[0], bright, atol=7)
    else:
        assert bright is None or len(targets) or min(np.subtract(bright[2:], bright[:2])) < 7
