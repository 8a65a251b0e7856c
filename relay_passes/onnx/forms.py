"""Writing a node as its operator's `onnx_form` says."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from op_strategies.prototype import TensorDesc
from op_strategies.prototype.onnx_form import NoForm, OnnxWriter
from op_strategies.prototype.registry import facts_of_type
from relay_passes.ir.views import Node
from relay_passes.onnx.schemas import element_type


class Out(Protocol):
    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str: ...

    def constant(self, value: Any, dtype: str) -> str: ...


def write_form(out: Out, node: Node, inputs: Sequence[str]) -> str | None:
    """The name of the result; None, with nothing written, if the node is standard as it is."""
    form = facts_of_type(node.op_type).onnx_form
    return form(_Writer(out, node), *inputs) if form else None


class _Writer(OnnxWriter):
    def __init__(self, out: Out, node: Node) -> None:
        self._out, self._inputs = out, node.inputs
        self.op_type, self.attrs = node.op_type, node.attrs

    def desc(self, port: int = 0) -> TensorDesc:
        if (tensor := self._inputs[port]) is None or tensor.desc is None:
            raise NoForm("the type of an input is unknown")
        return tensor.desc

    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self._out.op(op_type, *inputs, **attrs)

    def constant(self, value: Any, dtype: str) -> str:
        return self._out.constant(value, dtype)

    def cast(self, x: str, dtype: str) -> str:
        return self.op("Cast", x, to=element_type(dtype))


def bias_of(conv: Node) -> tuple[Node, np.ndarray] | None:
    """The Add that is a convolution's bias, and its vector, which the standard has as an input."""
    if conv.op_type not in ("Conv", "ConvTranspose") or conv.attrs.get("layouts"):
        return None
    (result,) = conv.outputs
    if len(conv.inputs) != 2 or len(result.consumers) != 1 or result.shape is None:
        return None
    add, port = result.consumers[0]
    if add.op_type != "Add" or add.graph is not conv.graph:
        return None
    addend = add.inputs[1 - port]
    if addend is None or (bias := addend.constant) is None:
        return None
    per_channel = (result.shape[1], *[1] * (len(result.shape) - 2))
    return (add, bias.reshape(-1)) if bias.shape in (per_channel, (1, *per_channel)) else None
