"""A model is one safetensors file: the weights, and a card with everything else that is needed to run them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field, ValidationError

from densedet.errors import InputError, some_of
from densedet.inference.base import DetectionModel
from densedet.inference.devices import Device, Precision, Runtime, torch_runtime
from densedet.inference.predictor import Predictor
from densedet.inference.scaling import Scaling
from densedet.nets.architecture import Architecture
from densedet.settings import Settings, Share, describe
from densedet.storage.documents import parse_document
from densedet.storage.location import Location

if TYPE_CHECKING:
    from densedet.nets.detector import Detector

BUNDLED = Location.of(Path(__file__).with_name("shelves.safetensors"))
_CARD = "densedet"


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
        return cls(parse_document(Card, header.get("__metadata__", {}).get(_CARD, ""), path), weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def count_thresholds(self) -> dict[str, float]:
        return self.card.count_thresholds

    @property
    def has_shelf_head(self) -> bool:
        return self.card.architecture.shelf is not None

    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        card = self.card.model_copy(
            update={"format_version": 2, "count_thresholds": count_thresholds or self.count_thresholds}
        )
        path.publish(safetensors.numpy.save(self.weights, {_CARD: card.model_dump_json()}))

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
        return Model(self.card.model_copy(update={"architecture": architecture, "count_thresholds": {}}), self.weights)

    def detector(self) -> "Detector":
        import torch

        from densedet.nets.detector import Detector

        detector = Detector(self.card.architecture, len(self.card.classes))
        try:
            detector.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        except RuntimeError as error:
            raise InputError(f"The model's weights do not fit its architecture: {str(error)[:300]}") from None
        return detector

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        return torch_runtime(device, precision)

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> Predictor:
        return Predictor.of(self.detector(), self.card.scaling, runtime or self.runtime("cpu"), threads)

    def fingerprint(self) -> str:
        head = self.card.architecture.head
        decoding = [getattr(head, name) for name in sorted(head.DECODING)]
        digest = hashlib.sha256(json.dumps([self.card.classes, self.card.scaling.model_dump(), *decoding]).encode())
        for name in sorted(self.weights):
            digest.update(name.encode() + self.weights[name].tobytes())
        return digest.hexdigest()
