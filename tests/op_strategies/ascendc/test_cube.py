"""The Matmul object, the cube's own calls, and which cores a kernel gets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.recorded import Kernels
from tvm_ascend import AscendError

CUBE = Kernels("cube.cpp")
BASES = st.sampled_from([32, 64, 96])


def operands(m, n, k, dtype="float16"):
    """Small whole numbers, whose sums are exact."""
    random = np.random.default_rng(0)
    a, b, bias = (random.integers(-4, 5, shape) for shape in ((m, k), (k, n), n))
    return a.astype(dtype), b.astype(dtype), bias.astype("int32" if dtype == "int8" else "float32")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["float16", "float32", "int8"]),
    st.tuples(st.integers(1, 200), st.integers(1, 200), st.integers(1, 500)),
    st.tuples(BASES, BASES, BASES),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.integers(2, 150),
)
def test_the_matmul_object_multiplies(dtype, sizes, bases, choices, rows):
    (a, b, bias), (transposes_a, transposes_b, has_bias) = operands(*sizes, dtype), choices
    inputs = [a.T if transposes_a else a, b.T if transposes_b else b, bias]
    outputs, numbers = [(sizes[:2], bias.dtype.name)], (*sizes, *bases, *choices, rows, 0)
    c = CUBE.run(dtype, inputs, outputs, numbers, blocks=-(-sizes[0] // (2 * rows)))
    np.testing.assert_array_equal(c, np.int64(a) @ np.int64(b) + has_bias * bias)


def test_its_tiles_reach_the_vector_cores_one_by_one():
    a, b, bias = inputs = operands(150, 88, 70)
    numbers = (150, 88, 70, 32, 48, 32, 0, 0, 1, 56, 0)
    c = CUBE.run("rectified", inputs, [((150, 88), "float32")], numbers, blocks=2)
    np.testing.assert_array_equal(c, np.maximum(np.float32(a) @ b + bias, 0))


def test_it_is_refused_on_a_chip_with_coupled_cores():
    with pytest.raises(AscendError, match=r"REGIST_MATMUL_OBJ: .* not supported on 310p3"):
        CUBE.run("float16", SMALL, RESULT, (32, 16, 48, 32, 32, 32, 0, 0, 0, 32, 0), soc="310p3")


SMALL, RESULT = operands(32, 16, 48), [((32, 16), "float32")]
PRODUCT = np.float32(SMALL[0]) @ SMALL[1] + SMALL[2]


def test_an_asynchronous_product_has_to_be_waited_for():
    numbers = (32, 16, 48, 32, 32, 32, 0, 0, 1, 32)
    np.testing.assert_array_equal(CUBE.run("float16", SMALL, RESULT, (*numbers, 1)), PRODUCT)
    with pytest.raises(AscendError, match=r"race on y0.*no cross-core flag"):
        CUBE.run("float16", SMALL, RESULT, (*numbers, 2))


@pytest.mark.parametrize("has_unit_flag", [0, 1])
def test_the_cubes_own_calls_multiply(has_unit_flag):
    assert list(CUBE.record("by_hand", SMALL, RESULT, [has_unit_flag]).programs) == ["cube"]
    np.testing.assert_array_equal(CUBE.run("by_hand", SMALL, RESULT, [has_unit_flag]), PRODUCT)


@pytest.mark.parametrize("by_column", [0, 1])
def test_the_fixpipe_quantises(by_column):
    scales = np.float32([0.25, 2] * 8 if by_column else [0.25] * 16)
    words = np.uint64(scales.view("uint32")) | np.uint64(1 << 46)
    c = CUBE.run("quantised", [*SMALL, words], [((32, 16), "int8")], [by_column])
    np.testing.assert_array_equal(c, np.rint(PRODUCT * scales).clip(-128, 127))


def test_a_cube_core_and_its_vector_cores_meet_under_a_flag():
    c = CUBE.run("mixed", SMALL, RESULT, [1], workspace_bytes=2048)
    np.testing.assert_array_equal(c, 2 * PRODUCT)
    with pytest.raises(AscendError, match=r"race on workspace.*no cross-core flag"):
        CUBE.run("mixed", SMALL, RESULT, [0], workspace_bytes=2048)


def test_a_kernel_with_no_work_for_the_cube_gets_only_vector_cores():
    y = CUBE.run("guarded", [], [((40, 8), "float32")], blocks=40)
    np.testing.assert_array_equal(y.T, [np.arange(40)] * 8)
