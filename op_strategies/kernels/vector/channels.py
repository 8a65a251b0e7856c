"""Formulas over pieces of an NC1HWC0 tensor. A tile has one row for each block of channels."""

from collections.abc import Sequence
from dataclasses import replace

from op_strategies.kernels.vector.broadcast import aligned
from op_strategies.kernels.vector.formula import Formula, Span, extent, tile_bytes
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index
from op_strategies.lang.operands import Tile
from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.formats import NC1HWC0, ND
from op_strategies.platform.units import BLOCK_BYTES, REPEAT_BYTES, Memory, ceil_div
from op_strategies.prototype import TensorDesc

PIXELS_PER_REPEAT = REPEAT_BYTES // BLOCK_BYTES  # a tile's pitch is a multiple of so many pixels


def channel_span(operand: TensorDesc, whole: TensorDesc) -> Span | None:
    """How an operand can join `whole` in NC1HWC0. COLUMN is one value for each channel."""
    _, *sizes = aligned(operand.shape, len(whole.shape))
    own, needed = itemsize(operand.dtype), itemsize(whole.dtype)
    if tuple(sizes) == whole.shape[1:]:
        return Span.TILE if own == needed else None
    if any(size > 1 for size in sizes[1:]):
        return None
    return Span.SCALAR if sizes[0] == 1 else Span.COLUMN if needed <= own <= 4 else None


def stored_beside(operand: TensorDesc, whole: TensorDesc) -> TensorDesc:
    """The format for an operand of a kernel whose output is `whole`, in NC1HWC0."""
    shape = aligned(operand.shape, len(whole.shape))
    if operand.format == NC1HWC0 and operand.shape == shape and operand.size > shape[0]:
        return operand
    blocked = channel_span(operand, whole) == Span.TILE
    return replace(operand, shape=shape, format=NC1HWC0 if blocked else ND, zero_padded=False)


def channel_extent(span: Span, blocks: Index, cols: Index, lanes: int) -> tuple[Index, Index]:
    """The shape of an operand's tile, beside a whole tile of blocks × cols."""
    return (1, blocks * lanes) if span == Span.COLUMN else extent(span, blocks, cols)


def scratch_bytes(formula: Formula, blocks: int, cols: int, lanes: int) -> int:
    """The UB that `emit_by_channel` takes."""
    if not (patterns := formula.spans.count(Span.COLUMN)):
        return formula.scratch_bytes(blocks, cols)
    width = lanes * PIXELS_PER_REPEAT
    return formula.scratch_bytes(cols // width, width) + patterns * tile_bytes("int32", 1, width)


def emit_by_channel(
    k: KernelBuilder, formula: Formula, dst: Tile, sources: Sequence[Tile], lanes: int
) -> None:
    """Like `Formula.emit`, but a COLUMN source is one row with a value for each channel.

    Each block of channels is laid out in rows of a whole repeat, up to seven pixels too many.
    """
    if Span.COLUMN not in formula.spans:
        formula.emit(k, dst, sources)
        return
    width = lanes * PIXELS_PER_REPEAT
    blocks, cols = dst.valid
    capacity, valid = (dst.capacity[1] // width, width), (ceil_div(cols, width), width)

    def in_repeats(tile: Tile, span: Span, block: Index) -> Tile:
        if span == Span.TILE:
            return tile.window(block, 0, 1, cols).alias(capacity, valid)
        if span == Span.SCALAR:
            return tile
        pattern = k.tile(Memory.UB, tile.dtype, (PIXELS_PER_REPEAT, lanes), name="channels")
        k.tcolexpand(pattern, tile.alias((1, lanes), offset=block * lanes * itemsize(tile.dtype)))
        return pattern.alias((1, width))

    with k.loop(blocks, "block") as block:
        pieces = [in_repeats(*pair, block) for pair in zip(sources, formula.spans, strict=True)]
        formula.emit(k, in_repeats(dst, Span.TILE, block), pieces)


def clear_padding(
    k: KernelBuilder, tile: Tile, first_block: Index, channels: int, lanes: int
) -> None:
    """Zero the lanes beyond the last channel, if the tile has them."""
    if channels % lanes == 0:
        return
    row = channels // lanes - first_block
    pixels = tile.capacity[1] // lanes
    with k.when(row < tile.valid[0]):
        last = tile.window(row, 0, 1, lanes).alias((pixels, lanes), (pixels, channels % lanes))
        k.tfillpad(last, last, value="Zero")
