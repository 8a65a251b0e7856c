"""Programs that are deeper than TVM's recursion, or Python's, can follow."""

import gc
import threading

import numpy as np
import pytest
import tvm
import tvm_ffi
from tvm import relay

from tvm_ascend import AscendError
from tvm_ascend.relay.depth import MAX_NESTING, MAX_NODE_DEPTH, MAX_SCRIPT_DEPTH

X, FLAG = relay.var("x", shape=(2,)), relay.var("flag", "bool")
NEGATIVE = (-X).op


def negated(y):
    return relay.Call(NEGATIVE, [y])


def bound(y):
    return relay.Let(v := relay.var("v"), y, v)


CHAINS = {
    "calls": negated,
    "items": lambda y: relay.TupleGetItem(relay.Tuple([y]), 0),
    "lets": lambda y: relay.Let(relay.var("unused"), X, y),
    "both branches": lambda y: relay.If(FLAG, negated(y), y),
    "one branch and after": lambda y: relay.If(FLAG, negated(y), X) + y,
}
NESTS = {
    "tuples": lambda y: relay.Tuple([y]),
    "branches": lambda y: relay.If(FLAG, X, y),
    "functions": lambda y: relay.Function([], y)(),
}


def repeated(step, count):
    y = X
    for _ in range(count):
        y = step(y)
    return y


def test_a_chain_of_100_000_calls_is_freed_even_on_a_small_stack():
    held = [repeated(negated, 100_000)]
    earlier = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=held.clear)
        thread.start()
    finally:
        threading.stack_size(earlier)
    thread.join()
    gc.collect()
    assert not held


@pytest.mark.parametrize("step", CHAINS.values(), ids=list(CHAINS))
def test_a_long_chain_is_typed_and_printed_in_linear_time(step):
    count = MAX_NODE_DEPTH + 1 if step is negated else MAX_NESTING * 2 + 1
    y = repeated(step, count)
    assert y.checked_type == X.checked_type
    assert count <= y.script().count("\n") <= 10 * count
    with pytest.raises(AscendError, match="more than 2,000 calls deep"):
        tvm_ffi.structural_hash(y)


@pytest.mark.parametrize(
    ("step", "calls"), [(negated, 1), (bound, 10), (NESTS["branches"], 5), (NESTS["functions"], 9)]
)
def test_tvm_follows_an_expression_up_to_the_limit(step, calls):
    first, second, shorter = (repeated(step, MAX_NODE_DEPTH // calls - n) for n in (0, 0, 1))
    assert tvm_ffi.structural_hash(first, True) == tvm_ffi.structural_hash(second, True)
    assert tvm_ffi.structural_equal(first, second) and not tvm_ffi.structural_equal(first, shorter)
    assert len(tvm.ir.save_json(first)) > len(tvm.ir.save_json(shorter))


def test_expressions_past_the_limit_are_compared_as_modules_and_never_wrongly():
    def program(first):
        return relay.bind(repeated(negated, MAX_NODE_DEPTH + 1), {X: first(X)})

    one, other = program(relay.exp), program(relay.log)
    with pytest.raises(AscendError, match="cannot hash or compare"):
        tvm_ffi.structural_equal(one, other)
    one, other = map(tvm.IRModule.from_expr, (one, other))
    assert relay.analysis.list_op_freqs(one) == {"exp": 1, "negative": MAX_NODE_DEPTH + 1}
    assert not tvm_ffi.structural_equal(one, other)


@pytest.mark.parametrize("step", NESTS.values(), ids=list(NESTS))
def test_nesting_has_a_stated_limit(step):
    assert "Tensor[(2), float32]" in str(repeated(step, MAX_NESTING).checked_type)
    with pytest.raises(AscendError, match="more than 500 deep"):
        tvm.IRModule.from_expr(repeated(step, MAX_NESTING + 2))


def test_a_visitor_that_runs_out_of_recursion_names_the_remedy():
    with pytest.raises(AscendError, match="setrecursionlimit"):
        relay.ExprVisitor().visit(repeated(negated, 6000))


def test_a_function_that_waits_for_another_one_may_be_as_deep_as_the_limit():
    later, mod = relay.GlobalVar("later"), tvm.IRModule()
    mod["main"] = relay.Function([X], later(repeated(negated, MAX_SCRIPT_DEPTH - 10)))
    mod[later] = relay.Function([p := relay.var("p", shape=(2,))], relay.exp(p))
    assert "negative" in mod.script()
    assert relay.transform.InferType()(mod)["main"].ret_type == X.checked_type
    mod["main"] = relay.Function([X], later(deeper := repeated(negated, MAX_SCRIPT_DEPTH)))
    assert mod["main"].ret_type == X.checked_type
    with pytest.raises(AscendError, match="without the module's other functions"):
        mod["main"] = relay.Function([X], relay.GlobalVar("absent")(deeper))


@pytest.mark.parametrize(("flag", "factor"), [(True, 1), (False, 4)])
def test_a_value_that_a_branch_shares_with_the_outside_is_computed_once(flag, factor):
    y = repeated(CHAINS["one branch and after"], 3) + X * relay.const(float(flag))
    mod = tvm.IRModule.from_expr(relay.Function([X, FLAG], y))
    assert relay.analysis.list_op_freqs(mod) == {"negative": 3, "add": 4, "multiply": 1}
    x = np.array([1, -2], "float32")
    result = relay.create_executor("graph", mod, target="ascend").evaluate()(x, np.array(flag))
    np.testing.assert_array_equal(result.numpy(), x * factor)
