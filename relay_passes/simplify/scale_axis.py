"""Moving a constant per-channel scale into the weights of a convolution or a matrix product."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from op_strategies.prototype import Trait
from relay_passes.ir.terms import Term, const
from relay_passes.rewrite.patterns import anything, constant
from relay_passes.rewrite.rules import Declined, Match, check_private, rule
from relay_passes.simplify import rounding
from relay_passes.simplify.mul_add import check_not_rounded, factor_of, scaled
from relay_passes.simplify.rounding import exact, is_float

_WEIGHTED = Trait.CONVOLUTION | Trait.MATMUL
_HOMOGENEOUS = Trait.POOL | Trait.RECTIFIER  # f(s * x) = s * f(x), at least for positive s
_SUMS = ("add", "subtract")
_REACH = 6  # operators between the scale and the weights


@dataclass(frozen=True)
class _Scale:
    values: np.ndarray  # a vector, with one element if all channels have the same
    axis: int | None  # counted from the end, as broadcasting does
    stored: str

    @property
    def broadcast(self) -> np.ndarray:
        return self.along(self.axis) if self.axis else self.values.reshape(())

    def along(self, axis: int) -> np.ndarray:
        return self.values.reshape(-1, *[1] * (-1 - axis))

    def check_axis(self, axis: int) -> None:
        if self.axis not in (None, axis):
            raise Declined("the scale does not run along the channels")


def _scale_of(match: Match) -> _Scale:
    factor = factor_of(match.root, match[s])
    rounding.check_finite(factor)
    axes = [axis - factor.ndim for axis, size in enumerate(factor.shape) if size != 1]
    if len(axes) > 1 or factor.ndim > match[x].ndim:
        raise Declined("the scale does not run along the channels")
    if axes and match[x].shape[axes[0]] != factor.size:
        raise Declined("the scale enlarges the result")
    return _Scale(factor.reshape(-1), axes[0] if axes else None, match.stored(match.root.dtype))


def _channel_axis(layout: str) -> int:
    if not layout.isupper():
        raise Declined(f"the layout {layout} splits an axis")
    return layout.index("C") - len(layout)


def _check_commutes(term: Term, scale: _Scale) -> None:
    if term.has(Trait.POOL):
        scale.check_axis(_channel_axis(term.attrs.layout))
        scale.check_axis(_channel_axis(term.attrs.out_layout))
    is_linear = term.has(Trait.ACCUMULATES)  # a pool that averages
    if not is_linear and not (scale.values > 0).all():
        raise Declined(f"a scale that is not positive cannot pass {term.op.removeprefix('nn.')}")


def _over_kernel(conv: Term, scale: _Scale, of_input: bool) -> np.ndarray:
    """The scale, shaped to multiply a convolution's weights."""
    attrs, shape = conv.attrs, conv.args[1].array.shape
    scale.check_axis(_channel_axis(attrs.data_layout if of_input else attrs.out_layout))
    layout = str(attrs.kernel_layout)
    if not layout.isupper():
        raise Declined(f"the layout {layout} splits an axis")
    # One of the kernel's channel axes is whole; the other counts within a group.
    transposed = conv.op.endswith("_transpose")
    whole, within = (layout.index(name) for name in ("IO" if transposed else "OI"))
    if scale.axis is None or of_input == transposed:
        return scale.along(whole - len(shape))
    if attrs.groups == 1:
        return scale.along(within - len(shape))
    table = np.repeat(scale.values.reshape(attrs.groups, -1), shape[whole] // attrs.groups, axis=0)
    sizes = [size if axis in (whole, within) else 1 for axis, size in enumerate(shape)]
    return (table if whole < within else table.T).reshape(sizes)


def _is_transposed(product: Term, operand: int) -> bool:
    return product.op != "matmul" and bool(product.attrs[("transA", "transB")[operand]])


def _over_matrix(product: Term, weights: int, scale: _Scale, of_input: bool) -> np.ndarray:
    """The scale, shaped to multiply operand `weights` of a matrix product."""
    if product.args[weights].ndim < 2 or product.args[1 - weights].ndim < 2 - weights:
        raise Declined("the product has a vector where a matrix is needed")
    own = -1 if weights else -2  # the axis that the weights give to the result
    inner = -3 - own
    if of_input:
        scale.check_axis(inner if _is_transposed(product, 1 - weights) else own)
    else:
        scale.check_axis(own)
    axis = inner if of_input else own
    return scale.along(-3 - axis if _is_transposed(product, weights) else axis)


# Work that is put off until every path is known to take the scale, since it copies weights.
Plan = Callable[[], Term]


def _scaled_weights(term: Term, position: int, scale: _Scale, of_input: bool) -> Plan:
    weights = term.args[position]
    if not weights.is_constant:
        raise Declined("the weights are not constant")
    if weights.dtype != term.dtype:
        raise Declined("the weights have another dtype than the result")
    saved = (term.args[1 - position] if of_input else term).size or 0
    if len(weights.readers) > 1 and weights.array.size > max(saved, 1024):
        raise Declined("the weights are shared, and a copy would cost more than the scale")
    if term.has(Trait.CONVOLUTION):
        factor = _over_kernel(term, scale, of_input)
    else:
        factor = _over_matrix(term, position, scale, of_input)
    array = weights.array
    factor = factor.reshape((1,) * (array.ndim - factor.ndim) + factor.shape)
    wide = np.float64 if weights.dtype == "float64" else np.float32
    # Small weights may vanish beside the largest of their channel, but that one must survive.
    others = tuple(axis for axis, size in enumerate(factor.shape) if size == 1)
    peaks = np.abs(array.astype(wide, copy=False)).max(others, keepdims=True, initial=0)
    rounding.check_factor(peaks * factor, peaks, factor, scale.stored)
    return lambda: const(array * factor.astype(wide), array.dtype)


def _scaled_offset(offset: Term, factor: np.ndarray, scale: _Scale) -> Plan:
    values = exact(offset)
    rounding.check_growth(values, factor)
    rounding.check_distribution(values * factor, values, factor, scale.stored)
    return lambda: const(values * factor, offset.array.dtype)


def _rebuild(term: Term, plans: dict[int, Plan]) -> Plan:
    return lambda: term.rebuilt(
        *(plans[index]() if index in plans else arg for index, arg in enumerate(term.args))
    )


def _follows_weights(term: Term, reach: int = _REACH) -> bool:
    if term.has(_WEIGHTED):
        return any(arg.is_constant for arg in term.args[:2]) or term.has(Trait.CONVOLUTION)
    passes = reach > 0 and (term.op in _SUMS or term.has(_HOMOGENEOUS))
    return passes and all(a.is_constant or _follows_weights(a, reach - 1) for a in term.args)


def _backward(term: Term, reader: Term, scale: _Scale) -> Plan:
    """Plan `term` times the scale."""
    if term.is_constant:
        return _scaled_offset(term, scale.broadcast, scale)
    check_private([term], [reader])
    if scale.axis and (term.ndim < -scale.axis or term.shape[scale.axis] != scale.values.size):
        raise Declined("the scale enlarges the result")
    if term.has(_WEIGHTED):
        position = int(term.has(Trait.CONVOLUTION) or term.args[1].is_constant)
        plans = {position: _scaled_weights(term, position, scale, of_input=False)}
        for bias in term.args[2:]:
            if not bias.is_constant:
                raise Declined("the bias is not constant")
            plans[2] = _scaled_offset(bias, scale.broadcast, scale)
        return _rebuild(term, plans)
    if term.has(_HOMOGENEOUS):
        _check_commutes(term, scale)
    if len(set(term.args)) < len(term.args):
        raise Declined("an intermediate result is used twice")
    return _rebuild(term, {i: _backward(arg, term, scale) for i, arg in enumerate(term.args)})


x, s = anything(), constant()


@rule(scaled(x, s))
def backward(match: Match) -> Term | None:
    """relu(conv(x, w) + b) * s  →  relu(conv(x, w * s) + b * s)"""
    if not is_float(match.root.dtype) or not _follows_weights(match[x]):
        return None
    check_not_rounded(match.root)
    return _backward(match[x], match.root, _scale_of(match))()


def _carries(term: Term) -> bool:
    """Whether a scale on the term's one variable input can move to its result."""
    return term.has(_HOMOGENEOUS) or (term.op in _SUMS and any(a.is_constant for a in term.args))


def _leads_to_weights(term: Term, reach: int = _REACH) -> bool:
    return any(
        any(arg.is_constant for arg in reader.args[:2])
        if reader.has(_WEIGHTED)
        else reach > 0 and _carries(reader) and _leads_to_weights(reader, reach - 1)
        for reader in term.readers
    )


def _forward(term: Term, unscaled: Plan, scale: _Scale, reach: int) -> dict[Term, Plan]:
    """Plan the operators with weights that `term` leads to, given a plan for term / scale."""
    plans = {}
    check_private([term], [r for r in term.readers if r.has(_WEIGHTED) or (reach and _carries(r))])
    for reader, positions in term.readers.items():
        position, *more = positions
        if more or position > (0 if reader.has(Trait.CONVOLUTION) else 1):
            raise Declined("the scaled value is also used as weights or as a bias")
        changes = {position: unscaled}
        if reader.has(_WEIGHTED):
            changes[1 - position] = _scaled_weights(reader, 1 - position, scale, of_input=True)
            plans[reader] = _rebuild(reader, changes)
            continue
        if reader.op in _SUMS:
            values = exact(offset := reader.args[1 - position])
            rounding.check_growth(values, scale.broadcast)
            quotient = np.asarray(values / scale.broadcast)
            rounding.check_range(quotient, scale.stored, margin=16)
            rounding.check_factor(quotient, values, 1 / scale.broadcast, scale.stored)
            changes[1 - position] = partial(const, quotient, offset.array.dtype)
        else:
            _check_commutes(reader, scale)
        if reader.op in _SUMS and reader.shape != term.shape:
            raise Declined("an offset enlarges the result")
        plans |= _forward(reader, cache(_rebuild(reader, changes)), scale, reach - 1)
    return plans


@rule(scaled(x, s))
def forward(match: Match) -> dict[Term, Term] | None:
    """conv(relu(x * s + b), w)  →  conv(relu(x + b / s), w * s)"""
    if not is_float(match.root.dtype) or not _leads_to_weights(match.root):
        return None
    plans = _forward(match.root, lambda: match[x], _scale_of(match), _REACH)
    return {term: plan() for term, plan in plans.items()}


RULES = (backward, forward)
