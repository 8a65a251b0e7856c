"""Gather. Negative indices count from the end, and one out of range is an error everywhere."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax, te, tirx, topi

from op_strategies.base.errors import AscendError
from op_strategies.cann import movement
from op_strategies.kernels.ai_cpu import Body, index, loop, require, store
from op_strategies.kernels.copy.blocked import CHANNELS
from op_strategies.kernels.copy.copying import LIMITS, TILE_SIZES, TileSize, add_copy, movable
from op_strategies.kernels.copy.lookup import Lookup, copy_rows, pick, picks_in_ub
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import plain
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import Attrs, Defined, Node, TensorDesc, Trait
from op_strategies.prototype.axes import of_lookup
from op_strategies.prototype.declaration import Operands, Prototype
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import OpStrategy, Workload, row_major


class _AlsoTake(Defined):
    """Reads TVM's `take` too, in the mode that leaves an index out of range undefined."""

    def install(self, op: Prototype) -> Sequence[str]:
        return [*super().install(op), "relax.take"]

    def parse(self, op: Prototype, call: relax.Call) -> Any:
        if call.op.name != "relax.take":
            return super().parse(op, call)
        if call.attrs.mode != "fast" or (call.attrs.axis is None and call.args[0].ty.ndim != 1):
            return None
        return list(call.args), op.complete({"axis": call.attrs.axis or 0})


def _infer(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    data, indices = inputs
    rank = len(data.shape)
    if not -rank <= attrs["axis"] < rank:
        raise AscendError(f"Gather: axis {attrs['axis']} is not an axis of {data}.")
    if "int" not in indices.dtype:
        raise AscendError(f"Gather takes integer indices, not {indices.dtype}.")
    axis = attrs["axis"] % rank
    return TensorDesc((*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]), data.dtype)


def _out_of_range(size: Any, op_type: str = "Gather") -> str:
    axis = f"an axis of size {size}" if isinstance(size, int) else "its axis"
    return f"A {op_type} index is out of range for {axis}."


def checked_indices(op_type: str, given: Any, sizes: Any) -> tuple[list[tirx.Stmt], list[Any]]:
    """Code that stops at an index that is out of range, and the indices counted from the front."""
    pairs = [(index(at), index(size)) for at, size in zip(given, sizes, strict=False)]
    checks = [
        require(tirx.all(at >= -size, at < size), _out_of_range(plain(size), op_type))
        for at, size in pairs
    ]
    return checks, [tirx.Select(at < 0, at + size, at) for at, size in pairs]


def _checked(indices: te.Tensor, size: tirx.Expr) -> te.Tensor:
    """The indices as a row, counted from the front."""
    row = topi.reshape(indices, (math.prod(indices.shape, start=index(1)),))

    def check(given: Any, result: Any, at: tirx.Var) -> Body:
        checks, (found,) = checked_indices("Gather", [given[at]], [size])
        return [*checks, store(result, [at], found)]

    def code(inputs: Sequence[Any], outputs: Sequence[Any]) -> tirx.Stmt:
        return loop(row.shape[0], lambda at: check(inputs[0], outputs[0], at))

    return te.extern(row.shape, [row], code, dtype="int64")


def _legalize(builder: relax.BlockBuilder, inputs: Operands, attrs: Attrs) -> relax.Expr:
    def gather(data: te.Tensor, indices: te.Tensor) -> te.Tensor:
        axis = attrs["axis"] % len(data.shape)
        positions = topi.reshape(_checked(indices, data.shape[axis]), indices.shape)
        end = axis + len(indices.shape)
        shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
        return te.compute(shape, lambda *at: data[*at[:axis], positions[at[axis:end]], *at[end:]])

    return builder.call_te(gather, *inputs)


def _evaluate(node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
    data, indices = arrays
    size = data.shape[node.attrs["axis"]]
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise AscendError(_out_of_range(size))
    return np.asarray(np.take(data, indices.astype(np.int64), node.attrs["axis"]))


def _formats(workload: Workload) -> Workload:
    """A list of rows or columns can be taken from a map without a layout change."""
    (data, indices), plain = workload.operands, row_major(workload)
    axis = workload.attrs["axis"] % len(data.shape)
    if data.format != NC1HWC0 or axis == CHANNELS or len(indices.shape) != 1:
        return plain
    result = replace(workload.output, format=NC1HWC0, zero_padded=data.zero_padded)
    return workload.storing([data, plain.input(1)], [result])


def _is_one_slice(workload: Workload) -> str | None:
    size, at = workload.input(0).shape[workload.attrs["axis"]], workload.input(1).scalar
    if at is None or not -size <= at < size:
        return "its index is not one valid constant"
    return movable(workload)


def _slice(workload: Workload) -> list[Copy]:
    g, at = Lookup.of(workload), int(workload.input(1).scalar or 0)
    source = Region.dense((g.outer, g.size, g.inner)).take(1, at % g.size, 1)
    return [Copy(Region.dense(source.shape), source)]


def _kernel(k: KernelBuilder, workload: Workload, tiling: TileSize) -> None:
    if picks_in_ub(workload):
        pick(k, workload, tiling)
    else:
        copy_rows(k, Lookup.of(workload), tiling)


def _strategy(workload: Workload) -> OpStrategy:
    strategy = OpStrategy().add_kernel(
        _kernel, "gather", condition=movable, formats=_formats, **TILE_SIZES
    )
    return add_copy(
        strategy, "gather_slice", _slice, plevel=20, condition=_is_one_slice, formats=_formats
    )


GATHER = builtin(
    schema("Gather(data: T, indices) -> output: T", axis=0),
    _AlsoTake(_infer, _legalize),
    evaluate=_evaluate,
    strategy=_strategy,
    axes=of_lookup,
    limits=LIMITS,
    flops=lambda node: node.output.size,
    traits=Trait.MOVES | Trait.PICKS,
    cann=movement.GATHER,
)
