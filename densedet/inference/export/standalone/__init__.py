"""A model as one ONNX file that needs no densedet: a photo goes in, and its counted boxes come out."""

import json
from functools import partial

import onnx
from onnx import TensorProto, helper

from densedet import __version__
from densedet.inference.export.standalone.detecting import counted_boxes
from densedet.inference.export.standalone.expressions import Graph, Value
from densedet.inference.file import Card

INPUT = helper.make_tensor_value_info(
    "photo", TensorProto.UINT8, ("height", "width", 3), "The upright photo in RGB, 0 to 255, at its own size."
)
OUTPUTS = [
    helper.make_tensor_value_info("boxes", TensorProto.FLOAT, ("count", 4), "x1, y1, x2, y2 in the photo's pixels."),
    helper.make_tensor_value_info("scores", TensorProto.FLOAT, ("count",), "From count_threshold to 1, best first."),
    helper.make_tensor_value_info("labels", TensorProto.INT64, ("count",), "Places in the list `classes`."),
]


def standalone_graph(network: bytes, card: Card, count_threshold: float, precision: str) -> bytes:
    """`network` is an export of `Detector.predictions`, for a head that predicts from priors."""
    # OpenVINO 2026.5 computes the int8 pyramid wrongly, with no error. It had better refuse that file.
    graph, inner = Graph(for_openvino=precision == "fp32"), onnx.load_model_from_string(network).graph
    results = counted_boxes(Value(graph, INPUT.name), partial(graph.call, inner), card, count_threshold)
    model = graph.model([INPUT], OUTPUTS, results)
    model.producer_name, model.producer_version = "densedet", __version__
    metadata = {
        "classes": json.dumps(card.classes),
        "count_threshold": str(count_threshold),
        "precision": precision,
        "preprocessing": "Decode to RGB and apply the EXIF rotation. The graph resizes, pads and normalises.",
        "scaling": card.scaling.model_dump_json(),
    }
    helper.set_model_props(model, metadata | {each.name: each.doc_string for each in (INPUT, *OUTPUTS)})
    return model.SerializeToString()
