"""A detector of torchvision, with its published weights or the user's own."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torchvision.models.detection.ssdlite import SSDLiteFeatureExtractorMobileNet, SSDLiteHead
from torchvision.transforms.functional import to_tensor

from densedet.errors import InputError
from densedet.formats.labels.categories import DEFAULT_CLASS
from densedet.inference.adapters.checkpoints import read_state
from densedet.inference.adapters.torch_detector import TorchDetector
from densedet.inference.base import FAINT
from densedet.storage.location import Location

MAX_PROPOSALS = 3_000
"""Of an R-CNN, which runs its second stage on each. The densest shelves hold under 1,000 products."""
MAX_CANDIDATES = 10_000
"""That go into NMS from each class of an SSD, which has fewer anchors, or each level of a RetinaNet or FCOS."""
_UNUSED_HEADS = ("roi_heads.mask_", "roi_heads.keypoint_")
_SSDLITE_TAIL = "backbone.features.1.0.3.0.weight"
_WITHOUT_BACKGROUND = ("retinanet", "fcos")
"""Their class 0 is a class like any other."""


class TorchvisionDetector(TorchDetector):
    def __init__(self, name: str, weights: Location | None, classes: Sequence[str] | None) -> None:
        if name not in (known := torchvision.models.list_models(torchvision.models.detection)):
            raise InputError(f"torchvision has no detector {name}. It has {', '.join(known)}.")
        if weights:
            network, count = _with_own_weights(name, weights)
        else:
            network, published = _with_published_weights(name)
            count, classes = len(published), classes or published[1:]
        _lift_caps(network)
        super().__init__(network, _names(name, count, classes), f"{name} {MAX_PROPOSALS} {MAX_CANDIDATES}")

    def inputs(self, picture: Image.Image) -> Mapping[str, Tensor]:
        return {"pixels": to_tensor(picture)}

    def find(self, network: nn.Module, inputs: Mapping[str, Tensor], picture: Image.Image) -> Mapping[str, Tensor]:
        [found] = network([inputs["pixels"]])
        return dict(found)


def _lift_caps(network: Any) -> None:
    """torchvision's limits, of 100 to 1,000, would cut a shelf's count."""
    head = getattr(network, "roi_heads", network)
    head.detections_per_img, head.score_thresh = sys.maxsize, max(head.score_thresh, FAINT)
    if head is network:
        head.topk_candidates = MAX_CANDIDATES
    else:
        network.rpn._pre_nms_top_n["testing"] = network.rpn._post_nms_top_n["testing"] = MAX_PROPOSALS


def _boxes_only(network: nn.Module) -> nn.Module:
    """Masks and keypoints would only take time, and scripts change the shapes of their heads."""
    for part, _ in [*network.named_modules()]:
        if part.startswith(_UNUSED_HEADS) and part.count(".") == 1:
            setattr(network.roi_heads, part.removeprefix("roi_heads."), None)
    return network


def _with_published_weights(name: str) -> tuple[nn.Module, list[str]]:
    weights = torchvision.models.get_model_weights(name).DEFAULT
    try:
        with redirect_stdout(sys.stderr):
            return _boxes_only(torchvision.models.get_model(name, weights=weights)), weights.meta["categories"]
    except OSError as error:
        raise InputError(
            f"{weights.url} could not be fetched ({error}). Save it under {torch.hub.get_dir()}/checkpoints, or "
            "name your own file with ,weights=FILE."
        ) from None


def _with_own_weights(name: str, file: Location) -> tuple[nn.Module, int]:
    """Also returns the number of classes, the background among them."""

    def built(count: int) -> nn.Module:
        network: nn.Module = torchvision.models.get_model(name, weights_backbone=None, num_classes=count)
        return _boxes_only(network)

    with torch.device("meta"):
        two, three = built(2).state_dict(), built(3).state_dict()
    scores = next(key for key in two if two[key].shape != three[key].shape)
    state = read_state(file, scores)
    try:
        count = 2 * len(state[scores]) // len(two[scores])
        with torch.random.fork_rng(devices=[]):
            network = built(count)
            if _SSDLITE_TAIL in state and state[_SSDLITE_TAIL].shape != two[_SSDLITE_TAIL].shape:
                _restore_tail(network, count)
        network.load_state_dict({key: value for key, value in state.items() if not key.startswith(_UNUSED_HEADS)})
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{file} does not hold weights of {name} as torchvision builds it. A changed network can run from a "
            f"function of your own, as --model MODULE:FUNCTION. ({' '.join(str(error).split())[:300]})"
        ) from None
    return network, count


def _restore_tail(ssdlite: Any, count: int) -> None:
    """torchvision halves the last layers of SSDlite's backbone unless it downloads ImageNet weights for it."""
    norm = partial(nn.BatchNorm2d, eps=0.001)
    features = torchvision.models.mobilenet_v3_large(norm_layer=norm).features
    ssdlite.backbone = SSDLiteFeatureExtractorMobileNet(features, 13, norm)  # 13 is the block that leaves stride 16
    anchors = ssdlite.anchor_generator.num_anchors_per_location()
    ssdlite.head = SSDLiteHead([672, 960, 512, 256, 256, 128], anchors, count, norm)


def _names(name: str, count: int, classes: Sequence[str] | None) -> list[str | None]:
    first = 0 if name.startswith(_WITHOUT_BACKGROUND) else 1
    if classes is None:
        classes = [DEFAULT_CLASS] if count - first == 1 else [str(number) for number in range(first, count)]
    if len(classes) == count:
        return [*[None] * first, *classes[first:]]
    if len(classes) == count - 1:
        return [None, *classes]
    raise InputError(f"The weights have {count} classes with the background, but {len(classes)} are named.")
