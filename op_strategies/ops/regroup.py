"""The copies around a convolution that stands for a transposed one, or for one in three dimensions.

Only expansions make these operators. Each is a reshape, a transpose and a slice in one launch,
which unlike those can stay in NC1HWC0.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tvm import relax, te, tirx

from op_strategies.kernels.copy.blocked import CHANNELS, as_blocked, has_zeros
from op_strategies.kernels.copy.copying import LIMITS, Moves, copy_strategy
from op_strategies.kernels.copy.regions import Copy, Fill, Region
from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import Attrs, Defined, Node, TensorDesc, Trait, Workload, describe
from op_strategies.prototype.axes import Carried, only
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import row_major

_Shape = tuple[int, ...]


def _axes(node: Node) -> Carried:
    """Images that stay as many stay apart."""
    data = node.input(0).shape
    return only(node, [0 if data[0] == node.output.shape[0] else None, *[None] * (len(data) - 1)])


def _regrouping(
    op_type: str,
    shape: Callable[[_Shape, Attrs], _Shape],
    element: Callable[..., tirx.Expr],
    moves: Callable[[Workload], Moves],
    traits: Trait,
    **attrs: Any,
) -> None:
    """`element(x, attrs, *index)` defines the result, and `moves` computes it on the AI Core."""

    def infer(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
        return TensorDesc(shape(inputs[0].shape, attrs), inputs[0].dtype)

    def legalize(builder: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
        desc = describe(inputs[0])
        assert desc is not None
        result = shape(desc.shape, attrs)
        return builder.call_te(
            lambda x: te.compute(result, lambda *at: element(x, attrs, *at)), inputs[0]
        )

    builtin(
        schema(f"{op_type}(x: T) -> y: T", **attrs),
        Defined(infer, legalize),
        strategy=copy_strategy(moves, formats=_formats, takes_pitch=True),
        axes=_axes,
        limits=f"{LIMITS} Only the expansions of convolutions make it.",
        traits=Trait.MOVES | traits,
    )


def _formats(workload: Workload) -> Workload:
    """NC1HWC0 if no block of channels is cut. An input that is repeated is converted first."""
    data, result = workload.input(0), workload.output
    fewer, more = sorted(desc.shape[CHANNELS] for desc in (data, result))
    cuts_blocks = fewer < more and fewer // workload.attrs["group"] % c0(data.dtype)
    if cuts_blocks or (data.format != NC1HWC0 and result.size <= data.size):
        return row_major(workload)
    zeros = has_zeros(data) and not workload.attrs.get("value")
    return workload.storing(
        [as_blocked(data)], [replace(result, format=NC1HWC0, zero_padded=zeros)]
    )


def _by_group(desc: TensorDesc, group: int, parts: int) -> Region:
    """With the channels as (group, part, channel). If there is one part, groups make no change."""
    region = Region.of(desc)
    channels = region.shape[CHANNELS] // (group if parts > 1 else 1)
    return region.split(CHANNELS, channels).split(CHANNELS + 1, channels // parts)


# The channels are (group, phase, channel), where a phase is a place within one stride. The result
# has `sizes` pixels from `starts` on.


def _pixels_shape(shape: _Shape, attrs: Attrs) -> _Shape:
    return (shape[0], shape[1] // math.prod(attrs["strides"]), *attrs["sizes"])


def _pixel(x: te.Tensor, attrs: Attrs, image: Any, channel: Any, *at: Any) -> tirx.Expr:
    channels = x.shape[1] // (attrs["group"] * math.prod(attrs["strides"]))
    phase, pixel = channel // channels, []
    for place, start, stride in zip(at, attrs["starts"], attrs["strides"], strict=True):
        phase = phase * stride + (place + start) % stride
        pixel.append((place + start) // stride)
    return x[image, phase * channels + channel % channels, *pixel]


def _stretches(start: int, size: int, stride: int) -> Iterator[tuple[int, int, int]]:
    """Whole strides, and a part of one at either end: each as its start, strides and phases."""
    head = min(-start % stride, size)
    whole, tail = divmod(size - head, stride)
    stretches = (0, 1, head), (head, whole, stride), (size - tail, 1, tail)
    return (stretch for stretch in stretches if stretch[1] * stretch[2])


def _pixel_moves(workload: Workload) -> Moves:
    attrs, strides = workload.attrs, workload.attrs["strides"]
    phases = _by_group(workload.input(0), attrs["group"], math.prod(strides))
    pixels = Region.of(workload.output).split(CHANNELS, phases.shape[3])
    # Both become (images, groups, channels, strides, phases, strides, phases, …).
    rank, order = len(strides), [0, 1, 2 + len(strides)]
    for axis in range(rank - 1):
        phases = phases.split(2 + axis, math.prod(strides[axis + 1 :]))
    order += [at for axis in range(rank) for at in (3 + rank + axis, 2 + axis)]
    phases = phases.transposed([*order, *range(len(order), len(phases.shape))])
    moves = []
    for piece in itertools.product(*map(_stretches, attrs["starts"], attrs["sizes"], strides)):
        target, source = pixels, phases
        for axis, (first, count, width) in enumerate(piece):
            at, (pixel, phase) = 3 + 2 * axis, divmod(attrs["starts"][axis] + first, strides[axis])
            target = target.take(at, first, count * width).split(at, width)
            source = source.take(at, pixel, count).take(at + 1, phase, width)
        moves.append(Copy(target, source))
    return moves


_regrouping(
    "PhasesToPixels",
    _pixels_shape,
    _pixel,
    _pixel_moves,
    Trait.KEEPS_CHANNELS,
    strides=list[int],
    starts=list[int],
    sizes=list[int],
    group=1,
)


# Each of `count` windows along the depth becomes an image, with the channels (group, tap, channel).


def _images_shape(shape: _Shape, attrs: Attrs) -> _Shape:
    return (shape[0] * attrs["count"], shape[1] * attrs["kernel"], *shape[3:])


def _depth(attrs: Attrs, window: Any, tap: Any) -> Any:
    return window * attrs["stride"] + tap * attrs["dilation"] - attrs["before"]


def _in_image(x: te.Tensor, attrs: Attrs, image: Any, channel: Any, *at: Any) -> tirx.Expr:
    channels, taps = x.shape[1] // attrs["group"], attrs["kernel"]
    z = _depth(attrs, image % attrs["count"], channel // channels % taps)
    channel = channel // (channels * taps) * channels + channel % channels
    inside, value = tirx.all(z >= 0, z < x.shape[2]), tirx.const(attrs["value"], x.dtype)
    return tirx.if_then_else(inside, x[image // attrs["count"], channel, z, *at], value)


def _image_moves(workload: Workload) -> Moves:
    attrs, data, kernel = workload.attrs, workload.input(0), workload.attrs["kernel"]
    # Both become (images, windows, groups, taps, channels, …).
    images = _by_group(workload.output, attrs["group"], kernel).split(0, attrs["count"])
    planes = Region.of(data).split(CHANNELS, images.shape[4])
    image, group, channel, plane, *rest = planes.strides
    strides = (image, plane * attrs["stride"], group, plane * attrs["dilation"], channel, *rest)
    windows = Region(0, images.shape, strides, -attrs["before"] * plane)

    def taps_inside(window: int) -> list[int]:
        return [tap for tap in range(kernel) if 0 <= _depth(attrs, window, tap) < data.shape[2]]

    moves: list[Copy | Fill] = []
    for taps, alike in itertools.groupby(range(attrs["count"]), taps_inside):
        run, (first, end) = list(alike), (taps[0], taps[-1] + 1) if taps else (0, 0)
        target, source = (region.take(1, run[0], len(run)) for region in (images, windows))
        moves.append(Copy(target.take(3, first, len(taps)), source.take(3, first, len(taps))))
        for outside in (target.take(3, 0, first), target.take(3, end, kernel - end)):
            moves.append(Fill(outside, attrs["value"]))
    return moves


_regrouping(
    "PlanesToImages",
    _images_shape,
    _in_image,
    _image_moves,
    Trait.NONE,
    count=int,
    kernel=int,
    stride=int,
    dilation=int,
    before=int,
    group=1,
    value=0.0,
)


# Each `count` images become the planes of one.


def _planes_shape(shape: _Shape, attrs: Attrs) -> _Shape:
    return (shape[0] // attrs["count"], shape[1], attrs["count"], *shape[2:])


def _in_plane(x: te.Tensor, attrs: Attrs, image: Any, channel: Any, z: Any, *at: Any) -> tirx.Expr:
    return x[image * attrs["count"] + z, channel, *at]


def _plane_moves(workload: Workload) -> Moves:
    images = Region.of(workload.input(0)).split(0, workload.attrs["count"])
    source = images.transposed([0, 2, 1, *range(3, len(images.shape))])
    return [Copy(Region.of(workload.output), source)]


_regrouping(
    "ImagesToPlanes", _planes_shape, _in_plane, _plane_moves, Trait.KEEPS_CHANNELS, count=int
)
