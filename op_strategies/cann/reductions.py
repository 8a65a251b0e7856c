"""The forms of reductions, running sums and rankings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr

from op_strategies.cann.dtypes import NUMBERS, dtype_numbered
from op_strategies.prototype import Attr, Cann, TensorDesc, get_op
from op_strategies.prototype.cann_form import CannForm

_KEEP_DIMS = {"keep_dims": "keepdims"}


def _reduction(op_type: str, *aliases: str) -> Cann:
    def build(x: Expr, axes: Any, keepdims: bool, noop_with_empty_axes: bool = False) -> Expr:
        axes = np.reshape(axes, -1).tolist()
        if not axes and noop_with_empty_axes:
            return x
        return get_op(op_type)(x, axes=axes or None, keepdims=int(keepdims))

    def read(attrs: Mapping[str, Any], x: TensorDesc) -> Mapping[str, Any]:
        return {**attrs, "axes": range(len(x.shape)) if attrs["axes"] is None else attrs["axes"]}

    forms = [
        CannForm(
            f"{op_type}(x, axes!) -> y", build, read, keep_dims=False, noop_with_empty_axes=True
        ),
        CannForm(f"{op_type}D(x) -> y", build, axes=list[int], keep_dims=False),
    ]
    return Cann(aliases, _KEEP_DIMS if aliases else {}, forms=forms, renamed=_KEEP_DIMS)


def _position(op_type: str, name: str) -> Cann:
    def build(x: Expr, dimension: Any, dtype: str) -> Expr:
        found = get_op(op_type)(x, axis=int(np.reshape(dimension, ())), keepdims=0)
        return found if dtype == "int64" else relax.op.astype(found, dtype)

    def read(attrs: Mapping[str, Any], _x: TensorDesc) -> Mapping[str, Any] | None:
        return None if attrs["keepdims"] else {"dimension": attrs["axis"]}

    dtype = Attr("dtype", "type", "int64")
    return Cann(forms=[CannForm(f"{name}(x, dimension!) -> y", build, read, dtype=dtype)])


def _top_k(
    x: Expr, k: Any, axis: int, largest: bool, indices_dtype: int = NUMBERS["int32"]
) -> Expr:
    found = get_op("TopK")(x, k=int(np.reshape(k, ())), axis=axis, largest=int(largest))
    values, indices = (relax.TupleGetItem(found, index) for index in (0, 1))
    return relax.Tuple([values, relax.op.astype(indices, dtype_numbered(indices_dtype))])


def _read_top_k(attrs: Mapping[str, Any], x: TensorDesc) -> Mapping[str, Any] | None:
    return None if attrs["k"] is None else {**attrs, "indices_dtype": NUMBERS["int64"]}


REDUCTIONS = {
    **{name: _reduction(name, f"{name}D") for name in ("ReduceSum", "ReduceMean")},
    **{name: _reduction(name) for name in ("ReduceProd", "ReduceMax", "ReduceMin")},
    "ArgMax": _position("ArgMax", "ArgMaxV2"),
    "ArgMin": _position("ArgMin", "ArgMin"),
    "CumSum": Cann(forms=[CannForm("Cumsum(x, axis!) -> y", exclusive=False, reverse=False)]),
}
GLOBAL_AVERAGE_POOL = Cann(forms=[CannForm("GlobalAveragePool(x) -> y")])
TOP_K = Cann(
    renamed={"dim": "axis"},
    forms=[
        CannForm(
            "TopK(x, k!) -> values, indices", _top_k, _read_top_k, sorted=True, largest=True, dim=-1
        ),
        CannForm(
            "TopKV2(x, k!) -> values, indices",
            _top_k,
            sorted=True,
            dim=-1,
            largest=True,
            indices_dtype=NUMBERS["int32"],
        ),
    ],
)
