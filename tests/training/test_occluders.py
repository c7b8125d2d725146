from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from densedet.boxes import Targets
from densedet.training.augment import Labelled
from densedet.training.occluders import occluded
from densedet.training.shelf_labels import from_boxes

SIDE = 256
ROW = np.array([[x, 32, x + 32, 96] for x in range(0, SIDE, 32)], float)
GAP = np.array([[0, 128, SIDE, 224]], float)


@given(st.integers(0, 10**6))
def test_what_is_covered_is_hidden_and_neither_a_product_nor_empty(seed):
    labels = from_boxes(ROW, GAP, np.array([0, 0, SIDE, SIDE], float)).within((SIDE, SIDE))
    crop = occluded(Random(seed), Labelled(Image.new("RGB", (SIDE, SIDE), "magenta"), Targets.of(ROW), labels), ())
    mask = np.asarray(crop.hidden) > 0
    shown = {box[0]: 1 - mask[32:96, int(box[0]) : int(box[2])].mean() for box in ROW}
    assert set(crop.targets.boxes[~crop.targets.crowd][:, 0]) == {left for left, share in shown.items() if share >= 0.7}

    _, empty, hidden, *_ = labels.maps(SIDE, crop.targets, 0, crop.hidden)
    np.testing.assert_allclose(hidden, mask.reshape(32, 8, 32, 8).mean(axis=(1, 3)), atol=0.01)
    np.testing.assert_allclose((empty + hidden)[17:27], 1, atol=0.01)
    if hidden.max() == 1:
        assert (np.asarray(crop.image)[mask] != (255, 0, 255)).any()
