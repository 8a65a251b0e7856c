"""DataCopy and its kin, and how the blocks of a launch become one program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.recorded import Kernels
from tvm_ascend import AscendError
from tvm_ascend.codegen.image import encode
from tvm_ascend.runtime.timing import estimate_kernel

COPIES = Kernels("copies.cpp")
X = np.arange(1, 2049, dtype="int16")
UB = [((2048,), "int16")]


@pytest.mark.parametrize("kernel", ["blocks", "blocks_within_ub"])
@pytest.mark.parametrize("numbers", [(1, 5, 0, 0), (3, 2, 1, 0), (4, 1, 2, 3), (0, 1, 0, 0)])
def test_blocks_are_copied_with_their_gaps(kernel, numbers):
    count, length, source_gap, target_gap = numbers
    expected = np.full((128, 16), -1)
    for n in range(count):
        start = n * (length + source_gap)
        expected[n * (length + target_gap) :][:length] = X.reshape(-1, 16)[start:][:length]
    np.testing.assert_array_equal(COPIES.run(kernel, [X], UB, numbers), expected.ravel())


@pytest.mark.parametrize(
    ("left", "right", "has_value", "filler"), [(2, 1, 1, -7), (0, 3, 0, -8), (0, 0, 1, None)]
)
def test_a_ragged_row_is_padded_to_whole_blocks(left, right, has_value, filler):
    expected = np.full(2048, -1)
    for n in range(3):
        row, padded = X[n * 26 :][:21], expected[n * 48 :][:32]
        padded[:] = filler or row[0]
        padded[left:][:21] = row
    y = COPIES.run("padded", [X], UB, (3, 21, 5, 1, left, right, has_value))
    np.testing.assert_array_equal(y, expected)


def test_a_ragged_store_leaves_its_gaps():
    y = COPIES.run("ragged_store", [X], [((3, 7), "int16")], (3, 5, 1, 2), fill=b"\0")
    np.testing.assert_array_equal(y, np.pad(X.reshape(-1, 32)[:3, :5], ((0, 0), (0, 2))))


def test_a_slice_is_copied():
    expected = X[:320].reshape(4, 80)[1::2, np.r_[8:24, 40:56]]
    assert COPIES.run("sliced", [X], UB)[:65].tolist() == [*expected.ravel(), -1]


@pytest.mark.parametrize(("number", "combine"), list(enumerate([np.sum, np.max, np.min])))
def test_atomic_stores_combine_with_the_first_value(number, combine):
    x = np.random.default_rng(0).integers(-90, 90, (60, 16), "int16")
    expected = combine([*x, np.full(16, 70)], axis=0)
    y = COPIES.run("combined", [x], [((16,), "int16")], (number, 0, 0), blocks=60, fill=b"F\0")
    np.testing.assert_array_equal(y, expected)
    y = COPIES.run("combined", [x], [((16,), "int16")], (number, 70, 1), blocks=5)
    np.testing.assert_array_equal(y, combine([*x[:5], np.full(16, 70)], axis=0))


def test_a_first_value_needs_a_sync_before_the_atomic_stores():
    with pytest.raises(AscendError, match=r"race on y0.*InitGlobalMemory.*nothing orders"):
        COPIES.run("combined", [X], [((16,), "int16")], (0, 70, 0), blocks=5)


def test_sync_all_lets_blocks_exchange_values():
    x = X[:112].reshape(7, 16)
    y = COPIES.run("rotated", [x], [(x.shape, "int16")], blocks=7, workspace_bytes=x.nbytes)
    np.testing.assert_array_equal(y, np.roll(x, -1, axis=0))
    with pytest.raises(AscendError, match="SyncAll: it would hang: the 49 blocks"):
        COPIES.run("rotated", [X], UB, blocks=49, workspace_bytes=4096)


def test_a_tensor_that_bypasses_l2_misses_each_time():
    def estimate(bypasses):
        kernel = COPIES.record("rereading", [X], [], [bypasses])
        return estimate_kernel(encode(kernel), kernel.soc).time_us

    assert estimate(True) > 1.2 * estimate(False)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 300), st.integers(1, 700), st.integers(1, 130))
def test_folding_loops_and_cores_changes_no_value(rows, cols, blocks):
    x = np.random.default_rng(0).integers(0, 9999, (rows, cols), "int16")
    expected = x.copy()
    expected[:blocks, :16] += 1
    y = COPIES.run("counted", [x], [(x.shape, "int16")], (rows, cols), blocks=blocks)
    np.testing.assert_array_equal(y, expected)


def test_a_regular_kernel_is_no_longer_for_a_larger_tensor():
    def length(rows, cols):
        x = np.empty((rows, cols), "int16")
        kernel = COPIES.record("counted", [x], [(x.shape, "int16")], (rows, cols), blocks=48)
        return len(list(kernel.ops()))

    assert length(48 * 12, 96 * 40) == length(48 * 6, 96 * 4) < 500
