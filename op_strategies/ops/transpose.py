"""Transpose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.cann import movement
from op_strategies.kernels.copy.blocked import CHANNELS
from op_strategies.kernels.copy.copying import LIMITS, copy_strategy
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import Stock, Trait, Workload
from op_strategies.prototype.axes import only
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import row_major


def _read(call: relax.Call) -> Mapping[str, Any] | None:
    if (rank := call.args[0].ty.ndim) < 0:
        return None
    axes = range(rank)[::-1] if call.attrs.axes is None else call.attrs.axes
    return {"perm": [int(axis) % rank for axis in axes]}


def _formats(workload: Workload) -> Workload:
    """Whole channel blocks are read in place: the lanes are only one more axis to permute."""
    data = workload.input(0)
    return workload if data.format == NC1HWC0 and not data.has_padding else row_major(workload)


def _moves(workload: Workload) -> list[Copy]:
    data, perm = workload.input(0), list(workload.attrs["perm"])
    target = Region.of(workload.output)
    if data.format == NC1HWC0:
        channels = perm.index(CHANNELS)
        target = target.split(channels, c0(data.dtype))
        perm.insert(channels + 1, len(perm))
    return [Copy(target, Region.of(data).transposed(perm))]


builtin(
    schema("Transpose(data: T) -> transposed: T", perm=list[int] | None),
    Stock("relax.permute_dims", lambda data, perm: relax.op.permute_dims(data, perm), _read),
    evaluate=lambda node, arrays: arrays[0].transpose(node.attrs["perm"]),
    strategy=copy_strategy(_moves, formats=_formats, takes_pitch=True),
    limits=LIMITS,
    axes=lambda node: only(node, np.argsort(node.attrs["perm"]).tolist()),
    slices=True,
    traits=Trait.MOVES,
    cann=movement.TRANSPOSE,
)
