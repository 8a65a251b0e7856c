"""Lets fused attention read and write its heads where they lie, with no copies around it."""

import functools
import math
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.prototype import Trait, get_op
from relay_passes.ir.terms import ITEM, Term, call, const
from relay_passes.rewrite.patterns import anything, having, op
from relay_passes.rewrite.rules import Match, check_private, rule
from relay_passes.simplify.layout import permutation

_FUSED = "ascend.flash_attention"
_HEADS_SECOND = [0, 2, 1, 3]
# PyTorch's MultiheadAttention works on (rows, batch, heads, size), whatever its `batch_first`.
_FROM_ROWS_FIRST, _TO_ROWS_FIRST = [1, 2, 0, 3], [2, 0, 1, 3]
_SWAP = [1, 0, 2]


@dataclass(frozen=True)
class Product:
    a: Term
    b: Term
    addend: Term | None = None
    alpha: float = 1.0
    transposed: bool = False  # b

    @staticmethod
    def of(term: Term) -> "Product | None":
        if term.op == "matmul":
            return Product(term.args[0], term.args[1])
        if term.op != "ascend.gemm" or term.attrs["transA"] or term.attrs["beta"] != 1:
            return None
        a, b, *addend = term.args
        return Product(a, b, next(iter(addend), None), term.attrs["alpha"], term.attrs["transB"])


def reshaped(term: Term, *shape: Any) -> Term:
    while term.has(Trait.RESHAPE) and term.shape != shape:
        term = term.args[0]
    return term if term.shape == shape else call(relax.op.reshape, term, shape)


def in_four_axes(shape: tuple[Any, ...]) -> tuple[Any, ...]:
    return (1,) * (4 - len(shape)) + shape


def _untransposed(term: Term, transposed: bool) -> tuple[Term, list[int]]:
    """What an operand is a transpose of, and the order of its axes that has the rows whole."""
    rank = term.ndim
    axes = [*range(rank - 2), rank - 1, rank - 2] if transposed else list(range(rank))
    while (term := _split_first(term)).op == "permute_dims":
        inner = permutation(term)
        term, axes = term.args[0], [inner[axis] for axis in axes]
    return term, axes


def _split_first(term: Term) -> Term:
    """reshape(transpose(x), (batch, heads, m, n))  →  transpose(reshape(x))"""
    if not term.has(Trait.RESHAPE) or term.ndim != 4:
        return term
    inner = term.args[0]
    if inner.op != "permute_dims" or inner.ndim != 3 or inner.shape[1:] != term.shape[2:]:
        return term
    source, order = _untransposed(inner, False)
    at = order[0]
    split = reshaped(source, *source.shape[:at], *term.shape[:2], *source.shape[at + 1 :])
    return call(relax.op.permute_dims, split, [at, at + 1, *(n + (n > at) for n in order[1:])])


def _swapped(term: Term) -> Term:
    return call(relax.op.permute_dims, term, _SWAP)


def _is_swap(term: Term) -> bool:
    return term.op == "permute_dims" and bool(term.size) and permutation(term) == _SWAP


def heads_of(term: Term, transposed: bool = False) -> Term:
    """An operand with its rows whole, without the transposes that the kernel has no need of."""
    term, axes = _untransposed(term, transposed)
    if axes in (_HEADS_SECOND, _SWAP, _FROM_ROWS_FIRST):
        *outer, heads, size = in_four_axes(term.shape)
        merged = reshaped(term, *outer, heads * size)
        return _swapped(merged) if axes == _FROM_ROWS_FIRST else merged
    if axes != sorted(axes):
        term = call(relax.op.permute_dims, term, axes)
    return reshaped(term, *in_four_axes(term.shape))


def _unrepeated(heads: Term) -> tuple[Term, int]:
    """reshape(expand((b, h, 1, rows, size), n), (b, h * n, rows, size))  →  its input, and n"""
    spread = heads.args[0] if heads.has(Trait.RESHAPE) and heads.ndim == 4 else heads
    if spread.op != "broadcast_to" or spread.ndim != 5 or spread is heads:
        return heads, 1
    sizes: tuple[Any, ...] = spread.shape
    batch, count, group, *matrix = sizes
    source = spread.args[0]
    if (source.shape, heads.shape) != ((batch, count, 1, *matrix), (batch, count * group, *matrix)):
        return heads, 1
    return heads_of(reshaped(source, batch, count, *matrix)), group


@rule(op(_FUSED))
def share_heads(match: Match) -> Term | None:
    """FlashAttention(q, repeat(k, n), repeat(v, n))  →  FlashAttention(q, k, v, group=n)"""
    fused = match.root
    (key, group), (value, other) = map(_unrepeated, fused.args[1:3])
    if group != other or group == 1:
        return None
    operands = [fused.args[0], key, value, *fused.args[3:]]
    return _changed(fused, operands, group=group * fused.attrs["group"])


def _changed(fused: Term, operands: list[Term], **attrs: Any) -> Term:
    return call(get_op("FlashAttention"), *operands, **{**dict(fused.attrs.items()), **attrs})


by_head = op(_FUSED, where=lambda term: term.ndim == 4)


def _merges_heads(term: Term) -> bool:
    return permutation(term) == _HEADS_SECOND


@rule(op("permute_dims", by_head, where=_merges_heads))
def merge_heads(match: Match) -> Term:
    """transpose(FlashAttention(…), (0, 2, 1, 3))  →  FlashAttention(…, merge_heads=True)"""
    fused = match[by_head]
    return reshaped(_changed(fused, fused.args, merge_heads=True), *match.root.shape)


@rule(op("permute_dims", op("multiply", by_head, kept := anything()), where=_merges_heads))
def merge_kept_heads(match: Match) -> Term | None:
    """transpose(FlashAttention(…) * kept)  →  transpose(FlashAttention(…)) * kept"""
    batch, heads, rows, size = in_four_axes(match[kept].shape)
    if heads != 1:
        return None
    merged = call(relax.op.permute_dims, match[by_head], _HEADS_SECOND)
    return merged * reshaped(match[kept], batch, rows, 1, size)


@rule(op("permute_dims", having(Trait.RESHAPE, by_head), where=_is_swap))
def merge_heads_of_one_batch(match: Match) -> Term | None:
    """transpose(FlashAttention(…)[0], (1, 0, 2))  →  FlashAttention(…, merge_heads=True)[0]"""
    fused = match[by_head]
    if fused.shape != in_four_axes(match.root.args[0].shape):
        return None
    return reshaped(_changed(fused, fused.args, merge_heads=True), *match.root.shape)


def _puts_rows_first(term: Term) -> bool:
    return permutation(term) == _TO_ROWS_FIRST


@rule(op("permute_dims", by_head | op("multiply", by_head, kept), where=_puts_rows_first))
def merge_heads_rows_first(match: Match) -> Term | None:
    """transpose(y, (2, 0, 1, 3))  →  transpose(y with its heads merged, (1, 0, 2))"""
    if kept in match and in_four_axes(match[kept].shape)[1] != 1:
        return None
    rows, batch, heads, size = in_four_axes(match.root.shape)
    merged = call(relax.op.permute_dims, match.root.args[0], _HEADS_SECOND)
    return reshaped(_swapped(reshaped(merged, batch, rows, heads * size)), *match.root.shape)


def _reshapes(term: Term) -> list[Term]:
    """The term, and all that it is a reshape of."""
    chain = [term]
    while chain[-1].has(Trait.RESHAPE):
        chain.append(chain[-1].args[0])
    return chain


@rule(op("permute_dims", where=_is_swap))
def swap_and_back(match: Match) -> Term | None:
    """transpose(transpose(x, (1, 0, 2)) @ w + b, (1, 0, 2))  →  x @ w + b"""
    root = match.root
    after = _reshapes(root.args[0])
    if (product := Product.of(after[-1])) is None or product.b.ndim != 2:
        return None
    swap, bias = _reshapes(product.a)[-1], product.addend
    if not _is_swap(swap) or swap.shape != (*after[0].shape[:2], product.a.shape[-1]):
        return None
    if bias is not None and not (bias.ndim <= 3 and {*bias.shape[:-1]} <= {1}):
        return None
    check_private(after, [*after, root])
    return after[-1].rebuilt(swap.args[0], *after[-1].args[1:])


def _as_view(term: Term) -> tuple[Term, Callable[[np.ndarray], np.ndarray]] | None:
    """The tensor that `term` only rearranges or picks from, and the same step for NumPy."""
    taking = term.args[0] if term.op == ITEM else term
    if (described := taking.described()) is None or not taking.args or not taking.args[0].size:
        return None
    node, source, shape = described[0], taking.args[0], typing.cast(tuple[int, ...], term.shape)
    if term.has(Trait.RESHAPE):
        return source, lambda array: array.reshape(shape)
    if (evaluate := node.op.evaluate) and node.op.type in ("Transpose", "Slice"):
        return source, lambda array: np.asarray(evaluate(node, [array]))
    if node.op.type == "Split" and term.op == ITEM:
        axis = node.attrs["axis"] % source.ndim
        start = sum(desc.shape[axis] for desc in node.outputs[: term.value.index])
    elif node.op.type == "Gather" and term.args[1].is_constant and term.args[1].size == 1:
        axis, start = node.attrs["axis"] % source.ndim, term.args[1].array.item()
    else:
        return None
    count = math.prod(shape) * (source.shape[axis] or 0) // (source.size or 1)
    part = (*[slice(None)] * axis, slice(start, start + count or None))
    return source, lambda array: array[part].reshape(shape) if array[part].size else array.copy()


def _columns_of(term: Term) -> tuple[Term, int] | None:
    """The tensor of which an operand's heads are a run of whole columns, and the first of them.

    The steps from there are tried on an array that is never touched, for the strides they leave.
    """
    sizes: tuple[Any, ...] = term.shape
    batch, rows, size = sizes[0], *sizes[-2:]
    found, source, steps = None, term, []
    while (view := _as_view(source)) is not None:
        source, step = view
        steps.append(step)
        width, rest = divmod(source.size or 0, batch * rows)
        if rest or source.size == term.size:
            continue
        whole = np.empty(source.size or 0, np.uint8)
        part = whole.reshape(typing.cast(tuple[int, ...], source.shape))
        part = functools.reduce(lambda array, step: step(array), reversed(steps), part)
        start = part.ctypes.data - whole.ctypes.data
        wanted = (rows * width, *[size] * (term.ndim - 3), width, 1)
        strides = zip(part.strides, wanted, sizes, strict=False)
        in_a_row = 0 <= start <= width - part.size // (batch * rows)
        if in_a_row and all(have == want or count == 1 for have, want, count in strides):
            found = reshaped(source, batch, rows, width), start
    return found


@rule(op(_FUSED))
def read_in_place(match: Match) -> Term | None:
    """FlashAttention(*split(x))  →  FlashAttention(x, x, x, starts=…)"""
    fused = match.root
    swapped = functools.cache(_swapped)

    def columns(term: Term) -> tuple[Term, int] | None:
        if (place := _columns_of(term)) or not _is_swap(term):
            return place
        place = _columns_of(term.args[0])
        return place and (swapped(place[0]), place[1])

    found = [columns(term) for term in fused.args[:3]]
    if not any(found):
        return None
    places = [place or (term, 0) for place, term in zip(found, fused.args, strict=False)]
    starts = [old + new for old, (_, new) in zip(fused.attrs["starts"], places, strict=True)]
    result = _changed(fused, [*(term for term, _ in places), *fused.args[3:]], starts=starts)
    result.source = fused
    return result


def _projection(term: Term, reader: Term) -> Product | None:
    """x @ w + b with constant w and b, if only `reader` reads it."""
    product = Product.of(term) if term.ndim == 3 and set(term.readers) == {reader} else None
    if product is None or product.alpha != 1 or not product.b.is_constant or product.b.ndim != 2:
        return None
    bias = product.addend
    if bias is not None and not (bias.is_constant and bias.size == bias.shape[-1] == term.shape[2]):
        return None
    matrix = product.b.array.T if product.transposed else product.b.array
    return replace(product, b=const(matrix) if product.transposed else product.b, transposed=False)


@rule(op(_FUSED))
def merge_projections(match: Match) -> Term | None:
    """FlashAttention(x @ wq, x @ wk, x @ wv)  →  y = x @ [wq wk wv]; FlashAttention(y, y, y)"""
    fused = match.root
    operands, starts = list(fused.args), list(fused.attrs["starts"])
    found = {at: p for at in range(3) if (p := _projection(operands[at], fused))}
    merged = {at: p for at, p in found.items() if 1 in found and p.a is found[1].a}
    if len(merged) < 2 or len({operands[at] for at in merged}) < len(merged):
        return None
    matrices = [product.b.array for product in merged.values()]
    biases = [
        p.addend.array.ravel() if p.addend else np.zeros(matrix.shape[1], matrix.dtype)
        for p, matrix in zip(merged.values(), matrices, strict=True)
    ]
    together = call(
        get_op("Gemm"), merged[1].a, const(np.hstack(matrices)), const(np.hstack(biases))
    )
    for position, at in enumerate(merged):
        operands[at] = together
        starts[at] += sum(matrix.shape[1] for matrix in matrices[:position])
    result = _changed(fused, operands, starts=starts)
    result.source = fused
    return result


RULES = (
    share_heads,
    merge_heads,
    merge_kept_heads,
    merge_heads_of_one_batch,
    merge_heads_rows_first,
    swap_and_back,
    read_in_place,
    merge_projections,
)
