"""Attention as exporters decompose it, as one operator."""

import math

from tvm import relax
from tvm.ir.transform import Pass

from op_strategies.kernels.attention.coupled_tiling import repays
from op_strategies.kernels.attention.problem import Guard
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Workload, get_op, select_implementation
from relay_passes.fuse.attention_masks import narrowed
from relay_passes.fuse.attention_operands import (
    RULES,
    Product,
    heads_of,
    in_four_axes,
    reshaped,
)
from relay_passes.fuse.gemm import PRODUCTS
from relay_passes.ir.terms import Term, call, const
from relay_passes.rewrite.patterns import Pattern, anything, number, op, scalar
from relay_passes.rewrite.rules import Declined, Match, Rule, check_private, rule, rule_pass
from relay_passes.simplify.rounding import limits

_MASKING = -1e4  # at or below this, a constant that replaces a score is a mask
_ABSORBING = -1e20  # and at or below this, adding a score to it changes nothing
_MAX_MASKS = 3
_FILL, _HIDE = "ascend.fill_padding", "ascend.hide_padding"


def _selected(select: Term, at: int, masks: list[Term], is_last: bool) -> Term:
    """where(keep, scores + masks, very low)  →  scores + where(keep, masks, very low)"""
    dtype, fill = select.dtype, number(select.args[3 - at])
    assert fill is not None
    lowest = -limits(dtype)[2]
    if fill > max(_ABSORBING, lowest):
        # A score would show through the fill where all of a row is masked. Alone, a lower fill
        # gives the same weights; beside another mask, its size matters.
        if masks or not is_last:
            raise Declined("the value that replaces masked scores is too small to absorb them")
        fill = lowest
    choices = sum(masks[1:], masks[0]) if masks else const(0, dtype), const(fill, dtype)
    return call(relax.op.where, select.args[0], *(choices if at == 1 else choices[::-1]))


def _is_fill(term: Term) -> bool:
    return (fill := number(term)) is not None and fill <= _MASKING


def _scores(term: Term, depth: int = 0) -> tuple[Product, list[Term], list[Term]] | None:
    """The product under a softmax, the masks to add to it, and the terms on the way."""
    if (product := Product.of(term)) is not None:
        return product, [product.addend] if product.addend else [], [term]
    if term.op == "where":
        places = [at for at in (1, 2) if _is_fill(term.args[3 - at])]
    else:
        places = [0, 1] if term.op == "add" else []
    for at in places if depth < _MAX_MASKS else ():
        if term.args[at].shape == term.shape and (found := _scores(term.args[at], depth + 1)):
            product, masks, chain = found
            if term.op == "where":
                return product, [_selected(term, at, masks, depth == 0)], [*chain, term]
            return product, [*masks, term.args[1 - at]], [*chain, term]
    return None


def _ends_with(product: Product, hiding: Term) -> bool:
    """Whether both factors have zeros for the keys that are padding. The kernel skips those."""
    axes = (-1, -1 if product.transposed else -2)
    return all(
        x.op == _FILL
        and x.args[1] is hiding.args[1]
        and (x.attrs["axis"] % x.ndim - x.ndim, x.attrs["value"]) == (axis, 0)
        for x, axis in zip((product.a, product.b), axes, strict=True)
    )


scores, values = anything(), anything()
weights = op("nn.softmax", scores)
row_peak = op("max", bias := anything())
is_nan, is_masked = op("isnan", weights), op("equal", row_peak, scalar(-math.inf))
is_never = Pattern(where=lambda term: term.is_constant and not term.array.any())
is_empty = anything()  # what `TraceInfinities` makes of those tests


def _guard(match: Match, masks: list[Term]) -> Guard:
    """Which rows of the weights the model replaces by zeros."""
    if is_masked not in match:
        return Guard.NAN if is_nan in match else Guard.NONE
    peak, tested = match[row_peak], match[bias]
    if tested.op == _FILL and tested.attrs["value"] == -math.inf:  # padding counts as masked
        tested = tested.args[0]
    if masks != [tested] or peak.shape != (*tested.shape[:-1], 1):
        raise Declined("the rows that it sets to zero are not those that the mask hides")
    return Guard.MASKED


def _kept_rows(is_zero: Term, dtype: str) -> Term:
    """where(is_zero, 0, weights) @ v  →  (weights @ v) * this, if the chip has no infinity"""
    rows = narrowed(is_zero)
    if rows.shape[-1:] not in ((), (1,)):
        raise Declined("the weights that it sets to zero are not whole rows")
    return call(relax.op.astype, call(relax.op.logical_not, rows), dtype)


def fuse_attention(soc: Soc) -> Rule:
    tests = is_nan | is_never | (is_empty if soc.saturates else is_masked)
    guarded = op("where", tests, scalar(0), weights)
    filled = op(_FILL, weights | guarded, anything())

    # A mask serves every layer, and so does the test for its empty rows.
    @rule(op(PRODUCTS, weights | guarded | filled, values), shares=True)
    def attention(match: Match) -> Term | None:
        """softmax(q @ transpose(k) * scale + mask) @ v  →  FlashAttention(q, k, v, mask)"""
        root, softmax = match.root, match[weights]
        last = Product.of(root)
        if not root.size or root.dtype not in FLOATS or not 2 <= root.ndim <= 4:
            return None
        if (
            last is None
            or last.addend
            or last.alpha != 1
            or softmax.attrs.axis % root.ndim + 1 != root.ndim
        ):
            return None
        hiding, value = match[scores], last.b
        is_padded = hiding.op == _HIDE
        if is_padded != (filled in match) or (is_padded and not _ends_with(last, hiding)):
            return None
        if not softmax.size or (found := _scores(hiding.args[0] if is_padded else hiding)) is None:
            return None
        (first, masks, chain), parts = found, (weights, is_nan, guarded, filled)
        inner = [*chain, *(match[part] for part in parts if part in match)]
        if is_padded:
            inner, value = [*inner, hiding], value.args[0]
        check_private(inner, [*inner, root])
        if root.args[0].shape != softmax.shape or last.b in inner:
            return None
        if any(
            term.shape[:-2] != root.shape[:-2] or term.ndim < 2
            for term in (first.a, first.b, last.b)
        ):
            raise Declined("the queries, keys and values differ in their batches or heads")
        mask = sum(masks[1:], masks[0]) if masks else None
        if mask is not None:
            if not mask.size or mask.shape[-1:] != softmax.shape[-1:]:
                raise Declined("the mask is not one for each key")
            if (narrow := narrowed(mask)).shape[-1:] == softmax.shape[-1:]:
                mask = narrow
            mask = reshaped(mask, *in_four_axes(mask.shape))
        operands = (
            heads_of(first.a),
            heads_of(first.b, not first.transposed),
            heads_of(value, last.transposed),
        )
        sizes = (first.a.shape[-1], first.a.shape[-1], root.shape[-1])
        attrs = {"heads": in_four_axes(root.shape)[1], "sizes": sizes, "scale": first.alpha}
        attrs["guard"] = (Guard.NONE if soc.saturates else _guard(match, masks)).value
        attrs["keys"] = hiding.attrs["size"] if is_padded else -1
        fused = call(get_op("FlashAttention"), *operands, mask, **attrs)
        described = fused.described()
        assert described is not None
        workload = Workload.of(described[0], soc)
        if isinstance(reason := select_implementation(workload), str):
            raise Declined(reason)
        if not (soc.split_cores or is_padded) and not repays(workload):
            raise Declined("two products and a softmax are faster")
        result = reshaped(fused, *root.shape)
        return result * _kept_rows(match[is_empty], root.dtype) if is_empty in match else result

    return attention


def FuseAttention(soc: Soc) -> Pass:
    """For a chip, since only what its fused kernel can take is worth the rewrite."""
    return rule_pass("FuseAttention", 2, (fuse_attention(soc), *RULES))
