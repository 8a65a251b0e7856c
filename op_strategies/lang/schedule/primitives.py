"""The steps that schedules for the AI Core share, on top of TVM's own."""

from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import s_tir, te, tirx
from tvm.s_tir.schedule import LoopRV, SBlockRV

from op_strategies.platform.units import Memory

CORE_THREAD = "blockIdx.x"
CORES, DOUBLE_BUFFER, SHAPE = "cores", "double_buffer", "shape"  # annotations
BOUNDS = "ascend.bounds"  # a `nest.AxisBounds`, in a kernel for a range of sizes


def split(sch: s_tir.Schedule, loop: LoopRV, *sizes: int) -> list[LoopRV]:
    """Split a loop into tiles: TVM's `split`, but the last tile is shorter and needs no predicate.

    Args:
        sch: The schedule.
        loop: A loop that runs to the end of an axis.
        sizes: The extents of the inner loops, outermost first.

    Returns:
        The loop over the tiles, then one loop for each size.

    Example:
        tiles, elements = split(sch, loop, 4096)
    """
    return list(sch.split(loop, [None, *sizes], disable_predication=True))


def cache_read(
    sch: s_tir.Schedule,
    block: SBlockRV,
    read: int | str,
    memory: Memory,
    at: LoopRV,
    slots: int = 2,
) -> SBlockRV:
    """Copy an operand to the chip a tile at a time: TVM's `cache_read`, then `compute_at`.

    Args:
        sch: The schedule.
        block: The block that reads the operand.
        read: The operand, by its number among the block's reads or by its name.
        memory: Where the copy goes.
        at: The loop in each iteration of which one tile is copied.
        slots: 2 to fill one tile while another is used, or 1.

    Returns:
        The block that copies.

    Example:
        cache_read(sch, block, 0, Memory.UB, tiles)
    """
    copy = sch.cache_read(block, read, memory.scope)
    sch.compute_at(copy, at)
    if slots > 1:
        double_buffer(sch, copy)
    return copy


def compute_at(
    sch: s_tir.Schedule, block: SBlockRV, memory: Memory, at: LoopRV, slots: int = 2
) -> None:
    """Compute a result on the chip a tile at a time: TVM's `set_scope`, then `compute_at`.

    Args:
        sch: The schedule.
        block: A block whose result is no output of the kernel.
        memory: Where the result stays.
        at: A loop of its consumer. Each iteration computes the tile that it needs.
        slots: 2 to fill one tile while another is used, or 1.

    Example:
        compute_at(sch, sch.get_sblock("sums"), Memory.L0C, tiles)
    """
    sch.set_scope(block, 0, memory.scope)
    sch.compute_at(block, at, preserve_unit_loops=True)
    if slots > 1:
        double_buffer(sch, block)


def double_buffer(sch: s_tir.Schedule, block: SBlockRV) -> None:
    """Fill one tile while another is used, as TVM's `software_pipeline_*` annotations do.

    Args:
        sch: The schedule.
        block: The block whose tiles get two slots each.

    Example:
        double_buffer(sch, sch.get_sblock("y"))
    """
    sch.annotate(block, DOUBLE_BUFFER, 1)


def bind(sch: s_tir.Schedule, loops: Sequence[LoopRV], cores: int) -> None:
    """Deal iterations out to the cores in turn: TVM's `fuse`, then `bind` to "blockIdx.x".

    Call it last: TVM infers tiles faster and more surely before the loops are fused.

    Args:
        sch: The schedule.
        loops: Directly nested loops, outermost first.
        cores: The most cores to use.

    Example:
        bind(sch, [row_tiles, col_tiles], workload.soc.vector_cores)
    """
    fused = sch.fuse(*loops) if len(loops) > 1 else loops[0]
    sch.bind(fused, CORE_THREAD)
    sch.annotate(fused, CORES, cores)


def on_chip(
    shape: Sequence[int], element: Callable[..., Any], name: str, **annotations: Any
) -> te.Tensor:
    """`te.compute` for matrices that will be placed on the chip.

    TVM is told of larger ones. Whenever a tile may overhang, it starts an SMT solver to make sure,
    which takes many times as long as the rest of a schedule.

    Args:
        shape, element, name: As for `te.compute`. The last two axes are the matrix.
        annotations: Attributes of the block, for its tile intrinsic.

    Example:
        left = on_chip((m, k), lambda i, j: a[i, j], "left")
    """
    roomy = (*shape[:-2], *(4 * size + 4096 for size in shape[-2:]))
    return te.compute(roomy, element, name, attrs={SHAPE: list(shape), **annotations})


def verbatim(formula: Callable[..., tirx.Expr], *elements: tirx.Expr) -> tirx.Expr:
    """`formula(*elements)`, hidden from TVM, which would fold x - x and x != x in floats.

    Example:
        te.compute(x.shape, lambda i: verbatim(lambda a: a - a, x[i]))
    """
    elements = tuple(e.asobject() if isinstance(e, te.TensorSlice) else e for e in elements)
    params = [tirx.Var("element", str(element.ty)) for element in elements]
    body = formula(*params)
    call = tirx.call_pure_extern(str(body.ty), "verbatim", *elements)
    return tvm.ir.Call(call.op, call.args, {"params": params, "body": body}, ret_ty=call.ty)
