"""The part of each method that is its own."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from densedet.boxes import Size, Targets
from densedet.nets.architecture import Architecture, CornerNetSettings, ExtremeNetSettings, FsafSettings
from densedet.nets.decoding.centre_grouping import aggregate_edges, join
from densedet.nets.decoding.peaks import Peaks
from densedet.nets.heads import Truth, build_head
from densedet.nets.heads.cornernet import corner_pool
from tests.merge.crowds import shelf
from tests.nets.ideal import candidates_of, keypoint_maps

CPU = torch.device("cpu")


def decoded(settings, boxes, change=lambda maps: maps):
    """What a keypoint head makes of perfect maps, best first."""
    head = build_head(settings, 2, (4,), 1).eval().requires_grad_(False)
    frame = Size(*(int(side // 32 + 1) * 32 for side in np.max(boxes, axis=0)[2:]))
    outputs = head([torch.zeros(1, 2, frame.height // 4, frame.width // 4)])
    [maps] = keypoint_maps(head, outputs, Truth.of(Targets.of(boxes), CPU))
    found = candidates_of(Architecture(pyramid={"strides": (4,)}, head=settings), [change(maps)], frame, 0.01)
    return found[np.argsort(-found.objectness, kind="stable")]


@pytest.mark.parametrize("reach", [None, 2])
@pytest.mark.parametrize("forwards", [True, False])
@pytest.mark.parametrize("axis", [2, 3])
def test_corner_pooling_equals_a_plain_loop(axis, forwards, reach):
    features = torch.randn(2, 3, 6, 7, generator=torch.Generator().manual_seed(0))
    expected, span = torch.empty_like(features), reach or 7
    for place in range(features.shape[axis]):
        seen = slice(place, place + span + 1) if forwards else slice(max(place - span, 0), place + 1)
        expected.movedim(axis, 0)[place] = features.movedim(axis, 0)[seen].amax(0)
    assert torch.equal(corner_pool(features, axis, forwards=forwards, reach=reach), expected)


def test_embeddings_are_pulled_together_and_pushed_apart():
    head = build_head(CornerNetSettings(), 2, (4,), 1)

    def losses(top_left, bottom_right):
        extras = torch.tensor([top_left, bottom_right])[..., None].expand(-1, -1, 3)
        return [round(float(term), 4) for term in head.grouping_loss([extras]).values()]

    assert losses([0.0, 3.0], [0.0, 3.0]) == [0, 0]
    assert losses([0.0, 3.0], [1.0, 3.0]) == [0.025, 0]
    assert losses([0.0, 0.25], [0.0, 0.25]) == [0, 0.075]


def test_identical_neighbours_defeat_the_embedding_but_not_the_layout():
    boxes = shelf(8, 3, 30, 50) + 9

    def alike(maps):
        return maps._replace(extras=maps.extras * torch.tensor([1, 1, 0]))

    published, dense = (decoded(CornerNetSettings(grouping=way), boxes, alike) for way in ("published", "dense"))
    assert (published.objectness > 0.9).sum() > 3 * len(boxes)
    assert sorted(dense.boxes[dense.objectness > 0.5].round().tolist()) == sorted(boxes.tolist())


@given(st.integers(0, 10**6), st.integers(0, 7))
def test_fast_centre_grouping_equals_brute_force(seed, count):
    rng = np.random.default_rng(seed)
    sides = [Peaks(rng.uniform(0, 12, (count, 2)), np.ones(count), None) for _ in range(4)]
    warm, expected = rng.random((12, 12)) < 0.6, set()
    for members in itertools.product(range(count), repeat=4):
        points = np.array([side.points[member] for side, member in zip(sides, members, strict=True)])
        box = points[range(4), [0, 1, 0, 1]]
        column, row = ((box[:2] + box[2:]) / 2).astype(int)
        if warm[row, column] and (points >= box[:2]).all() and (points <= box[2:]).all():
            expected.add((*members, 12 * row + column))
    assert sorted(map(tuple, np.column_stack(join(sides, warm, count)).tolist())) == sorted(expected)


def test_a_ghost_of_three_evenly_spaced_objects_is_suppressed():
    boxes = np.array([[10, 10, 38, 50], [50, 10, 78, 50], [90, 10, 118, 50]])

    def faint_ends(maps):  # the rule needs what lies inside to be over three times as strong
        maps.heat[:, 0, :, :5], maps.heat[:, 2, :, 27:] = (
            maps.heat[:, 0, :, :5].clamp(max=0),
            maps.heat[:, 2, :, 27:].clamp(max=0),
        )
        return maps

    found = decoded(ExtremeNetSettings(grouping="published"), boxes, faint_ends)
    ghosts = found.boxes[:, 2] - found.boxes[:, 0] > 100
    assert ghosts.any()
    assert found.objectness[ghosts].max() < 0.5 < 0.8 < found.objectness[~ghosts].min()
    assert sorted(found.boxes[~ghosts].round().tolist()) == boxes.tolist()


def test_dense_grouping_finds_a_grid_of_500_and_no_ghost():
    boxes = shelf(25, 20, 28, 40) + 9
    found = decoded(ExtremeNetSettings(), boxes)
    assert np.unique(found.boxes[found.objectness > 0.5].round(), axis=0).tolist() == sorted(boxes.tolist())


def test_an_edge_gains_the_scores_that_fall_away_from_it():
    gained = aggregate_edges(np.array([[0.3, 0.1, 0.2, 0.4, 0.3, 0.1, 0.2]]))
    assert gained[0, 3] == pytest.approx(0.4 + 0.1 * (0.1 + 0.2 + 0.3 + 0.1))


def positive_strides(selection, box, best=None):
    """The strides that learn one object, when only the level `best` predicts it well."""
    head = build_head(FsafSettings(selection=selection, anchors=False), 2, (8, 16, 32), 1)
    [free] = head([torch.zeros(1, 2, 320 // stride, 320 // stride) for stride in (8, 16, 32)])
    strides, truth = free.priors[:, 2] / 4, Truth.of(Targets.of([box]), CPU)
    free = free._replace(boxes=truth.boxes.where((strides == (best or 0))[:, None], truth.boxes + 9)[None])
    return set(strides[head.goals(free, 0, truth).positive].tolist())


@pytest.mark.parametrize("best", [8, 16, 32])
def test_online_selection_picks_the_level_with_the_least_loss(best):
    assert positive_strides("online", [50, 50, 90, 110], best) == {best}


@pytest.mark.parametrize(("side", "stride"), [(20, 8), (111, 8), (113, 16), (230, 32)])
def test_the_by_size_rule_heeds_the_size_alone(side, stride):
    assert positive_strides("by-size", [5, 5, 5 + side, 5 + side], best=16) == {stride}


def test_the_central_fifth_is_positive_and_the_central_half_is_spared():
    head = build_head(FsafSettings(anchors=False), 2, (8,), 1)
    [free] = head([torch.zeros(1, 2, 20, 20)])
    goals = head.goals(free, 0, Truth.of(Targets.of([[0, 0, 160, 160]]), CPU))
    assert (goals.positive.sum(), (~goals.judged).sum()) == (4 * 4, 10 * 10 - 4 * 4)
