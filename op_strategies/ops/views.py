"""Operators that give the same bytes another shape. They cost nothing on the device.

An input that ONNX passes as a constant tensor (`shape`, `axes`) is an attribute here.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Attr, Node, OpDef, Port, Stock, Trait, describe
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.registry import builtin
from op_strategies.prototype.tensors import describe_type


def result_shape(call: relax.Call) -> Mapping[str, Any] | None:
    """The attribute `shape` of a call whose result has a static shape."""
    result = describe_type(call.ty)
    return {"shape": result.shape} if result is not None and result.is_static else None


def _evaluate(node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0].reshape(node.output.shape)


def _view(op_type: str, binding: Stock, attr: Attr, **fields: Any) -> OpDef:
    return builtin(
        op_type,
        [Port("data")],
        [Port("output", follow="data")],
        binding,
        [attr],
        evaluate=_evaluate,
        is_view=True,
        flops=lambda node: 0,
        traits=Trait.RESHAPE | Trait.MOVES,
        **fields,
    )


def _flatten(data: relax.Expr, axis: int) -> relax.Expr:
    if axis == 1:
        return relax.op.nn.batch_flatten(data)
    if (desc := describe(data)) is None:
        raise AscendError(f"Flatten at axis {axis} needs an input of known rank.")
    return relax.op.reshape(data, (math.prod(desc.shape[:axis]), math.prod(desc.shape[axis:])))


def _reshape_form(out: OnnxWriter, x: str) -> str | None:
    if 0 not in (shape := out.attrs["shape"]):
        return None
    return out.op("Reshape", x, out.constant(shape, "int64"), allowzero=1)


_view(
    "Reshape",
    Stock(
        ("relax.reshape", "relax.flatten"),
        lambda data, shape: relax.op.reshape(data, shape),
        result_shape,
    ),
    Attr("shape", "list_int", required=True),
    onnx_form=_reshape_form,
)
_view("Flatten", Stock("relax.nn.batch_flatten", _flatten), Attr("axis", "int", 1))
_view(
    "Squeeze",
    Stock(
        "relax.squeeze",
        lambda data, axes: relax.op.squeeze(data, None if axes is None else list(axes)),
        lambda call: {"axes": call.attrs.axis},
    ),
    Attr("axes", "list_int"),
)
_view(
    "Unsqueeze",
    Stock(
        "relax.expand_dims",
        lambda data, axes: relax.op.expand_dims(data, list(axes)),
        lambda call: {"axes": call.attrs.axis},
    ),
    Attr("axes", "list_int", required=True),
)
