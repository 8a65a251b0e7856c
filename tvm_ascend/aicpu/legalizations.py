"""The AI CPU's code for the operators whose definitions in TVM fall short.

TVM's norms take only float16 and float32. Its transposed convolutions take one layout, and
multiply by zeros that they put between pixels and taps, which turns an infinity into NaN.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm import relax, te, tirx, topi

from op_strategies.kernels.ai_cpu import opaque


def _standardised(x: te.Tensor, axes: Sequence[int], epsilon: float, centre: bool) -> te.Tensor:
    dtype = str(x.dtype)
    count = math.prod((x.shape[axis] for axis in axes), start=tirx.const(1, "int64")).astype(dtype)

    def mean(values: te.Tensor) -> te.Tensor:
        return topi.sum(values, list(axes), keepdims=True) / count

    x = x - mean(x) if centre else x
    return x / topi.sqrt(mean(x * x) + tirx.const(epsilon, dtype))


def _norm(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    attrs, rank = call.attrs, call.args[0].ty.ndim
    axes = [int(axis) % rank for axis in attrs.axes]
    factor_axes = [attrs.channel_axis % rank] if hasattr(attrs, "channel_axis") else axes

    def norm(x: te.Tensor, scale: te.Tensor, shift: te.Tensor | None = None) -> te.Tensor:
        if groups := getattr(attrs, "num_groups", None):
            (at,), sizes = factor_axes, list(x.shape)
            grouped = topi.reshape(x, [*sizes[:at], groups, sizes[at] // groups, *sizes[at + 1 :]])
            within = [at + 1, *(axis + (axis > at) for axis in axes)]
            y = topi.reshape(_standardised(grouped, within, attrs.epsilon, True), sizes)
        else:
            y = _standardised(x, axes, attrs.epsilon, centre=shift is not None)

        def element(*index: tirx.Var) -> tirx.Expr:
            value, place = y[index], tuple(index[axis] for axis in factor_axes)
            if getattr(attrs, "scale", True):
                value *= scale[place]
            return value + shift[place] if shift is not None and attrs.center else value

        return te.compute(x.shape, element)

    return builder.call_te(norm, *call.args)


def _conv_transpose(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    attrs, dtype = call.attrs, str(call.ty.dtype)
    image, filters, output = map(str, (attrs.data_layout, attrs.kernel_layout, attrs.out_layout))
    if not (image + filters + output).isupper() or not isinstance(call.ty.shape, relax.ShapeExpr):
        return call
    sides = "DHW"[2 - len(image) :]

    def conv_transpose(x: te.Tensor, w: te.Tensor, *shape: tirx.Expr) -> te.Tensor:
        sizes, kernel = (dict(zip(n, t.shape, strict=True)) for n, t in ((image, x), (filters, w)))
        depth = kernel["I"] // attrs.groups
        channel = te.reduce_axis((0, depth), "channel")
        taps = {side: te.reduce_axis((0, kernel[side]), "tap") for side in sides}

        def element(*index: tirx.Var) -> tirx.Expr:
            at: dict[str, Any] = dict(zip(output, index, strict=True))
            source = {"N": at["N"], "C": at["C"] // kernel["O"] * depth + channel}
            weight = {"I": source["C"], "O": at["C"] % kernel["O"], **taps}
            reaches = []
            for side, stride, dilation, cut in zip(
                sides, attrs.strides, attrs.dilation, attrs.padding, strict=False
            ):
                place = at[side] + cut - taps[side] * dilation
                source[side] = place // stride
                reaches += [place >= 0, place < sizes[side] * stride, place % stride < 1]
            term = x[tuple(map(source.get, image))].astype(dtype)
            term *= w[tuple(map(weight.get, filters))].astype(dtype)
            term = tirx.if_then_else(opaque(tirx.all(*reaches)), term, tirx.const(0, dtype))
            return te.sum(term, [channel, *taps.values()])

        return te.compute(shape, element)

    return builder.call_te(conv_transpose, *call.args, *call.ty.shape.values)


LEGALIZATIONS: dict[str, Callable[[relax.BlockBuilder, relax.Call], relax.Expr]] = {
    **{f"relax.nn.{kind}_norm": _norm for kind in ("layer", "rms", "group", "instance")},
    **{f"relax.nn.conv{rank}d_transpose": _conv_transpose for rank in (1, 2, 3)},
}
