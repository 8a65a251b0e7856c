"""Operators whose sizes are given as expressions: at run time, and after DynamicToStatic."""

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.contrib.graph_executor import GraphModule
from tvm.relay import nn
from tvm.relay.testing import count_ops, run_opt_pass

from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend import AscendError
from tvm_ascend.runtime.regions import launch_count

X = normal(1, 2, 3, 4)
ROW, IDS = X[0, 0, 0], np.array([2, 0, 2], "int32")
c = relay.const


def row(x):
    return relay.take(relay.reshape(x, (-1, 4)), c(0), 0)


def last_pads(before, after):
    return [[0, 0]] * 3 + [[before, after]]


# Each is a program of the data and of a tensor of sizes, those sizes, and the result.
CASES = [
    (relay.reshape, [0, -1, 6], X.reshape(1, 4, 6)),
    (relay.squeeze, [-4], X[0]),
    (lambda x, n: relay.expand_dims(x, n, 2), 2, X[:, :, None, None]),
    (relay.tile, [2, 3], np.tile(X, (2, 3))),
    (relay.broadcast_to, [2, 3, 2, 3, 4], np.broadcast_to(X, (2, 3, 2, 3, 4))),
    (lambda x, n: relay.ones(n, "int32"), [2, 3], np.ones((2, 3), "int32")),
    (lambda x, n: relay.full(c(2.5), n), [0, 3], np.zeros((0, 3), "float32")),
    (lambda x, n: relay.arange(n, c(-2), c(-3), "int32"), 5, np.int32([5, 2, -1])),
    (lambda x, n: relay.arange(n), 3, np.float32([0, 1, 2])),
    (lambda x, n: relay.trilu(x, n), -1, np.triu(X, -1)),
    (lambda x, n: relay.topk(x, n)[0], 2, -np.sort(-X)[..., :2]),
    (lambda x, n: relay.strided_slice(x, n, [9, -9], [1, -2], [2, 3]), [1, -1], X[..., 1:, ::-2]),
    (
        lambda x, n: relay.strided_slice(x, [0, 1, 1], n, slice_mode="size"),
        [-1, 1, 9],
        X[:, 1:2, 1:],
    ),
    (lambda x, n: nn.pad(x, n, 7), last_pads(2, 1), np.pad(X, last_pads(2, 1), constant_values=7)),
    (
        lambda x, n: nn.pad(x, n, 0, "reflect"),
        last_pads(2, 3),
        np.pad(X, last_pads(2, 3), "reflect"),
    ),
    (lambda x, n: nn.upsampling(x, n, 3), 2, X.repeat(2, 2).repeat(3, 3)),
    (
        lambda x, n: relay.image.resize2d(x, n, None, "NCHW", "nearest_neighbor", "asymmetric"),
        [6, 4],
        X.repeat(2, 2),
    ),
    (
        lambda x, n: relay.one_hot(c(IDS), c(1.0), c(0.0), n, -1, "float32"),
        4,
        np.eye(4, dtype="float32")[IDS],
    ),
    (
        lambda x, n: relay.sparse_to_dense(c([3, 0, 1, 4]), n, row(x)),
        [5],
        np.insert(ROW[[1, 2, 0, 3]], 2, 0),
    ),
    (
        lambda x, n: relay.segment_sum(row(x), c(IDS), n),
        4,
        np.float32([ROW[1], 0, ROW[0] + ROW[2], 0]),
    ),
]
SIZES = [np.array(sizes, "int32") for _, sizes, _ in CASES]


def every_case(x, *sizes):
    return relay.Tuple([build(x, n) for (build, _, _), n in zip(CASES, sizes, strict=True)])


def assert_expected(results):
    for number, (result, (_, _, expected)) in enumerate(zip(results, CASES, strict=True)):
        np.testing.assert_allclose(result, expected, 1e-6, strict=True, err_msg=f"case {number}")


def test_sizes_that_are_inputs_are_found_when_the_program_runs():
    results, _ = run(function_of(every_case, X, *SIZES), X, *SIZES)
    assert_expected(results)


def test_dynamic_to_static_leaves_no_dynamic_operator_once_the_sizes_are_bound():
    function = function_of(every_case, X, *SIZES)
    assert sum(n for name, n in count_ops(function).items() if "dyn." in name) == len(CASES)
    bound = relay.bind(function, dict(zip(function.params[1:], map(c, SIZES), strict=True)))
    static = run_opt_pass(bound, relay.transform.DynamicToStatic())
    assert not [name for name in count_ops(static) if "dyn." in name]
    results, launched = run(static, X)
    assert_expected(results)
    assert launched


def test_a_build_folds_sizes_so_that_the_ai_core_takes_what_follows():
    def build(x):
        batch = relay.take(relay.shape_of(x), c(1))
        rows = relay.reshape(x, [batch, -1])
        return nn.dense(rows, relay.reshape(x, relay.shape_of(rows)))

    module = GraphModule(relay.build(function_of(build, X), "ascend")["default"](tvm.cpu()))
    before = launch_count()
    module.run(x0=X)
    rows = X.reshape(2, -1)
    np.testing.assert_allclose(module.get_output(0).numpy(), rows @ rows.T, 1e-5)
    assert launch_count() > before


def test_later_operators_take_a_size_that_the_data_decides():
    def build(x):
        places = relay.argwhere(x > c(0.0))
        return relay.sum(places * c(2), 1)

    result, _ = run(function_of(build, X), X)
    np.testing.assert_array_equal(result, np.argwhere(X > 0).sum(1) * 2)


@pytest.mark.parametrize(
    ("build", "sizes", "cause"),
    [
        (relay.reshape, [5, -1], "does not hold its data"),
        (relay.broadcast_to, [1, 2, 3, 8], "does not fit the shape"),
        (relay.tile, [-1], "is negative"),
    ],
)
def test_a_size_that_does_not_fit_stops_the_run(build, sizes, cause):
    sizes = np.array(sizes, "int32")
    with pytest.raises(AscendError, match=cause):
        run(function_of(build, X, sizes), X, sizes)


def test_an_attribute_that_has_no_dynamic_form_is_refused():
    x = relay.var("x", shape=X.shape)
    with pytest.raises(AscendError, match="transpose: axes must be a constant"):
        relay.transpose(x, relay.shape_of(x))
