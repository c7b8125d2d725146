import numpy as np
import pytest

from densedet.boxes import Size, mostly_shared
from densedet.training.scenes import draw_scene
from densedet.training.scenes.fittings import Fitting

pytestmark = pytest.mark.slow
SMALL = Size(384, 512)


@pytest.mark.parametrize("fitting", ["pushers", "spirals", "fence"])
def test_fittings_are_drawn_but_not_labelled(monkeypatch, fitting):
    fitted = draw_scene(1, SMALL, stocked=0.7, fitted=1, fitting=fitting)
    for part in ("draw_lane", "draw_front"):
        monkeypatch.setattr(Fitting, part, lambda *_: None)
    bare = draw_scene(1, SMALL, stocked=0.7, fitted=1, fitting=fitting)
    assert len(bare.boxes) > 20
    np.testing.assert_array_equal(fitted.boxes, bare.boxes)
    assert (np.array(fitted.image) != np.array(bare.image)).any(axis=2).mean() > 0.02


@pytest.mark.parametrize("seed", range(3))
def test_gaps_stand_on_shelf_edges_and_hold_no_product(seed):
    scene = draw_scene(seed, SMALL, stocked=0.7)
    gaps, edges = scene.shelves.gaps, scene.shelves.edges
    assert len(gaps) > 5
    for x, y in gaps[:, :2].mean(axis=1):
        assert min(abs(np.interp(x, *edge.T, left=np.inf, right=np.inf) - y) for edge in edges) < 6
    boxes = np.hstack([gaps.min(axis=1), gaps.max(axis=1)])
    assert np.mean([mostly_shared(scene.boxes, box).any() for box in boxes]) < 0.2


def test_a_bare_scene_has_shelves_and_no_products():
    scene = draw_scene(0, SMALL, stocked=0)
    assert (len(scene.targets), len(scene.shelves.edges) >= 4) == (0, True)
