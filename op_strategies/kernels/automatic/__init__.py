"""Kernels for compute definitions that come with no schedule, or with part of one."""

from collections.abc import Sequence

from tvm import te

from op_strategies.base.errors import KernelError
from op_strategies.kernels.automatic.cube import on_cube
from op_strategies.kernels.automatic.demands import Demands, ScheduleRefused
from op_strategies.kernels.automatic.expression import inline
from op_strategies.kernels.automatic.vector import on_vector_unit
from op_strategies.kernels.vector.formula import Inexpressible
from op_strategies.prototype import Implementation, Workload

__all__ = ["Demands", "ScheduleRefused", "tiled_automatically"]


def tiled_automatically(
    workload: Workload, inputs: Sequence[te.Tensor], outputs: Sequence[te.Tensor], demands: Demands
) -> Implementation | str:
    """An implementation for this one workload, or the reason why the AI Core cannot take it."""
    reasons = []
    try:
        inlined = [inline(inputs, output) for output in outputs]
        try:
            if len(inlined) == 1 and (found := on_cube(workload, inlined[0], demands)):
                return found
        except KernelError as reason:
            reasons.append(str(reason))
        return on_vector_unit(workload, inlined, demands)
    except (KernelError, Inexpressible) as reason:
        return [*reasons, str(reason)][0].partition("\n")[0].rstrip(".")
