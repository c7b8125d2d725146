"""The settings that describe a network. They need no torch, so that a model's card can be read without it."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, PositiveInt, Tag, model_validator

from densedet.errors import InputError
from densedet.settings import Settings

SHELF_STRIDE = 8
"""Pixels to a cell of the shelf head's maps."""
EDGE, EMPTY = 0, 1
"""The maps of logits that a shelf's edge runs through a cell, and that the cell is space which a product could fill."""
TURNS = slice(2, 6)
"""The maps of logits that the picture has been turned anticlockwise by 0, 1, 2 or 3 right angles."""
SHELF_MAPS = 6
HIDDEN = 6
"""A further map, of logits that something stands between the camera and the shelf. See `ShelfSettings.hidden`."""

CLASSIFIER_STRIDE = 8
"""Pixels to a cell of the features that the classifier reads."""

Stride = Literal[4, 8, 16, 32, 64, 128]


class FoundationSettings(Settings):
    name: Literal["dinov2-small"] = "dinov2-small"
    channels: PositiveInt = 192
    """Of the two convolutions that mix its features."""


class PyramidSettings(Settings):
    backbone: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "resnet18.tv_in1k"
    """A timm model name. The pattern keeps a model file from naming a place to load code or settings from."""
    backbone_stride: Literal[8, 16, 32] = 16
    """The backbone is cut off after this stride."""
    blocks: tuple[PositiveInt, ...] = ()
    """How many blocks each of a ResNet's stages keeps, from the first stage on. By default, all."""
    top_stride: Stride = 64
    """Strided convolutions carry on to this one, which gives context cheaply."""
    strides: Annotated[tuple[Stride, ...], Field(min_length=1)] = (8,)
    """The levels that the head sees."""
    channels: PositiveInt = 96
    foundation: FoundationSettings | None = Field(default=None, exclude_if=lambda settings: settings is None)
    """A frozen foundation model, whose features are added to the levels of strides 8 and 16."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not min(self.strides) <= self.backbone_stride <= self.top_stride >= max(self.strides):
            raise ValueError(
                "backbone_stride must lie between the least of strides and top_stride, the greatest of all"
            )
        if self.foundation and (min(self.strides) != 8 or self.backbone_stride < 16):
            raise ValueError("a foundation needs 8 as the least of strides, and a backbone_stride of 16 or more")
        return self


class HourglassSettings(Settings):
    """The defaults are Hourglass-104."""

    backbone: Literal["hourglass"]
    stacks: PositiveInt = 2
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] = (256, 256, 384, 384, 384, 512)
    """At stride 4, and after each halving."""
    blocks: PositiveInt = 2

    @property
    def channels(self) -> int:
        return self.widths[0]

    @property
    def strides(self) -> tuple[int, ...]:
        """Each hourglass gives a level."""
        return (4,) * self.stacks


class BaseHeadSettings(Settings):
    DECODING: ClassVar[frozenset[str]] = frozenset()
    """The settings that take no part in training, and so may be changed on a trained model."""

    def for_labels(self, *, polygons: bool) -> Self:
        """With whatever depends on the training set filled in."""
        return self


class SoftIouSettings(BaseHeadSettings):
    name: Literal["soft-iou"] = "soft-iou"
    anchors: bool = False
    """Nine anchors for each position under a focal loss, as in RetinaNet. Otherwise one box, assigned by quality."""
    depth: PositiveInt = 2


class FsafSettings(BaseHeadSettings):
    name: Literal["fsaf"] = "fsaf"
    selection: Literal["online", "by-size"] = "online"
    anchors: bool = True
    """Train and run jointly with RetinaNet's anchor branch."""
    depth: PositiveInt = 2


class CornerNetSettings(BaseHeadSettings):
    DECODING: ClassVar = frozenset({"grouping"})

    name: Literal["cornernet"] = "cornernet"
    pooling: Literal["near", "published"] = "near"
    """The published pooling runs along the whole row, and so past every other product on a shelf."""
    reach: PositiveInt = 48
    """Of near pooling, in pixels."""
    grouping: Literal["dense", "published"] = "dense"
    """The published pairing trusts the embedding alone, which identical neighbours share."""


class ExtremeNetSettings(BaseHeadSettings):
    DECODING: ClassVar = frozenset({"grouping"})

    name: Literal["extremenet"] = "extremenet"
    points: Literal["polygons", "edge-midpoints"] | None = None
    """Where its extreme points come from. Training chooses polygons if the set has any, and records its choice."""
    grouping: Literal["dense", "published"] = "dense"
    """On a grid of like products, the published grouping finds far more ghosts than it can suppress."""

    def for_labels(self, *, polygons: bool) -> Self:
        if self.points == "polygons" and not polygons:
            raise InputError("The training set has no polygons. Pack COCO labels that have, or leave out `points`.")
        return self.model_copy(update={"points": self.points or ("polygons" if polygons else "edge-midpoints")})


HeadSettings = Annotated[
    SoftIouSettings | FsafSettings | CornerNetSettings | ExtremeNetSettings, Field(discriminator="name")
]


class ShelfSettings(Settings):
    channels: PositiveInt = 32
    hidden: bool = Field(default=False, exclude_if=lambda hidden: not hidden)
    """It has the map `HIDDEN`. Every training gives it one; older models lack it."""
    dilations: tuple[PositiveInt, ...] = Field(default=(), exclude_if=lambda dilations: not dilations)
    """Of further layers, which see farther: a dark coat differs from a shadow only in that it crosses shelf edges."""


class ClassifierSettings(Settings):
    bands: PositiveInt = 4
    """A box is described by the mean features in this many bands, from its top to its bottom."""
    means: PositiveInt = 4
    """The most that one class has. It is as likely as the nearest of them."""


def _kind(trunk: Any) -> str:
    backbone = trunk.get("backbone") if isinstance(trunk, dict) else getattr(trunk, "backbone", None)
    return "hourglass" if backbone == "hourglass" else "timm"


class Architecture(Settings):
    pyramid: Annotated[
        Annotated[PyramidSettings, Tag("timm")] | Annotated[HourglassSettings, Tag("hourglass")], Discriminator(_kind)
    ] = PyramidSettings()
    head: HeadSettings = SoftIouSettings()
    shelf: ShelfSettings | None = None
    """A second head, for audits."""
    classifier: ClassifierSettings | None = Field(default=None, exclude_if=lambda settings: settings is None)
    """With one, the head finds objects of any class, and the classifier names them."""

    @property
    def has_foundation(self) -> bool:
        return isinstance(self.pyramid, PyramidSettings) and self.pyramid.foundation is not None

    def head_classes(self, classes: int) -> int:
        """How many of a model's classes its head tells apart."""
        return 1 if self.classifier else classes

    @model_validator(mode="after")
    def _shelf_has_its_level(self) -> Self:
        if self.shelf and SHELF_STRIDE not in self.pyramid.strides:
            raise ValueError(f"shelves and gaps are learnt at stride {SHELF_STRIDE}, which this pyramid lacks")
        return self

    @model_validator(mode="after")
    def _classifier_has_its_features(self) -> Self:
        if self.classifier and isinstance(self.pyramid, HourglassSettings):
            raise ValueError("a classifier reads a pretrained backbone's early stages, which an hourglass lacks")
        return self
