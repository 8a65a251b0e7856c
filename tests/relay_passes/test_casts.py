"""Two casts become one only where no value changes, and no product leaves the cube."""

import numpy as np
import pytest
from tvm import relax

import tvm_ascend
from relay_passes import SimplifyExpr
from tests.relay_passes.modules import apply, const, module, ops

op = relax.op


def cast(x, *dtypes):
    for dtype in dtypes:
        x = op.astype(x, dtype)
    return x


@pytest.mark.parametrize(
    ("dtype", "body", "expected"),
    [
        ("int16", lambda x: cast(x, "float32", "int8"), [-128, -3, 127]),
        ("int16", lambda x: cast(x, "float32", "uint8"), [0, 0, 200]),
        ("float32", lambda x: cast(op.clip(x, -128, 127), "int8", "uint8"), [128, 253, 127]),
        ("float32", lambda x: cast(op.clip(x, -999, 999), "int32", "int8"), [-44, -3, -56]),
    ],
)
def test_a_float_still_saturates_and_an_integer_still_wraps(dtype, body, expected):
    x = np.array([-300, -3, 200], dtype)
    (y,) = tvm_ascend.compile(module(body, x)).run({"x0": x}).values()
    assert y.tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("int16", lambda x: cast(x, "float32", "int32")),
        ("int16", lambda x: cast(x, "int32", "int8")),
        ("float32", lambda x: cast(op.clip(x, 0, 127), "int32", "uint8")),
    ],
)
def test_casts_that_agree_become_one(dtype, body):
    result, _ = apply(SimplifyExpr(), module(body, np.zeros(3, dtype)))
    assert ops(result).count("astype") == 1


@pytest.mark.parametrize(
    ("dtype", "factor", "narrow", "wide"),
    [
        ("float32", lambda x: op.clip(x, -128, 127), "int8", "int32"),
        ("uint8", lambda x: x, "float16", "float32"),
    ],
)
def test_a_product_of_a_converted_factor_stays_on_the_cube(dtype, factor, narrow, wide):
    x, w = np.random.default_rng(0).integers(0, 100, (2, 32, 32))
    weights, data = const(w.astype(narrow)), x.astype(dtype)
    mod = module(lambda x: op.matmul(cast(factor(x), narrow), weights, out_dtype=wide), data)
    model = tvm_ascend.compile(mod, soc="310p3")
    assert all(kernel.bound != "aicpu" for kernel in model.profile().kernels)
    np.testing.assert_array_equal(*model.run({"x0": data}).values(), x @ w)
