"""Operators that rearrange a tensor."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import array_of
from tvm_ascend.relay.expr import const
from tvm_ascend.relay.layouts import relayout
from tvm_ascend.relay.table import (
    cast,
    choice,
    dtype_of,
    emit,
    fields,
    is_static,
    make,
    operator,
    position,
    reader,
    scalar,
    shape,
)
from tvm_ascend.relay.ty import dimension


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) else [value]


def number(value: Any) -> Any:
    """An attribute that a constant gives may come as a vector of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def integers(value: Any) -> Any:
    """Sizes that a constant gives may be floats."""
    if isinstance(value, list):
        return list(map(integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def integer(value: Any) -> Any:
    return integers(number(value))


def _new_shape(old: Sequence[Any], codes: Sequence[Any], allowzero: bool = False) -> list[Any]:
    """0 copies a size, -1 infers one, -2 copies the rest, -3 merges two and -4 splits one."""
    new: list[Any] = []
    remaining, at, inferred = iter(codes), 0, None
    for code in remaining:
        taken = 1
        if not isinstance(code, int) or code > 0 or (code == 0 and allowzero):
            new.append(code)
        elif at + {0: 1, -3: 2, -4: 1}.get(code, -at) > len(old):
            raise ValueError(f"the new shape {list(codes)} copies an axis that the data lacks")
        elif code == 0:
            new.append(old[at])
        elif code == -1 and inferred is None:
            inferred = len(new)
            new.append(1)
        elif code == -2:
            new += old[at:]
            taken = len(old) - at
        elif code == -3:
            new.append(old[at] * old[at + 1])
            taken = 2
        elif code == -4:
            first, second = next(remaining, 0), next(remaining, 0)
            if not (first and second):
                raise ValueError(f"the new shape {list(codes)} needs two sizes after -4")
            new.append(old[at] // second if first == -1 else first)
            new.append(old[at] // first if second == -1 else second)
        else:
            raise ValueError(f"the new shape {list(codes)} cannot have {code} there")
        at += taken
    if inferred is not None:
        if any(isinstance(size, int) and size == 0 for size in new):
            raise ValueError(f"the new shape {list(codes)} is empty, so leaves its -1 open")
        new[inferred] = math.prod(old) // math.prod(new)
    return [dimension(size) for size in new]


def reshaped(data: Expr, sizes: Sequence[Any]) -> Expr:
    return rx.reshape(data, relax.ShapeExpr(list(sizes)))


@operator("reshape")
def _reshape(data: Expr, newshape: Any, allowzero: bool = False) -> Expr:
    return reshaped(data, _new_shape(shape(data), listed(newshape), allowzero))


@operator("reverse_reshape")
def _reverse_reshape(data: Expr, newshape: Any) -> Expr:
    return reshaped(data, _new_shape(shape(data)[::-1], listed(newshape)[::-1])[::-1])


@reader("reshape")
def _read_reshape(call: relax.Call, data: Any, *_: Any) -> Any:
    if not is_static(call) or not is_static(call.args[0]):
        return None
    return make("reshape", data, shape(call), allowzero=0 in shape(call))


@operator("reshape_like", 2)
def _reshape_like(
    data: Expr,
    shape_like: Expr,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Expr:
    sizes = list(shape(data))
    sizes[lhs_begin:lhs_end] = shape(shape_like)[rhs_begin:rhs_end]
    return reshaped(data, sizes)


@operator("expand_dims", forms={"axis": integer})
def _expand_dims(data: Expr, axis: int, num_newaxis: int = 1) -> Expr:
    first = position(axis, len(shape(data)) + 1)
    return rx.expand_dims(data, list(range(first, first + num_newaxis))) if num_newaxis else data


@reader("expand_dims")
def _read_expand_dims(call: relax.Call, data: Any) -> Any:
    axes = sorted(int(axis) % call.ty.ndim for axis in call.attrs.axis)
    is_run = axes and axes[-1] - axes[0] == len(axes) - 1
    return make("expand_dims", data, axes[0], len(axes)) if is_run else None


@operator("squeeze")
def _squeeze(data: Expr, axis: Any = None) -> Expr:
    sizes = shape(data)
    ones = [at for at, size in enumerate(sizes) if isinstance(size, int) and size == 1]
    axes = ones if axis is None else [position(each, len(sizes)) for each in listed(axis)]
    if any(isinstance(sizes[each], int) and each not in ones for each in axes):
        raise ValueError(f"an axis in {axis} is longer than one")
    return rx.squeeze(data, axes)


@operator("transpose")
def _transpose(data: Expr, axes: Any = None) -> Expr:
    rank = len(shape(data))
    order = range(rank)[::-1] if axes is None else (position(axis, rank) for axis in axes)
    return rx.permute_dims(data, list(order))


@operator("stack")
def _stack(data: Expr, axis: int) -> Expr:
    return rx.concat([rx.expand_dims(field, axis) for field in fields(data)], axis)


def _sections(attrs: Any) -> int:
    given = attrs["indices_or_sections"]
    return given if isinstance(given, int) else len(given) + 1


@operator("split", results=_sections)
def _split(data: Expr, indices_or_sections: Any, axis: int = 0) -> Expr:
    if indices_or_sections in (1, []):
        return relax.Tuple([data])
    size, count = shape(data)[axis], indices_or_sections
    if isinstance(count, int) and isinstance(size, int) and size % count:
        raise ValueError(f"{size} does not divide into {count} sections")
    axis = position(axis, data.ty.ndim)
    if isinstance(size, int):
        return rx.split(data, indices_or_sections, axis)
    # Relax's split has types for any size, where Relay's take the size to be large enough.
    cuts = [size // count * i for i in range(count + 1)] if isinstance(count, int) else None
    parts = itertools.pairwise(cuts or [0, *count, size])
    return relax.Tuple([sliced(data, axis, start, stop) for start, stop in parts])


def sliced(data: Expr, axis: int, start: Any, stop: Any) -> Expr:
    """Both places lie within the axis."""
    return emit(rx.strided_slice(data, [axis], [start], [stop], assume_inbound=True))


@operator("repeat")
def _repeat(data: Expr, repeats: int, axis: int) -> Expr:
    sizes = list(shape(data))
    at = position(axis, len(sizes))
    copies = rx.broadcast_to(
        rx.expand_dims(data, at + 1), [*sizes[: at + 1], repeats, *sizes[at + 1 :]]
    )
    sizes[at] *= repeats
    return reshaped(copies, sizes)


operator("layout_transform")(relayout)
operator("concatenate")(lambda data, axis: rx.concat(fields(data), axis))
operator("tile")(lambda data, reps: rx.tile(data, listed(reps)))
operator("reverse")(lambda data, axis: rx.flip(data, axis))
operator("nn.batch_flatten")(lambda data: rx.nn.batch_flatten(data))
operator("broadcast_to")(lambda data, shape: rx.broadcast_to(data, listed(shape)))
operator("collapse_sum_to")(lambda data, shape: rx.collapse_sum_to(data, listed(shape)))
operator("broadcast_to_like", 2)(
    lambda data, broadcast_type: rx.broadcast_to(data, shape(broadcast_type))
)
operator("collapse_sum_like", 2)(
    lambda data, collapse_type: rx.collapse_sum_to(data, shape(collapse_type))
)
reader("squeeze")(lambda call, data: make("squeeze", data, call.attrs.axis))
reader("permute_dims")(lambda call, data: make("transpose", data, call.attrs.axes))
reader("nn.batch_flatten")(lambda call, data: make("nn.batch_flatten", data))
reader("tile")(lambda call, data: make("tile", data, call.attrs.repeats))
reader("concat")(lambda call, data: make("concatenate", data, call.attrs.axis or 0))
reader("split")(
    lambda call, data: make("split", data, call.attrs.indices_or_sections, call.attrs.axis)
)


@reader("broadcast_to", "collapse_sum_to")
def _read_to_shape(call: relax.Call, data: Any, *_: Any) -> Any:
    name = call.op.name.removeprefix("relax.")
    return make(name, data, shape(call)) if is_static(call) else None


_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}


@operator("nn.pad", "data pad_value")
def _pad(data: Expr, pad_width: Any, pad_value: Any = 0, pad_mode: str = "constant") -> Expr:
    if (value := array_of(pad_value)) is None:
        if pad_mode == "constant":
            inside = _pad(rx.ones(shape(data), "int8"), pad_width, scalar(0, "int8"))
            padded = _pad(data, pad_width, scalar(0, "int8"))
            return rx.where(cast(inside, "bool"), padded, cast(pad_value, dtype_of(data)))
        value = np.zeros(())
    data = emit(data)
    if len(pad_width) != len(sizes := shape(data)):
        raise ValueError("pad_width needs a pair for each axis")
    if cut := [axis for axis, pair in enumerate(pad_width) if min(pair) < 0]:
        starts = [max(-pad_width[axis][0], 0) for axis in cut]
        ends = [sizes[axis] + min(pad_width[axis][1], 0) for axis in cut]
        data = rx.strided_slice(data, cut, starts, ends)
    widths = [max(width, 0) for pair in pad_width for width in pair]
    return rx.nn.pad(data, widths, choice("pad_mode", pad_mode, _PAD_MODES), float(value.item()))


@reader("nn.pad")
def _read_pad(call: relax.Call, data: Any, *_: Any) -> Any:
    modes = {theirs: ours for ours, theirs in _PAD_MODES.items()}
    if (mode := modes.get(call.attrs.pad_mode)) is None:
        return None
    widths = list(call.attrs.pad_width)
    value = const(call.attrs.pad_value, dtype_of(call))
    return make("nn.pad", data, list(zip(widths[::2], widths[1::2], strict=True)), value, mode)


@operator("nn.mirror_pad")
def _mirror_pad(data: Expr, pad_width: Any, mode: str = "SYMMETRIC") -> Expr:
    skip = choice("mode", mode, {"SYMMETRIC": 0, "REFLECT": 1})
    for axis, ((before, after), size) in enumerate(zip(pad_width, shape(data), strict=True)):
        if max(before, after) > size - skip:
            raise ValueError(f"axis {axis} is too short to mirror")
        if before or after:
            mirror = emit(rx.flip(data, axis))
            head = rx.strided_slice(mirror, [axis], [size - skip - before], [size - skip])
            tail = rx.strided_slice(mirror, [axis], [skip], [skip + after])
            data = emit(rx.concat([head] * bool(before) + [data] + [tail] * bool(after), axis))
    return data


def _require_multiples(block: int, *sizes: Any) -> None:
    for size in sizes:
        if isinstance(size, int) and size % block:
            raise ValueError(f"{size} does not divide into blocks of {block}")


@operator("nn.depth_to_space")
def _depth_to_space(data: Expr, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Expr:
    data, b = emit(relayout(data, layout, "NCHW")), block_size
    n, c, h, w = shape(data)
    _require_multiples(b * b, c)
    modes = {
        "DCR": ([n, b, b, c // b**2, h, w], [0, 3, 4, 1, 5, 2]),
        "CRD": ([n, c // b**2, b, b, h, w], [0, 1, 4, 2, 5, 3]),
    }
    split, order = choice("mode", mode, modes)
    moved = rx.permute_dims(reshaped(data, split), order)
    return relayout(reshaped(moved, [n, c // b**2, h * b, w * b]), "NCHW", layout)


@operator("nn.space_to_depth")
def _space_to_depth(data: Expr, block_size: int, layout: str = "NCHW") -> Expr:
    data, b = emit(relayout(data, layout, "NCHW")), block_size
    n, c, h, w = shape(data)
    _require_multiples(b, h, w)
    moved = rx.permute_dims(reshaped(data, [n, c, h // b, b, w // b, b]), [0, 3, 5, 1, 2, 4])
    return relayout(reshaped(moved, [n, c * b * b, h // b, w // b]), "NCHW", layout)


@operator("nn.space_to_batch_nd")
def _space_to_batch_nd(data: Expr, block_shape: Any, paddings: Any, pad_value: float = 0) -> Expr:
    rank, count = len(shape(data)), len(block_shape)
    widths = [[0, 0], *paddings, *[[0, 0]] * (rank - 1 - len(paddings))]
    data = emit(_pad(data, widths, scalar(pad_value, "float64")))
    batch, *sizes = shape(data)
    sides, rest = list(zip(sizes[:count], block_shape, strict=True)), sizes[count:]
    for size, block in sides:
        _require_multiples(block, size)
    split = [batch, *(part for size, block in sides for part in (size // block, block)), *rest]
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, len(split))]
    moved = rx.permute_dims(reshaped(data, split), order)
    return reshaped(moved, [batch * math.prod(block_shape), *split[1:end:2], *rest])


@operator("nn.batch_to_space_nd")
def _batch_to_space_nd(data: Expr, block_shape: Any, crops: Any) -> Expr:
    (batch, *sizes), count, blocks = shape(data), len(block_shape), math.prod(block_shape)
    _require_multiples(blocks, batch)
    split = [*block_shape, batch // blocks, *sizes]
    pairs = (axis for side in range(count) for axis in (count + 1 + side, side))
    order = [count, *pairs, *range(2 * count + 1, len(split))]
    sides = [size * block for size, block in zip(sizes[:count], block_shape, strict=True)]
    moved = rx.permute_dims(reshaped(data, split), order)
    data = reshaped(moved, [batch // blocks, *sides, *sizes[count:]])
    for axis, (size, (before, after)) in enumerate(zip(sides, crops, strict=True), 1):
        if min(before, after) < 0 or (isinstance(size, int) and before + after > size):
            raise ValueError(f"the crops {[before, after]} do not fit {size}")
        data = sliced(data, axis, before, size - after)
    return data


@operator("nn.dilate")
def _dilate(data: Expr, strides: Any, dilation_value: float = 0.0) -> Expr:
    if len(strides) != data.ty.ndim or min(strides, default=1) < 1:
        raise ValueError("strides needs a positive number for each axis")
    for axis, stride in enumerate(strides):
        sizes = list(shape(data))
        widths = [[0, (stride - 1) * (at == axis + 1)] for at in range(len(sizes) + 1)]
        spread = _pad(rx.expand_dims(data, axis + 1), widths, scalar(dilation_value, "float64"))
        sizes[axis] *= stride
        data = sliced(reshaped(spread, sizes), axis, 0, sizes[axis] - stride + 1)
    return data


@operator("vision.yolo_reorg")
def _yolo_reorg(data: Expr, stride: int) -> Expr:
    """Darknet reads the tensor as if it had fewer channels and larger images."""
    (n, c, h, w), s = shape(data), stride
    _require_multiples(s, h, w)
    if isinstance(c, int) and c % s**2:
        raise ValueError(f"{c} channels do not divide into blocks of {s**2}")
    moved = rx.permute_dims(reshaped(data, [n, c // s**2, h, s, w, s]), [0, 3, 5, 1, 2, 4])
    return reshaped(moved, [n, c * s * s, h // s, w // s])
