"""The compute definition and the schedule of a matrix product."""

from collections.abc import Callable, Sequence
from typing import Any

from tvm import s_tir, te, tirx
from tvm.s_tir.schedule import LoopRV

from op_strategies.base.errors import AscendError
from op_strategies.kernels.cube.epilogue import CubeEpilogue
from op_strategies.kernels.cube.problem import CubeTiling, Stationary
from op_strategies.lang.schedule import bind, cache_read, compute_at, on_chip, split
from op_strategies.platform.dtypes import accumulator_dtype
from op_strategies.platform.units import Memory
from op_strategies.prototype import Workload

EPILOGUE = "epilogue"  # the annotation that carries it to its intrinsics


def missing_dtype(workload: Workload) -> str | None:
    """Why the cube cannot multiply the workload's operands, if so.

    The AI CPU would take a float32 model, but too slowly to be what its user wants.
    """
    soc, dtype = workload.soc, workload.input(0).dtype
    if dtype in soc.cube_dtypes:
        return None
    if dtype == "float32":
        raise AscendError(
            f"The cube of {soc.name} cannot multiply float32, as a {workload.op.type} needs.\n"
            'Ask for fp16: precision="fp16" in Python, or --precision fp16.'
        )
    return f"the cube of {soc.name} does not multiply {dtype}"


def product(shape: Sequence[int], k: int, left: te.Tensor, right: te.Tensor) -> te.Tensor:
    """left[…, M, K] × right[…, N, K]ᵀ. The two are blocks named "left" and "right"."""
    step = te.reduce_axis((0, k), "k")
    wide = accumulator_dtype(str(left.dtype))

    def element(operand: te.Tensor, where: Sequence[tirx.Expr], line: tirx.Expr) -> tirx.Expr:
        pairs = zip(where, operand.shape, strict=False)
        return operand[(*(i if int(size) > 1 else 0 for i, size in pairs), line, step)].astype(wide)

    def total(*index: tirx.Expr) -> tirx.Expr:
        *where, row, col = index
        return te.sum(element(left, where, row) * element(right, where, col), axis=step)

    return on_chip(shape, total, "total")


def with_epilogue(
    shape: Sequence[int],
    total: Callable[..., te.TensorSlice],
    epilogue: CubeEpilogue,
    **annotations: Any,
) -> te.Tensor:
    """The output: the workload's epilogue of `total(*index)`."""

    def element(*index: tirx.Expr) -> tirx.Expr:
        return tirx.call_pure_extern(epilogue.output.dtype, "epilogue", total(*index))

    return te.compute(shape, element, "output", attrs={EPILOGUE: epilogue, **annotations})


def schedule_product(
    sch: s_tir.Schedule, tiling: CubeTiling, batch: Sequence[LoopRV], m: LoopRV, n: LoopRV
) -> None:
    """The loops are the output's."""
    across = tiling.run if tiling.stationary == Stationary.LEFT else 1
    down = tiling.run if tiling.stationary == Stationary.RIGHT else 1
    swizzle, m_task, m_run, m = split(sch, m, tiling.swizzle, down, tiling.m)
    n_task, n_run, n = split(sch, n, across, tiling.n)
    tasks = [*batch, swizzle, n_task, m_task]
    sch.reorder(*tasks, m_run, n_run, m, n)

    total = sch.get_sblock("total")
    compute_at(sch, total, Memory.L0C, n_run, tiling.total_slots)
    *_, m, n, k = sch.get_loops(total)
    short, long = sorted((tiling.left_k, tiling.right_k))
    sizes = (long // short, short // tiling.k, tiling.k)
    long_step, short_step, step, k = split(sch, k, *sizes)
    sch.reorder(long_step, short_step, step, m, n, k)

    for side, memory, held in (
        (Stationary.LEFT, Memory.L0A, tiling.left_k),
        (Stationary.RIGHT, Memory.L0B, tiling.right_k),
    ):
        cache_read(sch, total, side, memory, step)
        operand = sch.get_sblock(side)
        if tiling.stationary == side:
            compute_at(sch, operand, Memory.L1, m_task, tiling.stationary_slots)
        else:
            compute_at(sch, operand, Memory.L1, short_step if held == short else long_step)
    bind(sch, tasks, tiling.cores)
