"""Tests for infinity and NaN, on a chip that has neither.

There a mask's -inf is gone after the first addition, and the softmax of an empty row is no NaN. So
each test is moved to where the value would arise: a constant, an input, a pole or an empty row.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from tvm import relax
from tvm.ir.transform import Pass

from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Trait, get_op
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import PARAMETER, Scope, Term, call, const
from relay_passes.rewrite.patterns import number
from relay_passes.rewrite.rules import Log, flow_pass

_TESTS = Trait.COMPARISON | Trait.FLOAT_TEST
_EQUALITIES = ("equal", "not_equal")
_REACH = 32  # calls between a value's source and its test
_op = relax.op


def TraceInfinities() -> Pass:
    return flow_pass("TraceInfinities", 0, _trace)


def _trace(flow: Flow, log: Log, _mod: object) -> None:
    scopes: dict[Scope, _Marks] = {}  # the tests of one scope share a mask's mark
    for term in flow.terms():
        if not term.has(_TESTS) or not term.size or term.scope is None:
            continue
        if (answer := _answer(term, scopes.setdefault(term.scope, _Marks()))) is not None:
            log.rewrote("trace_infinity", term)
            flow.replace({term: _spread(answer, term)}, "its answer is known")


def _answer(test: Term, marks: "_Marks") -> Term | None:
    x, *other = sorted(test.args, key=lambda arg: arg.is_constant)
    if x.op == "astype" and x.dtype == "float64":  # as PyTorch exports isinf
        x = x.args[0]
    if x.op == PARAMETER or x.is_constant:  # no arithmetic has touched it
        return None
    if not other:
        values = [] if test.op == "isnan" else [-math.inf, math.inf]
        values += [] if test.op == "isinf" else [math.nan]
        holds = test.op != "isfinite"
    elif test.op in _EQUALITIES and test.args[0] is test.args[1]:
        values, holds = [math.nan], test.op == "not_equal"
    elif math.isinf(bound := number(other[0]) or 0):
        values, holds = [bound], test.op in ("equal", "less_equal", "greater_equal")
        x_is_less = test.op.startswith("less") == (test.args[1] is other[0])
        if test.op not in _EQUALITIES and holds != (x_is_less == (bound < 0)):
            return None  # all numbers give the same answer
        values += [math.nan] if test.op in ("less", "greater") else []
    else:
        return None
    mark = functools.reduce(_either, (marks.of(x, value) for value in values))
    return mark and call(_op.greater if holds else _op.less_equal, mark, const(0, mark.dtype))


def _spread(mark: Term, like: Term) -> Term:
    return mark if mark.shape == like.shape else call(_op.broadcast_to, mark, like.shape)


def _either(first: Term | None, second: Term | None) -> Term | None:
    return call(_op.maximum, first, second) if first and second else first or second


def _where(compare: Callable[..., relax.Expr], x: Term, *value: float) -> Term:
    holds = call(compare, x, *(const(each, x.dtype) for each in value))
    return call(_op.astype, holds, x.dtype)


def _arising(term: Term, value: float) -> Term | None:
    """The mark of the places at which the operator makes `value` of finite operands."""
    is_nan, x = math.isnan(value), term.args[0]
    exponent = {"rsqrt": -0.5, "sqrt": 0.5}.get(term.op)
    exponent = number(term.args[1]) if term.op == "power" else exponent
    if term.op == "divide" and not term.args[1].is_constant:
        sign = _op.equal if is_nan else _op.greater if value > 0 else _op.less
        return _where(sign, x, 0) * _where(_op.equal, term.args[1], 0)
    if is_nan:
        has_domain = term.op == "log" or (exponent is not None and exponent % 1)
        return _where(_op.less, x, 0) if has_domain else None
    is_pole = (exponent or 0) < 0 if value > 0 else term.op == "log"
    return _where(_op.equal, x, 0) if is_pole else None


@dataclass
class _Marks:
    """A term's mark broadcasts to it, and is 1 where it has the value, else 0. None: nowhere."""

    _known: dict[tuple[Term, str], Term | None] = field(default_factory=dict)

    def of(self, term: Term, value: float, reach: int = _REACH) -> Term | None:
        """`value` is an infinity or NaN."""
        if (key := (term, str(value))) not in self._known:
            is_traced = reach and term.size and term.dtype in FLOATS
            self._known[key] = self._derived(term, value, reach - 1) if is_traced else None
        return self._known[key]

    def _derived(self, term: Term, value: float, reach: int) -> Term | None:
        def of(operand: Term, sign: float = 1) -> Term | None:
            return self.of(operand, sign * value, reach)

        is_nan = math.isnan(value)
        if term.is_constant:
            found = np.isnan(term.array) if is_nan else term.array == value
            return const(found.astype(term.array.dtype)) if found.any() else None
        if term.op == PARAMETER:
            return _where(_op.isnan, term) if is_nan else _where(_op.equal, term, value)
        if term.op in ("add", "subtract"):
            return _either(of(term.args[0]), of(term.args[1], 1 if term.op == "add" else -1))
        if term.op in ("multiply", "divide"):
            x, factor = sorted(term.args, key=lambda arg: arg.is_constant)
            if (scale := number(factor)) and (term.op == "multiply" or factor is term.args[1]):
                return of(x, math.copysign(1, scale))
            if not is_nan and (mark := self._scaled(term, value, reach)):
                return _either(mark, _arising(term, value))
        if is_nan and term.has(Trait.KEEPS_NAN):
            return functools.reduce(_either, map(of, term.args), _arising(term, value))
        if term.op == "where":
            arms = [of(arg) for arg in term.args[1:]]
            marks = (arm or const(0, term.dtype) for arm in arms)
            return call(_op.where, term.args[0], *marks) if any(arms) else None
        if term.has(Trait.MATMUL):
            return self._of_product(term, value, reach)
        if term.op in ("nn.softmax", "nn.log_softmax") and is_nan:
            masked = self.of(term.args[0], -math.inf, reach)
            return masked and _along(_op.min, masked, term.args[0], [int(term.attrs.axis)])
        if term.op in (["sum", "mean"] if is_nan else ["max" if value < 0 else "min"]):
            if (mark := of(term.args[0])) is None:
                return None
            axes = [int(axis) for axis in term.attrs.axis or range(term.args[0].ndim)]
            mark = _along(_op.max if is_nan else _op.min, mark, term.args[0], axes)
            return mark if term.attrs.keepdims else call(_op.squeeze, mark, axes)
        if term.op == "astype":
            return (mark := of(term.args[0])) and call(_op.astype, mark, term.dtype)
        if term.op in ("ascend.hide_padding", "ascend.fill_padding"):
            filling = term.attrs["value"] if term.op == "ascend.fill_padding" else -math.inf
            return (mark := of(term.args[0])) and _with_hidden(mark, term, value == filling)
        # A mark has to be all that is moved: a padding's value would become part of it.
        if term.has(Trait.MOVES) and term.op != "nn.pad" and term.described():
            data = term.args if term.has(Trait.JOIN) else term.args[:1]
            return _moved(term, data, [of(arg) for arg in data])
        return None if term.op.startswith("#") or not term.args else _arising(term, value)

    def _scaled(self, term: Term, value: float, reach: int) -> Term | None:
        """An infinity times a factor that is broadcast over it, such as a temperature."""
        x, factor = term.args
        if term.op == "multiply" and (x.size or 0) < (factor.size or 0):
            x, factor = factor, x
        if not factor.size or factor.size == x.size:
            return None
        same, opposite = self.of(x, value, reach), self.of(x, -value, reach)
        return _either(
            same and same * _where(_op.greater, factor, 0),
            opposite and opposite * _where(_op.less, factor, 0),
        )

    def _of_product(self, term: Term, value: float, reach: int) -> Term | None:
        """That of its addend, and the rows in which its first factor has a NaN."""
        a, b, *addend = term.args
        is_gemm, added, rows = term.op == "ascend.gemm", None, None
        if addend and (beta := term.attrs["beta"]):
            added = self.of(addend[0], math.copysign(1, beta) * value, reach)
        is_upright = min(a.ndim, b.ndim) >= 2 and not (is_gemm and term.attrs["transA"])
        if math.isnan(value) and is_upright and (mark := self.of(a, value, reach)):
            rows = _along(_op.max, mark, a, [a.ndim - 1])
        return _either(added, rows)


def _along(reduce: Callable[..., relax.Expr], mark: Term, term: Term, axes: list[int]) -> Term:
    """The lines along `axes` of `term` that are marked anywhere (max) or everywhere (min)."""
    if mark.ndim < term.ndim:
        mark = call(_op.reshape, mark, (1,) * (term.ndim - mark.ndim) + mark.shape)
    return call(reduce, mark, axes, keepdims=True)


def _with_hidden(mark: Term, hiding: Term, is_marked: bool) -> Term:
    """Padding counts as the value that it is given: for a softmax, minus infinity."""
    axis = hiding.attrs["axis"] % hiding.ndim - hiding.ndim
    if mark.ndim < -axis or mark.shape[axis] != hiding.shape[axis]:
        mark = _spread(mark, hiding)
    return call(get_op("FillPadding"), mark, hiding.args[1], axis=axis, value=float(is_marked))


def _moved(move: Term, data: list[Term], marks: list[Term | None]) -> Term | None:
    if not any(marks):
        return None
    whole = (_spread(mark or const(0, x.dtype), x) for mark, x in zip(marks, data, strict=True))
    moved = move.rebuilt(*whole, *move.args[len(data) :])
    moved.source = None  # it stands for the test, and belongs in its place
    return moved
