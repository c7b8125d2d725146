"""The network in torch: the reference in fp32, and what a GPU runs."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from densedet.inference.runtimes.devices import Runtime, pick_device
from densedet.inference.tiles import SIDE_STEP
from densedet.nets.decoding import Predictions
from densedet.nets.detector import Detector
from densedet.nets.precision import autocast

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


class TorchNetwork:
    """Each picture runs in the thread that asks, which suits a CPU, where a batch gains nothing."""

    waiting, side_step = 0, SIDE_STEP

    def __init__(self, detector: Detector, runtime: Runtime, threads: int | None = None) -> None:
        self._device, self._type, self._threads = torch_device(runtime), _TYPES[runtime.precision], threads
        self._detector = for_inference(detector).to(self._device)
        _hold_weights_in(self._type, self._detector)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Predictions:
        with torch_threads(self._threads):
            return {name: each.numpy() for name, each in self._predict(torch.tensor(pixels)).items()}

    def _predict(self, pixels: Tensor) -> dict[str, Tensor]:
        with autocast(self._device, self._type):
            batches = self._detector.predictions(pixels[None])
        return {name: batch[0].float().contiguous() for name, batch in batches.items()}


def torch_device(runtime: Runtime) -> torch.device:
    """A GPU comes with its number, since each thread has a current one of its own. An unusable one is an error."""
    if pick_device(runtime.device) == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def for_inference(detector: Detector) -> Detector:
    """A copy that computes the same, with its batch norms folded into the convolutions before them."""
    detector = copy.deepcopy(detector).eval().requires_grad_(False)
    for module in list(detector.modules()):
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(module.named_children())):
            # Neighbours in a Sequential run one after the other, as do ResNet's conv1 and bn1.
            follows = isinstance(module, nn.Sequential) or norm_name == conv_name.replace("conv", "bn")
            if follows and type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
    return detector


def _hold_weights_in(dtype: torch.dtype, detector: Detector) -> None:
    """Those that autocast would cast in every pass. The head's linear layers are its last, and run in fp32."""
    in_head = set(detector.head.modules())
    for layer in detector.modules():
        if type(layer) is nn.Conv2d or (type(layer) is nn.Linear and layer not in in_head):
            layer.to(dtype)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """The count is the calling program's, and is put back."""
    before = torch.get_num_threads()
    if count is None or count == before:  # setting it empties the cache of convolution kernels
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
