"""Launches: their cores and threads, their faults, and the loading of their images."""

import json
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from op_strategies.base.errors import AscendError, KernelError
from op_strategies.lang.index import maximum, minimum, select
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Layout, Memory, Pipe, Unit
from tests.tvm_ascend.runtime.instruction_bench import (
    assert_same,
    builder,
    image_of,
    loaded,
    run,
    sample,
    whole,
)
from tvm_ascend.runtime.simulator import host_simd, run_kernel

SOC = get_soc("910b2")
X = sample("float32", 96, 40)


def row_copier(source_row=lambda k, row: row, inputs=(X,), cols=lambda row: 40):
    k = builder(inputs, X.shape, "float32")
    with k.share(96, 48) as row:
        tile = k.tile(Memory.UB, "float32", (1, 40), slots=2, name="line").sized(1, cols(row))
        k.tload(tile, k.inputs[0].matrix(source_row(k, row) * 40, 1, cols(row), 40))
        k.tstore(k.outputs[0].matrix(row * 40, 1, cols(row), 40), tile)
    return k


def launch(image, *inputs):
    result = np.zeros_like(X)
    run_kernel(image, SOC, [*(inputs or [X]), result])
    return result


def test_index_arithmetic_rounds_down():
    def shuffle(row, pick=select, low=minimum, high=maximum):
        return pick(row < 50, (row - 70) // 3 % 96, high(low(row * 2 - 90, 95), 20))

    rows = shuffle(np.arange(96), np.where, np.minimum, np.maximum)
    assert_same(run(row_copier(lambda k, row: shuffle(row)), X), X[rows])


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_strided_views(dtype):
    a = sample(dtype, 4, 5, 6, 7, 9)
    strides = [stride // a.itemsize for stride in a.strides]
    k = builder([a], a.shape, dtype)
    tile = k.tile(Memory.UB, dtype, (3 * 2 * 6 * 7, 5))
    k.tload(tile, k.inputs[0].view(2, (3, 2, 6, 7, 5), strides))
    k.tstore(k.outputs[0].view(0, (3, 2, 7, 6, 5), [*strides[:2], strides[3], strides[2], 1]), tile)
    expected = np.zeros_like(a)
    expected[:3, :2, :, :, :5] = a[:3, :2, :, :, 2:7].reshape(3, 2, 7, 6, 5).swapaxes(2, 3)
    assert_same(run(k, a), expected)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_read_value_is_used_and_checked(dtype):
    rows = np.random.default_rng(0).permutation(96).astype(dtype)
    k = row_copier(lambda k, row: k.read(k.inputs[1], row, 0, 96, "The row"), (X, rows))
    assert_same(run(k, X, rows), X[rows])
    rows[7] = -1
    with pytest.raises(AscendError, match=r"The row is out of range: -1 is not in \[0, 96\)"):
        run(k, X, rows)


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.parametrize(
    ("k", "message"),
    [
        (
            row_copier(lambda k, row: row + 9),
            r"core 39: TLOAD at test_simulator.py:\d+ reaches outside in0",
        ),
        (row_copier(cols=lambda row: 38 + row % 48), "core 3: TLOAD .* whose capacity is 1 × 40"),
        (row_copier(cols=lambda row: 30 - row % 48), "core 30: TLOAD .* region of 1 × 0"),
    ],
)
def test_a_fault_names_the_lowest_core_and_the_instruction(k, message, threads, monkeypatch):
    monkeypatch.setenv("TVM_NUM_THREADS", threads)
    with pytest.raises(KernelError, match=f"Kernel bench, vector {message}"):
        launch(image_of(k))


def nodes(document):
    """Every (container, key) of a JSON document."""
    keys = document if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from nodes(document[key])


IMAGE = image_of(row_copier())


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("version", 5, "format version 5"),
        ("address", 2**18, "ends at byte"),
        ("address", 8, "not aligned"),
        ("slot_bytes", 128, "overflows line"),
        ("slot", 2, "takes slot 2"),
        ("cores", 49, "needs 49 cores"),
        ("op", "TELEPORT", "no instruction 'TELEPORT'"),
        ("valid", [1, 39], "shapes that disagree"),
        ("tensor", 0, "writes to the input"),
        ("memory", "l1", "cannot take L1"),
        ("extent", ["div", 1, 0], "divides by zero"),
    ],
)
def test_a_wrong_image_is_refused(field, value, message):
    document = json.loads(IMAGE)
    for container, key in list(nodes(document)):
        if key == field:
            container[key] = value
    with pytest.raises(AscendError, match=message):
        launch(json.dumps(document))


@pytest.mark.parametrize("image", ["", IMAGE[:-9], "[]", "[" * 10**6], ids=len)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(AscendError, match="image is damaged"):
        launch(image)


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, "", 1.5, [], {}, -1, 0, 3, 2**31, 2**63 - 1, -(2**63)]))
def test_a_damaged_image_stays_inside_its_tensors(data, value):
    document = json.loads(IMAGE)
    container, key = data.draw(st.sampled_from(list(nodes(document))))
    container[key] = value
    fenced = np.full((3, *X.shape), 7, "float32")
    try:
        run_kernel(json.dumps(document), SOC, [X, fenced[1]])
    except AscendError as error:
        assert "ernel" in str(error)
    assert (fenced[::2] == 7).all()


def test_arguments_are_checked():
    frozen = np.broadcast_to(X, X.shape)
    assert_same(launch(IMAGE, frozen), X)
    for tensors, message in (
        ([X], "2 tensors"),
        ([X, X[1:]], "15360 bytes"),
        ([X, frozen], "read-only"),
        ([X.T, X], "contiguous"),
    ):
        with pytest.raises(AscendError, match=message):
            run_kernel(IMAGE, SOC, tensors)


def test_unwritten_memory_is_poisoned():
    k = builder([], (2, 8), "float32")
    tile = k.tile(Memory.UB, "float32", (2, 8))
    k.tload(tile.sized(1, 8), k.workspace("float32", 8).matrix(0, 1, 8, 8))
    k.tstore(whole(k.outputs[0]), tile)
    assert np.isnan(run(k)).all()


def ping_pong(a, waits_for):
    """Each of three turns squares the matrix on the cube, and adds one on the vector cores."""
    k = builder([a], a.shape, "float32")
    square, halves = k.workspace("float32", 256).matrix, k.outputs[0].matrix
    rows = k.tile(Memory.UB, "float32", (8, 16))
    k.tload(rows, k.inputs[0].matrix(k.subcore * 128, 8, 16, 16))
    k.tstore(halves(k.subcore * 128, 8, 16, 16), rows)
    with k.loop(3):
        k.cross_set(Pipe.MTE3, 0, Unit.VECTOR)
        k.cross_wait(0, Unit.CUBE)
        matrix = loaded(k, k.outputs[0], Memory.L1, Layout.NZ)
        left, right, sums = (
            k.tile(m, "float32", a.shape) for m in (Memory.L0A, Memory.L0B, Memory.L0C)
        )
        k.textract(left, matrix)
        k.textract(right, matrix)
        k.tmatmul(sums, left, right)
        k.tstore(square(0, 16, 16, 16), sums)
        k.cross_set(Pipe.FIX, 1, Unit.CUBE)
        k.cross_wait(waits_for, Unit.VECTOR)
        rows = k.tile(Memory.UB, "float32", (8, 16))
        k.tload(rows, square(k.subcore * 128, 8, 16, 16))
        k.tadds(rows, rows, scalar=1)
        k.tstore(halves(k.subcore * 128, 8, 16, 16), rows)
    return run(k, a)


def test_cube_and_vector_cores_take_turns():
    a = expected = np.eye(16, k=3, dtype="float32") - np.eye(16, k=-1, dtype="float32")
    for _ in range(3):
        expected = expected @ expected + 1
    assert_same(ping_pong(a, waits_for=1), expected)
    with pytest.raises(KernelError, match=r"cross_wait .* deadlock"):
        ping_pong(a, waits_for=2)


def test_host_threads_may_launch_at_once(monkeypatch):
    monkeypatch.setenv("TVM_NUM_THREADS", "3")
    inputs = [X + i for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(np.stack(list(pool.map(lambda x: launch(IMAGE, x), inputs))), np.stack(inputs))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_threads(monkeypatch):
    def child():
        assert_same(launch(IMAGE), X)
        assert len(os.listdir("/proc/self/task")) == 3

    monkeypatch.setenv("TVM_NUM_THREADS", "3")
    launch(IMAGE)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_a_signal_interrupts_an_endless_kernel():
    k = builder([X], X.shape, "float32")
    k.cores(4)
    with k.loop(2**60):
        loaded(k, k.inputs[0])
    image = image_of(k)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            # It repeats: Python drops an exception that is raised in a finaliser.
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 2)
            launch(image)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_same(launch(IMAGE), X)


def test_the_vector_extension_can_be_limited(monkeypatch):
    monkeypatch.setenv("TVM_ASCEND_SIMD", "portable")
    assert host_simd() == "portable"
    monkeypatch.setenv("TVM_ASCEND_SIMD", "mmx")
    with pytest.raises(AscendError, match="Use avx512, avx2 or portable"):
        host_simd()
