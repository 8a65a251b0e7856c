"""Values that a kernel reads from its tensors are computed with when it runs."""

import numpy as np
import pytest

from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.recorded import Kernels
from tvm_ascend import AscendError

VALUES = Kernels("values.cpp")
RANDOM = np.random.default_rng(0)


def test_a_sum_becomes_the_scalar_of_a_vector_call():
    x = RANDOM.standard_normal((9, 64), "float32")
    y = VALUES.run("normalised", [x], [(x.shape, "float32")], [9])
    np.testing.assert_allclose(y, x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6), rtol=1e-5)


def test_the_scalar_unit_computes_on_floats_and_integers():
    x, k = RANDOM.normal(0, 2, 40).astype("float16"), RANDOM.integers(-128, 128, 40, "int8")
    y, z = VALUES.run("arithmetic", [x, k], [((40,), "float16"), ((40,), "int32")], [40])
    wide = np.float32(x)
    np.testing.assert_array_equal(y, np.float16(-np.cumsum(wide.clip(-1.5) - abs(wide) * k / 2)))
    np.testing.assert_array_equal(z, np.int32(k) ** 3 - 5 + np.arange(40))


def steered(*numbers):
    inputs = [np.int32([1]), np.float32([2.5])]
    return VALUES.run("steered", inputs, [((3,), "float32")], numbers, fill=b"\0")


@pytest.mark.parametrize(
    ("number", "message"),
    [
        (0, VALUES.line_of("the float") + ": GetValue: the value that it reads is compared"),
        (1, VALUES.line_of("the index") + ": GetValue: .* is made a plain integer"),
        (2, "depends on the bits of a value from GetValue"),
    ],
)
def test_what_a_value_steers_is_refused(number, message):
    with pytest.raises(AscendError, match=message):
        steered(number)


def test_tiling_data_may_steer_a_kernel():
    assert steered(3, 2).tolist() == [2.5, 2.5, 0]


def test_text_appears_when_the_kernel_runs(capfd):
    VALUES.run("printing", [np.arange(32, dtype="float16")], [], blocks=2)
    head = "DumpTensor: desc=7, addr=40, data_type=float16, position=UB, dump_size=2"
    assert capfd.readouterr().out.splitlines() == [
        *("block 00: its 0.5 ff% is 1.000000.", head, "[0.000000, 1.000000]"),
        *("block 01: its 0.5 ff% is 17.000000.", "0x0", head, "[16.000000, 17.000000]"),
    ]
