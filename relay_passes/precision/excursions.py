"""Arithmetic that leaves the range of float16 on the way to a result within it.

An excursion begins at a value that can be far larger or smaller than its operands, such as an area
or a square. It ends where a quotient, a root, a logarithm or a comparison brings that back. A value
that a layer reads is an ordinary activation, which has to fit float16 anyway, so no excursion
passes through it; that keeps them short, and off a network's backbone.

An exponential begins none. It overflows float32 as well, so its argument is the model's to bound.
"""

from collections.abc import Callable, Sequence

import numpy as np

from relay_passes.driver.patterns import number
from relay_passes.driver.terms import Term
from relay_passes.precision.kinds import (
    COMPARISONS,
    LARGEST,
    MASK,
    MOVES,
    TINY,
    finite_constants,
    is_layer,
    is_plain,
    unmoved,
    upstream,
)
from relay_passes.simplify.rounding import is_integer, peak

_GROWTH = 256  # the root of float16's range: two such factors use all of it
_PROBABILITIES = {"sigmoid", "nn.softmax"}
_BOUNDED = {*_PROBABILITIES, "tanh", "erf", "sin", "cos", "sign"}
_POWERS = {"square", "power", "prod", "sqrt", "rsqrt"}
_RANKINGS = {*COMPARISONS, "argmax", "argmin", "topk", "ascend.top_k"}


def excursions(terms: Sequence[Term]) -> list[Term]:
    """The calls on an excursion. A probability vanishes in float16 long before its logarithm."""
    vanishing = _between(terms, lambda t: t.op in _PROBABILITIES, lambda t, _: t.op == "log")
    return _between(terms, _leaves_range, _returns) + vanishing


def _between(
    terms: Sequence[Term], begins: Callable[[Term], bool], ends: Callable[[Term, Term], bool]
) -> list[Term]:
    """`ends(term, operand)` is asked of each reader of a value on an excursion."""
    outside: set[Term] = set()
    last = []
    for term in terms:
        strained = [arg for arg in term.args if arg in outside]
        is_end = any(ends(term, arg) for arg in strained)
        if is_end:
            last.append(term)
        if is_end and not _is_divisor(term):
            continue
        carries = strained and (is_plain(term) or term.op in _POWERS)
        if (carries or (term.dtype == "float32" and begins(term))) and not any(
            map(is_layer, term.readers)
        ):
            outside.add(term)
    return list(upstream(last, outside.__contains__))


def _leaves_range(term: Term) -> bool:
    if term.op == "astype":
        return is_integer(term.args[0].dtype) and not term.args[0].dtype.endswith("int8")
    if term.op == "sum":
        return (term.args[0].size or _GROWTH) >= _GROWTH * (term.size or 1)
    if term.op == "power":
        return (exponent := number(term.args[1])) is None or abs(exponent) > 1
    if term.op == "multiply" and not any(arg.is_constant for arg in term.args):
        return not any(unmoved(arg).op in _BOUNDED for arg in term.args)
    if term.op in ("multiply", "divide") and _GROWTH <= _factor(term) < MASK:
        return True
    sizes = map(peak, finite_constants(term)) if is_plain(term) and term.op not in MOVES else ()
    return term.op in _POWERS - {"sqrt", "rsqrt"} or any(
        0 < size < TINY or LARGEST < size < MASK for size in sizes
    )


def _returns(term: Term, operand: Term) -> bool:
    if term.op == "multiply":
        return _is_inverse(operand) or _factor(term) <= 1 / _GROWTH
    if term.op == "divide":
        return not term.args[1].is_constant or _factor(term) <= 1 / _GROWTH
    return term.op == "log" or term.op in _RANKINGS or _is_divisor(term)


def _factor(scaling: Term) -> float:
    """The most by which a constant operand scales the other; 1 if there is none."""
    if scaling.op == "multiply":
        return max(map(peak, finite_constants(scaling)), default=1)
    divisor = scaling.args[1]
    return peak(1 / divisor.array.astype(np.float64)) if divisor.is_constant else 1


def _exponent(term: Term) -> float:
    """The power of its operand that the term is; 1 if it is none."""
    if term.op == "power":
        return number(term.args[1]) or 1
    if term.op == "divide" and term.args[0].is_constant:
        return -1
    return {"sqrt": 0.5, "rsqrt": -0.5}.get(term.op, 1)


def _is_inverse(term: Term) -> bool:
    return _exponent(unmoved(term)) < 0


def _is_divisor(term: Term) -> bool:
    """A root or a reciprocal may be the result, or may only be on its way to a quotient."""
    return _exponent(term) < 1
