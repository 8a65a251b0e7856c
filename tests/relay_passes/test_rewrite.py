import numpy as np
import pytest
import tvm
from tvm import relax, tirx

import relay_passes
from op_strategies.base.errors import AscendError
from relay_passes import DeadCodeElimination, EliminateCommonSubexpr, FuseGemm, SimplifyExpr
from relay_passes.ir.names import folded_nodes, origin_of
from relay_passes.pipeline import PassOptions, graph_passes
from relay_passes.report import recording, summary
from tests.relay_passes.modules import (
    apply,
    assert_close,
    calls,
    const,
    module,
    named,
    nodes,
    ops,
    rand,
    run,
)

op = relax.op
X = rand(0, 4)
TENSOR = relax.TensorType((4,), "float32")


def two_products(x):
    return named("second", named("first", x * const(2)) * const(3))


def test_a_replacement_stands_for_all_it_replaces_and_keeps_the_results_name():
    result, _ = apply(SimplifyExpr(), module(two_products, X))
    (call,) = calls(result)
    assert origin_of(call).nodes == ("first", "second")
    assert origin_of(call).tensors == ("second:0",)


def test_nodes_that_vanish_are_recorded():
    builder, x = relax.BlockBuilder(), relax.Var("x", TENSOR)
    with builder.function("main", [x]):
        builder.emit(named("dead", op.exp(x)))
        y = builder.emit(named("idle", x * const(1)))
        builder.emit_func_output(named("alive", op.exp(y)))
    result, _ = apply([DeadCodeElimination(), SimplifyExpr()], builder.get())
    assert nodes(result) == [("alive",)]
    assert folded_nodes(result["main"]) == {
        "dead": "no output depends on it",
        "idle": "it has no effect",
    }


def test_duplicates_are_computed_once_under_both_names():
    def body(x):
        return named("a", x * const(2)) + named("b", x * const(2)), x * const(-0.0), x * const(0.0)

    result, _ = apply(EliminateCommonSubexpr(), module(body, X))
    assert nodes(result) == [("a", "b"), (), (), ()]


def test_a_long_chain_needs_no_recursion_and_stamps_once(monkeypatch):
    length = 4000
    builder, x = relax.BlockBuilder(), relax.Var("x", TENSOR)
    with builder.function("main", [x]):
        y = x
        for index in range(length):
            y = builder.emit(named(f"n{index}", y * const(-1) if index % 2 else y + const(0.5)))
        builder.emit_func_output(y)
    stamps, span_of = [], relay_passes.ir.conversion.span_of
    monkeypatch.setattr(
        "relay_passes.ir.conversion.span_of", lambda o: stamps.append(o) or span_of(o)
    )
    result, _ = apply(SimplifyExpr(), builder.get())
    assert len(stamps) <= 2
    assert len({*sum(nodes(result), ()), *folded_nodes(result["main"])}) == length


def branching():
    """A branch reads the middle of an outer chain, and holds a chain of its own."""
    builder = relax.BlockBuilder()
    x, flag = relax.Var("x", TENSOR), relax.Var("flag", relax.TensorType((), "bool"))
    with builder.function("main", [x, flag]):
        middle = builder.emit(x * const(2))
        end = builder.emit(middle * const(3))
        chosen = builder.emit(relax.If(flag, middle + const(1) + const(2), op.negative(x)))
        builder.emit_func_output((end, chosen))
    return builder.get()


def test_a_branch_counts_as_a_reader_and_is_rewritten_itself():
    result, reasons = apply(SimplifyExpr(), branching())
    assert sorted(ops(result)) == ["add", "multiply", "multiply", "negative"]
    assert "used elsewhere" in reasons
    assert_close(run(result, X, np.array(True)), [X * 6, X * 2 + 3])


def test_closures_and_private_functions_are_rewritten_and_count_as_readers():
    builder, x, y, z = relax.BlockBuilder(), *(relax.Var(name, TENSOR) for name in "xyz")
    with builder.function("helper", [z], private=True):
        helper = builder.emit_func_output(two_products(z))
    with builder.function("main", [x]):
        middle = builder.emit(x * const(2))
        closure = builder.emit(relax.Function([y], two_products(y) + middle, TENSOR))
        builder.emit_func_output(helper(builder.emit(closure(middle * const(5)))))
    result, reasons = apply(SimplifyExpr(), builder.get())
    assert sorted(ops(result)) == ["add", *["multiply"] * 4]
    assert "used elsewhere" in reasons


@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_shapes_found_at_run_time_survive_the_pipeline(precision):
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(None, "float32", ndim=1))
    with builder.function("main", [x]):
        with builder.dataflow():
            size = tirx.Var("size", "int64")
            known = builder.match_cast(x, relax.TensorType([size], "float32"))
            y = builder.emit_output(op.reshape(two_products(known), [1, size]))
        builder.emit_func_output(y)
    result, _ = apply(graph_passes(PassOptions(precision)), builder.get())
    assert ops(result).count("multiply") == 1
    assert_close(run(result, X), X[None] * 6, 2e-3)


def test_effects_stay():
    builder, x = relax.BlockBuilder(), relax.Var("x", TENSOR)
    with builder.function("main", [x], pure=False):
        builder.emit(op.print(x))
        builder.emit(op.print(x))
        builder.emit_func_output(two_products(x))
    assert ops(apply(graph_passes(PassOptions()), builder.get())[0]) == ["print"] * 2 + ["multiply"]


@pytest.mark.parametrize("context", [{"opt_level": 0}, {"disabled_pass": ["SimplifyExpr"]}])
def test_the_pass_context_turns_passes_off(context):
    with tvm.transform.PassContext(**context):
        result, _ = apply(graph_passes(PassOptions()), module(two_products, X))
    assert ops(result) == ["multiply", "multiply"]


def test_the_users_module_is_left_as_it_was():
    mod = module(two_products, X)
    SimplifyExpr()(mod)
    assert ops(mod) == ["multiply", "multiply"]


def test_the_summary_says_what_was_rewritten_and_what_was_declined():
    def body(x):
        return two_products(x), (t := named("shared", x + const(1))), named("end", t + const(1))

    with recording() as reports:
        SimplifyExpr()(module(body, X))
    assert summary(reports).splitlines() == [
        "SimplifyExpr: 1 rewritten, 1 declined",
        "  1 × mul_mul",
        "  declined add_add at 'end': an intermediate result is also an output",
    ]


def test_an_unknown_precision_is_refused():
    with pytest.raises(AscendError, match="'fp8'"):
        FuseGemm(precision="fp8")
