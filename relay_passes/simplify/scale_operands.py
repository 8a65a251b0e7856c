"""Moving a per-channel scale onto weights that `scale_axis` cannot multiply at compile time.

They may be parameters, or in a blocked layout such as OIHW4i4o. The product is left as calls, for
`FoldConstant` to compute once the parameters are bound. In a compilation they no longer can be, and
scaling weights at run time would cost a launch, where a kernel scales its result for nothing.
"""

import math
import re
from contextlib import suppress
from functools import cached_property

from tvm import relax

from op_strategies.prototype import Trait, facts_of
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import Pattern, anything, multiply
from relay_passes.rewrite.rules import Declined, Match, rule
from relay_passes.simplify.rounding import is_float
from relay_passes.simplify.scale_axis import Plan, Scale, plan_backward, plan_forward

_BIAS = "relay.nn.bias_add"
Axes = tuple[int, ...]


def _constant_behind(term: Term) -> Term:
    return _constant_behind(term.args[0]) if term.has(Trait.RESHAPE) else term


def _axes(layout: str, letter: str) -> Axes:
    letters = re.findall("[A-Z]", layout.upper())
    return tuple(at for at, name in enumerate(letters) if name == letter)


def _channels(term: Term, of_input: bool) -> tuple[Axes, Axes]:
    """The axes of the input or the result that are channels, and those of the weights."""
    attrs, kernel = term.attrs, term.args[1].shape
    if term.op == "ascend.gemm":
        if len(term.args) != 2 or len(kernel) != 2 or attrs["transA"]:
            raise Declined("the product is not that of a dense layer")
        inner = int(attrs["transB"])
        return (term.ndim - 1,), (inner if of_input else 1 - inner,)
    layout = attrs.data_layout if of_input else attrs.out_layout or attrs.data_layout
    filters, depth = (_axes(attrs.kernel_layout, letter) for letter in "OI")
    sizes = [math.prod(kernel[axis] or 0 for axis in axes) for axes in (filters, depth)]
    if None in kernel or (attrs.groups != 1 and sizes != [attrs.groups, 1]):
        raise Declined("the convolution is neither whole nor depthwise")
    return _axes(layout, "C"), depth if of_input and attrs.groups == 1 else filters


class _ScaleByCalls(Scale):
    """It learns on the way where the channels are, and whether `scale_axis` had left it work."""

    passes = Trait.RECTIFIER
    sums = (*Scale.sums, _BIAS)
    reach = 7

    def __init__(self, product: Term, scale: Term) -> None:
        super().__init__(_constant_behind(scale).array, None, scale.dtype)
        self.product, self.scale = product, scale
        self.axes: Axes = ()
        self.is_needed = not scale.is_constant

    def check_fits(self, term: Term) -> None:
        if term.shape != self.product.shape:
            raise Declined("the scale enlarges the result")

    def weights_position(self, term: Term) -> int | None:
        traits = facts_of("relax." + term.op.removeprefix("relay.")).traits  # as Relax's namesake
        is_convolution = Trait.CONVOLUTION in traits and not term.op.endswith("_transpose")
        return 1 if is_convolution or term.op == "ascend.gemm" else None

    @staticmethod
    def is_offset(term: Term, operand: Term) -> bool:
        is_smaller = any((operand.size or 0) < (arg.size or 0) for arg in term.args)
        return is_smaller and term.op in _ScaleByCalls.sums

    def weights(self, term: Term, position: int, of_input: bool) -> Plan:
        weights, (of_data, of_weights) = term.args[1], _channels(term, of_input)
        self._settle(of_data)
        if position != 1 or weights.dtype != self.scale.dtype:
            raise Declined("the scale cannot multiply the weights")
        self.is_needed |= not weights.is_constant or term.op.startswith("relay.")
        return lambda: weights * self._spread(weights, of_weights)

    def offset(self, term: Term, offset: Term, divides: bool = False) -> Plan:
        if divides and not self.values.all():
            raise Declined("the offset would be divided by zero")
        if is_bias := term.op == _BIAS:
            self._settle((term.attrs["axis"] % term.ndim,))
        self.is_needed |= is_bias or not offset.is_constant

        def plan() -> Term:
            factor = self._spread(offset, (0,)) if is_bias else self._spread(term, self.axes)
            return offset / factor if divides else offset * factor

        return plan

    def _settle(self, axes: Axes) -> None:
        """The channels are along `axes`; every path must agree."""
        wanted = [size if at in axes else 1 for at, size in enumerate(self.product.shape)]
        given = [1] * (self.product.ndim - self.scale.ndim) + list(self.scale.shape)
        if self.axes not in ((), axes) or (self.scale.ndim and given != wanted):
            raise Declined("the scale does not run along the channels")
        self.axes = axes

    @cached_property
    def _vector(self) -> Term:
        lead = self.product.ndim - self.scale.ndim
        if not (ones := [at for at in range(self.scale.ndim) if at + lead not in self.axes]):
            return self.scale
        vector = call(relax.op.squeeze, self.scale, ones)
        vector.source = self.product
        return vector

    def _spread(self, like: Term, axes: Axes) -> Term:
        vector = self._vector
        if vector.ndim and max(len(axes), vector.ndim) > 1:
            sizes = [size if at in axes else 1 for at, size in enumerate(like.shape)]
            return call(relax.op.reshape, vector, sizes)
        trailing = list(range(1, like.ndim - axes[0])) if vector.ndim else []
        return call(relax.op.expand_dims, vector, trailing) if trailing else vector


def _at_product(term: Term) -> Term:
    """The new terms go where the product was, since the scale may be computed only just before."""
    if term.is_new:
        term.source = None
        for arg in term.args:
            _at_product(arg)
    return term


x = anything()
s = Pattern(where=lambda term: is_float(term.dtype) and _constant_behind(term).is_constant)


@rule(multiply(x, s))
def backward(match: Match) -> Term | None:
    """relu(conv(x, w) + b) * s  →  relu(conv(x, w * s) + b * s)"""
    if match.as_relay:
        with suppress(Declined):  # `scale_axis` has given the reason, where there is one
            plan = plan_backward(match[x], match.root, scale := _ScaleByCalls(match.root, match[s]))
            return _at_product(plan()) if scale.is_needed else None
    return None


@rule(multiply(x, s))
def forward(match: Match) -> dict[Term, Term] | None:
    """conv(relu(x * s) + b, w)  →  conv(relu(x) + b / s, w * s)"""
    if match.as_relay and match[x].shape == match.root.shape:
        with suppress(Declined):
            scale = _ScaleByCalls(match.root, match[s])
            plans = plan_forward(match.root, lambda: match[x], scale)
            return {term: plan() for term, plan in plans.items()} if scale.is_needed else None
    return None
