"""The operators that only copy, against NumPy, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.formats import NC1HWC0, ND
from op_strategies.platform.soc import get_soc
from op_strategies.prototype import Attrs, TensorDesc, Workload, get_op
from tests.kernel_harness import Offloaded, run_call
from tests.op_strategies.kernels.copy.cases import (
    DTYPES,
    EXAMPLES,
    SOCS,
    assert_same,
    noise,
    shapes,
)
from tvm_ascend.codegen.kernels import compile_workload
from tvm_ascend.runtime.simulator import run_kernel


def arriving(data, x, count=1):
    """Maps of whole or ragged channel blocks may come in NC1HWC0."""
    blocked = x.ndim >= 3 and x.itemsize < 8 and x.dtype != bool and data.draw(st.booleans())
    return dict.fromkeys(range(count), NC1HWC0) if blocked else {}


@settings(max_examples=EXAMPLES)
@given(shapes(2, 6), DTYPES, SOCS, st.data())
def test_transpose(shape, dtype, soc, data):
    x, perm = noise(shape, dtype), data.draw(st.permutations(range(len(shape))))
    found = run_call(
        lambda x: relax.op.permute_dims(x, perm), x, soc=soc, formats=arriving(data, x)
    )
    assert_same(found, x.transpose(perm))


@settings(max_examples=EXAMPLES)
@given(shapes(1, 4), DTYPES, SOCS, st.data())
def test_slice(shape, dtype, soc, data):
    x, parts = noise(shape, dtype), []
    for size in shape:
        step = data.draw(st.sampled_from([1, 1, 1, 2, 3, 40, -1, -2, -50]))
        first = data.draw(st.integers(0, size // 2) | st.just(16 if size > 16 else 0))
        last = data.draw(st.integers(first, size - 1) | st.just(size - 1))
        parts.append((first, last + 1, step) if step > 0 else (last, first - 1 - size, step))
    starts, ends, steps = zip(*parts, strict=True)
    found = run_call(
        lambda x: get_op("Slice")(x, starts=starts, ends=ends, steps=steps),
        x,
        soc=soc,
        formats=arriving(data, x),
    )
    assert_same(found, x[tuple(slice(*part) for part in parts)])


@settings(max_examples=EXAMPLES)
@given(shapes(1, 4, most=20_000), DTYPES, SOCS, st.data())
def test_concat_and_split(shape, dtype, soc, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    sizes = data.draw(st.lists(st.sampled_from([1, 3, 16, 32, 37]), min_size=2, max_size=4))
    whole = noise((*shape[:axis], sum(sizes), *shape[axis + 1 :]), dtype)
    parts = np.split(whole, np.cumsum(sizes[:-1]), axis)
    options = {"soc": soc, "formats": arriving(data, whole, len(parts))}
    assert_same(run_call(lambda *xs: relax.op.concat(list(xs), axis), *parts, **options), whole)

    def split_and_reverse(x):
        pieces = relax.BlockBuilder.current().emit(get_op("Split")(x, axis=axis, split=sizes))
        return relax.op.concat([pieces[i] for i in reversed(range(len(sizes)))], axis)

    assert_same(run_call(split_and_reverse, whole, **options), np.concatenate(parts[::-1], axis))


@settings(max_examples=EXAMPLES)
@given(shapes(1, 4, most=5000), DTYPES, SOCS, st.data())
def test_pad(shape, dtype, soc, data):
    x, mode = (
        noise(shape, dtype),
        data.draw(st.sampled_from(["constant", "reflect", "edge", "wrap"])),
    )
    amount = st.sampled_from([0, 0, 1, 2, 5])
    amounts = [
        (data.draw(amount), data.draw(amount))
        if mode == "constant" or axis >= x.ndim - 2
        else (0, 0)
        for axis in range(x.ndim)
    ]
    value = data.draw(st.sampled_from([0, 1]))
    pads = [pair[side] for side in (0, 1) for pair in amounts]
    found = run_call(
        lambda x: get_op("Pad")(x, pads=pads, mode=mode, constant_value=value),
        x,
        soc=soc,
        formats=arriving(data, x),
    )
    options = {"constant_values": value} if mode == "constant" else {}
    assert_same(found, np.pad(x, amounts, mode, **options))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("few", [2, 3, 7])
def test_a_few_channels_are_interleaved_parted_and_repeated(few, dtype):
    x = noise((2, few, 4099), dtype)
    last = x.transpose(0, 2, 1).copy()
    assert_same(run_call(lambda x: relax.op.permute_dims(x, [0, 2, 1]), x), last)
    assert_same(run_call(lambda x: relax.op.permute_dims(x, [0, 2, 1]), last), x)
    column = last[..., :1].copy()
    found = run_call(lambda x: relax.op.broadcast_to(x, last.shape), column)
    assert_same(found, np.broadcast_to(column, last.shape))


def test_producers_write_straight_into_a_concatenation():
    x = noise((1, 16, 4, 6), "float16")

    def build(x):
        return relax.op.concat([relax.op.flip(x, 2), relax.op.flip(x, 3)], 1)

    region = Offloaded(build, x, formats={0: NC1HWC0})
    assert [k.workload.op.type for k in region.kernels] == ["Slice", "Slice", "TransData"]
    assert_same(region.run(), np.concatenate([x[:, :, ::-1], x[..., ::-1]], 1))


def test_a_negative_pad_crops():
    x = noise((5, 9), "float32")
    found = run_call(lambda x: get_op("Pad")(x, pads=[-2, 1, 1, -3], constant_value=-np.inf), x)
    assert_same(found, np.pad(x[2:, :-3], [(0, 1), (1, 0)], constant_values=-np.inf))


@settings(max_examples=EXAMPLES)
@given(shapes(1, 3, most=600), DTYPES, SOCS, st.data())
def test_tile(shape, dtype, soc, data):
    x = noise(shape, dtype)
    repeats = [data.draw(st.sampled_from([1, 1, 2, 3, 70 if size < 4 else 2])) for size in shape]
    assert_same(run_call(lambda x: relax.op.tile(x, repeats), x, soc=soc), np.tile(x, repeats))


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
@pytest.mark.parametrize(
    ("shape", "result"),
    [((), (3, 5000)), ((70, 1), (2, 70, 300)), ((3,), (9000, 3)), ((2, 1, 1, 40), (2, 5, 40, 40))],
)
def test_expand(shape, result, dtype):
    x = noise(shape, dtype)
    assert_same(run_call(lambda x: relax.op.broadcast_to(x, result), x), np.broadcast_to(x, result))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_a_long_row_is_reversed_in_pieces(dtype):
    x = noise((100_003,), dtype)
    assert_same(run_call(lambda x: relax.op.flip(x, 0), x), x[::-1])


@settings(max_examples=3 * EXAMPLES)
@given(
    st.tuples(
        st.integers(1, 3), st.integers(1, 50), st.sampled_from([1, 7, 60]), st.integers(1, 70)
    ),
    st.tuples(*[st.sampled_from(["float16", "bfloat16", "float32"])] * 2)
    | st.just(("int8", "int8")),
    st.tuples(*[st.sampled_from([ND, NC1HWC0])] * 2),
)
def test_trans_data_converts_and_writes_zeros_for_padding(shape, dtypes, formats):
    x = np.random.default_rng(0).normal(0, 20, shape).astype(numpy_dtype(dtypes[0]))
    source = TensorDesc(shape, dtypes[0], formats[0])
    target = TensorDesc(shape, dtypes[1], formats[1], zero_padded=formats[1] == NC1HWC0)
    soc = get_soc("910b2" if "bfloat16" in dtypes or shape[0] == 1 else "310p3")
    kernel = compile_workload(Workload(get_op("TransData"), (source,), (target,), Attrs(), soc))
    stored = formats[0].pack(x).copy()
    stored[formats[0].pack(np.ones_like(x)) == 0] = 99
    found = noise(target.storage_shape, dtypes[1])
    run_kernel(kernel.image, soc, [stored, found])
    assert_same(found, formats[1].pack(x.astype(numpy_dtype(dtypes[1]))))


def test_channel_blocks_are_joined_and_cut_without_leaving_their_format():
    x = noise((2, 32, 5, 5), "float16")

    def build(x):
        return relax.op.strided_slice(relax.op.concat([x, x], 1), [1], [16], [51])

    region = Offloaded(build, x, formats={0: NC1HWC0})
    assert [k.workload.op.type for k in region.kernels] == ["Concat", "Slice", "TransData"]
    assert_same(region.run(), np.concatenate([x, x], 1)[:, 16:51])
