"""Indices that name a block of a tensor, as PyTorch exports `x[:, a:b] = y` and its masks.

With a range of sizes their values are not known. They are followed back to the ranges that they are
made of, and the block becomes slices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from op_strategies.prototype import read_call
from tvm_ascend.frontend.builder import Binding, current
from tvm_ascend.frontend.entries import as_sizes
from tvm_ascend.frontend.padded.meanings import Counting, Renamed, Sliced
from tvm_ascend.frontend.ranges import active_ranges, show
from tvm_ascend.frontend.symbolic import Size, same, same_shape, simplified
from tvm_ascend.frontend.tensor import Tensor, concat

_REACH = 32  # steps between a range and the indices


class _Ramp(NamedTuple):
    """Each element is `start` plus its position along `axis`; with no axis, `start` itself."""

    axis: int | None
    start: Size


def read_block(x: Tensor, indices: Tensor) -> Tensor | None:
    """What GatherND gives, if the indices name a block."""
    if (ramps := _ramps(indices)) is None or len(ramps) > x.rank:
        return None
    axes, outer = [ramp.axis for ramp in ramps if ramp.axis is not None], indices.shape[:-1]
    counts = [1 if ramp.axis is None else outer[ramp.axis] for ramp in ramps]
    if axes != sorted(set(axes)) or not _lie_within(x, ramps, counts):
        return None
    for at, (ramp, count) in enumerate(zip(ramps, counts, strict=True)):
        x = x.slice(at, ramp.start, count)
    inner = x.shape[len(ramps) :]
    sizes = (size if at in axes else 1 for at, size in enumerate(outer))
    return x.reshape(*sizes, *inner).expand(*outer, *inner)


def write_block(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor | None:
    """What ScatterND gives, if the indices name each place of a block once, in order."""
    ramps, counts = _ramps(indices), indices.shape[:-1]
    if ramps is None or len(ramps) != len(counts) or len(ramps) > x.rank or updates.rank != x.rank:
        return None
    in_order = (ramp.axis == (None if same(counts[at], 1) else at) for at, ramp in enumerate(ramps))
    if not all(in_order) or updates.dtype != x.dtype or not _lie_within(x, ramps, counts):
        return None

    def written(part: Tensor, at: int) -> Tensor:
        if at == len(ramps):
            return updates.assume((*counts, *x.shape[at:]))
        start, end = ramps[at].start, simplified(ramps[at].start + counts[at])
        middle = written(part.slice(at, start, counts[at]), at + 1)
        rest = part.slice(at, end, simplified(part.shape[at] - end))
        return concat([part.slice(at, 0, start), middle, rest], at)

    return written(x, 0).assume(x.shape)


def _lie_within(x: Tensor, ramps: Sequence[_Ramp], counts: Sequence[Size]) -> bool:
    """The host checks the ends that depend on the sizes."""
    ranges, starts = active_ranges(), [ramp.start for ramp in ramps]
    if ranges is None or any(isinstance(start, int) and start < 0 for start in starts):
        return False
    for start, count, size in zip(starts, counts, x.shape, strict=False):
        ranges.require(start >= 0, f"{show(start)} to be 0 or more")
        ranges.require(start + count <= size, f"{show(start + count)} to be at most {show(size)}")
    return True


def _ramps(indices: Tensor) -> list[_Ramp] | None:
    """One for each coordinate. None without ranges, where the indices are constants."""
    if not active_ranges() or not indices.rank or indices.dtype != "int64":
        return None
    step, parts = current().step_of(indices.expr), [indices]
    while step and isinstance(step.meaning, Renamed):
        step = current().step_of(step.operands[0])
    if step and (call := read_call(step.value)) and call[0].op.type == "Concat":
        is_last = indices.axis(call[0].attrs["axis"]) == indices.rank - 1
        parts = list(map(Tensor, step.operands)) if is_last else parts
    found = [_ramp(part, _REACH) if same(part.shape[-1], 1) else None for part in parts]
    return None if any(ramp is None for ramp in found) else [ramp for ramp in found if ramp]


def _ramp(x: Tensor, reach: int) -> _Ramp | None:
    if x.array is not None:
        return _constant_ramp(x.array)
    if not reach or x.dtype != "int64" or (step := current().step_of(x.expr)) is None:
        return None
    if step.entries is not None and step.entries.size == 1:
        return None if (size := as_sizes(step.entries)[0]) is None else _Ramp(None, size)
    if isinstance(step.meaning, Counting):
        return _Ramp(0, 0)
    operands = list(map(Tensor, step.operands))
    if not 0 < len(operands) <= 2:
        return None
    ramps = [ramp for operand in operands if (ramp := _ramp(operand, reach - 1))]
    found = _derived(step, x, operands, ramps) if len(ramps) == len(operands) else None
    return found and _Ramp(
        None if found.axis is None or same(x.shape[found.axis], 1) else found.axis,
        simplified(found.start),
    )


def _derived(
    step: Binding, x: Tensor, operands: Sequence[Tensor], ramps: Sequence[_Ramp]
) -> _Ramp | None:
    (axis, start), meaning = ramps[0], step.meaning
    if isinstance(meaning, Sliced) and meaning.axis == axis:
        return _Ramp(axis, start + meaning.start) if meaning.step == 1 else None
    if meaning is not None:
        return ramps[0]
    name = step.op_name
    if name == "relax.reshape":
        old, new = (
            [at for at, n in enumerate(t.shape) if not same(n, 1)] for t in (operands[0], x)
        )
        is_same = same_shape([operands[0].shape[at] for at in old], [x.shape[at] for at in new])
        return _Ramp(None if axis is None else new[old.index(axis)], start) if is_same else None
    first, *other = (
        ramp if ramp.axis is None else ramp._replace(axis=ramp.axis + x.rank - operand.rank)
        for ramp, operand in zip(ramps, operands, strict=True)
    )
    if name == "relax.broadcast_to":
        return first
    if not other or other[0].axis is not None:
        return None
    if name == "relax.add":
        return _Ramp(first.axis, start + other[0].start)
    return first if name == "relax.multiply" and same(other[0].start, 1) else None


def _constant_ramp(array: np.ndarray) -> _Ramp | None:
    if not array.size:
        return None
    start = int(array.flat[0])
    if (array == start).all():
        return _Ramp(None, start)
    places: list[np.ndarray] = list(np.indices(array.shape, sparse=True))
    axes = (axis for axis, at in enumerate(places) if (array == start + at).all())
    return next((_Ramp(axis, start) for axis in axes), None)
