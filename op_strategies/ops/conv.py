"""Conv and ConvTranspose, in one to three dimensions. A bias is an Add behind them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tvm import relax

from op_strategies.kernels.cube.conv import add_img2col
from op_strategies.kernels.cube.conv_forms import SIDES, expand_conv
from op_strategies.kernels.cube.conv_transpose import expand_transposed
from op_strategies.kernels.window.depthwise import add_depthwise
from op_strategies.platform.dtypes import FACTORS, PRODUCTS
from op_strategies.prototype import Attr, Node, OpDef, OpStrategy, Port, Stock, Workload, register

WINDOW_ATTRS = (
    Attr("strides", "list_int"),
    Attr("pads", "list_int"),
    Attr("dilations", "list_int"),
    Attr("group", "int", 1),
)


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


def _transposed_flops(node: Node) -> int:
    w = node.input(1)
    return 2 * node.input(0).size * w.size // max(int(w.shape[0]), 1)


_STRATEGY = add_img2col(OpStrategy())
add_depthwise(_STRATEGY)


def _strategy(workload: Workload) -> OpStrategy:
    return OpStrategy() if workload.attrs["layouts"] else _STRATEGY


CONV = register(
    OpDef(
        "Conv",
        inputs=[Port("X", FACTORS), Port("W", follow="X")],
        outputs=[Port("Y", PRODUCTS)],
        # Relax's three layouts, as in "NHWC HWIO NHWC", unless they are ONNX's.
        attrs=[*WINDOW_ATTRS, Attr("layouts", "string", "")],
        binding=Stock(tuple(f"relax.nn.conv{rank}d" for rank in SIDES), convolve, _read),
        strategy=_strategy,
        expand=expand_conv,
        flops=conv_flops,
        limits="Each side of a kernel, over its stride, up to 255; in 2-D and 3-D dilation too. "
        "What 16 output pixels read of 16 channels must fit in half of L1.",
    )
)

register(
    OpDef(
        "ConvTranspose",
        inputs=[Port("X", FACTORS), Port("W", follow="X")],
        outputs=[Port("Y", PRODUCTS)],
        attrs=[*WINDOW_ATTRS, Attr("output_padding", "list_int")],
        binding=Stock(
            tuple(f"relax.nn.conv{rank}d_transpose" for rank in SIDES),
            _convolve_transposed,
            _read_transposed,
        ),
        expand=expand_transposed,
        flops=_transposed_flops,
        limits="As Conv.",
    )
)
