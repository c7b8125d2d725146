"""Each detector's architectures: a compact one that a CPU can train, and the one of its paper."""

from typing import Any, Literal

from densedet.nets.architecture import Architecture

DetectorName = Literal["soft-iou", "fsaf", "cornernet", "extremenet"]
PresetName = Literal["compact", "paper"]

_RETINANET = {
    "backbone": "resnet50.a1_in1k",
    "backbone_stride": 32,
    "top_stride": 128,
    "strides": (8, 16, 32, 64, 128),
    "channels": 256,
}
_HOURGLASS = {"backbone": "hourglass"}
_PRESETS: dict[tuple[DetectorName, PresetName], tuple[dict[str, Any], dict[str, Any]]] = {
    ("soft-iou", "compact"): ({}, {}),
    ("soft-iou", "paper"): (_RETINANET, {"anchors": True, "depth": 4}),
    ("fsaf", "compact"): ({"strides": (8, 16, 32)}, {}),
    ("fsaf", "paper"): (_RETINANET, {"depth": 4}),
    ("cornernet", "compact"): ({}, {}),
    ("cornernet", "paper"): (_HOURGLASS, {"pooling": "published", "grouping": "published"}),
    ("extremenet", "compact"): ({}, {}),
    ("extremenet", "paper"): (_HOURGLASS, {"grouping": "published"}),
}


def preset(detector: DetectorName = "soft-iou", name: PresetName = "compact") -> Architecture:
    pyramid, head = _PRESETS[detector, name]
    return Architecture.model_validate({"pyramid": pyramid, "head": {"name": detector, **head}})
