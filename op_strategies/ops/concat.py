"""Concat and its inverse, Split."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.cann import movement
from op_strategies.kernels.copy.blocked import CHANNELS, has_zeros, keep_blocked
from op_strategies.kernels.copy.copying import LIMITS, copy_strategy
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.prototype import Stock, Trait, Workload
from op_strategies.prototype.axes import except_along
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.tensors import TensorDesc, describe_all


def _read_concat(call: relax.Call) -> Mapping[str, Any] | None:
    if call.attrs.axis is None or call.ty.ndim <= 0:
        return None
    return {"axis": int(call.attrs.axis) % call.ty.ndim}


def _read_split(call: relax.Call) -> Mapping[str, Any] | None:
    results = describe_all(call.ty)
    if len(parts := [desc for desc in results if desc and desc.is_static]) < len(results):
        return None
    axis = int(call.attrs.axis) % len(parts[0].shape)
    return {"axis": axis, "split": [part.shape[axis] for part in parts]}


def _cuts(sizes: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(sizes[:-1]))


def _channel_cuts(parts: Sequence[TensorDesc], axis: int) -> list[int]:
    return _cuts([part.shape[axis] for part in parts]) if axis == CHANNELS else []


def _pieces(whole: TensorDesc, parts: Sequence[TensorDesc], axis: int) -> list[Region]:
    """Where each part lies in the whole."""
    sizes = [part.storage_shape[axis] for part in parts]
    starts = [0, *_cuts(sizes)]
    return [Region.of(whole).take(axis, *span) for span in zip(starts, sizes, strict=True)]


def _concat_formats(workload: Workload) -> Workload:
    parts, axis = workload.operands, workload.attrs["axis"]
    padded = parts[-1:] if axis == CHANNELS else parts
    return keep_blocked(workload, _channel_cuts(parts, axis), [all(map(has_zeros, padded))])


def _concat_moves(workload: Workload) -> list[Copy]:
    parts = workload.operands
    pieces = _pieces(workload.output, parts, workload.attrs["axis"])
    return [Copy(piece, Region.of(parts[i], i)) for i, piece in enumerate(pieces)]


def _joins(workload: Workload) -> list[int] | None:
    parts = workload.outputs if len(workload.outputs) > 1 else workload.operands
    if math.prod(parts[0].storage_shape[: workload.attrs["axis"]]) > 1:
        return None
    return [0, *_cuts([part.nbytes for part in parts])]


def _split_formats(workload: Workload) -> Workload:
    parts, axis = workload.outputs, workload.attrs["axis"]
    zeros = [has_zeros(workload.input(0))] * len(parts)
    return keep_blocked(workload, _channel_cuts(parts, axis), zeros)


def _split_moves(workload: Workload) -> list[Copy]:
    parts = workload.outputs
    pieces = _pieces(workload.input(0), parts, workload.attrs["axis"])
    return [Copy(Region.of(parts[i], i), piece) for i, piece in enumerate(pieces)]


def _make_split(data: relax.Expr, axis: int, split: Sequence[int]) -> relax.Expr:
    return relax.op.split(data, _cuts(split), axis)


builtin(
    schema("Concat(inputs...: T) -> concat_result: T", axis=int),
    Stock("relax.concat", lambda *inputs, axis: relax.op.concat(list(inputs), axis), _read_concat),
    evaluate=lambda node, arrays: np.concatenate(arrays, node.attrs["axis"]),
    strategy=copy_strategy(_concat_moves, formats=_concat_formats, joins=_joins, takes_pitch=True),
    axes=except_along("axis"),
    slices=True,
    limits=LIMITS,
    traits=Trait.MOVES | Trait.JOIN,
    cann=movement.CONCAT,
)

builtin(
    schema("Split(input: T) -> outputs...: T", axis=0, split=list[int]),
    Stock("relax.split", _make_split, _read_split),
    evaluate=lambda node, xs: np.split(xs[0], _cuts(node.attrs["split"]), node.attrs["axis"]),
    strategy=copy_strategy(_split_moves, formats=_split_formats, joins=_joins, takes_pitch=True),
    axes=except_along("axis"),
    slices=True,
    limits=LIMITS,
    traits=Trait.MOVES,
    cann=movement.SPLIT,
)
