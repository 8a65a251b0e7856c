import numpy as np
import pytest
from tvm import relax

from op_strategies.prototype import array_of, get_op
from relay_passes import FoldConstant, SimplifyInference
from relay_passes.ir.names import folded_nodes
from tests.relay_passes.modules import (
    apply,
    assert_close,
    calls,
    const,
    interpret,
    module,
    named,
    ops,
    rand,
)

op = relax.op
X, W = rand(0, 2, 3), rand(1, 2, 3)


@pytest.fixture
def builds(monkeypatch):
    seen, build = [], relax.build
    monkeypatch.setattr(relax, "build", lambda mod, target: seen.append(mod) or build(mod, target))
    return seen


def test_operators_with_an_evaluator_fold_without_a_build(builds):
    def body(x):
        return x + named("sum", op.split(named("exp", op.exp(const(W))), 2)[1] + const(1))

    result, _ = apply(FoldConstant(), module(body, X))
    assert (ops(result), builds) == (["add"], [])
    assert_close(interpret(result, X), X + (np.exp(W[1:]) + 1))
    assert folded_nodes(result["main"]) == dict.fromkeys(["exp", "sum"], "it is a constant")


def test_the_others_fold_in_one_build(builds):
    def body(x):
        outer = op.outer(const(W[:, 0].copy()), const(W[0].copy()))
        return x + op.exp(outer), x * op.einsum([const(W), const(W)], "ij,ij->j")

    result, _ = apply(FoldConstant(), module(body, X))
    assert (ops(result), len(builds)) == (["add", "multiply"], 1)
    assert_close(interpret(result, X), [X + np.exp(np.outer(W[:, 0], W[0])), X * (W * W).sum(0)])


def test_integer_division_keeps_64_bits_and_truncates():
    x = np.zeros(3, "int64")
    a, b = const([2**60 + 7, -17, 17], "int64"), const([3, 5, -5], "int64")
    result, _ = apply(FoldConstant(), module(lambda x: x + op.divide(a, b), x))
    assert array_of(calls(result)[0].args[1]).tolist() == [(2**60 + 7) // 3, -3, -3]


def test_a_small_constant_is_not_blown_up():
    mod = module(lambda x: op.sum(op.broadcast_to(const(1), (2**15, 2**15))) + x, X)
    result, reasons = apply(FoldConstant(), mod)
    assert ops(result) == ops(mod)
    assert "much larger" in reasons


def test_a_reshaped_weight_is_not_copied():
    weights = const(W)
    result, _ = apply(FoldConstant(), module(lambda x: op.flatten(x) + op.flatten(weights), X))
    assert np.shares_memory(array_of(calls(result)[1].args[1]), array_of(weights))


def test_a_fault_is_left_for_the_run_that_may_never_reach_it():
    mod = module(lambda x: x + get_op("Gather")(const(W), const([7], "int64")), X)
    result, reasons = apply(FoldConstant(), mod)
    assert ops(result) == ["gather", "add"]
    assert "out of range" in reasons


def test_an_if_on_a_constant_becomes_its_branch():
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((2, 3), "float32"))
    with builder.function("main", [x]):
        flag = builder.emit(op.less(const(1), const(2)))
        chosen = builder.emit(relax.If(flag, op.exp(x), named("other", op.negative(x))))
        builder.emit_func_output(op.abs(chosen))
    result, _ = apply(FoldConstant(), builder.get())
    assert ops(result) == ["exp", "abs"]
    assert "other" in folded_nodes(result["main"])


STATISTICS = rand(1, 3), rand(2, 3), rand(3, 3), np.abs(rand(4, 3)) + 0.5


def normalised(x, gamma, beta, mean, variance):
    return op.nn.batch_norm(x, gamma, beta, mean, variance, axis=1, training=False)[0]


def expected_norm(x, *statistics):
    gamma, beta, mean, variance = (values[:, None] for values in statistics)
    return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * gamma + beta


def test_batch_norm_becomes_a_scale_and_a_shift_and_dropout_goes():
    x = rand(0, 2, 3, 3)
    mod = module(lambda x: op.nn.dropout(normalised(x, *map(const, STATISTICS)))[0], x)
    result, _ = apply(SimplifyInference(), mod)
    assert ops(result) == ["multiply", "add"]
    assert_close(interpret(result, x), expected_norm(x, *STATISTICS))


def test_batch_norm_with_statistics_given_at_run_time():
    x = rand(0, 2, 3, 3)
    result, _ = apply(SimplifyInference(), module(normalised, x, *STATISTICS))
    assert "batch_norm" not in ops(result)
    assert_close(interpret(result, x, *STATISTICS), expected_norm(x, *STATISTICS))


def test_a_large_mean_is_subtracted_before_the_scale():
    statistics = (*STATISTICS[:2], np.full(3, 1e6, "float32"), STATISTICS[3])
    x = rand(0, 2, 3, 3) + np.float32(1e6)
    mod = module(lambda x: normalised(x, *map(const, statistics)), x)
    assert_close(interpret(apply(SimplifyInference(), mod)[0], x), expected_norm(x, *statistics))


def test_batch_norm_in_training_mode_stays():
    mod = module(lambda x: op.nn.batch_norm(x, *map(const, STATISTICS), axis=1)[0], X)
    result, reasons = apply(SimplifyInference(), mod)
    assert ops(result) == ["batch_norm"] and "training" in reasons
