"""The bundled model on generated scenes: whether a runtime gives the right boxes, and how quickly."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torchvision.ops import box_iou

from densedet.boxes import Detections, Size
from densedet.errors import InputError
from densedet.evaluation.scorer import Protocol, Scorer
from densedet.inference.base import BasePredictor
from densedet.inference.file import Model
from densedet.media.images import encode_jpeg
from densedet.merge import Em
from densedet.threads import cores, in_pool
from densedet.training.scenes import draw_scene

SCENES = 4
PHONE_PHOTO = Size(2448, 3264)
LEAST_AGREEMENT = 0.95
_SAME_IOU, _SAME_SCORE = 0.7, 0.15


class SceneTrial:
    def __init__(self, model: Model) -> None:
        self._scenes, self._threshold = list(map(draw_scene, range(SCENES))), model.count_threshold()
        self._photos = [encode_jpeg(scene.image, 92) for scene in self._scenes]
        self._exact = self._detect(model.predictor(model.runtime("cpu", "fp32"), cores()))

    def compare(self, predictor: BasePredictor, mend: str) -> str:
        """With torch in fp32 on the CPU. On so few scenes, matching the boxes is steadier than comparing AP."""
        found = self._detect(predictor)
        pairs = [*zip(found, self._exact, strict=True), *zip(self._exact, found, strict=True)]
        agreed = np.concatenate([_is_among(one.counted(self._threshold), other) for one, other in pairs])
        share = agreed.sum() / max(len(agreed), 1)
        finding = (
            f"{share:.1%} of the counted boxes agree with fp32 on the CPU; "
            f"AP {self._ap(found):.3f} against {self._ap(self._exact):.3f}."
        )
        if share < LEAST_AGREEMENT:
            raise InputError(f"Only {finding} {mend}")
        return finding

    def speed(self, predictor: BasePredictor, seconds: float) -> tuple[float, dict[str, float]]:
        """Photos a second, from JPEGs of 8 MP in memory to merged boxes, and each step's share of the threads' time."""
        photos = [encode_jpeg(scene.image.resize(PHONE_PHOTO), 92) for scene in self._scenes]

        def detect(photo: bytes) -> None:
            with predictor.stopwatch("merge"):
                predictor.detect(photo, Em())

        threads = predictor.concurrency(cores())
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(detect, photos))
            predictor.stopwatch.take()
            start = time.perf_counter()
            more = itertools.takewhile(lambda _: time.perf_counter() - start < seconds, itertools.cycle(photos))
            done = sum(1 for _ in in_pool(pool, detect, itertools.chain(photos, more), 2 * threads))
        rate, steps = done / (time.perf_counter() - start), predictor.stopwatch.take()
        return rate, {step: spent / sum(steps.values()) for step, spent in steps.items()}

    def _detect(self, predictor: BasePredictor) -> list[Detections]:
        return [predictor.detect(photo, Em()) for photo in self._photos]

    def _ap(self, found: list[Detections]) -> float:
        scorer = Scorer(1, Protocol())
        for detections, scene in zip(found, self._scenes, strict=True):
            scorer.add(detections, scene.targets)
        return scorer.result().metrics.ap or 0


def _is_among(some: Detections, others: Detections) -> np.ndarray:
    overlapping = box_iou(torch.tensor(some.boxes), torch.tensor(others.boxes)).numpy() >= _SAME_IOU
    return np.asarray((overlapping & (np.abs(some.scores[:, None] - others.scores) <= _SAME_SCORE)).any(axis=1))
