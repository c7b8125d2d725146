"""Heads turn pyramid levels into predictions. A new one is a module here, its settings, and a line in `_HEADS`."""

from collections.abc import Callable
from typing import Any

from densedet.nets.architecture import HeadSettings
from densedet.nets.heads.base import Head, Truth
from densedet.nets.heads.cornernet import CornerNetHead
from densedet.nets.heads.extremenet import ExtremeNetHead
from densedet.nets.heads.fsaf import FsafHead
from densedet.nets.heads.soft_iou import SoftIouHead

__all__ = ["Head", "Truth", "build_head"]

_HEADS: dict[str, Callable[..., Head[Any]]] = {
    "soft-iou": SoftIouHead,
    "fsaf": FsafHead,
    "cornernet": CornerNetHead,
    "extremenet": ExtremeNetHead,
}


def build_head(settings: HeadSettings, channels: int, strides: tuple[int, ...], classes: int) -> Head[Any]:
    """A head for pyramid levels of these strides, each with `channels` channels."""
    return _HEADS[settings.name](settings, channels, strides, classes)
