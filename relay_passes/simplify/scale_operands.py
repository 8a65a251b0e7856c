"""Moving a per-channel scale onto weights that `scale_axis` cannot multiply at compile time.

They may be parameters, or in a blocked layout such as OIHW4i4o. The product is left as calls, for
`FoldConstant` to compute once the parameters are bound. In a compilation they no longer can be, and
scaling weights at run time would cost a launch, where a kernel scales its result for nothing.
"""

import re
from dataclasses import dataclass, field

from tvm import relax

from op_strategies.prototype import Trait, facts_of
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import Pattern, anything, multiply
from relay_passes.rewrite.rules import Match, rule
from relay_passes.simplify.rounding import is_float

_SUMS = ("add", "subtract")
_BIAS = "relay.nn.bias_add"
_REACH = 8

Axes = tuple[int, ...]


class _Blocked(Exception):
    """The scale cannot get to the weights along this path."""


def _constant_behind(term: Term) -> Term:
    return _constant_behind(term.args[0]) if term.has(Trait.RESHAPE) else term


def _axes(layout: str, letter: str) -> Axes:
    return tuple(
        at for at, name in enumerate(re.findall("[A-Z]", layout.upper())) if name == letter
    )


def _channels(term: Term, of_input: bool) -> tuple[Axes, Axes] | None:
    """The axes of the input or the result that are channels, and those of the weights."""
    if term.op.startswith("#"):
        return None
    attrs = term.attrs
    if term.op == "ascend.gemm" and len(term.args) == 2 and term.args[1].ndim == 2:
        inner = int(attrs["transB"])
        return None if attrs["transA"] else ((term.ndim - 1,), (inner if of_input else 1 - inner,))
    traits = facts_of("relax." + term.op.removeprefix("relay.")).traits  # as Relax's namesake
    if (
        Trait.CONVOLUTION not in traits
        or term.op.endswith("_transpose")
        or None in term.args[1].shape
    ):
        return None
    layout = attrs.data_layout if of_input else attrs.out_layout or attrs.data_layout
    filters, depth = (_axes(attrs.kernel_layout, letter) for letter in "OI")
    sizes = [1, 1]
    for which, axes in enumerate((filters, depth)):
        for axis in axes:
            sizes[which] *= term.args[1].shape[axis] or 0
    if attrs.groups != 1 and sizes != [attrs.groups, 1]:
        return None
    return _axes(layout, "C"), depth if of_input and attrs.groups == 1 else filters


@dataclass
class _Mover:
    """Builds the new terms, and learns on the way whether there is anything for it to do."""

    product: Term
    scale: Term
    axes: Axes = ()
    vector: Term | None = None
    is_needed: bool = False
    replacements: dict[Term, Term] = field(default_factory=dict)

    def settle(self, axes: Axes) -> None:
        """The channels are along `axes`; every path must agree."""
        if self.axes:
            if axes != self.axes:
                raise _Blocked
            return
        lead = self.product.ndim - self.scale.ndim
        wanted = [size if at in axes else 1 for at, size in enumerate(self.product.shape)]
        if self.scale.ndim and [1] * lead + list(self.scale.shape) != wanted:
            raise _Blocked
        ones = [at for at in range(self.scale.ndim) if at + lead not in axes]
        self.axes, self.vector = axes, self.scale
        if ones:
            self.vector = call(relax.op.squeeze, self.scale, ones)
            self.vector.source = self.product

    def spread(self, like: Term, axes: Axes) -> Term:
        vector = self.vector
        assert vector is not None
        if vector.ndim and max(len(axes), vector.ndim) > 1:
            sizes = [size if at in axes else 1 for at, size in enumerate(like.shape)]
            return call(relax.op.reshape, vector, sizes)
        trailing = list(range(1, like.ndim - axes[0])) if vector.ndim else []
        return call(relax.op.expand_dims, vector, trailing) if trailing else vector

    def weights(self, term: Term, axes: tuple[Axes, Axes]) -> Term:
        self.settle(axes[0])
        weights = term.args[1]
        if weights.dtype != self.scale.dtype:
            raise _Blocked
        self.is_needed |= not weights.is_constant or term.op.startswith("relay.")
        return weights * self.spread(weights, axes[1])

    def offset_scale(self, term: Term, offset: Term) -> Term:
        self.is_needed |= not offset.is_constant or term.op == _BIAS
        if term.op != _BIAS:
            return self.spread(term, self.axes)
        self.settle((term.attrs["axis"] % term.ndim,))
        return self.spread(offset, (0,))

    def check_positive(self) -> None:
        if not (_constant_behind(self.scale).array > 0).all():
            raise _Blocked

    def backward(self, term: Term, reach: int = _REACH) -> Term:
        """`term` times the scale."""
        if len(term.readers) != 1 or not reach or term.shape != self.product.shape:
            raise _Blocked
        if axes := _channels(term, of_input=False):
            args = [term.args[0], self.weights(term, axes)]
        elif term.has(Trait.RECTIFIER):
            self.check_positive()
            args = [self.backward(term.args[0], reach - 1)]
        elif term.op in (*_SUMS, _BIAS):
            sizes = [arg.size or 0 for arg in term.args]
            paths = {
                i: self.backward(a, reach - 1)
                for i, a in enumerate(term.args)
                if sizes[i] == max(sizes)
            }
            args = [
                paths.get(i) or arg * self.offset_scale(term, arg)
                for i, arg in enumerate(term.args)
            ]
        else:
            raise _Blocked
        new = term.rebuilt(*args)
        new.source = None  # it goes where the product was, after the scale
        return new

    def channels_ahead(self, term: Term, reach: int = _REACH) -> Axes:
        reader = next(iter(term.readers), None)
        if reader is None or not reach:
            raise _Blocked
        axes = _channels(reader, of_input=True)
        return axes[0] if axes else self.channels_ahead(reader, reach - 1)

    def forward(self, term: Term, unscaled: Term, reach: int = _REACH) -> None:
        """Replace the operators with weights that `term` leads to, given term / scale."""
        for reader, (position, *more) in term.readers.items():
            if more or not reach or reader.scope is not term.scope:
                raise _Blocked
            if position == 0 and (axes := _channels(reader, of_input=True)):
                self.replacements[reader] = reader.rebuilt(unscaled, self.weights(reader, axes))
                continue
            args = [unscaled] * len(reader.args)
            if reader.has(Trait.RECTIFIER):
                self.check_positive()
            elif reader.op in (*_SUMS, _BIAS) and reader.shape == term.shape:
                offset = reader.args[1 - position]
                if (offset.size or 0) >= (term.size or 0) or not _constant_behind(
                    self.scale
                ).array.all():
                    raise _Blocked
                args[1 - position] = offset / self.offset_scale(reader, offset)
            else:
                raise _Blocked
            self.forward(reader, reader.rebuilt(*args), reach - 1)


x = anything()
s = Pattern(where=lambda term: is_float(term.dtype) and _constant_behind(term).is_constant)


@rule(multiply(x, s))
def backward(match: Match) -> Term | None:
    """relu(conv(x, w) + b) * s  →  relu(conv(x, w * s) + b * s)"""
    mover = _Mover(match.root, match[s])
    if not match.as_relay:
        return None
    try:
        result = mover.backward(match[x])
    except _Blocked:
        return None
    return result if mover.is_needed or not match[s].is_constant else None


@rule(multiply(x, s))
def forward(match: Match) -> dict[Term, Term] | None:
    """conv(relu(x * s) + b, w)  →  conv(relu(x) + b / s, w * s)"""
    mover = _Mover(match.root, match[s])
    if not match.as_relay or match[x].shape != match.root.shape:
        return None
    try:
        mover.settle(mover.channels_ahead(match.root))
        mover.forward(match.root, match[x])
    except _Blocked:
        return None
    return mover.replacements if mover.is_needed or not match[s].is_constant else None
