"""A kernel that a region is going to launch, before its tensors have addresses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.formats import ND
from op_strategies.prototype import Implementation, TensorDesc, Workload
from op_strategies.prototype.axes import carried
from op_strategies.prototype.bounds import Bounds
from tvm_ascend.codegen.memory import Storage


@dataclass(frozen=True, eq=False)
class Call:
    offered: Workload  # with its operands as their producers leave them
    workload: Workload  # with the formats that the implementation chose
    implementation: Implementation
    storages: Sequence[Storage]
    nodes: tuple[str, ...]
    flops: int

    @property
    def tensors(self) -> list[tuple[TensorDesc, Storage]]:
        return list(zip(_descs(self.workload), self.storages, strict=True))

    @property
    def batch(self) -> int:
        """How many samples it computes apart from each other; 1 if it mixes them."""
        return int(self.offered.outputs[0].shape[0]) if any(self.cut) else 1

    @functools.cached_property
    def cut(self) -> list[bool]:
        """For each tensor, whether it has the batch as its first axis."""
        workload, op = self.offered, self.offered.op
        whole = workload.outputs[0]
        is_ours = not (op.is_custom or self.implementation.revision)
        mapping = carried(workload) if op.slices and is_ours and whole.shape else None
        sources = [
            (at, axis)
            for at, axes in enumerate(mapping or ())
            for axis, to in enumerate(axes)
            if to == 0 and workload.input(at).shape[axis] > 1
        ]
        ports = [at for at, _ in sources]
        if not ports or any(
            a or workload.input(at).shape[0] != whole.shape[0] for at, a in sources
        ):
            return [False] * len(self.storages)
        own = [at in ports for at, desc in enumerate(workload.inputs) if desc is not None]
        fused = [
            len(desc.shape) == len(whole.shape) and desc.shape[0] > 1
            for desc in workload.operands[len(own) :]
        ]
        return [*own, *fused, *[True] * len(workload.outputs)]

    def sliced(self, count: int) -> Workload | None:
        """The workload for one of so many parts of the batch, if it reads the same bytes."""
        if self.batch % count:
            return None
        descs = [
            replace(desc, shape=(desc.shape[0] // count, *desc.shape[1:])) if is_cut else desc
            for desc, is_cut in zip(_descs(self.offered), self.cut, strict=True)
        ]
        if (bounds := _sliced(self.offered.bounds, self.offered.output.size, count)) is None:
            return None
        part = replace(_with_descs(self.offered, descs), bounds=bounds)
        if self.implementation.condition(part) is not None:
            return None
        part = self.implementation.formats(part)
        for (old, _), new, is_cut in zip(self.tensors, _descs(part), self.cut, strict=True):
            if not _tiles(new, count if is_cut else 1, old):
                return None
        return part

    def pitched(self, workload: Workload) -> Workload:
        """`workload`, which is this call's or a slice's, told which images lie apart."""
        descs = [
            replace(desc, image_pitch=storage.pitch // itemsize(desc.dtype))
            if storage.pitch and desc.shape[0] > 1
            else desc
            for desc, storage in zip(_descs(workload), self.storages, strict=True)
        ]
        return _with_descs(workload, descs)


def _sliced(bounds: Bounds, size: int, count: int) -> Bounds | None:
    """Those of one of so many parts of `size` elements. Only the outermost can be cut."""
    found = []
    for bound in bounds:
        if bound.period == size and bound.capacity % count == 0:
            bound = bound._replace(capacity=bound.capacity // count)
        elif size // count % bound.period:
            return None
        found.append(bound)
    return tuple(found)


def _descs(workload: Workload) -> tuple[TensorDesc, ...]:
    """In the order of a call's storages."""
    return (*workload.operands, *workload.outputs)


def _with_descs(workload: Workload, descs: Sequence[TensorDesc]) -> Workload:
    count = len(workload.operands)
    return workload.storing(descs[:count], descs[count:])


def _tiles(part: TensorDesc, count: int, whole: TensorDesc) -> bool:
    """Whether so many parts, one after another, are the whole. The rows of a fractal are not."""
    if replace(whole, shape=part.shape) != part or whole.nbytes != count * part.nbytes:
        return False
    return whole.format == ND or whole.storage_shape[1:] == part.storage_shape[1:]
