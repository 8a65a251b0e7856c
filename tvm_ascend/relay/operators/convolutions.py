"""Convolutions in one to three dimensions, in any layout."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.base.errors import AscendError
from op_strategies.prototype import get_op
from tvm_ascend.relay.layouts import laid_out, logical_sizes, relayout
from tvm_ascend.relay.table import (
    OPERATORS,
    cast,
    dtype_of,
    function,
    make,
    operator,
    reader,
    shape,
)

SIDES = {1: "W", 2: "HW", 3: "DHW"}


def per_side(value: Any, rank: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    if len(values) not in (1, rank):
        raise AscendError(f"{value} is not one number for each of {rank} sides")
    return values * (rank // len(values))


def paddings(value: Any, rank: int) -> list[int]:
    """All the beginnings, then all the ends."""
    is_full = not isinstance(value, int) and len(value) == 2 * rank
    return list(value) if is_full else per_side(value, rank) * 2


def window_forms(rank: int) -> dict[str, Any]:
    forms = dict.fromkeys(("strides", "dilation", "pool_size"), partial(per_side, rank=rank))
    return {**forms, "padding": partial(paddings, rank=rank)}


def with_signature(lower: Any, inputs: str, **defaults: Any) -> Any:
    """Give a function of keyword arguments the signature of one member of its family."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    lower.__signature__ = inspect.Signature(
        [inspect.Parameter(name, kind) for name in inputs.split()]
        + [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
    )
    return lower


def _kernel_sizes(data: Expr, attrs: Any, transposed: bool) -> dict[str, Any] | None:
    if attrs["channels"] is None or attrs["kernel_size"] is None:
        return None
    sizes = logical_sizes(shape(data), attrs["data_layout"])
    sides, groups = SIDES[len(sizes) - 2], attrs["groups"]
    kernel = dict(zip(sides, per_side(attrs["kernel_size"], len(sides)), strict=True))
    if transposed:
        return {"I": sizes["C"], "O": attrs["channels"] // groups, **kernel}
    return {"I": sizes["C"] // groups, "O": attrs["channels"], **kernel}


def kernel_shapes(data: Expr, attrs: Any, transposed: bool = False) -> list[Any]:
    sizes = _kernel_sizes(data, attrs, transposed)
    return [sizes and laid_out(sizes, attrs["kernel_layout"])]


def convolve(
    data: Expr,
    weight: Expr,
    rank: int,
    transposed: bool = False,
    zero_points: Sequence[Expr] = (),
    **attrs: Any,
) -> Expr:
    """With `zero_points`, one for each operand, it is the cube's convolution of bytes."""
    sides, groups, dtype = SIDES[rank], attrs["groups"], attrs["out_dtype"] or dtype_of(data)
    layouts = [attrs["data_layout"], attrs["kernel_layout"]]
    layouts.append(attrs["out_layout"] or layouts[0])
    if not zero_points:
        data, weight = cast(data, dtype), cast(weight, dtype)
    usual = ["NC" + sides, ("IO" if transposed else "OI") + sides, "NC" + sides]
    kernel = logical_sizes(shape(weight), layouts[1])
    # Relay also takes depthwise weights as (channels, multiplier) where Relax has (filters, 1).
    multiplied = not transposed and groups > 1 and kernel["I"] != 1
    multiplied = multiplied and logical_sizes(shape(data), layouts[0])["C"] == groups == kernel["O"]
    expected = _kernel_sizes(data, attrs, transposed) or kernel
    if not multiplied and any(isinstance(s, int) and s != kernel[n] for n, s in expected.items()):
        raise ValueError(f"channels and kernel_size ask for {laid_out(expected, layouts[1])}")
    is_stock = not (transposed or multiplied or zero_points) and "".join(layouts).isupper()
    inner = layouts if is_stock else usual
    weight = relayout(weight, layouts[1], inner[1])
    if multiplied:
        weight = rx.reshape(weight, [groups * kernel["I"], 1, *(kernel[side] for side in sides)])
    if zero_points:
        window = {"strides": attrs["strides"], "pads": attrs["padding"], "group": groups}
        data = relayout(data, layouts[0], inner[0])
        sums = get_op("ConvInteger")(
            data, weight, *zero_points, dilations=attrs["dilation"], **window
        )
        return relayout(cast(sums, dtype), inner[2], layouts[2])
    more = {"output_padding": per_side(attrs["output_padding"], rank)} if transposed else {}
    result = getattr(rx.nn, f"conv{rank}d{'_transpose' * transposed}")(
        relayout(data, layouts[0], inner[0]),
        weight,
        strides=attrs["strides"],
        padding=attrs["padding"],
        dilation=attrs["dilation"],
        groups=groups,
        data_layout=inner[0],
        kernel_layout=inner[1],
        out_layout=inner[2],
        **more,
    )
    return relayout(result, inner[2], layouts[2])


def _declare(rank: int, transposed: bool) -> None:
    name, sides = f"nn.conv{rank}d{'_transpose' * transposed}", SIDES[rank]
    more = {"output_padding": (0,) * rank} if transposed else {}
    weights = partial(kernel_shapes, transposed=transposed)
    lower = with_signature(
        lambda data, weight, **attrs: convolve(data, weight, rank, transposed, **attrs),
        "data weight",
        strides=(1,) * rank,
        padding=(0,) * rank,
        dilation=(1,) * rank,
        groups=1,
        channels=None,
        kernel_size=None,
        data_layout="NC" + sides,
        kernel_layout=("IO" if transposed else "OI") + sides,
        out_layout="",
        **more,
        out_dtype="",
    )
    operator(name, 2, weights=weights, forms=window_forms(rank))(lower)

    @reader(name)
    def read(call: relax.Call, data: Any, weight: Any) -> Any:
        given = call.attrs
        kernel = logical_sizes(shape(call.args[1]), given.kernel_layout)
        same = ("strides", "padding", "dilation", "groups", "data_layout", "kernel_layout", *more)
        return make(
            name,
            data,
            weight,
            channels=logical_sizes(shape(call), given.out_layout)["C"],
            kernel_size=[kernel[side] for side in sides],
            out_layout="" if given.out_layout == given.data_layout else given.out_layout,
            out_dtype="" if dtype_of(call) == dtype_of(call.args[0]) else dtype_of(call),
            **{attr: getattr(given, attr) for attr in same},
        )


for _rank in SIDES:
    _declare(_rank, transposed=False)
    _declare(_rank, transposed=True)


@operator("nn.contrib_conv2d_NCHWc", 2, weights=kernel_shapes, forms=window_forms(2))
@partial(
    with_signature,
    inputs="data kernel",
    strides=(1, 1),
    padding=(0, 0),
    dilation=(1, 1),
    groups=1,
    channels=None,
    kernel_size=None,
    data_layout="NCHW8c",
    kernel_layout="OIHW",
    out_layout="",
    out_dtype="",
)
def _blocked_conv2d(data: Expr, kernel: Expr, **attrs: Any) -> Expr:
    return convolve(data, kernel, 2, **attrs)


function("nn.contrib_conv2d_nchwc")(OPERATORS["nn.contrib_conv2d_NCHWc"].public)
