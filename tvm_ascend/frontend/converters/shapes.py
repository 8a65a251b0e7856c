"""Operators that make tensors, ask for their shapes, or rearrange them."""

import math
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.ranges import active_ranges, show
from tvm_ascend.frontend.sizes import counted, entries, ints, known, sizes
from tvm_ascend.frontend.symbolic import (
    Size,
    common_shape,
    is_static,
    larger,
    normal_axis,
    product,
    same,
    simplified,
    smaller,
)
from tvm_ascend.frontend.table import Site, converter, expanded
from tvm_ascend.frontend.tensor import (
    Tensor,
    arange,
    call,
    concat,
    conformed,
    from_sizes,
    full,
    maximum,
    minimum,
    op,
    tensor,
    where,
)
from tvm_ascend.frontend.weights import Unsupported, supported_dtype

expanded("CenterCropPad", "Unpack", deciding=[1])
expanded("BlackmanWindow", "HammingWindow", "HannWindow", deciding=[0])
converter("Identity")(lambda x: x)
converter("Size")(lambda x: from_sizes(x.size))
converter("Shape")(lambda x, *, start=0, end=None: from_sizes(x.shape[start:end]))
converter("Concat")(lambda *parts, axis: concat(parts, axis))


@converter("Constant", limits="no strings")
def constant(**given: Any) -> Tensor:
    ((name, value),) = given.items()
    if "string" in name:
        raise Unsupported("The element type string is not supported.")
    return tensor(value, "float32" if "float" in name else "int64" if "int" in name else None)


@converter("ConstantOfShape", deciding=[0])
def constant_of_shape(shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    value = np.zeros((), "float32") if value is None else value
    return full(sizes(shape), value, value.dtype.name)


@converter("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    rows, columns = x.shape
    diagonal = (arange(rows).unsqueeze(1) + k).equals(arange(columns))
    return diagonal.cast(x.dtype if dtype is None else supported_dtype(dtype))


@converter("Range", deciding=[0, 1, 2])
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    dtype = start.dtype
    start, limit, delta = (x.reshape().widened() for x in (start, limit, delta))
    first, last, step = (
        (None,) * 3 if start.is_float else (entries(x)[0] for x in (start, limit, delta))
    )
    if isinstance(step, int) and step and first is not None and last is not None:
        count = larger(-((first - last) // step), 0)
    else:
        delta = op("Require", delta, ~delta.equals(0), message="The step of a Range is zero.")
        quotient = (limit.cast("float64") - start.cast("float64")) / delta.cast("float64")
        (count,) = sizes(maximum(op("Ceil", quotient), 0).cast("int64"))
    return (arange(count).cast(start.dtype) * delta + start).cast(dtype)


@converter("Reshape", deciding=[1])
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    target = entries(shape)
    if not any(size is None for size in target):
        copies = not allowzero
        return x.reshape(
            *(x.shape[i] if copies and same(n, 0) else n for i, n in enumerate(target))
        )
    if not allowzero:
        own = from_sizes((*x.shape, *[0] * len(target))[: len(target)])
        shape = where(shape.equals(0), own, shape)
    rest = maximum(-call(relax.op.prod, shape), 1)
    found = sizes(where(shape.equals(-1), from_sizes(x.size) / rest, shape))
    return x.reshape(
        *(a if isinstance(a, int) and a > 0 else b for a, b in zip(target, found, strict=True))
    )


@converter("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@converter("Squeeze", deciding=[1])
def squeeze(x: Tensor, axes: Any = None) -> Tensor:
    dropped = [] if axes is None else [x.axis(axis) for axis in ints(axes)]
    if not dropped:
        ranges = active_ranges()
        if not all(isinstance(n, int) or (ranges and ranges.limits(n)[0] > 1) for n in x.shape):
            raise Unsupported("It needs fixed sizes, or else its axes.")
        dropped = [axis for axis, size in enumerate(x.shape) if same(size, 1)]
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


@converter("Unsqueeze", deciding=[1])
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    given, shape = ints(axes), list(x.shape)
    for axis in sorted(normal_axis(axis, x.rank + len(given)) for axis in given):
        shape.insert(axis, 1)
    return x.reshape(*shape)


@converter("Transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...] | None = None) -> Tensor:
    return x.transpose(*(perm or range(x.rank)[::-1]))


@converter("Expand", deciding=[1])
def expand(x: Tensor, shape: Tensor) -> Tensor:
    target = sizes(shape)
    # A 1 in the target keeps the input's size, and a size read at run time may turn out to be 1.
    for back in range(-min(x.rank, len(target)), 0):
        if not same(x.shape[back], 1) and not isinstance(target[back], int):
            _require_broadcast(target[back], x.shape[back])
            target[back] = x.shape[back]
    result = common_shape(x.shape, target)
    return conformed(x, result).expand(*result)


def _require_broadcast(size: Size, whole: Size) -> None:
    """`whole` might be the one of the two that is 1."""
    if same(size, whole) or isinstance(whole, int):
        return
    current().guesses += 1
    if ranges := active_ranges():
        ranges.require(tirx.any(size == whole, size == 1), f"{show(size)} to be {show(whole)} or 1")


@converter("Tile", deciding=[1])
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = sizes(repeats)
    if len(counts) != x.rank:
        raise AscendError(f"It has {len(counts)} repeats for {x}.")
    if x.is_static and is_static(counts):
        return x if set(counts) <= {1} else op("Tile", x, repeats=counts)
    pairs = list(zip(counts, x.shape, strict=True))
    spread = x.reshape(*(n for size in x.shape for n in (1, size)))
    return spread.expand(*(n for pair in pairs for n in pair)).reshape(*map(product, pairs))


@converter("Split", deciding=[1])
def split(
    x: Tensor, split: Any = None, *, site: Site, axis: int, num_outputs: int | None = None
) -> tuple[Tensor, ...]:
    total, count = x.shape[x.axis(axis)], num_outputs or len(site.outputs)
    lengths = sizes(split) if isinstance(split, Tensor) else list(split or ())
    if not lengths:
        most = simplified((total + count - 1) // count)
        lengths = [larger(smaller(most, total - most * part), 0) for part in range(count)]
    elif not same(sum(lengths), total) and is_static((*lengths, total)):
        raise AscendError(f"Parts of sizes {lengths} do not make up axis {axis} of {x}.")
    return tuple(x.split(axis, lengths))


# A bound beyond this stands for "to the end", whatever the size.
_ENDLESS = 2**31 - 1


@converter("Slice", deciding=[1, 2, 3, 4])
def slice_(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends = (tensor(bounds, "int64").cast("int64") for bounds in (starts, ends))
    for bounds in (starts, ends):
        bounds.require_shape("starts and ends", starts.size)
    firsts, lasts = entries(starts), entries(ends)
    axes = range(len(firsts)) if axes is None else ints(axes)
    steps = [1] * len(firsts) if steps is None else ints(steps)
    if 0 in steps:
        raise AscendError("One of its steps is zero.")
    for i, (axis, first, last, step) in enumerate(zip(axes, firsts, lasts, steps, strict=True)):
        size, back = x.shape[x.axis(axis)], int(step < 0)
        step = max(-_ENDLESS, min(step, _ENDLESS))
        if first is None or last is None:
            start = _clamped_at_run_time(starts.at(0, i), size, 0, back)
            end = _clamped_at_run_time(ends.at(0, i), size, -back, back)
            span = maximum(start - end if back else end - start, 0)
            (count,) = sizes((span + (abs(step) - 1)) / abs(step))
            x = x.take(start + arange(count) * step, axis)
        else:
            first, last = _clamped(first, size, 0, back), _clamped(last, size, -back, back)
            span = larger(first - last if back else last - first, 0)
            x = x.slice(axis, first, simplified((span + abs(step) - 1) // abs(step)), step)
    return x


def _clamped(bound: Size, size: Size, lowest: int, back: int) -> Size:
    if isinstance(bound, int):
        if not isinstance(size, int) and abs(bound) >= _ENDLESS:
            return simplified(size - back) if bound > 0 else smaller(lowest, size - back)
        bound = bound + size if bound < 0 else bound
    else:
        bound = tirx.Select(bound < 0, bound + size, bound)
    return smaller(larger(bound, lowest), size - back)


def _clamped_at_run_time(bound: Tensor, size: Size, lowest: int, back: int) -> Tensor:
    length = from_sizes(size)
    return minimum(maximum(where(bound < 0, bound + length, bound), lowest), length - back)


@converter("Pad", deciding=[1, 3])
def pad(
    x: Tensor, pads: Any, value: Any = None, axes: Tensor | None = None, *, mode: str
) -> Tensor:
    if value is None or (isinstance(value, Tensor) and value.is_empty):
        value = 0
    given = _signed_sizes(pads) if mode == "constant" and isinstance(pads, Tensor) else ints(pads)
    listed = range(x.rank) if axes is None else [x.axis(axis) for axis in ints(axes)]
    if len(given) != 2 * len(listed):
        raise AscendError(f"It has {len(given)} pads for {len(listed)} axes.")
    amounts = [(0, 0)] * x.rank
    for axis, before, after in zip(listed, given, given[len(listed) :], strict=False):
        if not is_static((before, after)):
            x = _padded_at_run_time(x, axis, before, after, value)
            continue
        kept = simplified(x.shape[axis] + min(before, 0) + min(after, 0))
        if isinstance(kept, int) and kept < 0:  # the cut reaches into the other end's padding
            if mode != "constant" or x.shape[axis] + before + after < 0:
                raise AscendError(f"Its pads remove more than axis {axis} of {x} has.")
            before, after, kept = 0, x.shape[axis] + before + after, 0
        x = x.slice(axis, max(-before, 0), kept)
        amounts[axis] = (max(before, 0), max(after, 0))
    if not np.any(amounts):
        return x
    if mode == "constant":
        return padded(x, amounts, value)
    if mode not in ("reflect", "edge", "wrap"):
        raise AscendError(f"It has no mode {mode!r}.")
    changed = [(pair, size) for pair, size in zip(amounts, x.shape, strict=True) if any(pair)]
    if not (x.is_bounded and is_static(size for _, size in changed)):
        raise Unsupported(f"Its mode {mode!r} needs fixed sizes.")
    if all(max(pair) < size for pair, size in changed) and not x.is_empty:
        return op("Pad", x, pads=np.transpose(amounts).ravel().tolist(), mode=mode)
    how: Any = mode
    for axis, pair in enumerate(amounts):
        x = x.take(np.pad(np.arange(x.shape[axis]), pair, how), axis) if any(pair) else x
    return x


def _signed_sizes(x: Tensor) -> list[Size]:
    found = entries(x)
    if not any(size is None for size in found):
        return found
    above, below = sizes(maximum(x, 0)), sizes(maximum(-x, 0))
    return [a - b if n is None else n for n, a, b in zip(found, above, below, strict=True)]


def _padded_at_run_time(x: Tensor, axis: int, before: Size, after: Size, value: Any) -> Tensor:
    """Either amount may turn out negative, and then removes elements."""
    length = simplified(x.shape[axis] + before + after)
    if not isinstance(length, int):
        row = from_sizes([length])
        (length,) = counted(op("Require", row, row >= 0, message="Pads remove more than there is."))
    elif length < 0:
        raise AscendError(f"Its pads remove more than axis {axis} of {x} has.")
    fill = tensor(value, x.dtype).reshape()
    first, last = (
        fill.expand(*x.shape[:axis], larger(n, 0), *x.shape[axis + 1 :]) for n in (before, after)
    )
    return concat([first, x, last], axis).slice(axis, larger(-before, 0), length)


def padded(x: Tensor, amounts: list[tuple[int, int]], value: Any) -> Tensor:
    """With `value` before and after each axis."""
    fill = tensor(value, x.dtype).reshape()
    number = None if (array := known(fill)) is None else float(array)
    if not np.any(amounts):
        return x
    # TVM keeps the value as a double, and takes only those that its kernels can write.
    plain = number is not None and math.isfinite(number) and (x.is_float or abs(number) < 2**24)
    is_fixed = is_static(size for pair, size in zip(amounts, x.shape, strict=True) if any(pair))
    if plain and is_fixed and x.is_bounded and not x.is_empty and x.dtype != "bool":
        return op("Pad", x, pads=np.transpose(amounts).ravel().tolist(), constant_value=number)
    for axis, pair in enumerate(amounts):
        before, after = (fill.expand(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in pair)
        x = concat([before, x, after], axis)
    return x


@converter("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    rows, columns = x.shape[-2:]
    diagonals = arange(columns) - arange(rows).unsqueeze(1)
    offset = 0 if k is None else k.reshape()
    return where(diagonals >= offset if upper else diagonals <= offset, x, 0)


@converter("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    side, depth = blocksize, channels // blocksize**2
    if mode == "DCR":
        x = x.reshape(batch, side, side, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, side, side, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * side, width * side)


@converter("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    side, rows, columns = blocksize, height // blocksize, width // blocksize
    x = x.reshape(batch, channels, rows, side, columns, side)
    x = x.transpose(*((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)))
    return x.reshape(batch, channels * side**2, rows, columns)
