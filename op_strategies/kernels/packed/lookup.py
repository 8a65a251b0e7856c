"""Takes rows from a packed table, and expands only those."""

from dataclasses import replace

from op_strategies.kernels import needed
from op_strategies.kernels.packed.packing import Packing
from op_strategies.kernels.packed.unpacking import Unpacking
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import minimum, select
from op_strategies.platform.formats import ND
from op_strategies.prototype import Workload
from op_strategies.prototype.bounds import along

_DEEPEST = 4096  # of a slice
_ROW_CYCLES = 300  # about what reading an index, the copies and the barriers take


def _packing(workload: Workload) -> Packing:
    return Packing.of(workload, workload.output.shape[-1], _DEEPEST)


def table_formats(workload: Workload) -> Workload:
    indices = replace(workload.input(0), format=ND, zero_padded=False)
    return workload.storing([indices, *_packing(workload).stored(workload)], workload.outputs)


def look_up(k: KernelBuilder, workload: Workload, tiling: None) -> None:
    packing, (indices, table, scales, *zeros) = _packing(workload), k.inputs
    unpacking, alpha = Unpacking(packing, workload.output.dtype), workload.attrs["alpha"]
    size, width, plane = packing.lines, workload.output.shape[-1], packing.plane
    tasks = indices.desc.size * packing.slices
    cores = k.soc.worthwhile_cores(tasks * (unpacking.cycles + _ROW_CYCLES))
    bounds = along(k.bounds, width, indices.desc.size)
    with k.share(tasks, cores) as task, needed.at(k, bounds, task // packing.slices):
        position, step = task // packing.slices, task % packing.slices
        index = k.read(indices, position, -size, size, f"A Gather index for an axis of size {size}")
        row = k.let(select(index < 0, index + size, index), "row")
        first = k.let((row * packing.slices + step) * (packing.planes * packing.blocks), "first")
        place = (first, packing.planes, packing.blocks, packing.blocks)
        steps = table.matrix((step * size + row) * plane, 1, plane, plane)
        points = zeros[0].matrix(*place) if zeros else None
        for number, weights in enumerate(unpacking.emit(k, steps, scales.matrix(*place), points)):
            if alpha != 1:
                k.tmuls(weights, weights, scalar=alpha)
            col = step * packing.depth + number * plane
            count = plane if width % packing.depth == 0 else minimum(plane, width - col)
            with k.when(count > 0):
                target = k.outputs[0].matrix(position * width + col, 1, count, plane)
                k.tstore(target, weights.sized(1, count))
