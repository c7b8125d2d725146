"""A model is one safetensors file: the weights, and a card with everything else that is needed to run them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import Field

from densedet.data.documents import parse_document
from densedet.data.location import Location
from densedet.errors import InputError
from densedet.models.detector import Architecture, Detector
from densedet.models.devices import Precision
from densedet.models.predictor import Predictor
from densedet.models.scaling import Scaling
from densedet.settings import Settings, Share

BUNDLED = Location.of(Path(__file__).with_name("shelves.safetensors"))
_CARD = "densedet"


class Card(Settings):
    format_version: int = 1
    architecture: Architecture
    scaling: Scaling
    classes: tuple[str, ...]
    count_thresholds: dict[str, Share]
    """By merger name: each merger scores in its own way."""
    training: dict[str, Any] = Field(default_factory=dict)
    """How the weights were made. A record for people; nothing is run from it."""


@dataclass(frozen=True)
class Model:
    card: Card
    weights: dict[str, torch.Tensor]

    @classmethod
    def of(cls, card: Card, detector: Detector) -> "Model":
        """Convolution weights are kept in half precision, which halves the file."""
        state = detector.state_dict().items()
        return cls(
            card, {name: (value.half() if value.ndim == 4 else value).cpu().contiguous() for name, value in state}
        )

    @classmethod
    def load(cls, path: Location | None = None) -> "Model":
        """Read a model file, or the bundled one."""
        path = path or BUNDLED
        if not path.is_file():
            raise InputError(f"There is no model file at {path}. Give one that `densedet train` wrote.")
        data = path.read_bytes()
        try:
            weights = safetensors.torch.load(data)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is not a model ({error}). Give a file that `densedet train` wrote.") from None
        # safetensors reads metadata only from a path. It is in the JSON header, after the header's length.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return cls(parse_document(Card, header.get("__metadata__", {}).get(_CARD, ""), path), weights)

    def save(self, path: Location) -> None:
        path.publish(safetensors.torch.save(self.weights, {_CARD: self.card.model_dump_json()}))

    def detector(self) -> Detector:
        detector = Detector(self.card.architecture, len(self.card.classes))
        try:
            detector.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(f"The model's weights do not fit its architecture: {str(error)[:300]}") from None
        return detector

    def predictor(self, device: torch.device, precision: Precision = "auto") -> Predictor:
        return Predictor(self.detector(), self.card.scaling, device, precision)

    def count_threshold(self, merger: str) -> float:
        if merger not in self.card.count_thresholds:
            raise InputError(f"The model has no count threshold for {merger}. Choose one with `densedet calibrate`.")
        return self.card.count_thresholds[merger]

    def fingerprint(self) -> str:
        """A hash of what decides the candidates. Calibrating a model leaves it unchanged."""
        digest = hashlib.sha256(json.dumps([self.card.classes, self.card.scaling.model_dump()]).encode())
        for name in sorted(self.weights):
            digest.update(name.encode() + self.weights[name].numpy().tobytes())
        return digest.hexdigest()
