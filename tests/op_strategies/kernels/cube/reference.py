"""Inputs for products on the cube, and their results by NumPy."""

import itertools

import numpy as np
from hypothesis import strategies as st

from op_strategies.platform.dtypes import numpy_dtype

CHIPS = st.sampled_from(
    [
        ("910b2", "float16"),
        ("910b2", "float32"),
        ("910b2", "bfloat16"),
        ("310p3", "float16"),
        ("310b1", "float16"),
        ("310b1", "float32"),
    ]
)
_TOLERANCE = {"float32": 1e-5, "float16": 3e-3, "bfloat16": 2e-2, "int32": 0}


def values(dtype, *shapes):
    rng = np.random.default_rng(0)
    if "int" in dtype:
        limits = np.iinfo(dtype)
        return [rng.integers(limits.min, limits.max + 1, shape).astype(dtype) for shape in shapes]
    return [np.asarray(rng.standard_normal(shape)).astype(numpy_dtype(dtype)) for shape in shapes]


def wide(*arrays):
    return [array.astype("float64") for array in arrays]


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    scale = max(np.abs(expected).max(), 1)
    error = np.abs(found.astype("float64") - expected).max() / scale
    assert error <= _TOLERANCE[found.dtype.name]


def convolved(x, w, strides=None, pads=None, dilations=None, group=1):
    """One tap at a time, in any number of dimensions."""
    x, w = wide(x, w)
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0, 0] * rank
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    x, w = x.reshape(len(x), group, -1, *x.shape[2:]), w.reshape(group, -1, *w.shape[1:])
    y = 0
    for tap in itertools.product(*map(range, w.shape[3:])):
        sides = zip(tap, w.shape[3:], x.shape[3:], strides, dilations, strict=True)
        part = x[(..., *(slice(t * d, n - (k - 1 - t) * d, s) for t, k, n, s, d in sides))]
        y = y + np.einsum("ngc...,goc->ngo...", part, w[(..., *tap)], optimize=True)
    return y.reshape(len(y), -1, *y.shape[3:])
