"""The vendor's numbers for element types, and how its operators mix them."""

from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import TensorDesc, array_of, constant, describe

NUMBERS = {
    **{"float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7},
    **{"uint32": 8, "int64": 9, "uint64": 10, "float64": 11, "bool": 12, "bfloat16": 27},
}
_NAMES = {number: name for name, number in NUMBERS.items()}


def dtype_numbered(number: int) -> str:
    if number not in _NAMES:
        raise AscendError(f"tvm-ascend has no tensors of the DataType {number}")
    return _NAMES[number]


def desc(operand: relax.Expr) -> TensorDesc:
    """Of a form's input, which is always known."""
    found = describe(operand)
    assert found is not None
    return found


def cast(operand: relax.Expr, dtype: str) -> relax.Expr:
    return operand if desc(operand).dtype == dtype else relax.op.astype(operand, dtype)


def like(operand: relax.Expr, value: Any) -> relax.Expr:
    return constant(np.asarray(value).astype(numpy_dtype(desc(operand).dtype)))


def promoted(*operands: relax.Expr) -> list[relax.Expr]:
    """In one dtype. As in PyTorch, any float wins over any integer, and a number widens nothing."""
    firm = {desc(x).dtype for x in operands if _number(x) is None}
    dtypes = {desc(x).dtype for x in operands if not any(_holds(to, _number(x)) for to in firm)}
    floats = {dtype for dtype in dtypes if "float" in dtype}
    if len(floats) > 1:
        dtypes = {"float64" if "float64" in floats else "float32"}
    common = np.result_type(*map(numpy_dtype, dtypes if len(floats) != 1 else floats)).name
    return [cast(operand, common) for operand in operands]


def _number(operand: relax.Expr) -> np.ndarray | None:
    array = array_of(operand)
    return None if array is None or array.ndim else array


def _holds(dtype: str, number: np.ndarray | None) -> bool:
    if number is None:
        return False
    with np.errstate(all="ignore"):
        held = number.astype(numpy_dtype(dtype))
    if "float" in dtype:
        return bool(np.isfinite(held) == np.isfinite(number) and (held == 0) == (number == 0))
    return dtype != "bool" and "float" not in number.dtype.name and held.item() == number.item()


def channel_axis(x: relax.Expr, data_format: str) -> int:
    rank, known = len(desc(x).shape), ("NCHW", "NCDHW", "NHWC", "NDHWC")
    if data_format not in known:
        raise AscendError(f"its data_format is {data_format!r}, and not one of {', '.join(known)}")
    return min(1, rank - 1) if data_format.startswith("NC") else rank - 1
