"""Softmax and its logarithm, decomposed with the maximum taken off first."""

from tvm import relax

from op_strategies.prototype import get_op
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, divide, op, subtract
from relay_passes.rewrite.rules import Match, rule


def _axis(reduction: Term) -> int | None:
    """Of a reduction that keeps the rank and has one axis."""
    axes = reduction.attrs.axis
    if not reduction.attrs.keepdims or axes is None or len(axes) != 1:
        return None
    return int(axes[0]) % reduction.ndim


x = anything()
peak = op("max", x)
shifted = subtract(x, peak)
total = op("sum", op("exp", shifted))


def _common_axis(match: Match) -> int | None:
    return axis if (axis := _axis(match[peak])) == _axis(match[total]) else None


@rule(divide(op("exp", shifted), total))
def softmax(match: Match) -> Term | None:
    """exp(x - max x) / sum(exp(x - max x))  →  softmax(x)"""
    axis = _common_axis(match)
    return None if axis is None else call(relax.op.nn.softmax, match[x], axis=axis)


@rule(subtract(shifted, op("log", total)))
def log_softmax(match: Match) -> Term | None:
    """x - max x - log(sum(exp(x - max x)))  →  log_softmax(x)"""
    axis = _common_axis(match)
    make = get_op("DoubleLogSoftmax") if match.root.dtype == "float64" else relax.op.nn.log_softmax
    return None if axis is None else call(make, match[x], axis=axis)


RULES = (softmax, log_softmax)
