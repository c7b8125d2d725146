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

from densedet.boxes import Detections, Size
from densedet.inference.base import in_photo
from densedet.inference.file import BUNDLED, Model
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import Runtime
from densedet.inference.scaling import Scaling
from densedet.inference.tiles import SMALLEST_TILE, TILE, tiles
from densedet.media.pixels import Pixels, rgbx_of
from densedet.merge import Em
from densedet.training.scenes import draw_scene
from densedet.training.scenes.paint import surface
from tests.driving import encoded

MODEL = Model.load()
PREDICTOR = MODEL.predictor()


@functools.cache
def scene(seed):
    return draw_scene(seed)


def counted(image, predictor=None):
    found = (predictor or PREDICTOR).detect(encoded(image, quality=95), Em())
    return found.counted(MODEL.count_threshold())


def joined(images, columns):
    width, height = images[0].size
    sheet = Image.new("RGB", (columns * width, len(images) // columns * height))
    for place, image in enumerate(images):
        sheet.paste(image, (place % columns * width, place // columns * height))
    return sheet


def test_the_bundled_model_is_small():
    assert os.path.getsize(BUNDLED.uri) <= 12_000_000


@pytest.mark.slow
def test_a_panorama_counts_as_its_parts():
    parts = [scene(seed).image for seed in range(4)]
    assert len(counted(joined(parts, 4))) == pytest.approx(sum(len(counted(part)) for part in parts), rel=0.05)


@pytest.mark.slow
def test_tiny_products_get_a_second_pass_at_a_larger_size():
    part = scene(1).image.crop((0, 200, 768, 968))
    assert len(counted(joined([part] * 16, 4))) == pytest.approx(16 * len(counted(part)), rel=0.1)


def test_a_close_up_gets_a_second_pass_at_a_smaller_size():
    whole = scene(0)
    region = np.array([200, 300, 500, 650])
    inside = whole.boxes[(whole.boxes[:, :2] >= region[:2]).all(1) & (whole.boxes[:, 2:] <= region[2:]).all(1)]
    found = counted(whole.image.crop(region.tolist()).resize((3000, 3500))).boxes / 10 + np.tile(region[:2], 2)
    assert (box_iou(torch.tensor(inside), torch.tensor(found)).amax(1) > 0.5).float().mean() > 0.8


def on(network, scaling=MODEL.card.scaling, tile=TILE):
    network.side_step = 32
    return Predictor(network, MODEL.card.architecture, scaling, tile)


@pytest.mark.slow
def test_a_product_across_a_seam_is_counted_once():
    tiled = counted(scene(0).image, on(PREDICTOR._network, tile=SMALLEST_TILE))
    assert len(tiled) == pytest.approx(len(counted(scene(0).image)), abs=2)


@pytest.mark.parametrize("size", [(1500, 701), (333, 200)])
def test_shelf_maps_are_stitched_across_tiles_and_cut_to_the_picture(size):
    def network(pixels):
        nothing = {"objectness": np.zeros((0, 1), np.float32), "boxes": np.zeros((0, 4), np.float32)}
        return nothing | {"shelf": np.tile(pixels[::8, ::8], 2).astype(np.float32)}

    noise = np.random.default_rng(0).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
    predictor = on(network, Scaling(short_side=size[1]), SMALLEST_TILE)
    proposal = predictor.propose(Pixels(encoded(Image.fromarray(noise), "BMP")), 0.1)
    assert proposal.shelf.dtype == np.float32
    np.testing.assert_array_equal(proposal.shelf, np.tile(noise[::8, ::8], 2))


@pytest.mark.slow
def test_running_out_of_memory_means_smaller_tiles():
    def small_device(pixels):
        if pixels[..., 0].size > 700**2:
            raise MemoryError
        return PREDICTOR._network(pixels)

    assert len(counted(scene(0).image, on(small_device))) == pytest.approx(len(counted(scene(0).image)), abs=2)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "least", "most"), [("fp32", 0, 1e-3), ("bf16", 2e-3, 0.3), ("int8", 2e-3, 0.5)])
def test_each_precision_is_really_used_and_keeps_the_boxes(precision, least, most):
    pixels = np.array(scene(0).image.crop((0, 256, 384, 640)))
    with torch.inference_mode():
        expected = MODEL.detector().eval().predictions(torch.tensor(pixels)[None])
    runtime = (
        MODEL.runtime("cpu") if precision == "int8" else Runtime(engine="torch", device="cpu", precision=precision)
    )
    assert runtime.precision == precision
    predictions, likely = MODEL.predictor(runtime)._network(pixels), expected["objectness"][0, :, 0].numpy() > 0.3
    assert likely.sum() > 50
    assert least <= np.abs(predictions["boxes"] - expected["boxes"][0].numpy())[likely].mean() < most


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_wall_and_an_empty_shelf_count_nearly_nothing(seed):
    assert len(counted(surface(Random(seed), (800, 600), (210, 205, 190)))) <= 2
    assert len(counted(draw_scene(seed, stocked=0).image)) <= 2


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (40, 30)])
def test_a_picture_of_any_shape_runs(size):
    assert len(counted(Image.new("RGB", size, "white"))) == 0


@pytest.mark.parametrize(("clear", "kept"), [(0, 300), (450, 450)])
def test_faint_detections_are_dropped_beyond_the_best_300(clear, kept):
    detections = Detections.of(np.tile([0, 0, 5, 5], (1000, 1)), np.where(np.arange(1000) < clear, 0.01, 0.009))
    assert len(in_photo(detections, Size(10, 10), Size(20, 20))) == kept


@given(st.integers(1, 20_000), st.integers(SMALLEST_TILE, TILE))
def test_tiles_own_every_pixel_once_and_stay_small(width, tile):
    spans = [each.across for each in tiles(Size(width, 1), tile)]
    assert [span.owned_from for span in spans] + [width] == [0] + [span.owned_to for span in spans]
    assert all(span.start <= span.owned_from < span.owned_to <= span.stop <= span.start + tile + 64 for span in spans)


@pytest.mark.parametrize("size", [(1, 1), (333, 70), (2301, 2050)], ids=["a pixel", "one tile", "several blocks"])
def test_the_network_is_given_each_tile_as_pillow_crops_it(size):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    for tile in tiles(Size(*size)):
        assert np.array_equal(tile.cut(rgbx_of(picture), 256), picture.crop(tile.padded_box(256)))
