"""Heads turn pyramid levels into candidates. A new one is a module here and a member of `HeadSettings`."""

from densedet.models.heads.base import Head, Truth
from densedet.models.heads.soft_iou import SoftIouSettings

HeadSettings = SoftIouSettings

__all__ = ["Head", "HeadSettings", "Truth"]
