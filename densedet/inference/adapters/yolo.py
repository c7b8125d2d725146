"""Someone else's detector, as an ONNX file of YOLO or RT-DETR."""

import ast
import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.helper import get_attribute_value
from onnx.numpy_helper import to_array

from densedet.boxes import Candidates, Floats, Size
from densedet.errors import InputError
from densedet.inference.adapters.yolo_outputs import OutputLayout
from densedet.inference.base import BasePredictor, DetectionModel, Proposal
from densedet.inference.runtimes.devices import Device, Precision, Runtime
from densedet.inference.runtimes.onnx_network import open_session
from densedet.media.pixels import Pixels
from densedet.merge import MERGERS, AnyMerger, Em, NoMerger
from densedet.storage.location import Location

UNCALIBRATED = dict.fromkeys([*MERGERS, "none"], 0.25) | {"soft-nms": 0.45}
"""YOLO's usual threshold. Soft-NMS needs more, since it keeps duplicates at lower scores."""
_THRESHOLDS = "densedet_count_thresholds"
_DEFAULT_SIDE, _PADDING = 640, 114
_BEFORE_LAYERS = ("Cast", "Identity", "Gather", "Slice", "Split", "Concat", "Div", "Sub", "Add", "Mul")


@dataclass(frozen=True)
class YoloModel(DetectionModel):
    data: bytes
    metadata: dict[str, str]
    graph_sha256: str
    layout: OutputLayout

    @classmethod
    def load(cls, file: Location) -> "YoloModel":
        """The network runs on three plain pictures, to check its output against its metadata."""
        data = file.read_bytes()
        try:
            proto = onnx.load_model_from_string(data)
            if any(map(onnx.external_data_helper.uses_external_data, proto.graph.initializer)):
                raise ValueError("its weights lie in other files")
            if _scales_its_input(proto.graph):
                raise ValueError("it takes pixels from 0 to 255, in an order of colours that it does not state")
            metadata = {entry.key: entry.value for entry in proto.metadata_props}
            network = _Network(data, metadata, "cpu")
            layout = OutputLayout.of(metadata, network.samples(), network.size)
        except (DecodeError, ValueError, SyntaxError) as error:
            raise InputError(
                f"{file} is not a YOLO detector that densedet can read: {error}. Export one file, for detection, "
                "without NMS, or run it from a function of your own, as --model MODULE:FUNCTION."
            ) from None
        return cls(data, metadata, hashlib.sha256(proto.graph.SerializeToString()).hexdigest(), layout)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.layout.classes

    @property
    def default_merger(self) -> AnyMerger:
        return Em() if self.layout.has_duplicates else NoMerger()

    @property
    def count_thresholds(self) -> dict[str, float]:
        return UNCALIBRATED | dict(json.loads(self.metadata.get(_THRESHOLDS, "{}")))

    def fingerprint(self) -> str:
        return self.graph_sha256

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        """The graph runs in whatever precision it was exported with, which its fingerprint covers."""
        return Runtime(engine="onnxruntime", device=device, precision="fp32")

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> "YoloPredictor":
        return YoloPredictor(
            _Network(self.data, self.metadata, runtime.device if runtime else "cpu", threads), self.layout
        )

    @property
    def kept_as(self) -> str:
        return ".onnx"

    def require_storable(self, path: Location) -> None:
        if not path.uri.lower().endswith(".onnx"):
            raise InputError(f"{path} would hold an ONNX model. End its name with .onnx.")

    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        proto = onnx.load_model_from_string(self.data)
        onnx.helper.set_model_props(
            proto, self.metadata | {_THRESHOLDS: json.dumps(count_thresholds or self.count_thresholds)}
        )
        path.publish(proto.SerializeToString())


def _scales_its_input(graph: onnx.GraphProto) -> bool:
    """Whether the graph itself divides pixels by 255 or takes a mean colour from them, before its first layer."""
    constants: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: get_attribute_value(n.attribute[0]) for n in graph.node if n.op_type == "Constant"}
    pixels = {each.name for each in graph.input} - constants.keys()
    for node in graph.node:
        if node.op_type not in _BEFORE_LAYERS or not pixels.intersection(node.input):
            continue
        pixels.update(node.output)
        for name in constants.keys() & node.input if node.op_type in ("Div", "Sub", "Add", "Mul") else ():
            given = constants[name]
            value = np.abs(to_array(given) if isinstance(given, onnx.TensorProto) else given).max()
            if (1 / 256 < value < 1 / 50) if node.op_type == "Mul" else value > 50:
                return True
    return False


class _Network:
    """An ONNX session that takes height x width x 3 bytes, and gives its one table of boxes and scores."""

    def __init__(self, data: bytes, metadata: dict[str, str], device: Device, threads: int | None = None) -> None:
        self._session = open_session(data, device, threads)
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        if others or len(shape) != 4 or shape[1] != 3 or (isinstance(shape[0], int) and shape[0] != 1):
            raise ValueError("its input is not one picture of 3 x height x width")
        if self._input.type not in ("tensor(float)", "tensor(float16)"):
            raise ValueError(f"its input is a {self._input.type}, not pixels from 0 to 1")
        stated = ast.literal_eval(metadata.get("imgsz", "None")) or (_DEFAULT_SIDE, _DEFAULT_SIDE)
        height, width = (
            side if isinstance(side, int) else other for side, other in zip(shape[2:], stated, strict=True)
        )
        self.size = Size(width, height)
        self._type = np.float16 if "float16" in self._input.type else np.float32

    def samples(self) -> Floats:
        """Its tables for a black, a grey and a white picture. Raises `ValueError` if it does not run."""
        try:
            return np.stack([self(np.full((*self.size[::-1], 3), grey, np.uint8)) for grey in (0, _PADDING, 255)])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise ValueError(str(error)) from None

    def __call__(self, pixels: np.ndarray) -> Floats:
        batch = (pixels.transpose(2, 0, 1)[None] / np.float32(255)).astype(self._type)
        outputs = self._session.run(None, {self._input.name: batch})
        if outputs[0].ndim != 3 or any(output.ndim == 4 for output in outputs[1:]):
            raise ValueError(f"its outputs are {[output.shape for output in outputs]}, not 1 x values x boxes")
        return np.asarray(outputs[0][0], np.float64)


class YoloPredictor(BasePredictor):
    """One pass, on the photo as its maker feeds it: centred on grey for YOLO, stretched for RT-DETR."""

    def __init__(self, network: _Network, layout: OutputLayout) -> None:
        super().__init__()
        self._network, self._layout = network, layout

    def propose(self, pixels: Pixels, min_objectness: float) -> Proposal:
        photo, size = pixels.size, self._network.size
        frame = photo.scaled(min(np.divide(size, photo)))
        with self.stopwatch("decode"):
            picture = pixels.at(size if self._layout.detr else frame)
        with self.stopwatch("network"):
            left, top = (size.width - picture.width) // 2, (size.height - picture.height) // 2
            padded = np.full((size.height, size.width, 3), _PADDING, np.uint8)
            padded[top : top + picture.height, left : left + picture.width] = np.asarray(picture)
            boxes, scores, labels = self._layout.decode(self._network(padded))
        boxes = boxes * (*frame, *frame) if self._layout.detr else boxes - (left, top) * 2
        candidates = Candidates(boxes.clip(0, (*frame, *frame)), scores, None, labels, frame=frame)
        usable = (scores > min_objectness) & np.isfinite(boxes).all(axis=1)
        return Proposal(picture.resize(frame), candidates[usable], photo)
