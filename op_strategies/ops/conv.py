"""Conv and ConvTranspose, in one to three dimensions. A bias is an Add behind them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tvm import relax, te, tirx

from op_strategies.cann import windows
from op_strategies.kernels.cube.conv import IMG2COL, MAX_KERNEL
from op_strategies.kernels.cube.conv_forms import SIDES, expand_conv
from op_strategies.kernels.cube.conv_transpose import expand_transposed
from op_strategies.kernels.cube.stem import STEM
from op_strategies.kernels.opaque import opaque
from op_strategies.kernels.window.depthwise import add_depthwise
from op_strategies.platform.dtypes import FACTORS, PRODUCTS
from op_strategies.prototype import Node, OpStrategy, Stock, Trait, Workload
from op_strategies.prototype.axes import batch_only
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.schema import builtin, schema

WINDOW_ATTRS = {**dict.fromkeys(("strides", "pads", "dilations"), list[int] | None), "group": 1}


def convolve(
    x: relax.Expr,
    w: relax.Expr,
    *,
    strides: Sequence[int] | None,
    pads: Sequence[int] | None,
    dilations: Sequence[int] | None,
    group: int,
    layouts: str = "",
    kind: str = "",
    **more: Any,
) -> relax.Expr:
    rank = len(strides) if strides else w.ty.ndim - 2
    more |= zip(("data_layout", "kernel_layout", "out_layout"), layouts.split(), strict=False)
    return getattr(relax.op.nn, f"conv{rank}d{kind}")(
        x, w, strides=strides or 1, padding=pads or 0, dilation=dilations or 1, groups=group, **more
    )


def _read(call: relax.Call, filters: str = "OI") -> dict[str, Any] | None:
    attrs = call.attrs
    sides = SIDES[len(attrs.strides)]
    usual = ["NC" + sides, filters + sides, "NC" + sides]
    layouts = [str(attrs.data_layout), str(attrs.kernel_layout), str(attrs.out_layout)]
    if list(map(sorted, layouts)) != list(map(sorted, usual)):
        return None
    return {
        "strides": attrs.strides,
        "pads": attrs.padding,
        "dilations": attrs.dilation,
        "group": attrs.groups,
        "layouts": "" if layouts == usual else " ".join(layouts),
    }


def _read_transposed(call: relax.Call) -> Mapping[str, Any] | None:
    attrs = _read(call, "IO")
    if attrs is None or attrs.pop("layouts"):
        return None
    return {**attrs, "output_padding": call.attrs.output_padding}


def _convolve_transposed(*inputs: relax.Expr, output_padding: Any, **attrs: Any) -> relax.Expr:
    return convolve(*inputs, kind="_transpose", output_padding=output_padding or 0, **attrs)


def conv_flops(node: Node) -> int:
    w, (_, filters, _) = node.input(1), (node.attrs.get("layouts") or "N O N").split()
    return 2 * node.output.size * w.size // max(int(w.shape[filters.index("O")]), 1)


_STRATEGY = add_depthwise(OpStrategy(STEM, IMG2COL))
_CUBE_FIRST = add_depthwise(OpStrategy(STEM, replace(IMG2COL, plevel=30)))


def _strategy(workload: Workload) -> OpStrategy:
    """Even with zeros in all but one lane of its filters, the cube beats the vector unit at a
    depthwise convolution. But those zeros would make NaN of an infinity in another channel.
    """
    if workload.attrs["layouts"]:
        return OpStrategy()
    is_safe = workload.soc.saturates and workload.input(0).dtype == "float16"
    return _CUBE_FIRST if is_safe else _STRATEGY


def _conv_form(out: OnnxWriter, x: str, w: str, *_bias: str) -> str | None:
    attrs = dict(out.attrs)
    if not (layouts := attrs.pop("layouts").split()):
        return None
    sides = "DHW"[5 - len(layouts[0]) :]

    def reordered(value: str, source: str, target: str) -> str:
        perm = [source.index(axis) for axis in target]
        return value if source == target else out.op("Transpose", value, perm=perm)

    x, w = reordered(x, layouts[0], "NC" + sides), reordered(w, layouts[1], "OI" + sides)
    return reordered(out.op("Conv", x, w, **attrs), "NC" + sides, layouts[2])


builtin(
    # `layouts` are Relax's three, as in "NHWC HWIO NHWC", unless they are ONNX's.
    schema("Conv(X: T, W: T) -> Y: U", FACTORS, PRODUCTS, **WINDOW_ATTRS, layouts=""),
    Stock(tuple(f"relax.nn.conv{rank}d" for rank in SIDES), convolve, _read),
    strategy=_strategy,
    expand=expand_conv,
    axes=batch_only,
    slices=True,
    flops=conv_flops,
    limits=f"Each side of a kernel, over its stride, up to {MAX_KERNEL}; in 2-D and 3-D "
    "dilation too. What 16 output pixels read of 16 channels must fit in half of L1.",
    traits=Trait.CONVOLUTION | Trait.LAYER | Trait.ACCUMULATES,
    cann=windows.CONV,
    onnx_form=_conv_form,
)


def _legalize_transposed(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    """TVM's own takes one layout, and multiplies by zeros that it puts between pixels and taps,
    which turns an infinity into NaN.
    """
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


_TRANSPOSED = tuple(f"relax.nn.conv{rank}d_transpose" for rank in SIDES)
builtin(
    schema(
        "ConvTranspose(X: T, W: T) -> Y: U",
        FACTORS,
        PRODUCTS,
        **WINDOW_ATTRS,
        output_padding=list[int] | None,
    ),
    Stock(_TRANSPOSED, _convolve_transposed, _read_transposed, legalize=_legalize_transposed),
    expand=expand_transposed,
    axes=batch_only,
    flops=lambda node: 2 * node.input(0).size * math.prod(node.input(1).shape[1:]),
    limits="As Conv.",
    traits=Trait.CONVOLUTION | Trait.LAYER | Trait.ACCUMULATES,
    cann=windows.CONV_TRANSPOSE,
)
