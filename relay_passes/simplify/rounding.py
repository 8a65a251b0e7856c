"""Whether constants may be combined, judged in the dtype in which the result will be stored.

The data is unknown. It is taken to vary by about one, or by the factor it was last scaled with.
"""

import functools
import math

import ml_dtypes
import numpy as np

from op_strategies.platform.dtypes import FLOATS, numpy_dtype
from relay_passes.ir.terms import Term, peak
from relay_passes.rewrite.rules import Declined

# Two constants may broadcast into one of this many elements, however small they were.
_SMALL = 1024


def is_float(dtype: str) -> bool:
    return dtype in (*FLOATS, "float64")


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


@functools.cache
def limits(dtype: str) -> tuple[float, float, float]:
    """The relative spacing, the smallest positive value and the largest of a float dtype."""
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    return float(info.eps), float(info.smallest_subnormal), float(info.max)


def headroom(dtype: str) -> float:
    """By how much an offset may exceed the data: a third of the bits, so 16 in float16."""
    bits = -math.log2(limits(dtype)[0])
    return float(2 ** math.ceil(bits / 3))


def exact(term: Term) -> np.ndarray:
    """A constant's values in a type in which combining two of them loses nothing that matters."""
    return term.array.astype(np.float64 if is_float(term.dtype) else object)


def _rounded(values: np.ndarray, dtype: str) -> np.ndarray:
    return np.asarray(values).astype(numpy_dtype(dtype)).astype(np.float64)


def check_growth(first: np.ndarray, second: np.ndarray) -> None:
    size = math.prod(np.broadcast_shapes(first.shape, second.shape))
    if size > max(first.size + second.size, _SMALL):
        raise Declined("the constants would broadcast into a much larger one")


def check_range(values: np.ndarray, dtype: str, margin: float = 1) -> None:
    if is_integer(dtype):
        info = np.iinfo(dtype)
        fits = bool(np.all((info.min <= values) & (values <= info.max)))
    else:
        fits = peak(values) <= limits(dtype)[2] / margin
    if not fits:
        raise Declined(f"the combined constant would overflow {dtype}")


def check_finite(*constants: np.ndarray) -> None:
    if not all(values.dtype == object or math.isfinite(peak(values)) for values in constants):
        raise Declined("a constant is infinite or NaN")


def check_factor(product: np.ndarray, first: np.ndarray, second: np.ndarray, dtype: str) -> None:
    """`product` is to scale the data in place of `first` and `second`."""
    check_finite(first, second)
    check_range(product, dtype)
    if is_integer(dtype):
        return
    spacing, smallest, _ = limits(dtype)
    size = np.abs(product)
    lossy = size < smallest / spacing / 4
    if lossy.any():
        parts = np.minimum(np.abs(first), np.abs(second))
        # A factor that is lost in this dtype anyway is no reason to keep the other apart.
        if (lossy & (size < parts / 2) & (parts >= smallest)).any():
            raise Declined(f"the combined constant would underflow {dtype}")


def check_sum(
    first: np.ndarray, second: np.ndarray, dtype: str, spread: np.ndarray | float = 1.0
) -> None:
    """(x + first) + second is to become x + (first + second)."""
    check_finite(first, second)
    total = np.asarray(first + second)
    check_range(total, dtype)
    if is_integer(dtype):
        return
    if (np.abs(first) > headroom(dtype) * np.maximum(np.abs(total), spread)).any():
        raise Declined("large constants would cancel")
    # Where x cancels `first`, `second` is the whole result. Among many elements a few are lost in
    # the rounding by chance; the share of those grows with the spacing.
    spacing = limits(dtype)[0]
    error = np.abs(_rounded(total, dtype) - _rounded(first, dtype) - second)
    error = np.where(np.abs(first) > np.abs(second), error, 0)
    lost = np.count_nonzero(error > np.abs(second) / 2)
    if lost > 32 * spacing * error.size or peak(error) > math.sqrt(spacing) * peak(second):
        raise Declined(f"one constant would absorb the other in {dtype}")


def check_distribution(
    product: np.ndarray,
    offset: np.ndarray,
    factor: np.ndarray,
    dtype: str,
    spread: np.ndarray | float = 1.0,
) -> None:
    """(x + offset) * factor is to become x * factor + product."""
    check_finite(offset, factor)
    if is_integer(dtype):
        return check_range(product, dtype)
    # x * factor exceeds the result by `product`, and must fit as well.
    check_range(product, dtype, margin=16)
    check_range(factor, dtype)
    if (np.abs(offset) > headroom(dtype) * spread).any():
        raise Declined("a large offset would cancel only after the rounding of the product")
