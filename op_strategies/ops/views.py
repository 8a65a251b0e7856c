"""Operators that give the same bytes another shape. They cost nothing on the device.

An input that ONNX passes as a constant tensor (`shape`, `axes`) is an attribute here.
"""

import math
from collections.abc import Mapping
from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.cann import movement
from op_strategies.prototype import Stock, Trait, describe
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.schema import builtin, schema, stock
from op_strategies.prototype.tensors import describe_type


def result_shape(call: relax.Call) -> Mapping[str, Any] | None:
    """The attribute `shape` of a call whose result has a static shape."""
    result = describe_type(call.ty)
    return {"shape": result.shape} if result is not None and result.is_static else None


def _view(op_type: str, binding: Stock, onnx_form: Any = None, **attrs: Any) -> None:
    builtin(
        schema(f"{op_type}(data: T) -> output: T", **attrs),
        binding,
        evaluate=lambda node, arrays: arrays[0].reshape(node.output.shape),
        is_view=True,
        flops=lambda node: 0,
        traits=Trait.RESHAPE | Trait.MOVES,
        cann=movement.VIEWS[op_type],
        onnx_form=onnx_form,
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


_RESHAPE = Stock(("relax.reshape", "relax.flatten"), relax.op.reshape, result_shape)
_view("Reshape", _RESHAPE, _reshape_form, shape=list[int])
_view("Flatten", Stock("relax.nn.batch_flatten", _flatten), axis=1)
_view("Squeeze", stock("squeeze", axes="axis"), axes=list[int] | None)
_view("Unsqueeze", stock("expand_dims", axes="axis"), axes=list[int])
