"""Element-wise operators between int8 and float tensors in NC1HWC0, which stay in that format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from op_strategies.kernels import needed
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.copy.staging import grid
from op_strategies.kernels.vector.channels import PIXELS_PER_REPEAT
from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import tile_bytes, tile_dtype
from op_strategies.kernels.vector.reblocking import LANES, ReblockingEpilogue
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import minimum, piece
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.formats import NC1HWC0
from op_strategies.platform.units import Memory, ceil_div, round_up
from op_strategies.prototype import Epilogue, Implementation, Workload
from op_strategies.prototype.epilogue import FusedCall, Source

_LONGEST = 512  # pixels × blocks of a tile


@dataclass(frozen=True)
class BlockTiling:
    blocks: int  # of 32 channels
    pixels: int


def _epilogue(workload: Workload) -> ReblockingEpilogue:
    """The operator itself is the first step, behind a load of its first input."""
    first, *others = (desc for desc in workload.inputs if desc is not None)
    later = workload.epilogue or Epilogue(workload.output.dtype, (), ())
    arguments = (Source(0), *(Source(at, is_operand=True) for at in range(len(others))))
    whole = later.behind(
        first.dtype, FusedCall(workload.op, workload.attrs, arguments, later.dtype), others
    )
    return ReblockingEpilogue(
        replace(workload, epilogue=whole), tile_dtype(first.dtype), c0(first.dtype)
    )


def _condition(workload: Workload) -> str | None:
    first, output = workload.operands[0], workload.output
    sizes = {
        itemsize(desc.dtype) for desc in (*workload.operands, output) if desc.shape == output.shape
    }
    if len(output.shape) < 3 or first.shape != output.shape or not {1} < sizes <= {1, 2, 4}:
        return ""
    return _epilogue(workload).reason or (None if any(_tilings(workload)) else "")


def _formats(workload: Workload) -> Workload:
    output = replace(workload.output, format=NC1HWC0, zero_padded=True)
    return workload.storing([workload.operands[0], *_epilogue(workload).operands], [output])


def _tilings(workload: Workload) -> Iterator[BlockTiling]:
    (images, channels, *sides), first, soc = (
        workload.output.shape,
        workload.operands[0],
        workload.soc,
    )
    blocks, pixels, epilogue = ceil_div(channels, LANES), math.prod(sides), _epilogue(workload)
    most = min(
        _LONGEST, round_up(ceil_div(images * blocks * pixels, soc.vector_cores), PIXELS_PER_REPEAT)
    )
    while most >= PIXELS_PER_REPEAT:
        length = round_up(even_step(pixels, most), PIXELS_PER_REPEAT)
        tiling = BlockTiling(even_step(blocks, max(most // length, 1)), length)
        shape = (tiling.blocks * LANES // c0(first.dtype), length * c0(first.dtype))
        if 2 * tile_bytes(first.dtype, *shape) + epilogue.nbytes(*shape) <= soc.capacity(Memory.UB):
            yield tiling
        most //= 2


def _kernel(k: KernelBuilder, workload: Workload, t: BlockTiling) -> None:
    first, output = workload.operands[0], workload.output
    (images, channels, *sides), lanes = output.shape, c0(first.dtype)
    pixels, ratio = math.prod(sides), LANES // lanes
    counts = (images, ceil_div(ceil_div(channels, LANES), t.blocks), ceil_div(pixels, t.pixels))
    with grid(k, counts) as (image, row, col), needed.image(k, image):
        block, pixel = k.let(row * t.blocks, "block"), k.let(col * t.pixels, "pixel")
        lines = k.let(minimum(t.blocks * ratio, first.storage_shape[1] - block * ratio), "lines")
        valid = (lines, k.let(piece(col, t.pixels, pixels), "pixels") * lanes)
        start = image * first.image_stride + block * (pixels * LANES) + pixel * lanes
        capacity = (t.blocks * ratio, t.pixels * lanes)
        value = load_matrix(k, k.inputs[0], start, pixels * lanes, capacity, valid, slots=2)
        result = _epilogue(workload).apply(k, value, image, block, pixel)
        start = image * output.image_stride + block * (pixels * LANES) + pixel * c0(output.dtype)
        pitch = pixels * c0(output.dtype)
        k.tstore(k.outputs[0].view(start, result.valid, (pitch, 1), dtype=result.dtype), result)


MIXED_BLOCKS = Implementation(
    name="pointwise_reblocking",
    plevel=11,
    kernel=_kernel,
    tiling=_tilings,
    timed=1,
    condition=_condition,
    suits=lambda offered: offered.operands[0].format == NC1HWC0,
    formats=_formats,
    fuses=True,
    takes_pitch=True,
)
