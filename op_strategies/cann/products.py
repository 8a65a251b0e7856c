"""The forms of matrix products."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import cast, desc
from op_strategies.platform.dtypes import FLOATS, numpy_dtype
from op_strategies.prototype import Cann, TensorDesc, get_op
from op_strategies.prototype.cann_form import CannForm, by_name

_TYPES = ("MatMulV2", "BatchMatMul", "BatchMatMulV2")
_NAMES = {
    **dict.fromkeys(("transpose_a", "transpose_x1", "adj_x1"), "transA"),
    **dict.fromkeys(("transpose_b", "transpose_x2", "adj_x2"), "transB"),
}
_PORTS = "(x1, x2, bias?, offset_w?) -> y"
_TRANSPOSES = {"transpose_x1": False, "transpose_x2": False}
_ADJOINTS = {"adj_x1": False, "adj_x2": False}


def _turned(x: Expr, is_turned: bool) -> Expr:
    rank = len(desc(x).shape)
    order = [*range(rank - 2), rank - 1, rank - 2]
    return relax.op.permute_dims(x, order) if is_turned and rank > 1 else x


def _product(x1: Expr, x2: Expr, transA: bool, transB: bool, bias: Expr | None = None) -> Expr:
    dtype, ranks = desc(x1).dtype, [len(desc(x).shape) for x in (x1, x2)]
    if dtype in FLOATS and min(ranks) > 1 and (transA or transB or bias is not None):
        c = None if bias is None else cast(bias, dtype)
        return get_op("Gemm")(x1, x2, c, transA=int(transA), transB=int(transB))
    sums = "int32" if dtype == "int8" else dtype
    y = relax.op.matmul(_turned(x1, transA), _turned(x2, transB), sums if sums != dtype else None)
    return y if bias is None else y + cast(bias, sums)


def _gemm(a: Expr, b: Expr, c: Expr, alpha: Any, beta: Any, transA: bool, transB: bool) -> Expr:
    if np.size(alpha) != 1 or np.size(beta) != 1:
        raise AscendError("its alpha and its beta have to be single numbers")
    factors = {"alpha": float(np.reshape(alpha, ())), "beta": float(np.reshape(beta, ()))}
    dtype = desc(c).dtype  # which may be wider than that of the factors
    if dtype in FLOATS and min(len(desc(x).shape) for x in (a, b)) > 1:
        turns = {"transA": int(transA), "transB": int(transB)}
        return get_op("Gemm")(cast(a, dtype), cast(b, dtype), c, **factors, **turns)
    scales = [relax.const(factor, dtype) for factor in factors.values()]
    product = relax.op.matmul(_turned(a, transA), _turned(b, transB), dtype)
    return product * scales[0] + c * scales[1]


def _with_bias(
    attrs: Mapping[str, Any], a: TensorDesc, b: TensorDesc, c: TensorDesc | None = None
) -> Mapping[str, Any] | None:
    return attrs if c is None or len(c.shape) == 1 else None


def _of_matrices(attrs: Mapping[str, Any], *descs: Any) -> Mapping[str, Any] | None:
    return _with_bias(attrs, *descs) if len(descs[0].shape) == len(descs[1].shape) == 2 else None


def _with_factors(
    attrs: Mapping[str, Any], a: TensorDesc, b: TensorDesc, c: TensorDesc | None = None
) -> Mapping[str, Any]:
    factors = {name: np.asarray(attrs[name], "float32") for name in ("alpha", "beta")}
    return {**attrs, **factors, "c": np.zeros((), numpy_dtype(a.dtype)) if c is None else None}


_BATCHED = CannForm(f"BatchMatMulV2{_PORTS}", _product, _with_bias, **_ADJOINTS, offset_x=0)

MATMUL = Cann(
    _TYPES,
    _NAMES,
    forms=[
        _BATCHED,
        CannForm("BatchMatMul(x1, x2) -> y", _product, by_name, **_ADJOINTS),
        CannForm(f"BatchMatMulV3{_PORTS}", _product, **_ADJOINTS, offset_x=0, enable_hf32=False),
        CannForm("MatMul(x1, x2, bias?) -> y", _product, **_TRANSPOSES),
        CannForm(f"MatMulV3{_PORTS}", _product, **_TRANSPOSES, offset_x=0, opImplMode=1),
    ],
)
GEMM = Cann(
    ["GEMM"],
    _NAMES,
    {"GEMM": ("a", "b", "c", "alpha", "beta")},
    _TYPES,
    forms=[
        CannForm(f"MatMulV2{_PORTS}", _product, _of_matrices, **_TRANSPOSES, offset_x=0),
        _BATCHED,
        CannForm(
            "GEMM(a, b, c, alpha!, beta!) -> y",
            _gemm,
            _with_factors,
            transpose_a=False,
            transpose_b=False,
        ),
    ],
)
