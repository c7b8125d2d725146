"""Writing an ONNX graph as arithmetic. Python's floats become float32, and its integers int64."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from densedet.inference.runtimes.onnx_network import OPSET

_STANDARD, _LOCAL = helper.make_opsetid("", OPSET), helper.make_opsetid("local", 1)


def _operator(kind: str) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: op(kind, self, other)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph."""

    graph: "Graph"
    name: str

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_operator, ("Add", "Sub", "Mul", "Div", "Pow"))
    __lt__, __gt__, __ge__, __and__, __matmul__ = map(_operator, ("Less", "Greater", "GreaterOrEqual", "And", "MatMul"))

    def __getitem__(self, rows: Any) -> "Value":
        return op("Gather", self, rows)

    def columns(self, which: int | list[int]) -> "Value":
        """Along the last axis."""
        return op("Gather", self, which, axis=-1)

    def where(self, mask: "Value") -> "Value":
        return self[op("NonZero", mask)[0]]  # after Compress, OpenVINO no longer knows the rank

    def reshape(self, *shape: int) -> "Value":
        return op("Reshape", self, shape)

    def reduce(self, how: str, axis: int = -1) -> "Value":
        return op(f"Reduce{how}", self, [axis], keepdims=0)

    def argmax(self) -> "Value":
        return op("ArgMax", self.reshape(-1), keepdims=0)  # OpenVINO must know the rank

    def length(self) -> "Value":
        return op("Shape", self)[0]

    def floats(self) -> "Value":
        return op("Cast", self, to=onnx.TensorProto.FLOAT)

    def integers(self) -> "Value":
        return op("Cast", self, to=onnx.TensorProto.INT64)


def op(kind: str, *inputs: Any, **attributes: Any) -> Value:
    """The one output of an ONNX operator. At least one input is a `Value`; None leaves an optional one out."""
    graph = next(each.graph for each in inputs if isinstance(each, Value))
    return graph.node(kind, inputs, 1, **attributes)[0]


def best_first(scores: Value) -> Value:
    """The order of rows by falling score."""
    return scores.graph.node("TopK", (scores, op("Shape", scores)), 2)[1]


def loop(most: Any, start: Any, state: Sequence[Any], step: Callable[..., Sequence[Any]]) -> list[Value]:
    """The last state. `step` takes the turn's number and the state, and gives whether to go on and the next state."""
    graph = next(each.graph for each in (most, start, *state) if isinstance(each, Value))
    outer, graph.nodes = graph.nodes, []
    turn, going, *given = (graph.value() for _ in range(2 + len(state)))
    results = [graph.node("Identity", [each], 1)[0] for each in step(turn, *given)]
    scalars = [
        helper.make_tensor_value_info(each.name, kind, ())
        for each, kind in ((turn, onnx.TensorProto.INT64), (going, onnx.TensorProto.BOOL))
    ]
    takes, gives = ([onnx.ValueInfoProto(name=each.name) for each in side] for side in (given, results))
    body, graph.nodes = helper.make_graph(graph.nodes, turn.name, [*scalars, *takes], gives), outer
    return graph.node("Loop", (most, start, *state), len(state), body=body)


class Graph:
    def __init__(self, *, for_openvino: bool) -> None:
        """OpenVINO loads no loop that starts from an empty constant. For it, those are cut from one of a row."""
        self._for_openvino = for_openvino
        self.nodes: list[onnx.NodeProto] = []
        self._functions: list[onnx.FunctionProto] = []
        self._numbers = itertools.count()

    def value(self) -> Value:
        return Value(self, f"v{next(self._numbers)}")

    def node(self, kind: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[Value]:
        names, results = list(map(self._name, inputs)), [self.value() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, [each.name for each in results], **attributes))
        return results

    def call(self, other: onnx.GraphProto, *inputs: Value) -> dict[str, Value]:
        """The outputs of another graph, by name."""
        weights = [helper.make_node("Constant", [], [each.name], value=each) for each in other.initializer]
        takes, gives = ([each.name for each in side] for side in (other.input, other.output))
        name = self.value().name
        self._functions.append(
            helper.make_function(_LOCAL.domain, name, takes, gives, [*weights, *other.node], [_STANDARD])
        )
        return dict(zip(gives, self.node(name, inputs, len(gives), domain=_LOCAL.domain), strict=True))

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto], results: Sequence[Value]
    ) -> onnx.ModelProto:
        """Of standard operators only."""
        ends = [
            helper.make_node("Identity", [value.name], [end.name]) for value, end in zip(results, outputs, strict=True)
        ]
        graph = helper.make_graph([*self.nodes, *ends], "main", inputs, outputs)
        model = inliner.inline_local_functions(
            helper.make_model(
                graph,
                functions=self._functions,
                opset_imports=[_STANDARD, _LOCAL],
                ir_version=helper.find_min_ir_version_for([_STANDARD]),
            )
        )
        del model.opset_import[1:]
        return model

    def _name(self, given: Any) -> str:
        if given is None or isinstance(given, Value):
            return given.name if given else ""
        array = np.asarray(given)
        if not array.size and self._for_openvino:
            return self.node("Slice", (np.zeros((1, *array.shape[1:]), array.dtype), [0], [0]), 1)[0].name
        constant = numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array)
        return self.node("Constant", (), 1, value=constant)[0].name
