"""Lowers a schedule with the intrinsics of the cube and of the vector unit."""

from op_strategies.kernels.cube.intrinsics import INTRINSICS as CUBE
from op_strategies.kernels.vector.intrinsics import INTRINSICS as VECTOR
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.schedule.lowering import tensorize
from op_strategies.prototype.strategy import Implementation, Tiling, Workload


def lower_schedule(
    k: KernelBuilder, workload: Workload, implementation: Implementation, tiling: Tiling
) -> None:
    """Write into `k` the kernel of an implementation that has a `compute` and a `schedule`."""
    tensorize(k, workload, implementation, tiling, (*CUBE, *VECTOR))
