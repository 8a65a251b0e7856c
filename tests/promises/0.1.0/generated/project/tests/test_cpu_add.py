"""Runs CpuAdd on the simulator. When you change the kernel, change `expected` with it."""

import os
from pathlib import Path

import numpy as np
import pytest

import tvm_ascend
from op_strategies import get_op
from relay_passes import load_plugin

os.environ.setdefault("TVM_ASCEND_POISON", "1")  # what a kernel leaves unwritten is NaN
load_plugin(Path(__file__).parents[1] / "cpu_add.py")
op = get_op("custom.CpuAdd")


def test_the_prototype_is_registered():
    assert [port.name for port in op.inputs] == ["x", "y"]
    assert [port.name for port in op.outputs] == ["z"]


ATTRS = {}
# The dtypes of the inputs, and of the outputs.
CASES = [
    (["float16", "float16"], ["float16"]),
    (["float32", "float32"], ["float32"]),
]


def expected(inputs, dtype):
    terms = [x for x in inputs if x.dtype == dtype]
    return sum(terms, np.zeros(inputs[0].shape if inputs else (1,), dtype))


def tensors_of(ports, values):
    """One value for each tensor: a dynamic port has 2 here."""
    pairs = zip(ports, values, strict=True)
    return [value for port, value in pairs for _ in range(2 if port.is_dynamic else 1)]


@pytest.mark.parametrize("shape", [(5,), (3, 33_001)])
@pytest.mark.parametrize(("input_dtypes", "output_dtypes"), CASES)
def test_the_values_are_right(input_dtypes, output_dtypes, shape):
    random = np.random.default_rng(0)
    dtypes = tensors_of(op.inputs, input_dtypes)
    inputs = [random.integers(0, 8, shape).astype(dtype) for dtype in dtypes]
    result = tvm_ascend.run_op(op, *inputs, attrs=ATTRS)
    for output, dtype in zip(result.outputs, tensors_of(op.outputs, output_dtypes), strict=True):
        assert output.dtype == dtype
        wanted = expected(inputs, dtype).astype("float64")
        np.testing.assert_allclose(output.astype("float64"), wanted, rtol=1e-3)
    assert {kernel.unit for kernel in result.profile.kernels} == {"aicpu"}
