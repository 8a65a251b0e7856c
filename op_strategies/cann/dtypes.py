"""The vendor's numbers for element types, and how its operators mix them."""

from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import TensorDesc, constant, describe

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
    """In one dtype. As in PyTorch, any float wins over any integer."""
    dtypes = {desc(operand).dtype for operand in operands}
    floats = {dtype for dtype in dtypes if "float" in dtype}
    if len(floats) > 1:
        dtypes = {"float64" if "float64" in floats else "float32"}
    common = np.result_type(*map(numpy_dtype, dtypes if len(floats) != 1 else floats)).name
    return [cast(operand, common) for operand in operands]
