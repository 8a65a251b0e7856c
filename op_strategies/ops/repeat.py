"""Expand and Tile, which repeat their input."""

import numpy as np
from tvm import relax

from op_strategies.kernels.copy.copying import LIMITS, add_copy
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.ops.views import result_shape
from op_strategies.prototype import Attr, Cann, OpStrategy, Port, Stock, Trait, Workload, describe
from op_strategies.prototype.registry import builtin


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


def _strategy(workload: Workload) -> OpStrategy:
    return add_copy(OpStrategy(), workload.op.kernel_name, _moves)


builtin(
    "Expand",
    [Port("input")],
    [Port("output", follow="input")],
    Stock("relax.broadcast_to", _expand, result_shape),
    [Attr("shape", "list_int", required=True)],
    evaluate=lambda node, arrays: np.broadcast_to(arrays[0], node.output.shape),
    strategy=_strategy,
    limits=LIMITS,
    traits=Trait.MOVES,
)

TILE = builtin(
    "Tile",
    [Port("input")],
    [Port("output", follow="input")],
    Stock(
        "relax.tile",
        lambda data, repeats: relax.op.tile(data, list(repeats)),
        lambda call: {"repeats": call.attrs.repeats},
    ),
    [Attr("repeats", "list_int", required=True)],
    evaluate=lambda node, arrays: np.tile(arrays[0], node.attrs["repeats"]),
    strategy=_strategy,
    limits=LIMITS,
    traits=Trait.MOVES,
    cann=Cann(["TileD"], {"multiples": "repeats"}),
)
