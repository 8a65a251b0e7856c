"""Constant evaluation, against values worked out by hand."""

import math

import numpy as np
import pytest
from tvm import relax

from op_strategies.prototype import constant, read_call

R, BIG = relax.op, 2**62 + 1


@pytest.mark.parametrize(
    ("build", "operands", "dtype", "expected"),
    [
        (R.divide, ([7, -7, 7, BIG], [2, 2, -2, 1]), "int64", [3, -3, -3, BIG]),
        (R.power, ([3, -1, 2, 1], [39, -3, -1, -5]), "int64", [3**39, -1, 0, 1]),
        (R.mod, ([7, -7], [-2, 2]), "int32", [1, -1]),
        (R.floor_mod, ([7, -7], [-2, 2]), "int32", [-1, 1]),
        (lambda x: R.clip(x, 0, BIG), ([-1, BIG - 1, BIG + 1],), "int64", [0, BIG - 1, BIG]),
        (R.round, ([0.5, 1.5, -2.5],), "float16", [0, 2, -2]),
        (R.maximum, ([math.nan, 1], [0, 2]), "float32", [math.nan, 2]),
        (R.mean, ([60000, 60000],), "float16", 60000),
        (R.sum, ([BIG, 1],), "int64", BIG + 1),
        (R.max, ([],), "int8", -128),
        (R.nn.log_softmax, ([0, -50],), "float32", [-math.exp(-50), -50]),
    ],
)
def test_constants_evaluate_as_onnx_says(build, operands, dtype, expected):
    arrays = [np.array(values, dtype) for values in operands]
    node, _ = read_call(relax.BlockBuilder().normalize(build(*map(constant, arrays))))
    result, expected = node.op.evaluate(node, arrays), np.array(expected, dtype)
    assert result.dtype == dtype
    if "int" in dtype:
        np.testing.assert_array_equal(result, expected)
    else:
        np.testing.assert_allclose(result, expected, rtol=1e-6)
