"""What times and bays add to the pixels' evidence."""

import numpy as np
import pytest

from densedet.multiview.geometry import TwoView
from densedet.multiview.hints import Hints
from densedet.multiview.pairs import links_within
from tests.multiview.views import features, scene

PHOTOS = {"a": features(scene(0)), "b": features(scene(1))}
IN_A_ROW, LATER, ONE_BAY = Hints({"a": 0, "b": 8}), Hints({"a": 0, "b": 30}), Hints(places={"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("hints", "rigid", "linked"),
    [
        (LATER, 0.6, True),
        (LATER, 0.5, False),
        (IN_A_ROW, 0.5, True),
        (IN_A_ROW, 0.35, False),
        (ONE_BAY, 0.35, True),
        (ONE_BAY, 0.1, False),
    ],
)
def test_a_hint_lowers_the_proof_that_is_needed_but_is_none_itself(hints, rigid, linked):
    def register(first, second):
        return TwoView(first, second, np.eye(3), np.empty((0, 2, 2)), 0.1, 0, 0, 0.9, rigid)

    assert any(link.sure for link in links_within(PHOTOS, register, hints)) == linked


def test_hinted_pairs_grow_with_the_photos_and_not_with_their_square():
    keys = [f"{number:04}" for number in range(1000)]
    assert len(list(Hints(dict.fromkeys(keys, 0), dict.fromkeys(keys, "bay"), keys).pairs())) < 7 * len(keys)
