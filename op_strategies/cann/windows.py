"""The forms of convolutions and pooling. The vendor lists strides for every axis of a format."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tvm import relax
from tvm.relax import Expr

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import cast, desc
from op_strategies.prototype import Cann, TensorDesc, get_op
from op_strategies.prototype.cann_form import CannForm

Ints = Sequence[int]
USUAL_FORMATS = {4: "NCHW", 5: "NCDHW"}  # by rank; ours, for images and filters alike
# The private attribute with the format of each input. In CANN these, where a tensor has one, say
# how a convolution's operands lie, whatever its `data_format` says.
INPUT_FORMATS = "_input_formats"


def _usual(x: Expr, layout: str) -> str:
    usual = USUAL_FORMATS.get(len(desc(x).shape), "")
    if sorted(layout) != sorted(usual):
        raise AscendError(f"{desc(x)} cannot have the format {layout}")
    return usual


def _moved(x: Expr, source: str, target: str) -> Expr:
    return x if source == target else relax.op.permute_dims(x, list(map(source.index, target)))


def _spatial(values: Sequence[Any], layout: str, what: str) -> list[Any]:
    if len(values) != len(layout):
        raise AscendError(f"its {what} {list(values)} do not fit the format {layout}")
    return [values[layout.index(axis)] for axis in "DHW" if axis in layout]


def _window(values: Ints, layout: str, what: str) -> list[int]:
    """Of a list that has to be 1 for the batch and the channels."""
    spatial = _spatial(values, layout, what)
    if min(spatial) < 1 or any(values[layout.index(axis)] != 1 for axis in "NC"):
        raise AscendError(
            f"its {what} {list(values)} have to be positive, and 1 for N and C of {layout}"
        )
    return spatial


def _pads(mode: str, pads: Ints, sizes: Ints, spans: Ints, strides: Ints) -> list[int]:
    """The vendor's are (before, after) for each axis; ours are all before, then all after."""
    if mode == "VALID":
        return [0] * 2 * len(sizes)
    if mode == "SAME" or set(pads) == {-1}:
        axes = zip(sizes, spans, strides, strict=True)
        totals = [max((-(-size // step) - 1) * step + span - size, 0) for size, span, step in axes]
        return [total // 2 for total in totals] + [total - total // 2 for total in totals]
    if mode not in ("", "CALCULATED", "SPECIFIC", "EXPLICIT") or len(pads) != 2 * len(sizes):
        raise AscendError(f"tvm-ascend cannot pad by {mode or 'pads'} {list(pads)}")
    return [*pads[::2], *pads[1::2]]


def _paired(pads: Ints) -> tuple[int, ...]:
    half = len(pads) // 2
    return tuple(n for pair in zip(pads[:half], pads[half:], strict=True) for n in pair)


def _convolve(
    x: Expr,
    filter: Expr,
    bias: Expr | None,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    groups: int,
    data_format: str,
    padding: str = "",
    pad_mode: str = "",
    input_size: Ints | None = None,
    output_padding: Ints = (),
    _input_formats: Sequence[str] = (),
) -> Expr:
    given = [*_input_formats[input_size is not None :], "ND", "ND"]
    layout = data_format if given[0] == "ND" else given[0]
    usual = _usual(x, layout)
    filters = given[1] if given[1] != "ND" else usual if layout == usual else usual[2:] + "CN"
    operands = _moved(x, layout, usual), _moved(filter, filters, _usual(filter, filters))
    steps, gaps = _window(strides, layout, "strides"), _window(dilations, layout, "dilations")
    kernel = _spatial(desc(filter).shape, filters, "filter's sizes")
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps, strict=True)]
    sizes = _spatial(desc(x).shape, layout, "sizes")
    wanted = _spatial(input_size, layout, "input_size") if input_size and any(input_size) else None
    pads = _pads(padding or pad_mode, pads, wanted or sizes, spans, steps)
    attrs = {"strides": steps, "pads": pads, "dilations": gaps, "group": groups}
    if input_size is None:
        y = get_op("Conv")(*operands, **attrs)
    else:
        axes = zip(sizes, steps, spans, pads, pads[len(sizes) :], strict=False)
        least = [(size - 1) * step + span - a - b for size, step, span, a, b in axes]
        extra = _spatial(output_padding, layout, "output_padding")
        extra = [a - b for a, b in zip(wanted, least, strict=True)] if wanted else extra
        others = desc(x).shape[layout.index("N")], desc(filter).shape[filters.index("C")] * groups
        if input_size and wanted and tuple(input_size[layout.index(a)] for a in "NC") != others:
            raise AscendError(f"its input_size {list(input_size)} needs N and C to be {others}")
        y = get_op("ConvTranspose")(*operands, **attrs, output_padding=extra)
    if bias is not None:
        y += relax.op.reshape(cast(bias, desc(x).dtype), (desc(bias).size, *[1] * len(sizes)))
    return _moved(y, usual, layout)


def _read_conv(
    rank: int, attrs: Mapping[str, Any], x: TensorDesc, *_more: Any
) -> Mapping[str, Any] | None:
    if len(x.shape) != rank:
        return None
    usual = USUAL_FORMATS[rank]
    layouts = (attrs.get("layouts") or f"{usual} " * 3).replace("O", "N").replace("I", "C")
    layout, filters, result = layouts.split()
    if layout != result:
        return None

    def widened(values: Ints, rest: int) -> list[int]:
        return [dict(zip(usual[2:], values, strict=True)).get(axis, rest) for axis in layout]

    found = {
        "strides": widened(attrs["strides"], 1),
        "pads": _paired(attrs["pads"]),
        "dilations": widened(attrs["dilations"], 1),
        "groups": attrs["group"],
        "data_format": layout,
    }
    if "output_padding" not in attrs:
        return found | {INPUT_FORMATS: (layout, filters)}
    extra = {"input_size": (0,) * rank, "output_padding": widened(attrs["output_padding"], 0)}
    return found | extra | {INPUT_FORMATS: ("ND", layout, filters)}


def _conv(name: str, layout: str, first: str = "", /, **more: Any) -> CannForm:
    attrs = {"strides": list[int], "pads": list[int], "dilations": (1,) * len(layout), "groups": 1}
    return CannForm(
        f"{name}({first}x, filter, bias?, offset_w?) -> y",
        _convolve,
        functools.partial(_read_conv, len(layout)),
        **attrs | {"data_format": layout} | more,
    )


def _pool(
    op_type: str,
    x: Expr,
    ksize: Ints,
    strides: Ints,
    data_format: str,
    padding: str = "",
    padding_mode: str = "",
    pads: Ints = (),
    global_pooling: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
) -> Expr:
    usual, sizes = _usual(x, data_format), _spatial(desc(x).shape, data_format, "sizes")
    kernel = sizes if global_pooling else _window(ksize, data_format, "ksize")
    steps, mode = _window(strides, data_format, "strides"), padding or padding_mode
    y = get_op(op_type)(
        _moved(x, data_format, usual),
        kernel_shape=kernel,
        strides=steps,
        pads=_pads("VALID" if global_pooling else mode, pads, sizes, kernel, steps),
        ceil_mode=int(ceil_mode and mode == "CALCULATED"),
        **({"count_include_pad": int(not exclusive)} if op_type == "AveragePool" else {}),
    )
    return _moved(y, usual, data_format)


def _read_pool(attrs: Mapping[str, Any], x: TensorDesc) -> Mapping[str, Any] | None:
    if len(x.shape) != 4 or set(attrs["dilations"]) != {1}:
        return None
    counts = attrs.get("count_include_pad")
    return {
        "ksize": (1, 1, *attrs["kernel_shape"]),
        "strides": (1, 1, *attrs["strides"]),
        "pads": _paired(attrs["pads"]),
        "ceil_mode": attrs["ceil_mode"],
        **({} if counts is None else {"exclusive": not counts}),
    }


def _pooling(op_type: str, newer: str, older: str, **more: Any) -> Cann:
    build, window = functools.partial(_pool, op_type), {"ksize": list[int], "strides": list[int]}
    attrs: dict[str, Any] = {
        "padding_mode": "CALCULATED",
        "pads": (0, 0, 0, 0),
        "data_format": "NCHW",
    }
    attrs |= {"global_pooling": False, "ceil_mode": False, **more}
    return Cann(
        forms=[
            CannForm(f"{newer}(x) -> y", build, _read_pool, **window, **attrs),
            CannForm(f"{older}(x) -> y", build, **window, padding=str, data_format="NHWC"),
        ]
    )


CONV = Cann(
    ["Conv2D"],
    inputs={"Conv2D": ("x", "filter")},
    becomes=["Conv3D", "DepthwiseConv2D"],
    forms=[
        _conv("Conv2D", "NHWC", offset_x=0),
        _conv("Conv3D", "NDHWC", offset_x=0),
        _conv(
            "Conv2DV2", "NCHW", pads=(0,) * 4, offset_x=0, pad_mode="SPECIFIC", enable_hf32=False
        ),
    ],
)
CONV_TRANSPOSE = Cann(
    becomes=["Conv2DTranspose", "Deconvolution"],
    forms=[_conv("Conv2DTranspose", "NHWC", "input_size!, ", output_padding=(0,) * 4, offset_x=0)],
)
POOLING = {
    "MaxPool": _pooling("MaxPool", "MaxPoolV3", "MaxPool"),
    "AveragePool": _pooling(
        "AveragePool", "AvgPoolV2", "AvgPool", exclusive=True, divisor_override=0
    ),
}
