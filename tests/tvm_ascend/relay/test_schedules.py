"""What becomes of a compute in TE, with no schedule and with one."""

import numpy as np
import pytest
from tvm import relay, s_tir, te, topi

import op_strategies
import tvm_ascend
from tests.tvm_ascend.relay.strategies import (
    module,
    new_operator,
    normal,
    own_strategies,  # noqa: F401
    run,
)
from tvm_ascend import AscendError
from tvm_ascend.build import plan_model
from tvm_ascend.options import options_of
from tvm_ascend.prepare.entry import with_entry
from tvm_ascend.tools.tune import launched_kernels, tune

X, W = normal(70, 100), normal(50, 100)
IMAGE, FILTERS = normal(2, 32, 7, 6), normal(32, 16, 3, 2)
BYTES = (X * 30).astype("int8")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def distances(x, w):
    k = te.reduce_axis((0, 100))
    return te.compute((70, 50), lambda i, j: te.sum(te.abs(x[i, k] - w[j, k]), k))


def grouped(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)]), (5, 2), (2, 3)
    )[:, :, :, ::2, ::2]
    parts = np.einsum(
        "ngchwij,gocij->ngohw",
        windows.reshape(2, 2, 16, *windows.shape[2:]),
        w.reshape(2, 16, 16, 3, 2),
    )
    return parts.reshape(2, 32, *parts.shape[3:])


def doubled_often(x):
    for _ in range(40):
        x = x + x
    return x


COMPUTES = {
    "broadcast": (
        lambda x, y: topi.tanh(x) * y,
        lambda x, y: np.tanh(x) * y,
        [IMAGE, normal(32, 1, 1)],
        "vector",
    ),
    "transpose": (topi.transpose, np.transpose, [X], "vector"),
    "reshape": (
        lambda x: topi.reshape(x, (64, 42)),
        lambda x: x.reshape(64, 42),
        [IMAGE],
        "vector",
    ),
    "row sums": (lambda x: topi.sum(x, 1), lambda x: x.sum(1), [normal(9, 20001)], "vector"),
    "column maxima": (lambda x: topi.max(x, 0), lambda x: x.max(0), [normal(999, 45)], "vector"),
    "softmax": (topi.nn.softmax, lambda x: softmax(x, -1), [X], "vector"),
    "softmax of channels": (
        lambda x: topi.nn.softmax(x, 1),
        lambda x: softmax(x, 1),
        [IMAGE],
        "vector",
    ),
    "mean of images": (
        lambda x: topi.nn.global_pool(x, "avg"),
        lambda x: x.mean((2, 3), keepdims=True),
        [IMAGE],
        "vector",
    ),
    "no product": (distances, lambda x, w: abs(x[:, None] - w).sum(2), [X, W], "vector"),
    "product, inputs in another order": (
        lambda b, w, x: topi.matmul(x, w, True) * b,
        lambda b, w, x: x.T @ w * b,
        [normal(70, 1), W.T.copy(), X.T.copy()],
        "mix",
    ),
    "int8": (
        lambda x, w: topi.nn.dense(x, w, None, "int32"),
        lambda x, w: x.astype("int32") @ w.T,
        [BYTES, BYTES[:9]],
        "cube",
    ),
    "batch": (
        topi.nn.batch_matmul,
        lambda x, w: x @ w.swapaxes(1, 2),
        [IMAGE[0], FILTERS.reshape(32, 16, 6)],
        "cube",
    ),
    "convolution": (
        lambda x, w: topi.nn.group_conv2d_nchw(x, w, (1, 2), (1, 0, 2, 1), (2, 1), 2),
        grouped,
        [IMAGE, FILTERS],
        "cube",
    ),
    "padding": (
        lambda x: topi.nn.pad(x, [1, 1]),
        lambda x: np.pad(x, 1),
        [X],
        "it pads an input",
    ),
    "extern": (topi.sort, np.sort, [X], "is no te.compute"),
    "argmax": (
        lambda x: topi.argmax(x, 1).astype("int32"),
        lambda x: x.argmax(1),
        [X],
        "reduces by",
    ),
    "too large": (doubled_often, lambda x: x * 2.0**40, [X], "over 4096 terms"),
}


@pytest.mark.parametrize("name", COMPUTES)
def test_a_compute_is_tiled_automatically_or_says_why_not(name):
    function, reference, arrays, place = COMPUTES[name]
    y, kernels = run(new_operator(function), *arrays)
    np.testing.assert_allclose(y, reference(*arrays), rtol=1e-4, atol=2e-4)
    (kernel,) = (each for each in kernels if each.name == "mine")
    assert kernel.unit == place if kernel.implementation == "mine" else place in kernel.reason


def scheduled(steps):
    def schedule(attrs, outs, target):
        s = te.create_schedule([out.op for out in outs])
        steps(s, outs[0])
        return s

    return schedule


def tiled(s, y):
    rows, _, _, cols = s[y].tile(*y.op.axis, 8, 32)
    s[y].bind(s[y].split(rows, nparts=3)[0], te.thread_axis("blockIdx.x"))
    s[y].vectorize(cols)
    for producer in y.op.input_tensors:
        s[s.cache_read(producer, "local.UB", [y])].double_buffer()


def split_only(s, y):
    s[y].split(y.op.axis[0], 8)
    s[y].split(y.op.axis[1], 32)


def flattened(s, y):
    outer, _ = s[y].split(s[y].fuse(*y.op.axis), 512)
    s[y].parallel(outer)


@pytest.mark.parametrize(
    ("steps", "operand", "tiling"),
    [
        (tiled, X, "rows=8 cols=32 depth=1 cores=3"),
        (split_only, X, "rows=1 cols=32 depth=1 cores=1"),
        (flattened, X, "rows=1 cols=512 depth=1 cores=14"),
        (flattened, X[0], "rows=5 cols=100 depth=1 cores=14"),
    ],
)
def test_the_loops_of_a_schedule_give_the_tile_and_the_cores(steps, operand, tiling):
    y, (kernel,) = run(new_operator(topi.multiply, scheduled(steps)), X, operand)
    assert np.array_equal(y, X * operand) and kernel.tiling == tiling


def test_a_schedule_for_a_cpu_gives_the_cube_its_tile():
    def steps(s, y):
        cached = s.cache_write(y, "global")
        rows, cols, _, _ = s[y].tile(*y.op.axis, 32, 8)
        s[cached].compute_at(s[y], cols)
        (i, j), (k,) = s[cached].op.axis, s[cached].op.reduce_axis
        outer, inner = s[cached].split(k, factor=32)
        s[cached].reorder(outer, i, inner, j)
        s[cached].unroll(inner)
        s[y].parallel(rows)

    y, (kernel,) = run(new_operator(topi.nn.dense, scheduled(steps)), X, W)
    np.testing.assert_allclose(y, X @ W.T, atol=1e-4)
    assert kernel.tiling.startswith("rows=32 cols=16 depth=32") and "cores=3" in kernel.tiling


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda s, y: s[y].tensorize(y.op.axis[0], None), "`tensorize` has no meaning"),
        (lambda s, y: s.rfactor(y, y.op.reduce_axis[0]), "`rfactor` has no meaning"),
        (lambda s, y: s[y].bind(y.op.axis[0], te.thread_axis("threadIdx.x")), "has no threads"),
        (lambda s, y: s[y].parallel(y.op.reduce_axis[0]), "cannot share a reduction"),
        (lambda s, y: s.cache_write(y, "wmma.accumulator"), "no memory for the scope"),
        (lambda s, y: s[y].vectorize(s[y].split(y.op.axis[1], 8)[0]), "take a loop in a tile"),
        (lambda s, y: [s[y].split(y.op.axis[0], n) for n in (8, 4)], "no longer, a loop"),
        (lambda s, y: s[y].tile(*y.op.axis, 4096, 4096), "mine"),
    ],
)
def test_what_the_ai_core_cannot_do_is_refused_by_name(steps, message):
    with pytest.raises(AscendError, match=message) as caught:
        run(new_operator(topi.nn.dense, scheduled(steps)), normal(600, 32), normal(600, 32))
    assert not isinstance(caught.value, tvm_ascend.InternalError)


def in_rows(sch, workload, rows):
    tiles, _ = op_strategies.split(sch, sch.get_loops(sch.get_sblock("T_multiply"))[0], rows)
    op_strategies.bind(sch, [tiles], 4)


def of_todays_tvm(attrs, outs, target):
    sch = s_tir.Schedule(te.create_prim_func([*outs[0].op.input_tensors[::-1], *outs]))
    in_rows(sch, None, 7)
    return sch


@pytest.mark.parametrize(
    "schedule", [relay.op.strategy.wrap_tir_schedule(in_rows, lambda workload: 7), of_todays_tvm]
)
def test_a_schedule_in_our_primitives_is_followed(schedule, tmp_path):
    mod = module(new_operator(topi.multiply, schedule), X, X + 1)
    plans, _ = plan_model(with_entry(mod), options_of(tvm_ascend.target()))
    (kernel,) = launched_kernels(plans)
    assert kernel.program.cores == 4
    model = tvm_ascend.compile(mod)
    assert np.array_equal(model.run({"x0": X, "x1": X + 1})["output0"], X * (X + 1))


def test_tuning_finds_a_tiling_that_later_builds_take(tmp_path):
    x, records = normal(40, 100), tmp_path / "records.jsonl"
    op = new_operator(topi.transpose)
    plans, _ = plan_model(with_entry(module(op, x)), options_of(tvm_ascend.target()))
    ((record, _),) = tune(launched_kernels(plans), records, 12, lambda *_: None).launches
    y, (kernel,) = run(op, x, records=records)
    assert np.array_equal(y, x.T) and record.tuned_us < record.default_us
    assert kernel.tiling == " ".join(f"{name}={size}" for name, size in record.tiling.items())
