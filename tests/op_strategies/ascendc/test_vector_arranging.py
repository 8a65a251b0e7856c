"""Ascend C's vector calls that move elements to other lanes."""

import numpy as np
import pytest

from op_strategies.base.errors import KernelError
from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.vector_bench import check, integers, padded, run

A = integers(2048, "int16", limit=2**15)
NONE, SQUARE, TO_NHWC, TO_NCHW = 0, 10, 11, 12  # TransposeType


@pytest.mark.parametrize("count", [3, 100, 300])
def test_create_vec_index(count):
    check(np.arange(-5, count - 5, dtype="int16"), "CreateVecIndex", count)


def test_brcb_fills_a_block_with_each_element():
    check(A[:24].repeat(16), "Brcb", 1, 8, a=A)
    check(A[:24].reshape(3, 8).T.repeat(16), "Brcb", 3, 1, a=A)


def test_copy_takes_a_count_for_each_repeat():
    check(A[:960].reshape(3, 320)[:, :144], "CopyCounted", a=A)


def test_offsets_count_bytes():
    indices = np.random.default_rng(0).integers(0, 100, 300, "uint32")
    check(A[21 + indices], "Gather", 42, 300, a=A, t=2 * indices)
    for block_stride in (0, 1):
        check(A.reshape(-1, 16)[indices[:16]], "Gatherb", block_stride, a=A, t=32 * indices)


@pytest.mark.parametrize("count", [0, 201])
def test_the_patterns_of_gather_mask(count):
    rows = A[:768].reshape(3, 256)[:, : count or 128]
    patterns = [(0, 2), (1, 2), (0, 4), (1, 4), (2, 4), (3, 4), (0, 1)]
    for pattern, (first, step) in enumerate(patterns, 1):
        kept = rows[:, first::step].ravel()
        y, _, _, t = run("GatherMask", pattern, count, y=A).view("int16")
        assert t[0] == kept.size
        np.testing.assert_array_equal(y[: A.size], np.r_[kept, A[kept.size :]])


def test_transpose():
    check(A[:256].reshape(16, 16).T, "Transpose", y=A)
    check(A[:256].reshape(16, 16).T, "TransposeExt", SQUARE, 0, 16, a=A)
    check(A[:288].reshape(2, 3, 48).swapaxes(1, 2), "TransposeExt", TO_NHWC, 3, 3, a=A)
    check(A[:288].reshape(2, 48, 3).swapaxes(1, 2), "TransposeExt", TO_NCHW, 3, 3, a=A)
    check(A[:0], "TransposeExt", NONE, 3, 3, a=A)


@pytest.mark.parametrize("size", [2, 4])
def test_trans_data_to_5hd(size):
    rows = A[:512].view(f"int{8 * size}").reshape(16, -1)
    check(rows.T, f"TransDataTo5HD{size}", 2, a=A)


@pytest.mark.parametrize(("to_high", "from_high"), [(0, 1), (1, 0)])
def test_trans_data_to_5hd_takes_half_a_block_of_bytes(to_high, from_high):
    rows, y = A[:512].view("int8").reshape(16, 2, 2, 16), padded((), "int8")
    y[:1024].reshape(2, 16, 2, 16)[:, :, to_high] = rows[:, :, from_high].transpose(1, 2, 0)
    check(y, "TransDataTo5HD1", 2, to_high, from_high, a=A)


def test_a_single_repeat_of_trans_data_to_5hd_starts_one_stride_on():
    y = padded((), "int16")
    y[256:512] = A[:512].reshape(16, 32)[:, 16:].T.ravel()
    check(y, "TransDataTo5HD2", 1, a=A)


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(
    ("case", "numbers", "taken"),
    [
        ("Sort32", (3, 0, 0, 0), np.arange(96).reshape(3, 32)),
        ("MrgSort", (2, 0b1111, False, 32), np.arange(256).reshape(2, 128)),
        ("MrgSort", (1, 0b111, False, 0), np.r_[:32, 64:96][None]),
    ],
)
def test_sorting_descends_and_is_stable(case, numbers, taken, size):
    scores, indices = integers(256, f"float{8 * size}"), np.arange(1000, 1256, dtype="uint32")
    order = np.take_along_axis(taken, np.argsort(-scores[taken], kind="stable"), 1)
    entries = np.stack([scores.view(f"uint{8 * size}")[order], indices[order]], -1)
    check(entries, case, *numbers, *[0] * 5, size, a=scores, b=indices)


@pytest.mark.parametrize(
    ("case", "numbers", "reason"),
    [
        ("Brcb", (1, 8, True), "the target overlaps the source"),
        ("Gather", (1, 8), "the base is 1"),
        ("Gather", (0, 2**15), "more than 255 whole repeats"),
        ("Gather", (0, 8), r"has the offset \d+"),
        ("GatherMask", (8,), "patterns run from 1 to 7"),
        ("GatherMaskByTensor", (), "a pattern in a tensor"),
        ("Sort32", (256,), "at most 255"),
        ("MrgSort", (1, 0b101), "validBit is 5"),
        ("MrgSort", (1, 0b11, True), "ifExhaustedSuspension"),
        ("MrgSort", (2, 0b1111, False, 31), "four lists of one length"),
        ("TransposeFloats", (), "elements of two bytes"),
        ("TransposeExt", (SQUARE, 0, 8), "must be 16"),
        ("TransposeExt", (TO_NHWC, 31, 1), "overflows the VECCALC buffer"),
        ("TransDataTo5HD2", (2, 0, 0, True), "every second address"),
    ],
)
def test_refusals(case, numbers, reason):
    with pytest.raises(KernelError, match=reason):
        run(case, *numbers)
