import operator

import numpy as np
import pytest
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import relax, tirx

from relay_passes import SimplifyExpr
from tests.relay_passes.modules import apply, assert_close, const, interpret, module, ops, rand

X = rand(0, 32)
A, B, C = (np.random.default_rng(seed).uniform(size=32).astype("float32") for seed in (1, 2, 3))
a, b, c = const(A), const(B), const(C)
op = relax.op


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x: x + a + b, lambda x: x + const(A + B)),
        (lambda x: a + x + b, lambda x: x + const(A + B)),
        (lambda x: a * x * b, lambda x: x * const(A * B)),
        (lambda x: b * (a + x), lambda x: x * b + const(A * B)),
        (lambda x: c + b * (x + a), lambda x: x * b + const(A * B + C)),
        (lambda x: c * (b + a * x), lambda x: x * const(A * C) + const(B * C)),
        (lambda x: x - a - b, lambda x: x + const(-A - B)),
        (lambda x: b - (x + a), lambda x: const(B - A) - x),
        (lambda x: x / a / b, lambda x: x / const(A * B)),
        (lambda x: (x + const(0)) * const(1) / const(1), lambda x: x),
    ],
)
def test_chains_fold_to_exactly_these_constants(before, after):
    result, _ = apply(SimplifyExpr(), module(before, X))
    expected = relax.transform.CanonicalizeBindings()(module(after, X))
    tvm.ir.assert_structural_equal(result, expected)


SHAPES = [(), (1,), (4,), (3, 1), (2, 3, 4), (1, 3, 1)]
STEPS = st.lists(
    st.tuples(
        st.sampled_from([operator.add, operator.mul, operator.sub, operator.truediv]),
        st.sampled_from(SHAPES),
        st.booleans(),
        st.integers(0, 1000),
    ),
    min_size=1,
    max_size=10,
)


def chain(steps, x, make):
    for step, shape, on_left, seed in steps:
        generator = np.random.default_rng(seed)
        values = generator.uniform(0.5, 2, shape) * generator.choice([-1, 1], shape)
        operand = make(np.asarray(values, "float32"))
        x = step(operand, x) if on_left and step is not operator.truediv else step(x, operand)
    return x


@settings(max_examples=120)
@given(STEPS)
def test_random_chains_keep_their_values_and_end_as_one_scale_and_one_shift(steps):
    x = rand(0, 2, 3, 4)
    result, _ = apply(SimplifyExpr(), module(lambda x: chain(steps, x, const), x))
    assert_close(interpret(result, x), chain(steps, x, np.asarray))
    scales = [name for name in ops(result) if name in ("multiply", "divide")]
    assert len(scales) <= 1 and ops(result)[: len(scales)] == scales
    assert len(ops(result)) - len(scales) <= 1


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("+-*/"), st.integers(2, 9)), min_size=1, max_size=8))
def test_random_integer_chains_keep_every_bit(steps):
    x = np.array([-10, -4, 0, 2, 2**30 + 3], "int64")
    table = {"+": op.add, "-": op.subtract, "*": op.multiply, "/": op.divide}

    def body(x):
        for symbol, value in steps:
            x = table[symbol](x, const(value, "int64"))
        return x

    mod = module(body, x)
    np.testing.assert_array_equal(interpret(apply(SimplifyExpr(), mod)[0], x), interpret(mod, x))


def half(value):
    return const(value, "float16")


@pytest.mark.parametrize(
    ("body", "x", "reason"),
    [
        (lambda x: x * half(512) * half(384), np.float16([0, 2**-10]), "overflow float16"),
        (lambda x: x * half(2**-13) * half(2**-14), np.float16([16384]), "underflow float16"),
        (lambda x: x * const(1e-30) * const(1e-30), np.float32([1e38]), "underflow float32"),
        (lambda x: x + const(-3e7) + const(0.625), np.float32([3e7 + 2]), "absorb"),
        (lambda x: const(1) - x + const(1e-8), np.float32([1]), "absorb"),
        (lambda x: x + const(12582912) - const(12582912), np.float32([1.7]), "cancel"),
        (lambda x: (x + const(-3e7)) * const(0.3), np.float32([3e7 + 2]), "large offset"),
        (lambda x: (x + const(-1)) * const(np.inf), np.float32([3]), "infinite"),
        (lambda x: (const(1) - x) * const(-3.4e38), np.float32([1, 0]), "overflow"),
        (lambda x: x * const(rand(1, 48, 1)) * const(rand(2, 40)), rand(0, 1), "much larger"),
        (lambda x: (x + const(2)) * a, rand(0, 1), "larger tensor"),
        (lambda x: op.floor(x * const(7) / const(49)), np.float32([7, 21]), "rounded"),
        (lambda x: op.floor_divide(x * const(7) / const(49), a), np.float32([7]), "rounded"),
        (lambda x: x * const(99, "int8") * const(9, "int8"), np.int8([1]), "overflow int8"),
        (lambda x: (t := x * a, t * b), X, "also an output"),
        (lambda x: (t := x * a) * b + t, X, "used elsewhere"),
    ],
)
def test_a_chain_that_would_change_or_grow_stays(body, x, reason):
    mod = module(body, x)
    result, reasons = apply(SimplifyExpr(), mod)
    assert reason in reasons
    tvm.ir.assert_structural_equal(result, mod)


def test_constants_are_judged_in_the_dtype_that_will_be_stored():
    mod = module(lambda x: x * const(512) * const(384), X)
    assert ops(apply(SimplifyExpr(), mod)[0]) == ["multiply"]
    assert ops(apply(SimplifyExpr(precision="fp16"), mod)[0]) == ["multiply", "multiply"]


def test_a_neutral_constant_that_broadcasts_stays():
    mod = module(lambda x: (x + const([[[0]]]), x * const(np.ones((2, 32), "float32"))), X)
    assert ops(apply(SimplifyExpr(), mod)[0]) == ["add", "multiply"]


def test_zero_times_and_a_difference_with_itself_stay_for_the_sake_of_nan():
    mod = module(lambda x: (x - x, x * const(0)), X)
    assert ops(apply(SimplifyExpr(), mod)[0]) == ["subtract", "multiply"]


def test_symbolic_sizes_stay_symbolic():
    ty = relax.TensorType([tirx.Var("n", "int64"), 32], "float32")
    result, _ = apply(SimplifyExpr(), module(lambda x: (x * a + b) * c, ty))
    assert ops(result) == ["multiply", "add"]
    tvm.ir.assert_structural_equal(result["main"].ret_ty, ty)


def test_reshapes_transposes_and_casts_that_undo_one_another_vanish():
    def body(x):
        x = op.permute_dims(op.permute_dims(x, [1, 2, 0]), [2, 0, 1])
        return op.exp(op.reshape(op.flatten(x), (2, 3, 4)).astype("float64").astype("float32"))

    assert ops(apply(SimplifyExpr(), module(body, rand(0, 2, 3, 4)))[0]) == ["exp"]


def test_a_cast_through_a_narrower_dtype_stays():
    mod = module(lambda x: x.astype("float16").astype("float32"), X)
    assert ops(apply(SimplifyExpr(), mod)[0]) == ["astype", "astype"]
    mod = module(lambda x: x.astype("float64").astype("int64"), np.int64([2**60 + 1]))
    assert ops(apply(SimplifyExpr(), mod)[0]) == ["astype", "astype"]


def test_a_filled_tensor_stays_if_it_may_broadcast_the_other():
    unsized = relax.TensorType(ndim=2, dtype="float32")
    result, _ = apply(SimplifyExpr(), module(lambda x: x + op.ones((4, 16), "float32"), unsized))
    assert ops(result) == ["ones", "add"]
