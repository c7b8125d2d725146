"""The product embedding on a GPU. torch follows the int8 graph node by node, so the network is not written again.

It rounds each layer's values as the graph does. With the weights alone, one name in 60 differs from a CPU's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from densedet.inference.runtimes.cuda_graphs import CudaGraphs
from densedet.inference.runtimes.devices import Runtime
from densedet.inference.runtimes.gpu import on_gpu
from densedet.inference.runtimes.onnx_network import INPUT
from densedet.inference.runtimes.torch_network import torch_device

_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "Relu": torch.relu,
    "Sub": torch.sub,
    "Div": torch.div,
    "Cast": lambda x, **_: x.float(),
    "Transpose": lambda x, perm: x.permute(perm),
    "Flatten": lambda x, axis: x.flatten(axis),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gemm": lambda x, weight, bias, **_: functional.linear(x, weight, bias),
    "AveragePool": lambda x, kernel_shape, strides, **_: functional.avg_pool2d(x, kernel_shape, strides),
    "Conv": lambda x, w, b, strides, pads, group, **_: functional.conv2d(x, w, b, strides, pads[:2], groups=group),
    # Such a pair of nodes rounds a layer's values to 256 levels. The first does it all.
    "QuantizeLinear": lambda x, scale, zero: torch.fake_quantize_per_tensor_affine(x, scale, zero, 0, 255),
    "DequantizeLinear": lambda x, *_: x,
}
"""ONNX's, as far as `train-embedding` uses them. Each takes a node's inputs, and its attributes by name."""


class GpuEmbedding:
    batch = 256
    """Every batch is filled up to this. cuDNN then plans once, and a crop's vector cannot depend on the others."""

    def __init__(self, graph: bytes, runtime: Runtime) -> None:
        self._device, parsed = torch_device(runtime), onnx.load_from_string(graph).graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in parsed.initializer}
        self._steps = []
        for node in parsed.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            if node.op_type == "Constant":
                constants[node.output[0]] = numpy_helper.to_array(attributes["value"])
            elif node.op_type == "DequantizeLinear" and node.input[0] in constants:  # symmetric, by output channel
                constants[node.output[0]] = (constants.pop(node.input[0]).T * constants[node.input[1]]).T
            else:
                self._steps.append((node.output[0], _OPERATORS[node.op_type], list(node.input), attributes))
        self._constants = {
            name: torch.tensor(value, dtype=torch.float32, device=self._device) if value.ndim else value.item()
            for name, value in constants.items()
        }
        self._last_reader = {name: node.output[0] for node in parsed.node for name in node.input}
        self._graphs = CudaGraphs(self._device)

    def __call__(self, crops: np.ndarray) -> NDArray[np.float32]:
        """A vector for each of at most `batch` `uint8` RGBX crops. May raise `MemoryError`."""
        filled = np.zeros((self.batch, *crops.shape[1:]), np.uint8)
        filled[: len(crops)] = crops
        return on_gpu(lambda: self._graphs.run(self._embed, filled))["vectors"][: len(crops)]

    def _embed(self, crops: Tensor) -> dict[str, Tensor]:
        values: dict[str, Any] = self._constants | {INPUT: crops}
        for output, operator, inputs, attributes in self._steps:
            given = [values.pop(name) if self._last_reader[name] == output else values[name] for name in inputs]
            values[output] = last = operator(*given, **attributes)
        return {"vectors": last}
