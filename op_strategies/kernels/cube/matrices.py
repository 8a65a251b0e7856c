"""Brings matrices from global memory to L1, and from there to the cube."""

from dataclasses import dataclass

from op_strategies.base.errors import KernelError
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum, select
from op_strategies.lang.operands import GlobalTensor, Tile
from op_strategies.lang.ranges import Range
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import BLOCK_BYTES, Layout, Memory, ceil_div, round_up

STAGING_BYTES = 32768


def square_side(dtype: str) -> int:
    """Fractals are transposed in squares of this side."""
    return isa.transpose_side(itemsize(dtype))


def staging_bytes(soc: Soc) -> int:
    """The UB that one `load` may take."""
    return 0 if soc.has_nd_to_nz else 2 * STAGING_BYTES


@dataclass(frozen=True)
class Matrix:
    """A matrix in global memory, in elements. One of its strides is 1.

    With a `block_stride`, its columns come in blocks of C0 that lie so far apart.
    """

    tensor: GlobalTensor
    offset: Index
    strides: tuple[int, int]
    block_stride: int = 0


@dataclass(frozen=True)
class Staged:
    """A matrix in L1."""

    tile: Tile

    def transposed(self) -> "Staged":
        return Staged(self.tile.transposed())

    def extract(
        self,
        k: KernelBuilder,
        memory: Memory,
        rows: Range | None = None,
        cols: Range | None = None,
        *,
        slots: int = 2,
        into: Tile | None = None,
    ) -> Tile:
        """Part of it, or all, in L0A or L0B: in a new buffer, or in that of `into`."""
        source = self.tile
        rows = rows or Range(0, source.valid[0], source.capacity[0])
        cols = cols or Range(0, source.valid[1], source.capacity[1])
        transposes = (source.layout is Layout.ZN) == (memory is Memory.L0A)
        side = square_side(source.dtype) if transposes else 1
        capacity = (round_up(rows.capacity, side), round_up(cols.capacity, side))
        tile = into or k.tile(memory, source.dtype, capacity, slots=slots)
        tile = tile.sized(rows.size, cols.size)
        k.textract(tile, source, row=rows.start, col=cols.start)
        return tile


def load(k: KernelBuilder, matrix: Matrix, rows: Range, cols: Range, slots: int = 2) -> Staged:
    """Copy part of a matrix to a new buffer in L1."""
    tensor, (pitch, step) = matrix.tensor, matrix.strides
    if step != 1 and cols.capacity > 1:
        if pitch != 1 and rows.capacity > 1:
            raise KernelError(f"A matrix of {tensor.name} is contiguous in neither direction.")
        return load(k, Matrix(tensor, matrix.offset, (step, pitch)), cols, rows, slots).transposed()
    dtype = tensor.desc.dtype
    side = square_side(dtype)
    spare = side if pitch > isa.MAX_PITCH else 0  # the tile of a single row overhangs the whole
    capacity = (round_up(rows.capacity, side), round_up(cols.capacity, side) + spare)
    tile = k.tile(Memory.L1, dtype, capacity, Layout.NZ, slots=slots, name=tensor.name)
    tile = tile.sized(rows.size, cols.size)
    offset = matrix.offset + rows.start * pitch
    if matrix.block_stride:
        offset += cols.start // c0(dtype) * matrix.block_stride
        _copy_blocks(k, tile, tensor, offset, matrix.block_stride)
    elif k.soc.has_nd_to_nz:
        _convert(k, tile, tensor, offset + cols.start * step, pitch)
    else:
        _convert_in_ub(k, tile, tensor, offset + cols.start * step, pitch)
    return Staged(tile)


def _copy_blocks(
    k: KernelBuilder, tile: Tile, tensor: GlobalTensor, offset: Index, stride: int
) -> None:
    lanes = c0(tile.dtype)
    blocks, length = ceil_div(tile.valid[1], lanes), tile.valid[0] * lanes
    flat = tile.alias((tile.capacity[1] // lanes, tile.capacity[0] * lanes), (blocks, length))
    if stride <= isa.MAX_PITCH * lanes:
        k.tload(flat, tensor.matrix(offset, blocks, length, stride))
        return
    with k.loop(blocks, "block") as block:
        source = tensor.matrix(offset + block * stride, 1, length, stride)
        k.tload(flat.window(block, 0, 1, length), source)


def _convert(k: KernelBuilder, tile: Tile, tensor: GlobalTensor, offset: Index, pitch: int) -> None:
    rows, cols = tile.valid
    if pitch <= isa.MAX_PITCH:
        k.tload(tile, tensor.matrix(offset, rows, cols, max(pitch, 1)))
        return
    with k.loop(rows, "row") as row:
        line = tile.alias(tile.capacity, (1, cols), layout=Layout.NZ, offset=row * BLOCK_BYTES)
        k.tload(line, tensor.matrix(offset + row * pitch, 1, cols, tile.capacity[1]))


def _convert_in_ub(
    k: KernelBuilder, tile: Tile, tensor: GlobalTensor, offset: Index, pitch: int
) -> None:
    """Global memory is read in long rows, which go on to L1 a column of blocks at a time."""
    lanes, elements = c0(tile.dtype), STAGING_BYTES // itemsize(tile.dtype)
    height = min(tile.capacity[0], 128)
    width = min(tile.capacity[1], 1 << (elements // height).bit_length() - 1)
    with (
        k.loop(ceil_div(tile.valid[0], height), "rows") as row,
        k.loop(ceil_div(tile.valid[1], width), "cols") as col,
    ):
        rows = k.let(minimum(height, tile.valid[0] - row * height), "rows")
        cols = k.let(minimum(width, tile.valid[1] - col * width), "cols")
        staging = k.tile(Memory.UB, tile.dtype, (height, width), slots=2, name="staging")
        start = offset + row * height * pitch + col * width
        # A row that ends within a block is slow, so it takes along what follows, if anything does.
        whole = round_up(cols, lanes)
        last = start + (rows - 1) * pitch + whole
        length = k.let(select(last <= tensor.desc.size, whole, cols), "length")
        k.tload(staging.sized(rows, length), tensor.matrix(start, rows, length, max(pitch, 1)))
        with k.loop(ceil_div(cols, lanes), "block") as block:
            valid = (rows, minimum(lanes, cols - block * lanes))
            place = (col * (width // lanes) + block) * tile.capacity[0] + row * height
            column = tile.alias((height, lanes), valid, offset=place * BLOCK_BYTES)
            k.tmov(column, staging.window(0, block * lanes, *valid))
