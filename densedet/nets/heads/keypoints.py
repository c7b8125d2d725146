"""What CornerNet and ExtremeNet share: heatmaps of keypoints, with Gaussian targets and sub-pixel offsets."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, smooth_l1_loss

from densedet.nets.heads.base import Head, Truth

HEAT_PRIOR = math.log(0.04)
TOLERATED_IOU = 0.3
"""A Gaussian reaches as far as keypoints can move while their box keeps this IoU with the label."""


class Maps(NamedTuple):
    """Each is pictures x kinds of keypoint x rows x columns x values."""

    heat: Tensor
    """A logit for each class."""
    extras: Tensor
    """x and y within the cell, in cells; then whatever else the head predicts."""


class Located(NamedTuple):
    """The cells of one picture's keypoints, as an index into its maps that gives kinds x objects."""

    kinds: Tensor
    rows: Tensor
    columns: Tensor


class KeypointHead(Head[list[Maps]]):
    """It reads the finest level. A stack of hourglasses has several: each is supervised, and the last is decoded."""

    def __init__(self, strides: tuple[int, ...], predictor: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.stride = min(strides)
        self.levels = [level for level, stride in enumerate(strides) if stride == self.stride]
        self.predictors = nn.ModuleList(predictor() for _ in self.levels)

    @abstractmethod
    def keypoints(self, truth: Truth) -> Tensor:
        """Kinds x objects x 2, in pixels."""

    def grouping_loss(self, extras: list[Tensor]) -> dict[str, Tensor]:
        """`extras` has each picture's values at its keypoints: kinds x objects x values."""
        return {}

    def forward(self, levels: list[Tensor]) -> list[Maps]:
        stages = list(zip(self.predictors, self.levels, strict=True))
        return [predictor(levels[level]) for predictor, level in (stages if self.training else stages[-1:])]

    def loss(self, outputs: list[Maps], truths: list[Truth]) -> dict[str, Tensor]:
        shape = outputs[0].heat.shape[1:]
        points = [self.keypoints(truth) / self.stride for truth in truths]
        cells = [locate(each, shape) for each in points]
        wanted = torch.stack([self.wanted_heat(*each, shape) for each in zip(cells, truths, strict=True)])
        judged = torch.stack([self._judged(truth, shape) for truth in truths])[:, None, :, :, None]
        within = torch.cat(points, 1) - torch.cat([torch.stack([at.columns, at.rows], -1) for at in cells], 1)

        terms: dict[str, Tensor] = {}
        for stage, maps in enumerate(outputs):
            extras = [picture[at] for picture, at in zip(maps.extras, cells, strict=True)]
            offsets = smooth_l1_loss(torch.cat(extras, 1)[..., :2], within, reduction="sum") / max(within.shape[1], 1)
            own = {"heat": _focal_loss(maps.heat, wanted, judged), "offset": offsets, **self.grouping_loss(extras)}
            terms |= {f"{name} {stage + 1}": term / len(outputs) for name, term in own.items()}
        return terms

    def wanted_heat(self, at: Located, truth: Truth, shape: torch.Size) -> Tensor:
        """1 in each keypoint's cell, and falling as a Gaussian around it."""
        width, height = (truth.boxes[:, 2:] - truth.boxes[:, :2]).T / self.stride
        radius = (width + height - ((width + height) ** 2 - 4 * (1 - TOLERATED_IOU) * width * height).sqrt()) / 4
        spread = 2 * ((2 * radius[:, None] + 1) / 6) ** 2
        down, across = (
            (-((torch.arange(length, device=own.device) - own[..., None]) ** 2) / spread).exp()
            for own, length in ((at.rows, shape[1]), (at.columns, shape[2]))
        )
        wanted = truth.boxes.new_zeros(shape)
        for label in truth.labels.unique():
            own = truth.labels == label
            wanted[..., label] = (down[:, own, :, None] * across[:, own, None, :]).amax(1)
        return wanted

    def _judged(self, truth: Truth, shape: torch.Size) -> Tensor:
        """The cells that no ignored region touches."""
        boxes = truth.ignored[..., None] / self.stride
        rows, columns = (torch.arange(length, device=boxes.device) for length in shape[1:3])
        down, across = (rows + 1 >= boxes[:, 1]) & (rows <= boxes[:, 3]), (columns + 1 >= boxes[:, 0])
        return down.T.float() @ (across & (columns <= boxes[:, 2])).float() == 0

    def predictions(self, outputs: list[Maps]) -> dict[str, Tensor]:
        return {"heat": outputs[-1].heat.sigmoid(), "extras": outputs[-1].extras}


def locate(points: Tensor, shape: torch.Size) -> Located:
    """`points` are in cells. One on the picture's far edge belongs to the last cell."""
    columns, rows = (points[..., axis].long().clamp(0, length - 1) for axis, length in enumerate((shape[2], shape[1])))
    return Located(torch.arange(len(points), device=points.device)[:, None], rows, columns)


def read_out(features: list[Tensor], heat: nn.ModuleList, extras: nn.ModuleList) -> Maps:
    """Each kind of keypoint has its own features and its own last layers, which run in single precision."""
    with torch.autocast(features[0].device.type, enabled=False):
        cells = [each.float().permute(0, 2, 3, 1) for each in features]
        return Maps(*(torch.stack([f(own) for f, own in zip(last, cells, strict=True)], 1) for last in (heat, extras)))


def _focal_loss(logits: Tensor, wanted: Tensor, judged: Tensor) -> Tensor:
    """Summed over the kinds. A cell near a keypoint is blamed less for being warm."""
    likelihood, positive = logits.sigmoid(), wanted == 1
    missed = (1 - likelihood) ** 2 * logsigmoid(logits)
    false = (1 - wanted) ** 4 * likelihood**2 * logsigmoid(-logits) * judged
    return -missed.where(positive, false).sum() / (positive.sum() / wanted.shape[1]).clamp(min=1)
