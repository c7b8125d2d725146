"""Matching descriptors, against OpenCV's brute-force matcher."""

import cv2
import numpy as np
import pytest

from densedet.multiview.matching import MATCHING, likely_pairs, match_features, nearest_descriptors
from tests.multiview.views import SHIFT, features, scene, warped

pytestmark = pytest.mark.slow


def brute_force(first, second):
    return cv2.BFMatcher(cv2.NORM_HAMMING).match(first.view(np.uint8), second.view(np.uint8))


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_descriptor_is_the_brute_force_matchers(seed):
    first, second = (features(each).descriptors for each in (scene(seed), warped(scene(seed), SHIFT)))
    expected = [each.trainIdx if each.distance <= MATCHING.farthest else -1 for each in brute_force(first, second)]
    assert nearest_descriptors(first, second).tolist() == expected
    assert 100 < np.count_nonzero(np.array(expected) >= 0) < len(first)


def test_supported_matches_are_the_brute_force_matchers_and_mostly_true():
    first, second = features(scene(0)), features(warped(scene(0), SHIFT))
    matches, listed = match_features(first, second), brute_force(first.descriptors, second.descriptors)
    theirs = np.array([(first.points[each.queryIdx], second.points[each.trainIdx]) for each in listed], float)
    assert set(map(bytes, matches)) <= set(map(bytes, theirs))

    def true(ends):
        return np.linalg.norm(np.diff(ends, axis=1)[:, 0] * first.to_photo[0, 0] - SHIFT[:2, 2], axis=1) < 6

    assert true(matches).mean() > 0.9 > true(theirs).mean()
    assert true(matches).sum() > 0.8 * true(theirs).sum()


@pytest.mark.parametrize("is_turned", [True, False])
def test_a_photo_that_seems_upside_down_matches_whether_or_not_it_is(is_turned):
    view = warped(scene(0), SHIFT)
    photos = [features(scene(0)), features(np.rot90(view, 2 * is_turned), turns=2)]
    _, [votes], _, [usual] = *likely_pairs(photos), *likely_pairs([photos[0], features(view)])
    assert votes > usual / 2


def test_the_pairs_with_the_most_votes_are_those_that_overlap():
    photos = [features(each) for seed in range(4) for each in (scene(seed), warped(scene(seed), SHIFT))]
    pairs, votes = likely_pairs(photos)
    assert sorted(pairs[np.argsort(-votes)[:4]].tolist()) == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert all(first < 3 <= second for first, second in likely_pairs(photos, split=3)[0])
