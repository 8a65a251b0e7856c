"""Ascend C's sums and extremes. A sum is rounded in the order that the vendor's manual gives."""

import functools

import numpy as np
import pytest

from op_strategies.base.errors import KernelError
from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.recorded import Kernels
from tests.op_strategies.ascendc.vector_bench import check, integers, run

A = np.float16(np.random.default_rng(0).normal(size=4800))
TIED = integers(4800, "float16", limit=500)


def tree(values, group):
    """The sum of each `group` of values, by pairs."""
    values = np.pad(values, (0, -len(values) % group))
    return values if group == 1 else tree(values[::2] + values[1::2], group // 2)


def pairs(values, indices):
    return np.stack([values.view("uint16"), np.uint16(indices)], -1)


RESULTS = {
    "RepeatReduceSum": tree(A[:384], 128),
    "ReduceRepeat": tree(A[:384], 128),
    "BlockReduceSum": tree(A[:384], 16),
    "BlockReduceMin": A[:384].reshape(-1, 16).min(1),
    "ReduceDataBlock": A[:384].reshape(-1, 16).max(1),
    "ReducePairElem": tree(A[:384], 2),
    "ReduceSum": functools.reduce(np.add, tree(A[:1000], 128)),
    "ReduceSumMasked": tree(tree(A, 16), 512),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results(name):
    check(RESULTS[name], name, 3, a=A)


def test_a_partial_sum_overflows():
    check(np.float16([np.inf]), "RepeatReduceSum", 1, a=np.float16([6e4, 6e4, -6e4]))


@pytest.mark.parametrize(("name", "find"), [("Max", np.argmax), ("Min", np.argmin)])
def test_each_order_of_a_repeats_extreme_and_its_first_index(name, find):
    rows = TIED[:384].reshape(3, 128) // 100
    indices = find(rows, 1)
    values = rows[range(3), indices]
    both = pairs(values, indices)
    for order, expected in enumerate([both, both[:, ::-1], values, np.uint32(indices)]):
        check(expected, f"WholeReduce{name}", order, a=rows)


@pytest.mark.parametrize(("name", "find"), [("Max", np.argmax), ("Min", np.argmin)])
def test_the_index_of_a_whole_tensors_extreme_counts_the_gaps(name, find):
    at = find(TIED[:1000])
    check(TIED[at], f"Reduce{name}", False, a=TIED)
    check(pairs(TIED[at], at), f"Reduce{name}", True, a=TIED)
    at = find(np.where(np.arange(4800) % 16 < 10, TIED, 0))
    check(pairs(TIED[at], at), f"Reduce{name}Masked", True, a=TIED)


def test_the_scratch_loses_its_values():
    assert np.isnan(run("ReduceMax", a=A)[3].view("float16")[:14]).all()


def test_the_last_sum_outlives_its_tensor():
    kernels, a = Kernels("last_sum.cpp"), integers(100, "float32")
    check(np.full(8, 2 * a.sum()), "", 100, a=a, kernels=kernels)
    with pytest.raises(KernelError, match="it must follow a ReduceSum"):
        run("", 0, kernels=kernels)


@pytest.mark.parametrize(
    ("case", "numbers", "reason"),
    [
        ("WholeReduceMax", (0, 1), "the target is misaligned"),
        ("RepeatReduceSum", (256,), "at most 255"),
        ("ReduceMax", (0, 8192), "overflows the VECCALC buffer"),
    ],
)
def test_refusals(case, numbers, reason):
    with pytest.raises(KernelError, match=reason):
        run(case, *numbers)
