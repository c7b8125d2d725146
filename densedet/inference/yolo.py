"""Someone else's detector, as an ONNX file in one of YOLO's layouts."""

import ast
import hashlib
import json
from dataclasses import dataclass

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from densedet.boxes import Candidates, Floats, Size
from densedet.errors import InputError
from densedet.inference.base import BasePredictor, DetectionModel, Proposal
from densedet.inference.devices import Device, Precision, Runtime
from densedet.inference.onnx_network import open_session
from densedet.merge import MERGERS
from densedet.storage.images import decode, read_header
from densedet.storage.location import Location

UNCALIBRATED = dict.fromkeys(MERGERS, 0.25) | {"soft-nms": 0.45}
"""YOLO's usual threshold. Soft-NMS needs more, since it keeps duplicates at lower scores."""
_THRESHOLDS = "densedet_count_thresholds"
_DEFAULT_SIDE, _PADDING = 640, 114


@dataclass(frozen=True)
class YoloModel(DetectionModel):
    data: bytes
    metadata: dict[str, str]
    graph_sha256: str
    names: tuple[str, ...]

    @classmethod
    def load(cls, file: Location) -> "YoloModel":
        """The network runs once on a blank, which shows its layout and classes."""
        data = file.read_bytes()
        try:
            proto = onnx.load_model_from_string(data)
            if any(map(onnx.external_data_helper.uses_external_data, proto.graph.initializer)):
                raise ValueError("its weights lie in other files")
            metadata = {entry.key: entry.value for entry in proto.metadata_props}
            predictor = YoloPredictor(data, metadata, "cpu")
            classes = predictor.run(np.zeros((1, 1, 3), np.uint8))[1].shape[1]
            names = _names(metadata) or [str(number) for number in range(classes)]
        except (DecodeError, ValueError, SyntaxError) as error:
            raise InputError(
                f"{file} is not a YOLO detector: {error}. Export one file, for detection, without NMS."
            ) from None
        return cls(data, metadata, hashlib.sha256(proto.graph.SerializeToString()).hexdigest(), tuple(names))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names

    @property
    def count_thresholds(self) -> dict[str, float]:
        return UNCALIBRATED | dict(json.loads(self.metadata.get(_THRESHOLDS, "{}")))

    def fingerprint(self) -> str:
        return self.graph_sha256

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        """The graph runs in whatever precision it was exported with, which its fingerprint covers."""
        return Runtime(engine="onnxruntime", device=device, precision="fp32")

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> "YoloPredictor":
        return YoloPredictor(self.data, self.metadata, runtime.device if runtime else "cpu", threads)

    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        if not path.uri.lower().endswith(".onnx"):
            raise InputError(f"{path} would hold an ONNX model. End its name with .onnx.")
        proto = onnx.load_model_from_string(self.data)
        onnx.helper.set_model_props(
            proto, self.metadata | {_THRESHOLDS: json.dumps(count_thresholds or self.count_thresholds)}
        )
        path.publish(proto.SerializeToString())


class YoloPredictor(BasePredictor):
    """The photo is fitted into the network's input and centred on grey, as YOLO does. There is no second look."""

    def __init__(self, data: bytes, metadata: dict[str, str], device: Device, threads: int | None = None) -> None:
        super().__init__()
        self._session = open_session(data, device, threads)
        self._input, self._named = self._session.get_inputs()[0], len(_names(metadata))
        shape = self._input.shape
        if len(shape) != 4 or shape[1] != 3 or (isinstance(shape[0], int) and shape[0] != 1):
            raise ValueError(f"its input is {shape}, not one picture of 3 x height x width")
        stated = ast.literal_eval(metadata.get("imgsz", "None")) or (_DEFAULT_SIDE, _DEFAULT_SIDE)
        height, width = (
            side if isinstance(side, int) else other for side, other in zip(shape[2:], stated, strict=True)
        )
        self._size = Size(width, height)

    def propose(self, data: bytes, min_objectness: float) -> Proposal:
        photo = read_header(data).upright
        frame = photo.scaled(min(np.divide(self._size, photo)))
        with self.stopwatch("decode"):
            picture = decode(data, frame)
        with self.stopwatch("network"):
            boxes, scores = self.run(np.asarray(picture))
        labels, best = scores.argmax(axis=1), scores.max(axis=1)
        found = Candidates(boxes.clip(0, (*frame, *frame)), best, None, labels, frame=frame)
        return Proposal(picture, found[(best > min_objectness) & np.isfinite(boxes).all(axis=1)], photo)

    def run(self, pixels: np.ndarray) -> tuple[Floats, Floats]:
        """Every box in the picture's own pixels, and its score for each class."""
        (height, width), (across, down) = pixels.shape[:2], self._size
        left, top = (across - width) // 2, (down - height) // 2
        padded = np.full((1, down, across, 3), _PADDING, np.float16 if "float16" in self._input.type else np.float32)
        padded[0, top : top + height, left : left + width] = pixels
        outputs = self._session.run(None, {self._input.name: padded.transpose(0, 3, 1, 2) / 255})
        if outputs[0].ndim != 3 or any(output.ndim == 4 for output in outputs[1:]):
            raise ValueError(f"its outputs are {[output.shape for output in outputs]}, not 1 x values x boxes")
        boxes, scores = self._decoded(outputs[0][0].astype(np.float64))
        if scores.size == 0 or scores.min() < 0 or scores.max() > 1 or self._named not in (0, scores.shape[1]):
            raise ValueError("its output is not a box and a probability for each class")
        return boxes - (left, top) * 2, scores

    def _decoded(self, output: Floats) -> tuple[Floats, Floats]:
        rows, columns = output.shape
        if rows < columns:  # YOLOv8 and 11: a column for each box
            sized, scores = output[:4].T, output[4:].T
        elif columns == 6 and rows <= 1000 and (output[:, 5] % 1 == 0).all() and (np.diff(output[:, 4]) <= 0).all():
            # YOLOv10 and 26: corners, score and class of the best few
            if not self._named:
                raise ValueError("it gives class numbers, and has no `names` in its metadata")
            return output[:, :4], output[:, 4:5] * (output[:, 5:] == np.arange(self._named))
        else:  # YOLOv5 and 7: a row for each box, with objectness
            sized, scores = output[:, :4], output[:, 4:5] * output[:, 5:]
        return np.hstack([sized[:, :2] - sized[:, 2:] / 2, sized[:, :2] + sized[:, 2:] / 2]), scores


def _names(metadata: dict[str, str]) -> list[str]:
    names = ast.literal_eval(metadata.get("names", "[]"))
    return [str(name) for name in (names.values() if isinstance(names, dict) else names)]
