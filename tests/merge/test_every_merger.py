from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from densedet.boxes import Size
from densedet.merge import MERGERS
from tests.merge.crowds import candidates, jittered, shelf

pytestmark = pytest.mark.parametrize("merger", MERGERS.values(), ids=MERGERS)

COUNTED = 0.5


def assert_one_box_each(detections, products, iou=0.75):
    counted = detections.counted(COUNTED)
    assert len(counted) == len(products)
    assert box_iou(torch.tensor(products), torch.tensor(counted.boxes)).amax(1).min() > iou


def test_no_candidates(merger):
    assert len(merger(candidates([]))) == 0


def test_one_candidate_is_that_box(merger):
    np.testing.assert_allclose(merger(candidates([10, 20, 40, 90], frame=Size(500, 500))).boxes, [[10, 20, 40, 90]])


def test_identical_boxes_are_one(merger):
    merged = merger(candidates([[10, 20, 40, 90]] * 30, frame=Size(500, 500)))
    np.testing.assert_allclose(merged.counted(COUNTED).boxes, [[10, 20, 40, 90]])


def test_zero_weights_give_one_box_and_no_nan(merger):
    merged = merger(replace(candidates([[10, 20, 40, 90]] * 5), soft_iou=np.zeros(5)))
    np.testing.assert_allclose(merged.boxes, [[10, 20, 40, 90]])
    assert np.isfinite(merged.scores).all()


def test_boxes_without_area_are_dropped(merger):
    assert len(merger(candidates([[5, 5, 5, 9], [10, 20, 40, 90]]))) == 1


def test_touching_tall_products_keep_their_shape(merger):
    products = shelf(12, 1, width=20, height=60)
    assert_one_box_each(merger(jittered(products)), products)


def test_a_small_product_inside_a_large_one(merger):
    products = np.array([[0.0, 0, 200, 200], [150, 150, 190, 190]])
    assert_one_box_each(merger(jittered(products)), products)


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "rows"), [(20, 20), (100, 30)])
def test_every_product_of_a_full_shelf_is_counted(merger, columns, rows):
    products = shelf(columns, rows)
    assert_one_box_each(merger(jittered(products, copies=5, noise=0.02)), products)


@pytest.mark.slow
def test_a_heap_of_20000_gives_one_box_every_time(merger):
    heap = replace(jittered([[100, 100, 160, 200]], copies=20_000), frame=Size(1000, 1000))
    first, second = merger(heap), merger(heap)
    assert len(first.counted(COUNTED)) == 1
    np.testing.assert_array_equal(first.boxes, second.boxes)


def test_classes_do_not_compete(merger):
    merged = merger(candidates([[0, 0, 30, 30]] * 2, [0.6, 0.9], labels=[0, 2]))
    assert merged.labels.tolist() == [2, 0]


def test_a_head_without_soft_iou(merger):
    products = shelf(4, 2)
    assert_one_box_each(merger(replace(jittered(products), soft_iou=None)), products)
