"""A small builder for ONNX graphs, in which a value is its name."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DOUBLE, INTEGER, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ROWS = "rows"


class Graph:
    def __init__(self, reserved: Collection[str] = (), names: Iterator[str] | None = None) -> None:
        self.reserved = reserved  # the inputs' names, which users choose
        self.names = names or (name for index in count() if (name := f"_{index}") not in reserved)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add an operation. An operand that isn't a name becomes a constant."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, inputs, [result := next(self.names)], **attributes))
        return result

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := next(self.names)))
        return name

    def input(self, name: str, element: int, shape: Sequence[int | str] | None) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name: str, value: str, element: int, shape: Sequence[int | str] | None) -> None:
        while name in self.reserved:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, element, shape))

    def number(self, condition: str) -> str:
        return self("Cast", condition, to=DOUBLE)

    def fold(self, step: Callable[..., str], start: str, *sequences: Any) -> str:
        """Loop `state = step(graph, state, *items)` along the first axis of the `sequences`."""
        body = Graph(names=self.names)
        operands = [body.input(next(self.names), DOUBLE, None) for _ in range(1 + len(sequences))]
        body.output(next(self.names), step(body, *operands), DOUBLE, None)
        return self("Scan", start, *sequences, body=body.finish("step"), num_scan_inputs=len(sequences))

    def finish(self, name: str) -> Any:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
