"""What the detectors of transformers and torchvision share: a torch module, and a name for each class number."""

import copy
import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from densedet.boxes import Detections
from densedet.inference.adapters.model import Detect, Detector
from densedet.inference.runtimes.devices import Runtime
from densedet.inference.runtimes.gpu import on_gpu
from densedet.inference.runtimes.torch_network import torch_device, torch_threads


class TorchDetector(Detector):
    engine = "torch"

    def __init__(self, network: nn.Module, names: Sequence[str | None], settings: str) -> None:
        """`names` has None for the background. `settings` holds all but the weights that decides the boxes."""
        self._network = network.eval().requires_grad_(False)
        self.classes = tuple(dict.fromkeys(name for name in names if name is not None))
        places = {name: place for place, name in enumerate(self.classes)}
        self._places = np.array([-1 if name is None else places[name] for name in names])
        digest = hashlib.sha256(repr((settings, list(names))).encode())
        for weight in network.state_dict().values():
            digest.update(weight.numpy().tobytes())
        self.sha256 = digest.hexdigest()

    @abstractmethod
    def inputs(self, picture: Image.Image) -> Mapping[str, Tensor]: ...

    @abstractmethod
    def find(self, network: nn.Module, inputs: Mapping[str, Tensor], picture: Image.Image) -> Mapping[str, Tensor]:
        """`boxes` in the picture's pixels, with `scores` and the network's class numbers as `labels`."""

    def started(self, runtime: Runtime, threads: int | None) -> Detect:
        device = torch_device(runtime)
        network = self._network if runtime.device == "cpu" else copy.deepcopy(self._network).to(device)

        def detect(picture: Image.Image) -> Detections:
            def run() -> Detections:
                found = self.find(network, {name: each.to(device) for name, each in inputs.items()}, picture)
                boxes, scores, numbers = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
                detections = Detections.of(boxes, scores, self._places[numbers])
                return detections[detections.labels >= 0]

            with torch.inference_mode(), torch_threads(threads):
                inputs = self.inputs(picture)
                return on_gpu(run) if runtime.device == "cuda" else run()

        return detect
