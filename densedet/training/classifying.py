"""Fitting a detector's classifier in closed form: the nearest class mean, under the covariance within classes."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from densedet.boxes import rescaled
from densedet.errors import PhotoError
from densedet.inference.runtimes.torch_network import for_inference
from densedet.inference.scaling import Scaling
from densedet.media.images import decode
from densedet.nets.architecture import ClassifierSettings
from densedet.nets.decoding.classifying import descriptors
from densedet.nets.detector import Detector
from densedet.progress import track
from densedet.training.pictures import view_size
from densedet.training.sources import Examples

_BOXES, _LEAST_BOXES_EACH = 40_000, 20
"""The labelled boxes that are kept, at 3 kB each: in all, but at least so many of each class."""
_JITTER, _JITTERS = 0.04, 3
"""Each box is also read a few times with its sides moved by about this share, as a detection's would be."""
_SHRINKAGE = 1.0
_BOXES_FOR_A_MEAN = 8
_SHARPNESS = 12
"""The logit of a typical class's mean, for its own class."""
_MARGIN = 24
"""Pixels of context around the labelled part of a photo."""
_STRIP = 2_000_000
"""The most pixels that the backbone takes at once."""


def classifier_for(classes: int) -> ClassifierSettings:
    """Few classes are broad ones, such as brands, and each needs several means."""
    return ClassifierSettings(means=min(max(256 // classes, 1), 16))


class ClassExamples:
    """The descriptors of labelled boxes, as one detector's backbone gives them."""

    def __init__(self, detector: Detector, scaling: Scaling) -> None:
        assert detector.classifier is not None
        self._scaling, self._weights, self._device = scaling, detector.classifier.weights, detector.mean.device
        self._bands, self._early = detector.classifier.bands, for_inference(detector.early_part()).to(self._device)
        length, classes, _ = self._weights.shape
        self._most, self._counts = max(_BOXES // classes, _LEAST_BOXES_EACH), Counter[int]()
        self._descriptors, self._labels = [torch.empty(0, length - 1)], list[int]()
        self._jitter = torch.zeros(length - 1, length - 1)
        """The sum, over the boxes, of the covariance that moving a box causes."""
        self._random = np.random.default_rng(0)

    def add(self, examples: Examples) -> None:
        for example in track(examples, "Learning the classes", len(examples)):
            if not example.objects:
                continue
            objects = example.objects[~example.objects.crowd]
            objects = objects[np.array([self._counts[label] < self._most for label in objects.labels.tolist()], bool)]
            if not len(objects):
                continue
            try:
                data, view = example.sample.readable(), view_size(example, self._scaling)
                pixels = np.asarray(decode(data, view))
            except PhotoError:  # training has named it
                continue
            boxes = rescaled(objects.boxes, example.sample.photo.size, view).clip(0, (*view, *view))
            strips = (boxes[:, 1] * view.width // _STRIP).astype(int)
            for strip in np.unique(strips):
                self._describe(pixels, boxes[strips == strip])
                self._labels += objects.labels[strips == strip].tolist()
            self._counts.update(objects.labels.tolist())

    def _describe(self, pixels: np.ndarray, boxes: np.ndarray) -> None:
        left, top = (boxes[:, :2].min(axis=0) - _MARGIN).clip(0).astype(int)
        right, bottom = (boxes[:, 2:].max(axis=0) + _MARGIN).astype(int)
        region = pixels[top:bottom, left:right]
        region = np.pad(region, [(0, -region.shape[0] % 8), (0, -region.shape[1] % 8), (0, 0)])
        with torch.inference_mode():
            features = self._early.predictions(torch.from_numpy(region)[None].to(self._device))["features"]
        maps, boxes = features[0].cpu().numpy(), boxes - (left, top, left, top)
        exact, sides = torch.from_numpy(descriptors(maps, boxes, self._bands)), np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        for _ in range(_JITTERS):
            moved = boxes + _JITTER * sides * self._random.normal(size=boxes.shape)
            change = torch.from_numpy(descriptors(maps, moved, self._bands)) - exact
            self._jitter += change.T @ change / _JITTERS
        self._descriptors.append(exact)

    def fit(self) -> None:
        """Set the detector's classifier from the boxes so far. A class without any is never chosen."""
        found, labels = torch.cat(self._descriptors), torch.tensor(self._labels)
        if not len(found):
            return
        deviation = found.std(0, correction=0)
        deviation += 0.1 * deviation.mean() + 1e-6
        found, most = found / deviation, self._weights.shape[2]
        slots = labels * most
        for label in self._counts:
            slots[labels == label] += _clusters(found[labels == label] - found.mean(0), most)
        used, groups, sizes = slots.unique(return_inverse=True, return_counts=True)
        means = torch.zeros(len(used), found.shape[1]).index_add(0, groups, found) / sizes[:, None]

        within, centre = found - means[groups], means.mean(0)
        covariance = (within.T @ within + self._jitter / deviation.outer(deviation)) / len(found)
        directions = torch.linalg.solve(covariance + _SHRINKAGE * torch.eye(len(covariance)), (means - centre).T)
        # Only a mean's direction counts: another camera or light weakens the likeness to every mean alike.
        lengths = ((means - centre).T * directions).sum(0).clamp(min=1e-6).sqrt()
        directions *= _SHARPNESS / (lengths * lengths.median())
        weights = self._weights.view(len(self._weights), -1).zero_()
        weights[-1] = -1e4
        weights[:, used] = torch.vstack([directions / deviation[:, None], -centre @ directions]).to(self._device)


def _clusters(points: Tensor, most: int) -> Tensor:
    """Each point's cluster, by k-means on their directions."""
    points, count = functional.normalize(points), min(max(len(points) // _BOXES_FOR_A_MEAN, 1), most)
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(8):
        nearest = (points @ centres.T).argmax(1)
        centres = functional.normalize(torch.zeros_like(centres).index_add(0, nearest, points))
    return nearest
