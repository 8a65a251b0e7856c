"""Element types, by their TVM names, and the block sizes that follow from them."""

import functools

import ml_dtypes
import numpy as np

from op_strategies.platform.units import BLOCK_BYTES

FLOATS = ("float16", "bfloat16", "float32")
# Side by side, the dtypes of a product's factors and of its result.
FACTORS, PRODUCTS = (*FLOATS, "float16", "bfloat16"), (*FLOATS, "float32", "float32")


@functools.cache
def numpy_dtype(dtype: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


@functools.cache
def itemsize(dtype: str) -> int:
    return numpy_dtype(dtype).itemsize


@functools.cache
def c0(dtype: str) -> int:
    """Elements in one 32-byte block: the inner size of every fractal layout."""
    return BLOCK_BYTES // itemsize(dtype)


def accumulator_dtype(dtype: str) -> str:
    """The type in which the cube sums products of `dtype`."""
    return "float32" if dtype in FLOATS else "int32"
