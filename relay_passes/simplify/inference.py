"""Operators that differ between training and inference, as inference computes them."""

import numpy as np
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import ITEM, Term, call, const, peak
from relay_passes.rewrite.patterns import op
from relay_passes.rewrite.rules import Declined, Match, rule
from relay_passes.simplify.rounding import exact, headroom, limits


@rule(op(ITEM, drop := op("nn.dropout")), shares=True)
def dropout(match: Match) -> Term:
    """dropout(x)  →  x, and a mask of ones"""
    data = match[drop].args[0]
    return call(relax.op.ones_like, data) if match.root.value.index else data


@rule(op(ITEM, norm := op("nn.batch_norm")), shares=True)
def batch_norm(match: Match) -> Term:
    """batch_norm(x, gamma, beta, mean, variance)  →  x * scale + shift"""
    attrs, (data, *statistics) = match[norm].attrs, match[norm].args
    if attrs.training:
        raise Declined("it is in training mode")
    if match.root.value.index:
        return statistics[1 + match.root.value.index]
    if data.ndim < 0 or not data.dtype:
        raise Declined("the rank or the dtype of its input is unknown")
    trailing = data.ndim - 1 - attrs.axis % data.ndim
    if all(term.is_constant for term in statistics):
        return _with_constants(match, trailing)

    def spread(term: Term) -> Term:
        return call(relax.op.expand_dims, term, list(range(1, trailing + 1))) if trailing else term

    gamma, beta, mean, variance = statistics
    dtype = numpy_dtype(data.dtype)
    scale = const(1, dtype) / call(relax.op.sqrt, variance + const(attrs.epsilon, dtype))
    scale = scale * gamma if attrs.scale else scale
    shift = call(relax.op.negative, mean) * scale
    return data * spread(scale) + spread(shift + beta if attrs.center else shift)


def _with_constants(match: Match, trailing: int) -> Term:
    attrs, (data, *statistics) = match[norm].attrs, match[norm].args
    gamma, beta, mean, variance = (exact(t).reshape(-1, *[1] * trailing) for t in statistics)
    scale = (gamma if attrs.scale else 1) / np.sqrt(variance + attrs.epsilon)
    beta = beta if attrs.center else np.zeros_like(beta)
    dtype, stored = numpy_dtype(data.dtype), match.stored(data.dtype)
    if np.isfinite(scale).all() and peak(scale) > limits(data.dtype)[2]:
        raise Declined(f"its scale would overflow {data.dtype}")
    if peak(mean * scale) <= headroom(stored):
        return data * const(scale, dtype) + const(beta - mean * scale, dtype)
    # The mean is large beside the deviation: it has to go before the product is rounded.
    return (data - const(mean, dtype)) * const(scale, dtype) + const(beta, dtype)


RULES = (dropout, batch_norm)
