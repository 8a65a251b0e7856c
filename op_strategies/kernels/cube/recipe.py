"""The compute definition and the schedule that matrix products and convolutions share."""

from collections.abc import Callable, Sequence

from tvm import s_tir, te, tirx
from tvm.s_tir.schedule import LoopRV

from op_strategies.base.errors import AscendError
from op_strategies.kernels.cube.drain import Drain
from op_strategies.kernels.cube.problem import CubeTiling, Kept
from op_strategies.lang.schedule import cut, on_chip, place, share, stage
from op_strategies.platform.dtypes import accumulator_dtype
from op_strategies.platform.units import Memory
from op_strategies.prototype import Workload

DRAIN = "drain"  # the annotations that carry a Drain and Patches to their intrinsics
PATCHES = "patches"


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


def product(shape: Sequence[int], depth: int, left: te.Tensor, right: te.Tensor) -> te.Tensor:
    """left[…, M, K] × right[…, N, K]ᵀ. The two are blocks named "left" and "right"."""
    step = te.reduce_axis((0, depth), "k")
    wide = accumulator_dtype(str(left.dtype))

    def element(operand: te.Tensor, where: Sequence[tirx.Expr], line: tirx.Expr) -> tirx.Expr:
        pairs = zip(where, operand.shape, strict=False)
        return operand[(*(i if int(size) > 1 else 0 for i, size in pairs), line, step)].astype(wide)

    def total(*index: tirx.Expr) -> tirx.Expr:
        *where, row, col = index
        return te.sum(element(left, where, row) * element(right, where, col), axis=step)

    return on_chip(shape, total, "total")


def drained(shape: Sequence[int], total: Callable[..., te.TensorSlice], drain: Drain) -> te.Tensor:
    """The output: the workload's epilogue of `total(*index)`."""

    def element(*index: tirx.Expr) -> tirx.Expr:
        return tirx.call_pure_extern(drain.output.dtype, "epilogue", total(*index))

    return te.compute(shape, element, "output", attrs={DRAIN: drain})


def schedule_product(
    sch: s_tir.Schedule,
    tiling: CubeTiling,
    batch: Sequence[LoopRV],
    rows: LoopRV,
    cols: LoopRV,
    lanes: LoopRV | None = None,
) -> None:
    """The loops are the output's. With `lanes`, `cols` runs over blocks of columns."""
    block = int(sch.get(lanes).extent) if lanes else 1
    down, across = (tiling.run if tiling.kept == kept else 1 for kept in (Kept.RIGHT, Kept.LEFT))
    band, row_task, row_run, rows = cut(sch, rows, tiling.band, down, tiling.rows)
    col_task, col_run, cols = cut(sch, cols, across, tiling.cols // block)
    tasks = [*batch, band, col_task, row_task]
    sch.reorder(*tasks, row_run, col_run, rows, cols)

    total = sch.get_sblock("total")
    place(sch, total, Memory.L0C, col_run, tiling.total_slots)
    *_, rows, cols, depth = sch.get_loops(total)
    short, long = sorted((tiling.left_depth, tiling.right_depth))
    sizes = (long // short, short // tiling.depth, tiling.depth)
    long_step, short_step, step, depth = cut(sch, depth, *sizes)
    sch.reorder(long_step, short_step, step, rows, cols, depth)

    for side, memory, held in (
        (Kept.LEFT, Memory.L0A, tiling.left_depth),
        (Kept.RIGHT, Memory.L0B, tiling.right_depth),
    ):
        stage(sch, total, side, memory, step)
        if tiling.kept == side:
            place(sch, sch.get_sblock(side), Memory.L1, row_task, tiling.kept_slots)
        else:
            place(sch, sch.get_sblock(side), Memory.L1, short_step if held == short else long_step)
    share(sch, tasks, tiling.cores)
