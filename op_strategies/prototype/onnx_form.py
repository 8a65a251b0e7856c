"""What an operator's `onnx_form` writes with.

A form is `form(out, *names of the inputs)`. It appends nodes of opset 20 and returns the name of
the last one's result, or returns None where the node is standard as it is. An operator needs none
if it has ONNX's type and attributes; those that ONNX takes as inputs become constants.
"""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from op_strategies.prototype.tensors import TensorDesc


class NoForm(Exception):
    """The message says what the standard lacks."""


class OnnxWriter(abc.ABC):
    """Stands at one node of an export. Tensors go by their names; an absent one is ""."""

    op_type: str
    attrs: Mapping[str, Any]

    @abc.abstractmethod
    def desc(self, port: int = 0) -> TensorDesc:
        """Of one of the node's inputs."""

    @abc.abstractmethod
    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        """Append a node with one result."""

    @abc.abstractmethod
    def constant(self, value: Any, dtype: str) -> str: ...

    @abc.abstractmethod
    def cast(self, x: str, dtype: str) -> str: ...

    def like(self, value: Any) -> str:
        """A constant in the dtype of the first input."""
        return self.constant(value, self.desc().dtype)

    def scaled(self, x: str, factor: float) -> str:
        return x if factor == 1 else self.op("Mul", x, self.like(factor))

    def reduced(self, op_type: str, x: str, axes: Sequence[int] | None, keepdims: int = 1) -> str:
        given = [] if axes is None else [self.constant(axes, "int64")]
        return self.op(op_type, x, *given, keepdims=keepdims)

    def per_channel(self, vector: str, axis: int = 1) -> str:
        rank = len(self.desc().shape)
        shape = [-1] + [1] * (rank - 1 - axis % rank)
        return self.op("Reshape", vector, self.constant(shape, "int64"))

    def in_float32(self, x: str, compute: Callable[[str, str], str]) -> str:
        """`compute(x, dtype)`, at no less than single precision."""
        if (dtype := self.desc().dtype) in ("float32", "float64"):
            return compute(x, dtype)
        return self.cast(compute(self.cast(x, "float32"), "float32"), dtype)

    def fit_attributes(self, *names: str) -> bool:
        """Whether rounding these to float32, as an attribute is, costs the result no digits."""
        values = [self.attrs[name] for name in names]
        return self.desc().dtype != "float64" or all(float(np.float32(v)) == v for v in values)


def renamed(op_type: str, **attrs: Any) -> Callable[..., str]:
    """The form of an operator that is another of the standard's, with fixed attributes."""
    return lambda out, *inputs: out.op(op_type, *inputs, **attrs)
