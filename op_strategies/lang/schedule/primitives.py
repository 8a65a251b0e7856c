"""The steps that schedules for the AI Core share, on top of TVM's own."""

from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import s_tir, te, tirx
from tvm.s_tir.schedule import LoopRV, SBlockRV

from op_strategies.platform.units import Memory

CORE_THREAD = "blockIdx.x"
CORES, DOUBLE_BUFFER, SHAPE = "cores", "double_buffer", "shape"  # annotations


def double_buffer(sch: s_tir.Schedule, block: SBlockRV) -> None:
    """Give the block's result two slots, so that one is filled while the other is used."""
    sch.annotate(block, DOUBLE_BUFFER, 1)


def place(sch: s_tir.Schedule, block: SBlockRV, memory: Memory, at: LoopRV, slots: int = 2) -> None:
    """Compute, in each iteration of the loop `at`, the tile of `block` that is needed there."""
    sch.set_scope(block, 0, memory.scope)
    sch.compute_at(block, at, preserve_unit_loops=True)
    if slots > 1:
        double_buffer(sch, block)


def stage(
    sch: s_tir.Schedule,
    block: SBlockRV,
    read: int | str,
    memory: Memory,
    at: LoopRV,
    slots: int = 2,
) -> SBlockRV:
    """Copy an operand, given by number or name, to `memory`: a tile in each iteration of `at`."""
    copy = sch.cache_read(block, read, memory.scope)
    sch.compute_at(copy, at)
    if slots > 1:
        double_buffer(sch, copy)
    return copy


def share(sch: s_tir.Schedule, loops: Sequence[LoopRV], cores: int) -> None:
    """Deal the iterations of nested loops out to the cores in turn.

    Call it last: TVM infers tiles faster and more surely before the loops are fused.
    """
    fused = sch.fuse(*loops) if len(loops) > 1 else loops[0]
    sch.bind(fused, CORE_THREAD)
    sch.annotate(fused, CORES, cores)


def cut(sch: s_tir.Schedule, loop: LoopRV, *sizes: int) -> list[LoopRV]:
    """Split a loop that runs to the end of an axis; tiles end there without a predicate."""
    return list(sch.split(loop, [None, *sizes], disable_predication=True))


def on_chip(
    shape: Sequence[int], element: Callable[..., Any], name: str, **annotations: Any
) -> te.Tensor:
    """`te.compute` for matrices that will be placed on the chip.

    TVM is told of larger ones. Whenever a tile may overhang, it starts an SMT solver to make sure,
    which takes many times as long as the rest of a schedule.
    """
    roomy = (*shape[:-2], *(4 * size + 4096 for size in shape[-2:]))
    return te.compute(roomy, element, name, attrs={SHAPE: list(shape), **annotations})


def verbatim(formula: Callable[..., tirx.Expr], *elements: tirx.Expr) -> tirx.Expr:
    """`formula(*elements)`, hidden from TVM, which would fold x - x and x != x in floats."""
    elements = tuple(e.asobject() if isinstance(e, te.TensorSlice) else e for e in elements)
    params = [tirx.Var("element", str(element.ty)) for element in elements]
    body = formula(*params)
    call = tirx.call_pure_extern(str(body.ty), "verbatim", *elements)
    return tvm.ir.Call(call.op, call.args, {"params": params, "body": body}, ret_ty=call.ty)
