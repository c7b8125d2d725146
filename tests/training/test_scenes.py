import numpy as np

from densedet.training.scenes import draw_scene
from densedet.training.scenes.fittings import Fitting


def test_dividers_and_pushers_are_drawn_but_not_labelled(monkeypatch):
    fitted = draw_scene(1, stocked=0.7, fitted=1)
    for part in ("draw_lane", "draw_front"):
        monkeypatch.setattr(Fitting, part, lambda *_: None)
    bare = draw_scene(1, stocked=0.7, fitted=1)
    assert len(bare.boxes) > 20
    np.testing.assert_array_equal(fitted.boxes, bare.boxes)
    assert (np.array(fitted.image) != np.array(bare.image)).any(axis=2).mean() > 0.05
