"""What operators do to the values that pass through them, and walks along such operators."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from relay_passes.ir.terms import ITEM, Term
from relay_passes.simplify.layout import VIEWS
from relay_passes.simplify.rounding import limits

SPACING, SMALLEST, LARGEST = limits("float16")
TINY = SMALLEST / SPACING / 4  # below this, float16 keeps fewer than eight bits of a value
MASK = 1e8  # a constant beyond this only serves to push values out of a softmax

# These only move or pick values, so any dtype suits them.
MOVES = {
    *VIEWS.split(),
    *("broadcast_to", "concat", "flip", "permute_dims", "repeat", "split", "stack"),
    *("strided_slice", "nn.pad", "take", "tile", "tril", "triu", "ascend.gather", ITEM),
}
ROUNDINGS = {"floor", "ceil", "round", "trunc", "mod", "floor_mod", "floor_divide"}
ARITHMETIC = {
    *("add", "subtract", "multiply", "divide", "negative", "abs", "maximum", "minimum", "clip"),
    *(*ROUNDINGS, "nn.relu", "where", "astype"),
}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_FOLDS = {
    *("sum", "mean", "max", "min"),
    *(f"nn.{kind}avg_pool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3)),
    *("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", "ascend.resize"),
}
_INDEXING = {f"ascend.{kind}_{by}" for kind in ("gather", "scatter") for by in ("elements", "nd")}
# The result of each is as large, and as finely resolved, as its operands make it.
_PLAIN = MOVES | ARITHMETIC | _FOLDS | _INDEXING


def is_plain(term: Term) -> bool:
    """Whether it is float32 arithmetic, a sum or a move: little work beside a layer's."""
    return term.op in _PLAIN and (term if term.dtype else term.args[0]).dtype == "float32"


def is_layer(term: Term) -> bool:
    """Whether it is a product for the cube, or a norm."""
    return term.op.startswith("nn.conv") or term.op.endswith(("matmul", "gemm", "_norm"))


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
    while term.op in MOVES and term.op not in ("concat", "stack"):
        term = term.args[0]
    return term
