"""torchvision's box measures and losses, imported on first use.

Only training needs them. Importing torchvision takes two seconds and 150 MiB, which a run's driver is spared.
"""

from importlib import import_module
from typing import Any, Protocol

from torch import Tensor


class _Operation(Protocol):
    def __call__(self, *arguments: Any) -> Tensor: ...


def _from_torchvision(name: str) -> _Operation:
    return lambda *arguments: getattr(import_module("torchvision.ops"), name)(*arguments)


box_area, box_iou, generalized_box_iou_loss, sigmoid_focal_loss = map(
    _from_torchvision, ("box_area", "box_iou", "generalized_box_iou_loss", "sigmoid_focal_loss")
)
