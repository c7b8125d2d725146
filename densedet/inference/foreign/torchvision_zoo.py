"""A detector of torchvision, with its published weights or the user's own."""

import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout

import safetensors.torch
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import to_tensor

from densedet.errors import InputError
from densedet.formats.categories import DEFAULT_CLASS
from densedet.inference.foreign.torch_detector import TorchDetector
from densedet.storage.location import Location

_NO_CAP = 100_000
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
        # The default of 100 or 300 would cut a shelf's count. Masks and keypoints would only take time.
        head = getattr(network, "roi_heads", network)
        vars(head).update(detections_per_img=_NO_CAP, mask_roi_pool=None, keypoint_roi_pool=None)
        super().__init__(network, _names(name, count, classes), name)

    def inputs(self, picture: Image.Image) -> Mapping[str, Tensor]:
        return {"pixels": to_tensor(picture)}

    def find(self, network: nn.Module, inputs: Mapping[str, Tensor], picture: Image.Image) -> Mapping[str, Tensor]:
        [found] = network([inputs["pixels"]])
        return dict(found)


def _with_published_weights(name: str) -> tuple[nn.Module, list[str]]:
    weights = torchvision.models.get_model_weights(name).DEFAULT
    try:
        with redirect_stdout(sys.stderr):
            return torchvision.models.get_model(name, weights=weights), weights.meta["categories"]
    except OSError as error:
        raise InputError(
            f"{weights.url} could not be fetched ({error}). Save it under {torch.hub.get_dir()}/checkpoints, or "
            "name your own file with ,weights=FILE."
        ) from None


def _with_own_weights(name: str, file: Location) -> tuple[nn.Module, int]:
    """Also returns the number of classes, the background among them."""

    def built(count: int) -> nn.Module:
        network: nn.Module = torchvision.models.get_model(name, weights_backbone=None, num_classes=count)
        return network

    state = _state(file)
    with torch.device("meta"):
        two, three = built(2).state_dict(), built(3).state_dict()
    scores = next(key for key in two if two[key].shape != three[key].shape)
    try:
        count = 2 * len(state[scores]) // len(two[scores])
        with torch.random.fork_rng(devices=[]):
            network = built(count)
        network.load_state_dict(dict(state))
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{file} does not hold weights of {name} as torchvision builds it. A changed network can run from a "
            f"function of your own, as --model MODULE:FUNCTION. ({' '.join(str(error).split())[:300]})"
        ) from None
    return network, count


def _state(file: Location) -> Mapping[str, Tensor]:
    data = file.read_bytes()
    try:
        if file.uri.lower().endswith(".safetensors"):
            return safetensors.torch.load(data)
        saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return dict(saved.get("model", saved))
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, AttributeError, TypeError):
        raise InputError(
            f"{file} holds more than weights, or is damaged, and no code is run from a model file. Save "
            "`model.state_dict()` with torch.save or safetensors."
        ) from None


def _names(name: str, count: int, classes: Sequence[str] | None) -> list[str | None]:
    first = 0 if name.startswith(_WITHOUT_BACKGROUND) else 1
    if classes is None:
        classes = [DEFAULT_CLASS] if count - first == 1 else [str(number) for number in range(first, count)]
    if len(classes) == count:
        return [*[None] * first, *classes[first:]]
    if len(classes) == count - 1:
        return [None, *classes]
    raise InputError(f"The weights have {count} classes with the background, but {len(classes)} are named.")
