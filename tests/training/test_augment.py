from dataclasses import replace
from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from densedet.boxes import Targets
from densedet.training.augment import Augmentation, Labelled, disturbed, random_crop
from densedet.training.shelf_labels import ShelfLabels, quads_of


def augmented(seed, picture, targets, settings):
    rng, shelves = Random(seed), ShelfLabels(np.empty((0, 2, 2)), quads_of(targets.boxes))
    return disturbed(rng, random_crop(rng, Labelled(picture, targets, shelves), 1, 256, settings), settings)


@given(st.integers(0, 10**6))
def test_a_box_follows_its_object_through_every_change(seed):
    picture = Image.new("RGB", (300, 260))
    picture.paste("white", (170, 60, 210, 120))
    settings = Augmentation(tilt=8, sideways_share=0.5, far_zoom_share=0, stretch=1.4)
    result = augmented(seed, picture, Targets.of([170, 60, 210, 120]), settings)
    crop, targets, [quad] = result.image, result.targets, result.shelves.gaps
    bright = crop.convert("L").point(lambda level: level > 100).getbbox()
    if targets.count:
        np.testing.assert_allclose(targets.boxes[0], bright, atol=7)
        np.testing.assert_allclose(np.hstack([quad.min(axis=0), quad.max(axis=0)]).clip(0, 256), bright, atol=9)
        foot = quad[:2].mean(axis=0) - quad.mean(axis=0)
        assert round(np.arctan2(*foot) / (np.pi / 2)) % 4 == result.turns
    else:
        assert bright is None or len(targets) or min(np.subtract(bright[2:], bright[:2])) < 7


@given(st.integers(0, 10**6))
def test_extreme_points_follow_their_object(seed):
    picture = Image.new("RGB", (256, 256))
    ImageDraw.Draw(picture).polygon([(80, 100), (150, 80), (180, 150), (120, 180)], "white")
    labelled = replace(Targets.of([80, 80, 180, 180]), extremes=np.array([[0.2, 0.7, 0.7, 0.4]]))
    settings = Augmentation(tilt=0, sideways_share=0.5, far_zoom_share=0, zoom=1, blur_share=0)
    result = augmented(seed, picture, labelled, settings)
    crop, targets = result.image, result.targets
    rows, columns = np.nonzero(np.asarray(crop.convert("L")) > 100)
    (left, top), size = targets.boxes[0, :2], targets.boxes[0, 2:] - targets.boxes[0, :2]
    down, across = (rows - top) / size[1], (columns - left) / size[0]
    seen = [down[columns.argmin()], across[rows.argmin()], down[columns.argmax()], across[rows.argmax()]]
    np.testing.assert_allclose(targets.extremes[0], seen, atol=0.06)
