"""The trained embedding as an ONNX graph in int8, which is all that is bundled of it."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from densedet.inference.export.quantization import _quietly
from densedet.inference.runtimes.onnx_network import INPUT, onnx_runtime


def int8_graph(net: nn.Module, batches: Iterable[np.ndarray]) -> bytes:
    """`batches` of RGB crops set the range of each layer's values.

    The graph takes RGBX and ignores the X, since ONNX Runtime's quick int8 kernel needs channels in fours.
    """
    onnx_runtime()  # first, so that its telemetry is off
    from onnxruntime.quantization import QuantType, quantize_static

    net = copy.deepcopy(net).eval()
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels == 3:
            layer.weight = nn.Parameter(functional.pad(layer.weight, (0, 0, 0, 0, 0, 1)))
    inputs = ({INPUT: np.pad(crops, [(0, 0)] * 3 + [(0, 1)], constant_values=255)} for crops in batches)
    with _quietly(), tempfile.TemporaryDirectory(prefix="densedet-") as folder:
        file, example = Path(folder) / "embedding.onnx", torch.from_numpy(next(inputs)[INPUT])
        torch.onnx.export(net, (example,), file, dynamo=False, input_names=[INPUT], dynamic_axes={INPUT: {0: "crops"}})
        quantize_static(
            file,
            file,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add", "Transpose"],
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
        )
        return file.read_bytes()
