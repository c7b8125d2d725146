"""Heads turn pyramid levels into candidates. A new one is a module here and a member of `HeadSettings`."""

from typing import Annotated

from pydantic import Field

from densedet.nets.heads.base import Head, Truth
from densedet.nets.heads.cornernet import CornerNetSettings
from densedet.nets.heads.extremenet import ExtremeNetSettings
from densedet.nets.heads.fsaf import FsafSettings
from densedet.nets.heads.soft_iou import SoftIouSettings

HeadSettings = Annotated[
    SoftIouSettings | FsafSettings | CornerNetSettings | ExtremeNetSettings, Field(discriminator="name")
]

__all__ = ["Head", "HeadSettings", "Truth"]
