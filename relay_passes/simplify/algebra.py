"""Cheaper ways to write the same."""

from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import Term, call, const
from relay_passes.rewrite.patterns import add, anything, constant, divide, number, op, scalar
from relay_passes.rewrite.rules import Declined, Match, rule
from relay_passes.simplify.mul_add import check_not_rounded

x, c = anything(), constant()


@rule(divide(c, op("sqrt", x)))
def over_root(match: Match) -> Term:
    """c / sqrt(x)  →  c * rsqrt(x)"""
    check_not_rounded(match.root)
    if (abs(match[c].array) < 1).any():
        raise Declined("on a chip that saturates, the quotient at zero would shrink")
    return match[c] * call(relax.op.rsqrt, match[x])


@rule(add(x, x))
def doubled(match: Match) -> Term | None:
    """x + x  →  x * 2"""
    dtype = match.root.dtype
    return match[x] * const(2, numpy_dtype(dtype)) if dtype not in ("", "bool") else None


@rule(
    op(
        "relay.argmax relay.argmin relay.argsort",
        op("relay.qnn.dequantize", x, step := scalar(), scalar()),
    ),
    shares=True,
)
def order_of_quantized(match: Match) -> Term | None:
    """argmax(dequantize(x))  →  argmax(x)"""
    return match.root.rebuilt(match[x]) if (number(match[step]) or 0) > 0 else None


RULES = (over_root, doubled, order_of_quantized)
