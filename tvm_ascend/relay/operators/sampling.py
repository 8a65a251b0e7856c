"""Operators that read an image at shifted or computed places."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import constant, get_op
from tvm_ascend.relay.layouts import laid_out, logical_sizes, relayout
from tvm_ascend.relay.operators.convolutions import kernel_shapes, paddings, per_side, window_forms
from tvm_ascend.relay.operators.detection import column
from tvm_ascend.relay.operators.indexing import stacked
from tvm_ascend.relay.operators.shapes import integers, reshaped
from tvm_ascend.relay.table import along, cast, choice, dtype_of, emit, operator, scalar, shape

_ZERO, _ONE = scalar(0, "float32"), scalar(1, "float32")


def _sides(sizes: Any) -> list[int]:
    if not all(isinstance(size, int) for size in sizes):
        raise ValueError("it takes images of a fixed size")
    return list(sizes)


@operator("image.crop_and_resize", 3, forms={"crop_size": integers})
def _crop_and_resize(
    data: Expr,
    boxes: Expr,
    box_indices: Expr,
    crop_size: Any,
    layout: str,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    out_dtype: str | None = None,
) -> Expr:
    """A box is (top, left, bottom, right), as fractions of its image."""
    is_linear = choice(
        "method", method, {"bilinear": True, "linear": True, "nearest_neighbor": False}
    )
    dtype, boxes = out_dtype or dtype_of(data), cast(boxes, "float32")
    data = cast(relayout(data, layout, "NHWC"), "float32")
    grid = [shape(boxes)[0], *per_side(crop_size, 2)]
    taps, insides = [], []
    for axis, size in enumerate(_sides(shape(data)[1:3])):
        last, count = scalar(size - 1, "float32"), grid[axis + 1]
        start, end = (along(column(boxes, at), 0, 3) for at in (axis, axis + 2))
        steps = along(constant(np.arange(count, dtype="float32")), axis + 1, 3)
        step = (end - start) * last / scalar(max(count - 1, 1), "float32")
        middle = (start + end) * last * scalar(0.5, "float32")
        at = emit(start * last + steps * step if count > 1 else middle)
        insides.append(rx.logical_and(at >= _ZERO, at <= last))
        at = emit(rx.where(insides[-1], at, _ZERO))
        low = emit(rx.floor(at if is_linear else at + scalar(0.5, "float32")))
        taps.append(
            [(low, _ONE - (at - low)), (rx.ceil(at), at - low)] if is_linear else [(low, _ONE)]
        )

    def term(row: tuple[Expr, Expr], col: tuple[Expr, Expr]) -> Expr:
        places = (along(box_indices, 0, 3), row[0], col[0])
        coordinates = stacked([rx.broadcast_to(cast(each, "int64"), grid) for each in places], -1)
        return emit(get_op("GatherND")(data, coordinates) * rx.expand_dims(row[1] * col[1], -1))

    values = functools.reduce(rx.add, itertools.starmap(term, itertools.product(*taps)))
    is_inside = rx.expand_dims(rx.logical_and(*insides), -1)
    result = rx.where(is_inside, values, scalar(extrapolation_value, "float32"))
    return relayout(cast(result, dtype), "NHWC", layout)


def _padded(data: Expr, padding: Any) -> Expr:
    top, left, bottom, right = paddings(padding, 2)
    return emit(rx.nn.pad(data, [0, 0, 0, 0, top, bottom, left, right]))


def _shifted(data: Expr, starts: Any, counts: Any, strides: Any) -> Expr:
    if min(counts) < 1:
        raise ValueError("its window is larger than the padded image")
    ends = [a + (n - 1) * s + 1 for a, n, s in zip(starts, counts, strides, strict=True)]
    return emit(rx.strided_slice(data, [2, 3], list(starts), ends, list(strides)))


@operator("image.dilation2d", 2, forms=window_forms(2))
def _dilation2d(
    data: Expr,
    weight: Expr,
    strides: Any = (1, 1),
    padding: Any = (0, 0),
    dilations: Any = (1, 1),
    data_layout: str = "NCHW",
    kernel_layout: str = "IHW",
    out_dtype: str = "",
) -> Expr:
    """The largest sum of a pixel and its weight, in each window."""
    dtype, gaps = out_dtype or dtype_of(data), np.array(per_side(dilations, 2))
    data = _padded(cast(relayout(data, data_layout, "NCHW"), dtype), padding)
    weight = cast(relayout(weight, kernel_layout, "IHW"), dtype)
    kernel = _sides(shape(weight)[1:])
    counts = (_sides(shape(data)[2:]) - (np.array(kernel) - 1) * gaps - 1) // strides + 1
    sums = (
        _shifted(data, (gaps * tap).tolist(), counts.tolist(), strides)
        + rx.strided_slice(weight, [1, 2], list(tap), [at + 1 for at in tap])
        for tap in np.ndindex(*kernel)
    )
    largest = functools.reduce(lambda a, b: emit(rx.maximum(a, b)), sums)
    return relayout(largest, "NCHW", data_layout)


@operator("nn.correlation", 2, forms=window_forms(2))
def _correlation(
    data1: Expr,
    data2: Expr,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    padding: Any,
    is_multiply: bool,
    layout: str,
) -> Expr:
    """A channel for each displacement: the mean product, or distance, of the two patches."""
    if kernel_size % 2 == 0 or shape(data1) != shape(data2):
        raise ValueError("it takes two images of one shape, and an odd kernel_size")
    first, second = (_padded(relayout(x, layout, "NCHW"), padding) for x in (data1, data2))
    counts = [side - 2 * max_displacement for side in _sides(shape(first)[2:])]
    first, reach = (
        _shifted(first, [max_displacement] * 2, counts, (1, 1)),
        max_displacement // stride2,
    )
    moves = [max_displacement + step * stride2 for step in range(-reach, reach + 1)]
    others = (_shifted(second, move, counts, (1, 1)) for move in itertools.product(moves, moves))
    pairs = (first * other if is_multiply else rx.abs(first - other) for other in others)
    planes = rx.concat([emit(rx.mean(pair, 1, True)) for pair in pairs], 1)
    return relayout(rx.nn.avg_pool2d(planes, kernel_size, stride1), "NCHW", layout)


def _window_places(data: Expr, kernel: Any, attrs: Any) -> np.ndarray:
    """For each tap of the kernel, each of its two coordinates, and each pixel of the result."""
    sizes = logical_sizes(shape(data), attrs["data_layout"])
    pads, strides, gaps = (np.array(attrs[name]) for name in ("padding", "strides", "dilation"))
    reach = _sides([sizes["H"], sizes["W"]]) + pads[:2] + pads[2:] - (np.array(kernel) - 1) * gaps
    if (reach < 1).any():
        raise ValueError("its window is larger than the padded image")
    taps = np.indices(kernel).reshape(2, -1).T * gaps - pads[:2]
    return np.indices((reach - 1) // strides + 1) * strides[:, None, None] + taps[..., None, None]


def _deformable_weights(data: Expr, attrs: Any) -> list[Any]:
    if attrs["kernel_size"] is None:
        return []
    taps, _, height, width = _window_places(data, per_side(attrs["kernel_size"], 2), attrs).shape
    sizes = logical_sizes(shape(data), attrs["data_layout"])
    sizes |= {"C": 2 * taps * attrs["deformable_groups"], "H": height, "W": width}
    return [laid_out(sizes, attrs["data_layout"]), *kernel_shapes(data, attrs)]


@operator("nn.deformable_conv2d", 3, weights=_deformable_weights, forms=window_forms(2))
def _deformable_conv2d(
    data: Expr,
    offset: Expr,
    weight: Expr,
    strides: Any = (1, 1),
    padding: Any = (0, 0),
    dilation: Any = (1, 1),
    deformable_groups: int = 1,
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Any = None,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: str = "",
) -> Expr:
    dtype = out_dtype or dtype_of(data)
    weight = cast(relayout(weight, kernel_layout, "OIHW"), dtype)
    filters, depth, *kernel = shape(weight)
    if channels not in (None, filters) or per_side(kernel_size or kernel, 2) != kernel:
        raise ValueError("channels and kernel_size are not those of the weights")
    window = {"strides": strides, "padding": padding, "dilation": dilation}
    usual = _window_places(data, kernel, {"data_layout": data_layout, **window})
    data, offset = (emit(relayout(x, data_layout, "NCHW")) for x in (data, offset))
    (batch, inputs, *sides), (taps, _, *counts) = shape(data), usual.shape
    if shape(offset)[1:] != (2 * taps * deformable_groups, *counts) or inputs != depth * groups:
        raise ValueError("the offsets or the weights do not fit the data")
    images, pixels = batch * deformable_groups, math.prod(counts)
    moves = reshaped(cast(offset, "float32"), [images, taps, 2, pixels])
    places = moves + constant(usual.reshape(taps, 2, -1).astype("float32"))
    places, sizes = (
        emit(rx.permute_dims(places, [0, 1, 3, 2])),
        constant(np.array(sides, "float32")),
    )
    grid = rx.flip((places + places + _ONE) / sizes - _ONE, 3)
    planes = reshaped(cast(data, dtype), [images, inputs // deformable_groups, *sides])
    # A tap that starts before the image reads nothing, where ONNX's reads a part of the edge.
    is_inside = rx.expand_dims(rx.min(places, 3) >= _ZERO, 1)
    samples = rx.where(is_inside, get_op("GridSample")(planes, grid), scalar(0, dtype))
    columns = reshaped(samples, [batch, groups, depth * taps, pixels])
    sums = rx.matmul(reshaped(weight, [groups, filters // groups, depth * taps]), columns)
    return relayout(reshaped(sums, [batch, filters, *counts]), "NCHW", out_layout or data_layout)
