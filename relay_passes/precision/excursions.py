"""Arithmetic that leaves the range of float16 on the way to a result within it.

The data is unknown, so an activation or an input is taken to reach 4,096, as a pixel's place does.
From there each value gets the sizes that it may take: an area or a square can be too large, and a
floor of 1e-10 or a probability too small. The excursion ends where a quotient, a root, a logarithm
or a comparison brings that back. A value that a layer reads has to fit float16 anyway, so no
excursion passes through it; that keeps them short, and off a network's backbone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from op_strategies.prototype import Trait
from relay_passes.ir.terms import Term
from relay_passes.precision.kinds import LARGEST, MASK, TINY, is_plain, unmoved, upstream
from relay_passes.rewrite.patterns import number
from relay_passes.simplify.rounding import is_integer

_EXPONENTS = {"square": 2, "sqrt": 0.5, "rsqrt": -0.5}


class _Sizes(NamedTuple):
    """The smallest size that matters and the largest, as powers of two."""

    low: float = 0
    high: float = 12

    @property
    def vanishes(self) -> bool:
        return self.low < math.log2(TINY)

    @property
    def overflows(self) -> bool:
        return self.high > math.log2(LARGEST)


_USUAL = _Sizes()


def excursions(terms: Sequence[Term]) -> list[Term]:
    """The calls on an excursion, among `terms` in program order."""
    known: dict[Term, _Sizes] = {}
    ends = []
    for term in terms:
        operands = [known.get(arg) or _of_constant(arg) for arg in term.args]
        sizes = _derived(term, operands)
        if _ends_excursion(term, operands, sizes):
            ends.append(term)
        known[term] = _USUAL if any(r.has(Trait.LAYER) for r in term.readers) else sizes
    outside = {term for term, sizes in known.items() if sizes.vanishes or sizes.overflows}
    return list(upstream(ends, outside.__contains__))


def _of_constant(term: Term) -> _Sizes:
    """Masks, and the bounds that stand for "none", say nothing about the data."""
    if term.is_constant and term.dtype == "float32":
        size = term.peak
    elif isinstance(bound := getattr(term.expr, "value", None), float):  # of a clip
        size = abs(bound)
    else:
        return _USUAL
    return _Sizes(math.log2(size), math.log2(size)) if 0 < size < MASK else _Sizes(0, 0)


def _derived(term: Term, operands: Sequence[_Sizes]) -> _Sizes:
    if term.dtype != "float32" and not is_plain(term):
        return _USUAL
    if term.has(Trait.VANISHES):
        return _Sizes(-math.inf, operands[0].high if term.op == "nn.softplus" else 0)
    if term.has(Trait.BOUNDED):
        return _Sizes(0, 0)
    if term.op == "astype":
        source = term.args[0].dtype
        bits = np.iinfo(source).bits if is_integer(source) else 0 if source == "bool" else 12
        return _Sizes(0, min(bits, 32))
    if (exponent := _exponent(term)) is not None:
        low, high = operands[term.op == "divide"]
        if exponent >= 0:
            return _Sizes(exponent and low * exponent, high * exponent)
        return _Sizes(high * exponent, max(low * exponent, _USUAL.high))
    if term.op in ("multiply", "divide"):
        return _of_product(term, *operands)
    if not is_plain(term):
        return _USUAL
    floats = [s for arg, s in zip(term.args, operands, strict=True) if not is_integer(arg.dtype)]
    floats = floats or [_USUAL]
    low, high = min(s.low for s in floats), max(s.high for s in floats)
    if term.op == "sum" and not _is_mean(term):
        high += math.log2(_terms_in(term))
    return _Sizes(low, high)


def _of_product(term: Term, first: _Sizes, second: _Sizes) -> _Sizes:
    if _is_scaling(term):
        x, factor = (second, first) if term.args[0].is_constant else (first, second)
        shift = factor.high if term.op == "multiply" else -factor.high
        return x if any(map(_is_mean, term.args)) else _Sizes(x.low + shift, x.high + shift)
    if any(map(_is_inverse, term.args)):
        return _USUAL
    # A floor still matters in a product, unlike the zero of a gate.
    factors = [first] if term.op == "divide" else [first, second]
    low = min(0, *(each.low if math.isfinite(each.low) else 0 for each in factors))
    return _Sizes(low, _USUAL.high if term.op == "divide" else first.high + second.high)


def _ends_excursion(term: Term, operands: Sequence[_Sizes], own: _Sizes) -> bool:
    is_power = _exponent(term) is not None
    for position, (arg, sizes) in enumerate(zip(term.args, operands, strict=True)):
        if arg.is_constant or not (sizes.overflows or sizes.vanishes):
            continue
        divides = (
            _is_inverse(arg) if term.op == "multiply" else (term.op, position) == ("divide", 1)
        )
        if term.op == "log" or divides or (is_power and not (own.overflows or own.vanishes)):
            return True
        is_shrunk = term.op in ("multiply", "divide") and not own.overflows
        is_root = is_power and own.high < sizes.high
        if sizes.overflows and (is_shrunk or is_root or term.has(Trait.RANKS)):
            return True
    return False


def _terms_in(reduction: Term) -> int:
    """How many elements meet in each of its results."""
    return max((reduction.args[0].size or 1 << 16) // (reduction.size or 1), 1)


def _is_mean(term: Term) -> bool:
    """A sum that is only scaled: its kernel does that before it rounds."""
    return term.op == "sum" and len(term.readers) == 1 and all(map(_is_scaling, term.readers))


def _is_scaling(term: Term) -> bool:
    constants = term.args if term.op == "multiply" else term.args[1:] if term.op == "divide" else ()
    return any(arg.is_constant for arg in constants)


def _exponent(term: Term) -> float | None:
    """The power of one operand that the term is, if any."""
    if term.op == "power" and not term.args[0].is_constant:
        return 2 if (exponent := number(term.args[1])) is None else exponent
    if term.op == "divide" and term.args[0].is_constant:
        return -1
    return _terms_in(term) if term.op == "prod" else _EXPONENTS.get(term.op)


def _is_inverse(term: Term) -> bool:
    return (_exponent(unmoved(term)) or 0) < 0
