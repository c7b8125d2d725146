"""Exporting a detector to ONNX, in fp32 or with its convolutions in static int8."""

import io
import logging
import math
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.errors import UnsupportedOperatorError

from densedet.inference.export.int8 import ExportError
from densedet.inference.runtimes.devices import torch_runtime
from densedet.inference.runtimes.onnx_network import INPUT, OPSET, OnnxNetwork, onnx_runtime
from densedet.inference.runtimes.torch_network import TorchNetwork, for_inference
from densedet.nets.detector import Detector

MAX_LOGIT_ERROR = 0.15
"""The most that int8 may move the logits of objectness, on average, weighted by the objectness."""
_ROUNDING = 1e-3
_WEIGHT_STEPS = 64
"""Each way from zero. A CPU without VNNI adds pairs of products in 16 bits, which 8-bit weights would overflow."""
_QUANTIZED = ["Conv", "Relu", "Clip", "Add", "MaxPool", "AveragePool", "Resize", "Slice", "Reshape", "Transpose"]


def int8_graph(detector: Detector, pictures: Sequence[np.ndarray]) -> bytes:
    """A serialised ONNX graph of `Detector.predictions`, for one picture of any size.

    `pictures` are inputs of the network, and set the range of each layer's values. The graph is empty for a network
    that ONNX cannot express, or whose results int8 would change too much. Any other failure may pass, and raises
    `ExportError`.
    """
    return _checked_graph(detector, pictures, int8=True)


def fp32_graph(detector: Detector, pictures: Sequence[np.ndarray]) -> bytes:
    """As `int8_graph`. The pictures only check it."""
    return _checked_graph(detector, pictures, int8=False)


def _checked_graph(detector: Detector, pictures: Sequence[np.ndarray], *, int8: bool) -> bytes:
    with _quietly(), torch.random.fork_rng(devices=[]), tempfile.TemporaryDirectory(prefix="densedet-") as folder:
        try:
            exact = _float_graph(detector, Path(folder) / "fp32.onnx")
            graph = _quantize(exact, pictures, Path(folder) / "int8.onnx") if int8 else exact.read_bytes()
            change = _logit_error(TorchNetwork(detector, torch_runtime("cpu", "fp32")), OnnxNetwork(graph), pictures)
        except UnsupportedOperatorError:
            return b""
        except Exception as error:  # any timm backbone may come here, and the libraries' errors share no other base
            raise ExportError(f"The export to ONNX failed ({type(error).__name__}: {error!s:.300}).") from error
    return graph if change <= (MAX_LOGIT_ERROR if int8 else _ROUNDING) else b""


def _logit_error(exact: TorchNetwork, quantized: OnnxNetwork, pictures: Sequence[np.ndarray]) -> float:
    """The pictures differ in size from the traced one, so this also finds a trace that holds for one size only."""
    error = weight = 0.0
    for pixels in pictures:
        both = exact(pixels), quantized(pixels)
        wanted, got = (torch.tensor(each["heat" if "heat" in each else "objectness"]) for each in both)
        error += float((wanted * (wanted.logit(1e-6) - got.logit(1e-6)).abs()).sum())
        weight += float(wanted.sum())
    return error / max(weight, 1e-9)


def _float_graph(detector: Detector, file: Path) -> Path:
    network, traced = _Exported(detector), io.BytesIO()
    blank = torch.zeros(1, 256, 384, 3, dtype=torch.uint8)
    names = list(network.detector.predictions(blank))
    # Tracing takes a second, where torch.export takes half a minute.
    torch.onnx.export(
        network,
        (blank,),
        traced,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=OPSET,
        input_names=[INPUT],
        output_names=names,
        dynamic_axes={INPUT: {1: "height", 2: "width"}} | {name: {1: f"{name}_1"} for name in names},
    )
    # Constants must be folded, and padding moved into the convolutions, before quantizing.
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(file), 4
    runtime.InferenceSession(traced.getvalue(), options, ["CPUExecutionProvider"])
    return file


def _quantize(exact: Path, pictures: Sequence[np.ndarray], file: Path) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_static

    model, inputs = onnx.load(exact), ({INPUT: pixels[None]} for pixels in pictures)
    hidden = _hidden_layers(model.graph)
    kernels = {node.input[1] for node in hidden if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.CopyFrom(numpy_helper.from_array(_rounded(numpy_helper.to_array(tensor)), tensor.name))
    onnx.save(model, file)
    quantize_static(
        file,
        file,
        SimpleNamespace(get_next=lambda: next(inputs, None)),
        op_types_to_quantize=_QUANTIZED,
        nodes_to_quantize=[node.name for node in hidden],
        activation_type=QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    return file.read_bytes()


def _rounded(weight: np.ndarray) -> np.ndarray:
    """A convolution's weights on their 7-bit grid, rounded so that the errors within each kernel cancel.

    Neighbouring pixels are alike, so the sum of those errors is what matters (SQuant, Guo et al., 2022).
    """
    step = np.abs(weight).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / _WEIGHT_STEPS
    kernels = (weight / step).reshape(len(weight), -1, math.prod(weight.shape[2:]))
    if kernels.shape[2] == 1:
        kernels = kernels.swapaxes(1, 2)
    floors = np.floor(kernels)
    raised = (kernels - floors).sum(axis=2, keepdims=True).round()
    ranks = (floors - kernels).argsort(axis=2).argsort(axis=2)
    steps = (floors + (ranks < raised)).clip(-_WEIGHT_STEPS, _WEIGHT_STEPS)
    return np.asarray(steps.reshape(weight.shape) * step, np.float32)


def _hidden_layers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes from the first convolution up to the heads' last layers. Those, and box decoding, stay in fp32."""
    features, after_first = set[str](), []
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type != "Shape" and features.intersection(node.input)):
            features.update(node.output)
            after_first.append(node)
    read_by_layers, hidden = set[str](), []
    for node in reversed(after_first):
        if is_hidden := bool(read_by_layers.intersection(node.output)):
            hidden.append(node)
        if is_hidden or node.op_type in ("Conv", "MatMul"):
            read_by_layers.update(node.input)
    return hidden


class _Exported(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = for_inference(detector).cpu()
        backbone: Any = getattr(self.detector.pyramid, "backbone", None)
        if _WideStem.suits(backbone):
            backbone.conv1, backbone.act1 = _WideStem(backbone.conv1), nn.Identity()
        self.eval()

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.detector.predictions(pictures).values())


class _WideStem(nn.Module):
    """A ResNet's 7 x 7 convolution and its ReLU, reading 4 pixels of a row as 12 channels and writing 2 cells at once.

    The result is the same, in 0.6 of the time: ONNX Runtime's quick int8 kernel needs channels in fours.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        # Within three groups of 4 pixels, the two cells' windows start at the second pixel and at the fourth.
        windows = torch.cat([functional.pad(conv.weight, (start, 5 - start)) for start in (1, 3)])
        self.conv = nn.Conv2d(12, len(windows), (7, 3), stride=(2, 1), padding=(3, 1))
        self.conv.load_state_dict({"weight": _regrouped(windows, len(windows), 7, 12), "bias": conv.bias.repeat(2)})

    @staticmethod
    def suits(backbone: nn.Module | None) -> bool:
        conv, norm, activation = (getattr(backbone, name, None) for name in ("conv1", "bn1", "act1"))
        if type(conv) is not nn.Conv2d or type(norm) is not nn.Identity or type(activation) is not nn.ReLU:
            return False
        return (conv.weight.shape[1:], conv.stride, conv.padding) == ((3, 7, 7), (2, 2), (3, 3))

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, _ = images.shape
        pairs = self.conv(_regrouped(images, count, height, 12)).relu()
        return _regrouped(pairs, count, height // 2, self.conv.out_channels // 2)


def _regrouped(maps: Tensor, count: int, height: int, channels: int) -> Tensor:
    """The same maps, with each row's values dealt into cells of `channels`. Laid out channels-last, nothing moves."""
    return maps.permute(0, 2, 3, 1).reshape(count, height, -1, channels).permute(0, 3, 1, 2)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantizer give advice that is meant for us, not for users."""
    root, handlers = logging.getLogger(), logging.getLogger().handlers
    root.handlers = [logging.NullHandler()]
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.handlers = handlers
