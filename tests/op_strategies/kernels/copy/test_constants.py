"""The operators that move data, evaluated on constants at compile time."""

import numpy as np
import pytest
from tvm import relax

from op_strategies.prototype import constant, get_op, read_call
from tests.op_strategies.kernels.copy.cases import onnx_runtime

X = np.arange(48, dtype="float32").reshape(2, 1, 4, 6)


# `inputs` are those that ONNX takes as tensors, in its order.
@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Reshape", {"shape": [0, -1, 3]}, {}),
        ("Flatten", {}, {"axis": 1}),
        ("Flatten", {}, {"axis": -1}),
        ("Squeeze", {"axes": [1]}, {}),
        ("Unsqueeze", {"axes": [0, -1]}, {}),
        ("Transpose", {}, {}),
        ("Slice", {"starts": [-1, 1], "ends": [-99, 99], "axes": [-1, 2], "steps": [-2, 1]}, {}),
        ("Pad", {"pads": [0, 0, 1, -1, 0, 1, 2, 2]}, {}),
        ("Pad", {"pads": [0, 0, 1, 3, 0, 0, 2, 2]}, {"mode": "reflect"}),
        ("Expand", {"shape": [3, 1, 1]}, {}),
        ("Tile", {"repeats": [1, 2, 1, 3]}, {}),
    ],
)
def test_evaluate_agrees_with_onnx_runtime(op_type, inputs, attrs):
    call = relax.BlockBuilder().normalize(get_op(op_type)(constant(X), **inputs, **attrs))
    node, _ = read_call(call)
    expected = onnx_runtime(op_type, X, *map(np.array, inputs.values()), **attrs)
    assert node.output.shape == expected.shape
    np.testing.assert_array_equal(node.op.evaluate(node, [X]), expected)
