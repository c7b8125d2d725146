"""Heads turn pyramid levels into candidates. A new one is a module here and a member of `HeadSettings`."""

from typing import Annotated

from pydantic import Field

from densedet.models.heads.base import Head, Truth
from densedet.models.heads.cornernet import CornerNetSettings
from densedet.models.heads.extremenet import ExtremeNetSettings
from densedet.models.heads.fsaf import FsafSettings
from densedet.models.heads.soft_iou import SoftIouSettings

HeadSettings = Annotated[
    SoftIouSettings | FsafSettings | CornerNetSettings | ExtremeNetSettings, Field(discriminator="name")
]

__all__ = ["Head", "HeadSettings", "Truth"]
