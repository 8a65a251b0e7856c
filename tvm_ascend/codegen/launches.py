"""From groups of calls to launches: their kernels, and the place of each tensor in each slice."""

from collections.abc import Sequence

from relay_passes.ir.names import blaming
from tvm_ascend.codegen.calls import Call
from tvm_ascend.codegen.kernels import compile_workload
from tvm_ascend.codegen.memory import Storage, lay_out
from tvm_ascend.codegen.plan import CompiledKernel, Launch
from tvm_ascend.codegen.records import Records
from tvm_ascend.codegen.slicing import Group
from tvm_ascend.runtime.launches import GivenSize


def launches_of(groups: Sequence[Group], records: Records | None) -> tuple[tuple[Launch, ...], int]:
    """In order, with the size of their arena."""
    kernels = {call: _compiled(call, g.slices, records) for g in groups for call in g.calls}
    workspaces = {
        call: [Storage(tensor.desc.nbytes) for tensor in kernel.program.workspaces]
        for call, kernel in kernels.items()
    }
    uses: list[Sequence[Storage]] = []
    for group in groups:
        for storage in group.local:
            storage.slices = group.slices
        # What is not local lives from before the first slice until after the last.
        roots = (storage.outermost()[0] for call in group.calls for storage in call.storages)
        lasting = [root for root in roots if root not in group.local] if group.slices > 1 else []
        uses += [lasting, *([*call.storages, *workspaces[call]] for call in group.calls), lasting]
    arena_bytes = lay_out(uses)

    def launch(call: Call, number: int, count: int) -> Launch:
        tensors = zip(call.storages, call.cut, strict=True)
        places = [s.place(number, count) if is_cut else s.place() for s, is_cut in tensors]
        places += [storage.place() for storage in workspaces[call]]
        kernel = kernels[call]
        # A slice of a range of batches starts so far into it.
        skipped = {
            (new.size, new.capacity): number * new.capacity
            for old, new in zip(call.workload.bounds, kernel.workload.bounds, strict=True)
            if old != new
        }

        def given(size: int, capacity: int) -> GivenSize:
            return GivenSize(size, skipped.get((size, capacity), 0), capacity)

        sizes = tuple(given(size.number, size.capacity) for size in kernel.program.sizes)
        bounds = tuple(given(bound.size, bound.capacity) for bound in kernel.workload.bounds)
        flops, part = call.flops // count, (number, count)
        return Launch(kernel, tuple(places), call.nodes, flops, part, sizes, bounds)

    slices = ((group, number) for group in groups for number in range(group.slices))
    return tuple(
        launch(c, n, group.slices) for group, n in slices for c in group.calls
    ), arena_bytes


def _compiled(call: Call, slices: int, records: Records | None) -> CompiledKernel:
    workload = call.sliced(slices) if slices > 1 else call.workload
    assert workload is not None
    with blaming(call.nodes):
        return compile_workload(call.pitched(workload), call.implementation, records)
