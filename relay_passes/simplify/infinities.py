"""Tests for the infinities that a model brings in, on a chip that saturates them.

There a mask's -inf is gone after the first addition, and the softmax of an empty row is no NaN.
So each test is moved to where the infinity comes from: a constant, an input or a logarithm.
"""

import math

import numpy as np
from tvm import relax
from tvm.ir.transform import Pass

from op_strategies.platform.dtypes import FLOATS
from relay_passes.driver.flow import Flow
from relay_passes.driver.patterns import number
from relay_passes.driver.rules import Log, flow_pass
from relay_passes.driver.terms import PARAMETER, Term, call, const
from relay_passes.simplify.attention_operands import Product
from relay_passes.simplify.layout import VIEWS

_MOVES = {*VIEWS.split(), "broadcast_to", "permute_dims", "strided_slice", "tile", "ascend.gather"}
_REACH = 32  # calls between an infinity and its test


def TraceInfinities() -> Pass:
    return flow_pass("TraceInfinities", 0, _trace)


def _trace(flow: Flow, log: Log, _mod: object) -> None:
    marks = _Marks()
    for term in flow.terms():
        is_test = term.op in ("isnan", "isinf", "equal") and term.size and term.scope is not None
        if is_test and (mark := marks.of_test(term)) is not None:
            holds = call(relax.op.greater, mark, const(0, mark.dtype))
            log.rewrote("trace_infinity", term)
            flow.replace({term: _spread(holds, term)}, "its answer is known")


def _spread(mark: Term, like: Term) -> Term:
    return mark if mark.shape == like.shape else call(relax.op.broadcast_to, mark, like.shape)


def _either(*marks: Term | None) -> Term | None:
    first, second = (*filter(None, marks), None, None)[:2]
    return first if second is None else call(relax.op.maximum, first, second)


def _throughout(mark: Term | None, term: Term, axes: list[int]) -> Term | None:
    """The mark of the lines along `axes` that are marked everywhere, in the rank of `term`."""
    if mark is None:
        return None
    if mark.ndim < term.ndim:
        mark = call(relax.op.reshape, mark, (1,) * (term.ndim - mark.ndim) + mark.shape)
    return call(relax.op.min, mark, axes, keepdims=True)


class _Marks:
    """A term's mark broadcasts to it, and is 1 where it is infinite, else 0. None: nowhere."""

    def __init__(self) -> None:
        self._known: dict[tuple[Term, float, object], Term | None] = {}

    def of_test(self, test: Term) -> Term | None:
        x, *other = sorted(test.args, key=lambda arg: arg.is_constant)
        if x.dtype not in FLOATS or x.op == PARAMETER or x.is_constant:
            return None
        if test.op == "isnan":
            if x.op != "nn.softmax":
                return None
            return _throughout(self._of(x.args[0], -math.inf, test), x, [int(x.attrs.axis)])
        if test.op == "isinf":
            return _either(self._of(x, -math.inf, test), self._of(x, math.inf, test))
        value = number(other[0]) or 0
        return self._of(x, value, test) if math.isinf(value) else None

    def _of(self, term: Term, infinity: float, test: Term, reach: int = _REACH) -> Term | None:
        key = term, infinity, test.scope  # the tests of one scope share a mask's mark
        if key not in self._known:
            is_traced = reach and term.size and term.dtype in FLOATS
            self._known[key] = self._derived(term, infinity, test, reach) if is_traced else None
        return self._known[key]

    def _derived(self, term: Term, infinity: float, test: Term, reach: int) -> Term | None:
        def of(operand: Term, sign: float = 1) -> Term | None:
            return self._of(operand, sign * infinity, test, reach - 1)

        def where_equal(x: Term, value: float) -> Term:
            return call(relax.op.astype, call(relax.op.equal, x, const(value, x.dtype)), x.dtype)

        if term.is_constant:
            found = term.array == infinity
            return const(found.astype(term.array.dtype)) if np.any(found) else None
        if term.op == PARAMETER:
            return where_equal(term, infinity)
        if term.op == "log":
            return where_equal(term.args[0], 0) if infinity < 0 else None
        if term.op in ("add", "subtract"):
            return _either(of(term.args[0]), of(term.args[1], 1 if term.op == "add" else -1))
        if term.op in ("multiply", "divide"):
            x, factor = sorted(term.args, key=lambda arg: arg.is_constant)
            is_scaled = number(factor) and (term.op == "multiply" or factor is term.args[1])
            return of(x, math.copysign(1, number(factor) or 0)) if is_scaled else None
        if term.op == "where":
            arms = [of(arg) for arg in term.args[1:]]
            zero = const(0, term.dtype)
            marks = (arm or zero for arm in arms)
            return call(relax.op.where, term.args[0], *marks) if any(arms) else None
        if (product := Product.of(term)) is not None:
            return product.addend and of(product.addend)
        if term.op not in (*_MOVES, "astype", "max" if infinity < 0 else "min"):
            return None
        if (mark := of(term.args[0])) is None:
            return None
        if term.op == "astype":
            return call(relax.op.astype, mark, term.dtype)
        if term.op in ("max", "min"):
            whole = _spread(mark, term.args[0])
            return call(relax.op.min, whole, term.attrs.axis, term.attrs.keepdims)
        moved = term.rebuilt(_spread(mark, term.args[0]), *term.args[1:])
        moved.source = None  # it stands for the test, and belongs in its place
        return moved
