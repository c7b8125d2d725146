"""The bundled model on pictures of any size and scale."""

import functools
import os
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import box_iou

from densedet.boxes import Size
from densedet.inference.file import BUNDLED, Model
from densedet.inference.predictor import Predictor
from densedet.inference.tiles import SMALLEST_TILE, TILE, tiles
from densedet.inference.torch_network import TorchNetwork
from densedet.merge import Em
from densedet.training.scenes import draw_scene
from densedet.training.scenes.paint import surface
from tests.driving import encoded

MODEL = Model.load()


@functools.cache
def scene(seed):
    return draw_scene(seed)


def counted(image, predictor=None):
    found = (predictor or MODEL.predictor()).detect(encoded(image, quality=95), Em())
    return found.counted(MODEL.count_threshold())


def joined(images, columns):
    width, height = images[0].size
    sheet = Image.new("RGB", (columns * width, len(images) // columns * height))
    for place, image in enumerate(images):
        sheet.paste(image, (place % columns * width, place // columns * height))
    return sheet


def test_the_bundled_model_is_small():
    assert os.path.getsize(BUNDLED.uri) <= 12_000_000


def test_a_panorama_counts_as_its_parts():
    parts = [scene(seed).image for seed in range(4)]
    assert len(counted(joined(parts, 4))) == pytest.approx(sum(len(counted(part)) for part in parts), rel=0.05)


def test_tiny_products_are_looked_at_again():
    part = scene(1).image.crop((0, 200, 768, 968))
    assert len(counted(joined([part] * 16, 4))) == pytest.approx(16 * len(counted(part)), rel=0.1)


def test_a_close_up_is_looked_at_from_further_away():
    whole = scene(0)
    region = np.array([200, 300, 500, 650])
    inside = whole.boxes[(whole.boxes[:, :2] >= region[:2]).all(1) & (whole.boxes[:, 2:] <= region[2:]).all(1)]
    found = counted(whole.image.crop(tuple(region)).resize((3000, 3500))).boxes / 10 + np.tile(region[:2], 2)
    assert (box_iou(torch.tensor(inside), torch.tensor(found)).amax(1) > 0.5).float().mean() > 0.8


def test_a_product_across_a_seam_is_counted_once():
    whole, tiled = (
        counted(
            scene(0).image,
            Predictor(
                TorchNetwork(MODEL.detector(), MODEL.runtime("cpu", "fp32")),
                MODEL.card.architecture,
                MODEL.card.scaling,
                tile,
            ),
        )
        for tile in (TILE, SMALLEST_TILE)
    )
    assert len(tiled) == pytest.approx(len(whole), abs=2)


@pytest.mark.parametrize("seed", range(3))
def test_a_wall_and_an_empty_shelf_count_nearly_nothing(seed):
    assert len(counted(surface(Random(seed), (800, 600), (210, 205, 190)))) <= 2
    assert len(counted(draw_scene(seed, stocked=0).image)) <= 2


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (40, 30)])
def test_a_picture_of_any_shape_runs(size):
    assert len(counted(Image.new("RGB", size, "white"))) == 0


@given(st.integers(1, 20_000), st.integers(SMALLEST_TILE, TILE))
def test_tiles_own_every_pixel_once_and_stay_small(width, tile):
    spans = [each.across for each in tiles(Size(width, 1), tile)]
    assert [span.owned_from for span in spans] + [width] == [0] + [span.owned_to for span in spans]
    assert all(span.start <= span.owned_from < span.owned_to <= span.stop <= span.start + tile + 64 for span in spans)
