"""What a profile needs to know of each launch."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tvm_ascend.codegen.plan import Launch, Place, RegionPlan, Space
from tvm_ascend.codegen.records import stored_fields
from tvm_ascend.runtime.launches import Extent, GivenSize, LaunchRecord


def tensor_block(name: str) -> str:
    return f"tensor:{name}"


def region_records(plan: RegionPlan, arguments: Sequence[str]) -> list[LaunchRecord]:
    """`arguments` names the region's inputs, then its outputs, each uniquely within the model."""

    def extent(place: Place) -> Extent:
        if place.space is Space.ARGUMENT:
            block = tensor_block(arguments[place.index])
        elif place.space is Space.WEIGHT:
            block = f"weight:{plan.symbol}:{place.index}"
        else:
            block = "arena"  # regions run one after another, and share it
        return Extent(block, *place.counted)

    return [_record(launch, tuple(map(extent, launch.places))) for launch in plan.launches]


def ai_cpu_record(
    name: str,
    nodes: Sequence[str],
    reason: str,
    flops: int,
    inputs: Sequence[tuple[str, int]],
    outputs: Sequence[tuple[str, int]],
) -> LaunchRecord:
    """Each tensor is its name, as `region_records` is given it, and its size in bytes."""
    read, written = (
        tuple(Extent(tensor_block(tensor), 0, nbytes) for tensor, nbytes in tensors)
        for tensors in (inputs, outputs)
    )
    return LaunchRecord(name, tuple(nodes), "aicpu", flops, read, written, reason=reason)


def _record(launch: Launch, extents: tuple[Extent, ...]) -> LaunchRecord:
    kernel, program = launch.kernel, launch.kernel.program
    number, count = launch.slice
    first_output = len(program.inputs)
    first_workspace = first_output + len(program.outputs)
    return LaunchRecord(
        name=program.name,
        nodes=launch.nodes,
        unit=program.unit,
        flops=launch.flops,
        inputs=extents[:first_output],
        outputs=extents[first_output:first_workspace],
        workspaces=extents[first_workspace:],
        image=kernel.image,
        implementation=kernel.implementation,
        tiling=_describe(kernel.tiling) + (f" slice={number + 1}/{count}" if count > 1 else ""),
        sizes=launch.sizes,
        bounds=launch.bounds,
        summed=tuple(GivenSize(b.size, 0, b.capacity) for b in kernel.chosen.sums(kernel.workload)),
    )


def _describe(tiling: Any) -> str:
    if not dataclasses.is_dataclass(tiling):
        return "" if tiling is None else str(tiling)
    return " ".join(f"{name}={value}" for name, value in stored_fields(tiling).items())
