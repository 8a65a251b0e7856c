"""A fault in a kernel is named, with the user's file and line, and is never repaired."""

import re
from dataclasses import replace

import numpy as np
import pytest

from op_strategies.plugin.project.ascendc.launch import Source
from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.recorded import Kernels
from tvm_ascend import AscendError

FAULTS = Kernels("faults.cpp")
PLANTED = re.findall(r"^  k(\w+),$", FAULTS.text, re.MULTILINE)
X = np.arange(128, dtype="float32")

# A comment of the kernel, in braces, stands for its file and line.
MESSAGES = {
    "NoEnQue": "{the DeQue}: DeQue: an EnQue is missing: .* AllocTensor at {the allocation}",
    "NoEnQueNorDeQue": "race on VECIN.* {the sum} .Add. on V reads .* {the load} .* no flag",
    "NoDeQue": "{the release}: FreeTensor: a DeQue is missing: .* EnQue at {the EnQue}",
    "NoFree": "{the allocation}: AllocTensor: it would hang.* No FreeTensor .* {the DeQue}",
    "MisalignedStart": "{the load}: DataCopy: the target is misaligned: .* byte 4 .* {the queue}",
    "MisalignedLength": "{the load}: DataCopy: the length is misaligned: .* 240 bytes",
    "OverflowsBuffer": "{the sum}: Add: it overflows the VECOUT buffer .* 260 bytes .* has 256",
    "OverflowsUb": "{the room}: InitBuffer: the buffer overflows UB: .* 910b2 has 196608",
    "ReadsPast": "{the load}: DataCopy: .* past the end of x0: .* 288 to 543, .* has 512",
    "WritesPast": "{the store}: DataCopy: it reaches past the end of y0",
    "WritesInput": "{the store}: DataCopy: it writes to the input x0",
    "LeavesOutput": "no block stores bytes 256 to 511 of the output y0",
    "WaitsForNothing": "{the wait}: WaitFlag: .* S_V with the id 3, which nothing has set",
    "LeavesFlag": "{the set}: SetFlag: .* ends before anything waits for it",
    "SetsTwice": "{the second set}: SetFlag: .* again. SetFlag at {the set}",
    "SharesOutput": "race on y0.* {the store} .* nothing orders the two cores",
    "AddsToNothing": "{the store}: DataCopy: byte 0 of y0 is updated atomically",
    "ReadsWorkspace": "{the load}: DataCopy: bytes 0 to 511 of workspace are read, and no block",
    "ReadsBeforeStoring": "{the load}: DataCopy: .* of y0 are read, and no block has stored",
    "AddsBeforeStoring": "{the store}: DataCopy: byte 0 of y0 is updated atomically",
    "UnevenSync": "would hang: block 0 calls SyncAll 1 times, and another block 0",
    "Asserts": "{the assertion}: An assertion: .* does not hold: the number is 20",
    "PlainPointer": "reaches x0 through a plain pointer, after FreeTensor",
    "Crashes": "doubling crashed: Segmentation fault.\nIt was in block 0. .* FreeTensor at",
    "IssuesForever": "{the endless barrier}: PipeBarrier: .* never ends: .* 20000000 instructions",
}


def doubled(fault, **options):
    numbers = [PLANTED.index(fault)]
    return FAULTS.run("doubling", [X], [(X.shape, "float32")], numbers, **options)


def with_lines(message):
    return re.sub(r"\{(.*?)\}", lambda mark: FAULTS.line_of(mark[1]) + r"\b", message)


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
def test_without_a_fault_the_kernel_is_right(soc):
    np.testing.assert_array_equal(doubled("None", soc=soc), 2 * X)


@pytest.mark.parametrize("fault", MESSAGES)
def test_a_fault_is_named_with_its_line(fault):
    with pytest.raises(AscendError, match=with_lines(MESSAGES[fault])):
        doubled(fault, blocks=2, workspace_bytes=512)


def test_a_kernel_that_never_ends_is_stopped(monkeypatch):
    doubled("None")
    monkeypatch.setenv("TVM_ASCEND_PROJECT_SECONDS", "1")
    with pytest.raises(AscendError, match=r"has not ended after 1 s.*\n.*last call was FreeTensor"):
        doubled("SpinsForever")


def test_a_kernel_that_does_not_fold_has_a_limit():
    with pytest.raises(AscendError, match=with_lines("{the irregular load}.* more than 100000")):
        FAULTS.run("irregular", [X], [(X.shape, "float32")])


def test_a_copy_into_the_padding_of_a_tensor_gives_a_warning():
    with pytest.warns(UserWarning, match="DataCopy: it reaches 12 bytes past the end of [xy]0"):
        y = FAULTS.run("doubling", [X[:125]], [((125,), "float32")], [0])
    np.testing.assert_array_equal(y, 2 * X[:125])


def test_storing_more_than_was_computed_gives_a_warning():
    with pytest.warns(UserWarning, match=with_lines("{the store} .* never written, so some")):
        y = doubled("StoresUnwritten")
    np.testing.assert_array_equal(y[:9], [*2 * X[:8], np.nan])


def test_a_reduction_hides_no_race_and_a_mask_beyond_the_lanes_gives_a_warning():
    with (
        pytest.warns(UserWarning, match=with_lines("{the masked call}.* 128, .* only 64")),
        pytest.raises(AscendError, match=with_lines("race .* {the early store}")),
    ):
        FAULTS.run("largest", [], [((8,), "float32")], [128])


def test_without_auto_sync_the_vector_unit_needs_barriers(monkeypatch):
    assert FAULTS.run("chained", [], [((64,), "float32")]).tolist() == [6] * 64
    monkeypatch.setattr(FAULTS, "source", replace(FAULTS.source, has_auto_sync=False))
    race = "{the second of the chain} .* {the first of the chain} .* no barrier"
    with pytest.raises(AscendError, match=with_lines(race)):
        FAULTS.run("chained", [], [((64,), "float32")])


def test_a_call_that_we_lack_is_refused_by_name(monkeypatch):
    entry = '#include "kernel_operator.h"\nvoid f(AscendC::TPipe p) { AscendC::Conv3D(), p.Odd(); }'
    monkeypatch.setattr(FAULTS, "source", Source(entry))
    with pytest.raises(AscendError, match=r"Ascend C has no (Conv3D, Odd|Odd, Conv3D)"):
        doubled("None")
