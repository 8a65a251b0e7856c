"""Expand and Tile, which repeat their input."""

import numpy as np
from tvm import relax

from op_strategies.cann import movement
from op_strategies.kernels.copy.copying import LIMITS, copy_strategy
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.ops.views import result_shape
from op_strategies.prototype import Node, Stock, Trait, Workload, describe
from op_strategies.prototype.axes import broadcasting
from op_strategies.prototype.schema import builtin, schema, stock


def _expand(data: relax.Expr, shape: tuple[int, ...]) -> relax.Expr:
    """ONNX broadcasts both ways: a 1 in `shape` keeps the input's size."""
    if (desc := describe(data)) is not None and desc.is_static:
        shape = np.broadcast_shapes(desc.shape, shape)
    return relax.op.broadcast_to(data, shape)


def _moves(workload: Workload) -> list[Copy]:
    """Each axis of the result is (repeats, size of the input)."""
    shape, result = workload.input(0).shape, workload.output.shape
    shape = (1,) * (len(result) - len(shape)) + shape
    pairs = [(total // size, size) for size, total in zip(shape, result, strict=True)]
    target = Region.dense([size for pair in pairs for size in pair])
    source = Region.dense([size for _, kept in pairs for size in (1, kept)])
    return [Copy(target, source.broadcast(target.shape))]


def _repeated(node: Node) -> list[int]:
    counts = node.attrs["repeats"]
    return [at for at, n in enumerate(counts, len(node.output.shape) - len(counts)) if n != 1]


builtin(
    schema("Expand(input: T) -> output: T", shape=list[int]),
    Stock("relax.broadcast_to", _expand, result_shape),
    evaluate=lambda node, arrays: np.broadcast_to(arrays[0], node.output.shape),
    strategy=copy_strategy(_moves),
    axes=broadcasting,
    cann=movement.EXPAND,
    limits=LIMITS,
    traits=Trait.MOVES,
)

builtin(
    schema("Tile(input: T) -> output: T", repeats=list[int]),
    stock("tile", repeats="repeats"),
    evaluate=lambda node, arrays: np.tile(arrays[0], node.attrs["repeats"]),
    strategy=copy_strategy(_moves),
    axes=lambda node: broadcasting(node, _repeated(node)),
    limits=LIMITS,
    traits=Trait.MOVES,
    cann=movement.TILE,
)
