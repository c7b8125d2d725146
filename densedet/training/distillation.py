"""Learning from a larger network, which sees the same crops: its answers, and the features behind them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from densedet.errors import InputError
from densedet.inference.file import Card
from densedet.inference.runtimes.torch_network import for_inference
from densedet.nets.architecture import Architecture, PyramidSettings, SoftIouSettings
from densedet.nets.detector import Detector, Outputs
from densedet.nets.heads.soft_iou import imitation_loss
from densedet.nets.pyramid import Pyramid
from densedet.nets.shelf_head import shelf_imitation_loss

ANSWER_WEIGHT, FEATURE_WEIGHT = 2.0, 2.5
"""Beside the labels' loss. Features that weigh more take up a small network, and its boxes get worse."""
_RIDGE = 0.01


def require_teachable(student: Architecture, classes: int, teacher: Card) -> None:
    """Raise `InputError` unless the two networks answer for the same positions, and each finds one class."""
    for each, count in ((student, classes), (teacher.architecture, len(teacher.classes))):
        if each.head_classes(count) > 1:
            raise InputError("A teacher and its student must find objects as one class. Set `class_agnostic`.")
        head, pyramid = each.head, each.pyramid
        plain = isinstance(head, SoftIouSettings) and not head.anchors
        if not (
            plain and isinstance(pyramid, PyramidSettings) and (pyramid.strides, pyramid.backbone_stride) == ((8,), 16)
        ):
            raise InputError("A teacher and its student both need the compact Soft-IoU network. Leave out `teacher`.")
    if not teacher.architecture.has_foundation:
        raise InputError("A teacher needs a foundation model, as `bundled-large` has.")


class Teacher:
    def __init__(self, teacher: Detector, student: Detector, device: torch.device) -> None:
        self._network = for_inference(teacher).to(device)
        self._features: dict[str, Tensor] = {}
        theirs, own = self._network.pyramid, student.pyramid
        assert isinstance(theirs, Pyramid)
        assert isinstance(own, Pyramid)
        assert theirs.foundation
        self._read("teacher", theirs.foundation.mix)
        self._read("student", own.lateral[-1])

    def _read(self, name: str, layer: nn.Module) -> None:
        def keep(_: nn.Module, inputs: tuple[Any, ...]) -> None:
            self._features[name] = inputs[0]

        layer.register_forward_pre_hook(keep)

    @torch.no_grad()
    def answer(self, pictures: Tensor) -> Outputs:
        outputs: Outputs = self._network(pictures)
        return outputs

    def loss(self, outputs: Outputs, taught: Outputs) -> dict[str, Tensor]:
        """The named terms, for the pictures that both networks have just seen."""
        answers = imitation_loss(outputs.objects, taught.objects)
        if outputs.shelf is not None and taught.shelf is not None and outputs.shelf.shape == taught.shelf.shape:
            answers["shelf"] = shelf_imitation_loss(outputs.shelf, taught.shelf)
        terms = {f"taught {name}": ANSWER_WEIGHT * term for name, term in answers.items()}
        terms["features"] = FEATURE_WEIGHT * _unexplained(self._features["student"], self._features["teacher"])
        return terms


def _unexplained(own: Tensor, wanted: Tensor) -> Tensor:
    """The share of the variance of `wanted` that no linear map of `own` explains. Both are N x channels x H x W.

    Solving for the map in each batch spares a layer that would be trained, saved and then thrown away.
    """
    x, y = (maps.float().permute(0, 2, 3, 1).flatten(0, 2) for maps in (own, wanted))
    x, y = x - x.mean(0), y - y.mean(0)
    with torch.no_grad():
        y = y / (y.std(0) + 1e-3)
        gram = x.T @ x
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-6)
        mapping = torch.linalg.solve(gram, x.T @ y)
    return functional.mse_loss(x @ mapping, y)
