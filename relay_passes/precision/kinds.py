"""The limits of float16, and walks along the operators that keep the size of values."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from op_strategies.prototype import Trait
from relay_passes.ir.terms import Term
from relay_passes.simplify.rounding import limits

SPACING, SMALLEST, LARGEST = limits("float16")
TINY = SMALLEST / SPACING / 4  # below this, float16 keeps fewer than eight bits of a value
MASK = 1e8  # a constant beyond this only serves to push values out of a softmax

# The result of each is as large, and as finely resolved, as its operands make it.
_PLAIN = Trait.MOVES | Trait.ARITHMETIC | Trait.MIXES


def is_plain(term: Term) -> bool:
    """Whether it is float32 arithmetic, a sum or a move: little work beside a layer's."""
    return term.has(_PLAIN) and (term if term.dtype else term.args[0]).dtype == "float32"


def finite_constants(term: Term) -> Iterator[np.ndarray]:
    """The finite values of each constant float32 operand."""
    for arg in term.args:
        if arg.is_constant and arg.dtype == "float32":
            yield arg.array[np.isfinite(arg.array)]


def upstream(terms: Iterable[Term], follows: Callable[[Term], bool] = is_plain) -> Iterator[Term]:
    """The terms, and all that they read through terms which `follows` accepts."""
    pending = list(terms)
    seen = set(pending)
    while pending:
        yield (term := pending.pop())
        fresh = [arg for arg in dict.fromkeys(term.args) if arg not in seen and follows(arg)]
        seen.update(fresh)
        pending += fresh


def unmoved(term: Term) -> Term:
    """The term whose values this one only rearranges."""
    while term.has(Trait.MOVES) and not term.has(Trait.JOIN):
        term = term.args[0]
    return term
