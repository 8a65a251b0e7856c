"""Runs a named case of a kernel that is built on kernels/vector_bench.h."""

import struct

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from tests.op_strategies.ascendc.recorded import Kernels

BYTES = 16384  # of each of the tensors y, a, b and t
_FILLING = 0x3C  # whose repetition is an ordinary number in every dtype
_VECTOR = Kernels("vector.cpp")


def padded(values=(), dtype=None):
    """A whole tensor that starts with `values`, as elements of `dtype`."""
    values = np.ascontiguousarray(values).ravel()
    whole = np.full(BYTES, _FILLING, "uint8")
    whole[: values.nbytes] = values.view("uint8")
    return whole.view(numpy_dtype(dtype) if dtype else values.dtype)


def run(case, *numbers, y=(), a=(), b=(), t=(), bits=0, kernels=_VECTOR):
    """The bytes of y, a, b and t afterwards."""
    given = struct.pack("32s16s12i", case.encode(), bits.to_bytes(16, "little"),
                        *numbers, *[0] * (12 - len(numbers)))  # fmt: skip
    before = np.stack([padded(each, "uint8") for each in (y, a, b, t)])
    return kernels.run("bench", [before], [(before.shape, "uint8")], np.frombuffer(given, "int32"))


def check(expected, case, *numbers, y=(), rtol=0, **more):
    """y starts with `expected`, and the rest of it is as it was."""
    whole = padded(y, expected.dtype.name)
    whole[: expected.size] = expected.ravel()
    found = run(case, *numbers, y=y, **more)[0].view(whole.dtype)
    if rtol:
        np.testing.assert_allclose(found, whole, rtol)
    else:
        np.testing.assert_array_equal(found, whole)


def integers(count, dtype, seed=0, limit=8):
    """So small that sums and products of them are exact."""
    return np.random.default_rng(seed).integers(-limit, limit, count).astype(numpy_dtype(dtype))
