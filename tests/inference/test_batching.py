"""The GPU's path on a CPU. A stand-in for a CUDA graph runs its computation again, into the same outputs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from densedet.inference.batching import MAX_BATCH, BatchedNetwork
from densedet.inference.devices import torch_runtime
from densedet.inference.file import Model
from densedet.inference.graphs import MAX_GRAPHS, Graphs
from densedet.inference.torch_network import TorchNetwork
from densedet.nets.detector import Detector
from densedet.training.scenes import draw_scene
from tests.driving import wait_for

CPU, DETECTOR = torch.device("cpu"), Model.load().detector()
FP32 = torch_runtime("cpu", "fp32")
SCENE = np.asarray(draw_scene(0).image)
PICTURES = [SCENE[400:496, 60 * n : 60 * n + (96, 128)[n % 3 == 0]].copy() for n in range(9)]


def record(compute):
    outputs = compute()

    def replay():
        for name, fresh in compute().items():
            outputs[name].copy_(fresh)

    return replay, outputs


@pytest.fixture
def batches(monkeypatch):
    """The shape of each batch that the detector is given, and how many of its places are filled."""
    seen, forward = [], Detector.forward

    def noting(detector, pictures):
        seen.append((tuple(pictures.shape[:3]), int(pictures.flatten(1).any(1).sum())))
        return forward(detector, pictures)

    monkeypatch.setattr(Detector, "forward", noting)
    return seen


def test_each_thread_gets_its_own_pictures_result():
    direct, batched = TorchNetwork(DETECTOR, FP32), BatchedNetwork(DETECTOR, FP32, record)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(batched, PICTURES * 2))
    for picture, predictions in zip(PICTURES * 2, answers, strict=True):
        torch.testing.assert_close(predictions, direct(picture), atol=0.01, rtol=1e-3)


def test_waiting_pictures_go_together_by_shape(batches):
    network, busy = BatchedNetwork(DETECTOR, FP32, record), threading.Event()
    network._owner.submit(busy.wait)
    with ThreadPoolExecutor(len(PICTURES)) as pool:
        answers = [pool.submit(network, picture) for picture in PICTURES]
        wait_for(lambda: len(network._waiting) == len(answers))
        busy.set()
    assert sorted(batches) == [((MAX_BATCH, 96, 96), 2), ((MAX_BATCH, 96, 96), 4), ((MAX_BATCH, 96, 128), 3)]


def test_running_out_of_memory_means_smaller_batches_and_then_reaches_the_caller(monkeypatch):
    network, forward, sizes = BatchedNetwork(DETECTOR, FP32, record), Detector.forward, []

    def on_a_small_gpu(detector, pictures):
        sizes.append(len(pictures))
        if pictures[..., 0].numel() > 96 * 100:
            raise torch.OutOfMemoryError
        return forward(detector, pictures)

    monkeypatch.setattr(Detector, "forward", on_a_small_gpu)
    assert "boxes" in network(PICTURES[1])
    with pytest.raises(MemoryError):
        network(PICTURES[0])
    assert "boxes" in network(PICTURES[2])
    assert sizes == [4, 2, 1, 1, 1]


def test_only_shapes_that_keep_coming_are_recorded_and_only_a_few_are_kept():
    recorded = []
    graphs = Graphs(lambda values: {0: values * 2}, lambda compute: recorded.append(1) or record(compute), CPU)

    def run(length, times):
        for value in range(times):
            assert graphs(torch.full((length,), value))[0].tolist() == [2 * value] * length
        return len(recorded)

    assert [run(1, 2), run(1, 5)] == [0, 1]
    assert [run(length, 3) for length in range(2, MAX_GRAPHS + 2)][-1] == MAX_GRAPHS + 1
    assert [run(2, 3), run(1, 3)] == [MAX_GRAPHS + 1, MAX_GRAPHS + 2]
