"""Inserted flags and barriers, judged by the race check, which shares no code with them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from op_strategies.base.errors import KernelError
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.program import Loop, Op, When, with_body
from op_strategies.platform import isa
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Memory
from op_strategies.prototype import TensorDesc
from tests.kernel_harness import run_builder
from tvm_ascend.codegen.image import encode
from tvm_ascend.codegen.lower import lower
from tvm_ascend.runtime.timing import check_kernel, estimate_kernel

SOC = get_soc("910b2")
WIDTH = 64


def builder(inputs, outputs):
    descs = [TensorDesc((rows, WIDTH), "float32") for rows in (inputs, outputs)]
    return KernelBuilder(SOC, descs[:1], descs[1:])


def row(tensor, number):
    return tensor.matrix(number * WIDTH, 1, WIDTH, WIDTH)


def affine_stream(slots):
    """y = 2x + 1, a row at a time."""
    k = builder(8, 8)
    with k.loop(8) as i:
        source = k.tile(Memory.UB, "float32", (1, WIDTH), slots=slots)
        result = k.tile(Memory.UB, "float32", (1, WIDTH), slots=slots)
        k.tload(source, row(k.inputs[0], i))
        k.tmuls(result, source, scalar=2.0)
        k.tadds(result, result, scalar=1.0)
        k.tstore(row(k.outputs[0], i), result)
    return lower(k.finish(), SOC, "stream")


def without(body, unwanted):
    return tuple(
        with_body(s, without(s.body, unwanted)) if isinstance(s, Loop | When) else s
        for s in body
        if not (isinstance(s, Op) and unwanted(s))
    )


def test_two_slots_let_the_pipes_overlap():
    single, double = (estimate_kernel(encode(affine_stream(n)), SOC).time_us for n in (1, 2))
    assert double < single


def test_every_inserted_flag_and_barrier_is_needed():
    kernel = affine_stream(2)
    check_kernel(encode(kernel), SOC)
    controls = [op for op in kernel.ops() if not op.operands]
    assert sum(op.instruction is isa.BARRIER for op in controls) == 1
    for removed in controls:
        body = without(kernel.programs["vector"], lambda op, removed=removed: op is removed)
        with pytest.raises(KernelError, match="stream"):
            check_kernel(encode(replace(kernel, programs={"vector": body})), SOC)


def test_removing_a_whole_flag_is_a_race_that_names_the_line():
    kernel = affine_stream(2)

    def from_load_to_vector(op):
        pipes = [isa.PIPES[op.params[end]].name for end in ("source", "target") if end in op.params]
        return pipes == ["MTE2", "V"]

    body = without(kernel.programs["vector"], from_load_to_vector)
    with pytest.raises(KernelError, match=r"test_synchronisation\.py:\d+"):
        check_kernel(encode(replace(kernel, programs={"vector": body})), SOC)


BUFFERS = 9  # more than there are flag ids
_buffer = st.integers(0, BUFFERS - 1)
_step = st.one_of(
    st.tuples(st.just("load"), _buffer, st.integers(0, 3)),
    st.tuples(st.just("add"), _buffer, _buffer),
    st.tuples(st.just("store"), _buffer, st.none()),
)
_programs = st.recursive(
    st.lists(_step, min_size=1, max_size=4),
    lambda inner: st.lists(
        _step | st.tuples(st.sampled_from(["loop", "odd", "stream"]), st.integers(1, 3), inner),
        min_size=1,
        max_size=4,
    ),
    max_leaves=8,
)


def emit(k, steps, tiles, turn, stores):
    """Each store has rows of its own, one for each pass through the enclosing loops."""
    for kind, first, second in steps:
        if kind == "load":
            k.tload(tiles[first], row(k.inputs[0], second))
        elif kind == "add":
            k.tadd(tiles[first], tiles[first], tiles[second])
        elif kind == "store":
            stores.append(None)
            k.tstore(row(k.outputs[0], (len(stores) - 1) * 256 + turn), tiles[first])
        elif kind == "odd":
            with k.when(turn % 2 == 1):
                emit(k, second, tiles, turn, stores)
        else:
            with k.loop(first) as i:
                inner = list(tiles)
                if kind == "stream":
                    inner[first] = k.tile(Memory.UB, "float32", (1, WIDTH), slots=2)
                    k.tload(inner[first], row(k.inputs[0], i))
                emit(k, second, inner, turn * 3 + i, stores)


def interpret(steps, x, values, turn, first_store, y):
    store = first_store
    for kind, first, second in steps:
        if kind == "load":
            values[first][:] = x[second]
        elif kind == "add":
            values[first] += values[second]
        elif kind == "store":
            y[store * 256 + turn] = values[first]
        elif kind == "odd":
            if turn % 2:
                interpret(second, x, values, turn, store, y)
        else:
            for i in range(first):
                inner = list(values)
                if kind == "stream":
                    inner[first] = x[i].copy()
                interpret(second, x, inner, turn * 3 + i, store, y)
        store += count_stores([(kind, first, second)])


def count_stores(steps):
    return sum(count_stores(s[2]) if isinstance(s[2], list) else s[0] == "store" for s in steps)


@settings(max_examples=120)
@given(_programs)
def test_any_nest_of_loops_and_conditions_is_ordered(steps):
    steps = [
        *(("load", number, number % 4) for number in range(BUFFERS)),
        *steps,
        ("store", 0, None),
    ]
    x = np.random.default_rng(0).integers(-2, 3, (4, WIDTH)).astype("float32")
    expected = np.full((count_stores(steps) * 256, WIDTH), np.nan, "float32")
    with np.errstate(over="ignore"):
        interpret(steps, x, list(np.zeros((BUFFERS, WIDTH), "float32")), 0, 0, expected)
    k = builder(4, len(expected))
    emit(k, steps, [k.tile(Memory.UB, "float32", (1, WIDTH)) for _ in range(BUFFERS)], 0, [])
    np.testing.assert_array_equal(run_builder(k, x), expected)


def test_a_tile_cannot_outlive_its_loop():
    k = builder(2, 1)
    with k.loop(2) as i:
        tile = k.tile(Memory.UB, "float32", (1, WIDTH), slots=2, name="band")
        k.tload(tile, row(k.inputs[0], i))
    k.tstore(row(k.outputs[0], 0), tile)
    with pytest.raises(KernelError, match=r"band_0 is used outside"):
        lower(k.finish(), SOC, "test")
