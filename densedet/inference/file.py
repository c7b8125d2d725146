"""A model is one safetensors file: the weights, their int8 export, and a card with all else that they need."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field, ValidationError

from densedet.errors import InputError, some_of
from densedet.inference.base import DetectionModel
from densedet.inference.export.int8 import ExportError, cached_export, calibration_pictures
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import Device, Precision, Runtime, torch_runtime
from densedet.inference.runtimes.onnx_network import OnnxNetwork
from densedet.inference.scaling import Scaling
from densedet.nets.architecture import Architecture
from densedet.progress import say
from densedet.settings import Settings, Share, describe
from densedet.storage.documents import parse_document
from densedet.storage.location import Location

if TYPE_CHECKING:
    from densedet.nets.detector import Detector

BUNDLED = Location.of(Path(__file__).with_name("shelves.safetensors"))
_CARD = "densedet"
_EXPORT = "onnx/"
"""Starts the name of the tensor that holds an export's bytes."""


class Card(Settings):
    format_version: int = 2
    architecture: Architecture
    scaling: Scaling
    classes: tuple[str, ...]
    count_thresholds: dict[str, Share]
    training: dict[str, Any] = Field(default_factory=dict)
    """How the weights were made. A record for people; nothing is run from it."""


@dataclass(frozen=True)
class Model(DetectionModel):
    card: Card
    weights: dict[str, np.ndarray]
    exports: dict[str, bytes] = field(default_factory=dict)
    """The int8 ONNX graph, under a hash of the weights that it was made from, so that changed weights never meet it."""

    @classmethod
    def of(cls, card: Card, detector: "Detector") -> "Model":
        """Convolution weights are kept in half precision, which halves the file."""
        state = detector.state_dict().items()
        return cls(
            card,
            {name: (value.half() if value.ndim == 4 else value).cpu().contiguous().numpy() for name, value in state},
        )

    @classmethod
    def load(cls, path: Location | None = None) -> "Model":
        """Read a model file, or the bundled one."""
        path = path or BUNDLED
        data = path.read_bytes()
        try:
            weights = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a model ({error}). Give a file that `densedet train` wrote.") from None
        # safetensors reads metadata only from a path. It is in the JSON header, after the header's length.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        exports = {
            name.removeprefix(_EXPORT): weights.pop(name).tobytes() for name in header if name.startswith(_EXPORT)
        }
        return cls(parse_document(Card, header.get("__metadata__", {}).get(_CARD, ""), path), weights, exports)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def count_thresholds(self) -> dict[str, float]:
        return self.card.count_thresholds

    @property
    def has_shelf_head(self) -> bool:
        return self.card.architecture.shelf is not None

    @property
    def kept_as(self) -> str:
        return ".safetensors"

    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        card = self.card.model_copy(
            update={"format_version": 2, "count_thresholds": count_thresholds or self.count_thresholds}
        )
        key = self._sha256()
        export = {_EXPORT + key: np.frombuffer(self.exports[key], np.uint8)} if key in self.exports else {}
        path.publish(safetensors.numpy.save(self.weights | export, {_CARD: card.model_dump_json()}))

    def decoding_with(self, changes: dict[str, Any]) -> "Model":
        """The same weights, read in another way. The count thresholds no longer fit, and are dropped."""
        head = self.card.architecture.head
        if fixed := changes.keys() - head.DECODING:
            free = some_of(sorted(head.DECODING)) or "none"
            raise InputError(f"A trained {head.name} head cannot change `{min(fixed)}`. Those that it can: {free}.")
        try:
            architecture = self.card.architecture.model_copy(update={"head": head.model_validate(dict(head) | changes)})
        except ValidationError as error:
            raise InputError(f"head.{describe(error)}.") from None
        return replace(self, card=self.card.model_copy(update={"architecture": architecture, "count_thresholds": {}}))

    def detector(self) -> "Detector":
        import torch

        from densedet.nets.detector import Detector

        with torch.random.fork_rng(devices=[]):  # the calling program's random numbers go on as they were
            detector = Detector(self.card.architecture, len(self.card.classes))
        try:
            detector.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        except RuntimeError as error:
            raise InputError(f"The model's weights do not fit its architecture: {str(error)[:300]}") from None
        return detector

    def with_export(self, photos: Iterable[bytes]) -> "Model":
        """With a new int8 export, calibrated on the first few of these photos. `save` puts it in the file."""
        if self.card.architecture.has_foundation:
            return self
        try:
            return replace(self, exports={self._sha256(): self._export(photos)})
        except ExportError as error:
            say(f"{error} The model is kept without a new int8 form, and gets one when it first runs on a CPU.")
            return self

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        try:
            if device == "cpu" and precision == "auto" and (graph := self.int8_graph()):
                return Runtime(
                    engine="onnxruntime", device=device, precision="int8", export=hashlib.sha256(graph).hexdigest()
                )
        except ExportError as error:
            say(f"{error} The model runs in torch this time, which is slower. --precision fp32 spares the attempt.")
        return torch_runtime(device, precision)

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> Predictor:
        runtime = runtime or self.runtime("cpu")
        if runtime.engine == "torch":
            return Predictor.of(self.detector(), self.card.scaling, runtime, threads)
        try:
            return Predictor(OnnxNetwork(self.int8_graph(), threads), self.card.architecture, self.card.scaling)
        except ValueError as error:
            raise InputError(
                f"The model's int8 export is damaged ({error}). Restore the file, or use --precision fp32."
            ) from None

    def fingerprint(self) -> str:
        head = self.card.architecture.head
        decoding = [getattr(head, name) for name in sorted(head.DECODING)]
        return self._sha256(json.dumps([self.card.classes, self.card.scaling.model_dump(), *decoding]))

    def _sha256(self, prefix: str = "") -> str:
        """Of the weights."""
        digest = hashlib.sha256(prefix.encode())
        for name in sorted(self.weights):
            digest.update(name.encode() + self.weights[name].tobytes())
        return digest.hexdigest()

    def fp32_graph(self) -> bytes:
        """The network in ONNX. Empty for one that ONNX cannot express."""
        from densedet.inference.export.quantization import fp32_graph

        return fp32_graph(self.detector(), calibration_pictures([], self.card.scaling)[:1])

    def int8_graph(self) -> bytes:
        """Empty for a network that int8 does not suit. Raises `ExportError`."""
        if self.card.architecture.has_foundation:
            return b""
        if (key := self._sha256()) not in self.exports:
            self.exports[key] = cached_export(key, lambda: self._export([]))
        return self.exports[key]

    def _export(self, photos: Iterable[bytes]) -> bytes:
        from densedet.inference.export.quantization import int8_graph

        return int8_graph(self.detector(), calibration_pictures(photos, self.card.scaling))
