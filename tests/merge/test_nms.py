import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, nms

from densedet.merge import Nms, SoftNms
from tests.merge.crowds import scattered


@given(st.integers(0, 10**6), st.floats(0.05, 0.9))
def test_nms_equals_torchvision(seed, iou):
    found, _ = scattered(seed, 200)
    kept = nms(torch.tensor(found.boxes), torch.tensor(found.objectness), iou)
    np.testing.assert_array_equal(Nms(iou=iou)(found).boxes, found.boxes[kept])


@given(st.integers(0, 10**6))
def test_soft_nms_equals_a_plain_loop(seed):
    found, _ = scattered(seed, 100)
    merger, overlaps = SoftNms(), box_iou(torch.tensor(found.boxes), torch.tensor(found.boxes)).numpy()
    scores, expected = found.objectness.copy(), []
    while scores[best := scores.argmax()] >= merger.min_score:
        expected.append(scores[best])
        scores *= np.exp(-(overlaps[best] ** 2) / merger.sigma)
        scores[best] = 0
    np.testing.assert_allclose(merger(found).scores, expected)
