"""Operators that make a tensor from a shape or from a few numbers."""

import math
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import constant
from tvm_ascend.relay import table
from tvm_ascend.relay.expr import TupleWrapper
from tvm_ascend.relay.operators.shapes import integer, listed, reshaped
from tvm_ascend.relay.table import cast, dtype_of, fields, is_static, make, operator, reader

operator("zeros", 0)(lambda shape, dtype: rx.zeros(listed(shape), dtype))
operator("ones", 0)(lambda shape, dtype: rx.ones(listed(shape), dtype))
operator("zeros_like")(lambda data: rx.zeros(table.shape(data), dtype_of(data)))
operator("ones_like")(lambda data: rx.ones(table.shape(data), dtype_of(data)))


@operator("full")
def _full(fill_value: Expr, shape: Any = (), dtype: str = "") -> Expr:
    return rx.full(listed(shape), fill_value, dtype or dtype_of(fill_value))


@operator("full_like", 2)
def _full_like(data: Expr, fill_value: Expr) -> Expr:
    return rx.full(table.shape(data), fill_value, dtype_of(data))


@reader("zeros", "ones", "full")
def _read_filled(call: relax.Call, _shape: Any, *value: Any) -> Any:
    name = call.op.name.removeprefix("relax.")
    return make(name, *value, table.shape(call), dtype_of(call)) if is_static(call) else None


@operator("arange", 0)
def _arange(start: Any, stop: Any = None, step: Any = None, dtype: str = "float32") -> Expr:
    start, stop = (0, start) if stop in (None, []) else (start, stop)
    return constant(
        np.arange(start, stop, 1 if step in (None, []) else step).astype(numpy_dtype(dtype))
    )


@operator("shape_of")
def _shape_of(data: Expr, dtype: str = "int32") -> Expr:
    return table.size_tensor(table.shape(data), dtype)


@operator("ndarray_size")
def _ndarray_size(data: Expr, dtype: str = "int32") -> Expr:
    return reshaped(table.size_tensor([math.prod(table.shape(data))], dtype), [])


@operator("one_hot", 3, forms={"depth": integer})
def _one_hot(
    indices: Expr, on_value: Expr, off_value: Expr, depth: int, axis: int, dtype: str
) -> Expr:
    rank = indices.ty.ndim + 1
    if "int" not in dtype_of(indices) or np.iinfo(dtype_of(indices)).bits < 32:
        indices = cast(indices, "int32")  # which can count the classes
    classes = table.along(table.counting(depth, dtype_of(indices)), axis, rank)
    chosen = rx.equal(rx.expand_dims(indices, axis), classes)
    return rx.where(chosen, cast(on_value, dtype), cast(off_value, dtype))


@operator("meshgrid")
def _meshgrid(data: Expr, indexing: str = "ij") -> Expr:
    vectors = [table.emit(rx.flatten(field)) for field in fields(data)]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    sizes = [table.shape(vectors[axis])[0] for axis in axes]
    spread = (table.along(v, axis, len(axes)) for v, axis in zip(vectors, axes, strict=True))
    return relax.Tuple([rx.broadcast_to(vector, sizes) for vector in spread])


@table.function("meshgrid")
def meshgrid(data: Any, indexing: str = "ij") -> TupleWrapper:
    """A grid for each of the vectors in `data`."""
    vectors = list(data)
    return TupleWrapper(make("meshgrid", vectors, indexing), len(vectors))
