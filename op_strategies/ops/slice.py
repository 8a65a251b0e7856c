"""Slice, with constant bounds."""

from collections.abc import Mapping
from typing import Any

from tvm import relax, tirx

from op_strategies.cann import movement
from op_strategies.kernels.copy.blocked import CHANNELS, has_zeros, keep_blocked, stored_index
from op_strategies.kernels.copy.copying import LIMITS, copy_strategy
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import Node, Stock, Trait, Workload
from op_strategies.prototype.axes import except_along
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import row_major

_Ints = list[int]
_BEFORE_FIRST = -(2**63) + 1  # as an end with a negative step: through the first element


def _make(
    data: relax.Expr, starts: _Ints, ends: _Ints, axes: _Ints | None, steps: _Ints | None
) -> relax.Expr:
    axes = list(range(len(starts))) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    return relax.op.strided_slice(data, list(axes), list(starts), list(ends), list(steps))


def _read(call: relax.Call) -> Mapping[str, Any] | None:
    if (rank := call.args[0].ty.ndim) <= 0:
        return None
    if call.op.name == "relax.flip":
        axes = [int(call.attrs.axis) % rank]
        return {"starts": [-1], "ends": [_BEFORE_FIRST], "axes": axes, "steps": [-1]}
    lists = [argument.fields for argument in call.args[1:] if isinstance(argument, relax.Tuple)]
    numbers = all(isinstance(field, tirx.IntImm) for fields in lists for field in fields)
    if len(lists) < len(call.args) - 1 or not numbers:
        return None
    axes, starts, ends, *rest = ([field.value for field in fields] for fields in lists)
    if call.attrs.assume_inbound and min(starts + ends, default=0) < 0:
        return None  # TVM then does not count them from the end
    steps = rest[0] if rest else [1] * len(axes)
    return {"starts": starts, "ends": ends, "axes": [axis % rank for axis in axes], "steps": steps}


def _slices(node: Node) -> tuple[slice, ...]:
    """One for each axis of the input."""
    bounds = zip(*(node.attrs[name] for name in ("starts", "ends", "steps")), strict=True)
    given = dict(zip(node.attrs["axes"], bounds, strict=True))
    return tuple(slice(*given.get(axis, [None])) for axis in range(len(node.input(0).shape)))


def _kept(node: Node) -> list[range]:
    axes = zip(node.input(0).shape, _slices(node), strict=True)
    return [range(size)[part] for size, part in axes]


def _formats(workload: Workload) -> Workload:
    data = workload.input(0)
    if data.format != NC1HWC0 or (channels := _kept(workload)[CHANNELS]).step != 1:
        return row_major(workload)
    zeros = has_zeros(data) and channels.stop == data.shape[CHANNELS]
    return keep_blocked(workload, [channels.start], [zeros])


def _moves(workload: Workload) -> list[Copy]:
    data = workload.input(0)
    source, target = Region.of(data), Region.of(workload.output)
    for axis, kept in enumerate(_kept(workload)):
        start = stored_index(data, axis, kept.start)
        source = source.take(axis, start, target.shape[axis], kept.step)
    return [Copy(target, source)]


builtin(
    schema(
        "Slice(data: T) -> output: T",
        starts=_Ints,
        ends=_Ints,
        axes=_Ints | None,
        steps=_Ints | None,
    ),
    Stock(("relax.strided_slice", "relax.flip"), _make, _read, lambda call: call.args[:1]),
    evaluate=lambda node, arrays: arrays[0][_slices(node)],
    strategy=copy_strategy(_moves, formats=_formats, takes_pitch=True),
    axes=except_along("axes"),
    slices=True,
    limits=f"{LIMITS} Constant bounds and steps.",
    traits=Trait.MOVES | Trait.PICKS,
    cann=movement.SLICE,
)
