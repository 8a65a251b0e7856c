"""A model as text: its launches in order, then the tile program of each distinct kernel."""

from collections.abc import Iterable

from op_strategies.lang.printer import format_kernel, quoted
from tvm_ascend.codegen.plan import RegionPlan
from tvm_ascend.runtime.variant import Outline


def format_model(plans: Iterable[RegionPlan], outline: Outline) -> str:
    """For what `plan_model` returns."""
    steps = outline.launches
    kernels = {launch.kernel.image: launch.kernel for plan in plans for launch in plan.launches}
    records = {record.image: record for record in steps.records if record.image is not None}
    numbers = {image: number for number, image in enumerate(records)}
    lines = [f"# Launches on {steps.soc!r}, with precision {steps.precision}."]
    if not outline.is_straight:
        lines.append("# Each is listed once. Control flow may skip or repeat it.")
    for number, record in enumerate(steps.records):
        where = f"kernel {numbers[record.image]}" if record.image else "AI CPU"
        why = f"  # {record.reason!r}" if record.reason else ""
        lines.append(f"launch {number}: {where}, {quoted(record.name)}, for {[*record.nodes]}{why}")
    for image, record in records.items():
        kernel = kernels[image]
        operands, outputs = kernel.workload.operands, kernel.workload.outputs
        lines += ["", f"# Kernel {numbers[image]}, by {record.implementation!r}."]
        lines += [f"# Tiling: {record.tiling!r}"] if record.tiling else []
        tensors = zip(kernel.program.tensors, (*operands, *outputs), strict=False)
        lines += [f"# {tensor.name}: {desc}" for tensor, desc in tensors]
        lines += format_kernel(kernel.program, sources=True).splitlines()
    return "\n".join([*lines, ""])
