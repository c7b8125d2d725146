"""Registration, against known homographies."""

import cv2
import numpy as np
import pytest

from densedet.multiview.geometry import warp_points
from densedet.multiview.pairs import may_be_same
from densedet.multiview.registration import SmallCopy, register
from tests.multiview.views import SHIFT, SIZE, features, scene, warped

pytestmark = pytest.mark.slow

KNOWN = {
    "shifted": SHIFT,
    "turned": np.vstack([cv2.getRotationMatrix2D((450, 320), 6, 1), [0, 0, 1]]),
    "nearer": np.array([[1.3, 0, -200], [0, 1.3, -80], [0, 0, 1]]),
    "from the side": np.array([[1.1, 0.02, -120], [0.06, 1.05, -20], [2e-4, 0, 1]]),
}


def registered(*pictures):
    both = list(map(features, pictures))
    found = register(*map(SmallCopy, both))
    return found and found.in_photos(*both)


@pytest.mark.parametrize("homography", KNOWN.values(), ids=KNOWN)
def test_a_known_homography_is_found_within_two_pixels_in_other_light(homography):
    found = registered(scene(0), (0.7 * warped(scene(0), homography)).astype(np.uint8))
    points = np.random.default_rng(0).uniform(0, SIZE, (500, 2))
    true = cv2.perspectiveTransform(points[None], homography)[0]
    shared = ((true > 0) & (true < SIZE)).all(axis=1)
    assert np.linalg.norm(warp_points(points, found.homography) - true, axis=1)[shared].max() < 2
    assert np.linalg.norm(warp_points(true, found.reversed().homography) - points, axis=1)[shared].max() < 2
    ends = found.correspondences
    assert np.median(np.linalg.norm(warp_points(ends[:, 0], homography) - ends[:, 1], axis=1)) < 1
    assert (found.photometric > 0.9, found.epipolar > 0.7) == (True, True)


def test_the_overlap_is_the_share_that_both_show():
    assert registered(scene(0), warped(scene(0), SHIFT)).overlap == pytest.approx(600 / 900 * 626 / 640, abs=0.01)


def test_other_scenes_and_blank_pictures_have_no_registration():
    assert registered(scene(0), scene(1)) is None
    assert registered(scene(0), np.zeros_like(scene(0))) is None


def test_a_scene_that_shares_only_a_band_is_not_the_same():
    other = scene(1)
    other[:160] = scene(0)[:160]
    found = registered(scene(0), other)
    assert (found.photometric, found.weakest_band) == (pytest.approx(0.25, abs=0.06), pytest.approx(0, abs=0.05))
    assert not may_be_same(found)
