"""`em-paper` against the equations, written out with matrices and no shortcuts."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from torchvision.ops import nms

from densedet.merge import EmPaper
from tests.merge.crowds import jittered, scattered, shelf

SEEDS = st.integers(0, 10**6)


def divergence(f, g):
    (mean_f, spread_f), (mean_g, spread_g) = f, g
    inverse, gap = np.linalg.inv(spread_g), mean_f - mean_g
    volumes = np.linalg.det(spread_g) / np.linalg.det(spread_f)
    return (np.trace(inverse @ spread_f) + gap @ inverse @ gap - 2 + math.log(volumes)) / 2


def m_step(f, alpha, pi):
    groups = [np.flatnonzero(pi == j) for j in np.unique(pi)]
    beta, g = [], []
    for members in groups:
        beta.append(alpha[members].sum())
        mean = sum(alpha[i] * f[i][0] for i in members) / beta[-1]
        spread = sum(alpha[i] * (f[i][1] + np.outer(f[i][0] - mean, f[i][0] - mean)) for i in members) / beta[-1]
        g.append((mean, spread))
    return beta, g


def plain_reading(found):
    boxes, soft_iou = found.boxes[found.objectness > 0.1], found.soft_iou[found.objectness > 0.1]
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    f = [(centre, np.diag((size / 4) ** 2)) for centre, size in zip(centres, sizes, strict=True)]
    alpha = soft_iou / soft_iou.sum()
    k = math.ceil(found.frame.width * found.frame.height / sizes.prod(axis=1).mean())
    beta, g = m_step(f, alpha, fcluster(linkage(boxes, "ward"), k, "maxclust") if k < len(f) else np.arange(len(f)))

    previous = math.inf
    for _ in range(10):
        table = np.array([[divergence(one, cluster) for cluster in g] for one in f])
        beta, g = m_step(f, alpha, table.argmin(axis=1))
        objective = alpha @ table.min(axis=1)
        if abs(previous - objective) < 1e-10:
            break
        previous = objective

    extents = np.array(
        [[*(mean - 2 * spread.diagonal() ** 0.5), *(mean + 2 * spread.diagonal() ** 0.5)] for mean, spread in g]
    )
    merged = []
    for j in nms(torch.tensor(extents), torch.tensor(beta), 0.3):
        mean, spread = g[j]
        inside = [(centre - mean) @ np.linalg.inv(spread) @ (centre - mean) <= 4 for centre in centres]
        size = np.median(sizes[inside], axis=0)
        merged.append([*(mean - size / 2), *(mean + size / 2)])
    return np.array(merged)


def some_candidates(seed):
    found = scattered(seed, 70)[0] if seed % 2 else jittered(shelf(4, 3), copies=6, noise=0.12, seed=seed)
    return replace(found, objectness=np.random.default_rng(seed).uniform(0, 1, len(found)))


@pytest.mark.slow
@settings(max_examples=25)
@given(SEEDS)
def test_boxes_equal_the_plain_reading(seed):
    found = some_candidates(seed)
    merged, expected = EmPaper()(found).boxes, plain_reading(found)
    np.testing.assert_allclose(merged[np.argsort(merged[:, 0])], expected[np.argsort(expected[:, 0])], atol=1e-8)


@given(SEEDS)
def test_the_objective_never_rises(seed):
    found, _ = scattered(seed, 400)
    objectives = EmPaper().mixture(found.boxes, found.soft_iou, found.frame).objectives
    assert (np.diff(objectives) <= 1e-12).all()
    assert objectives[-1] < objectives[0]


def test_em_stops_when_the_objective_stops_changing():
    found = jittered(shelf(4, 3))
    assert len(EmPaper().mixture(found.boxes, found.soft_iou, found.frame).objectives) < 10
