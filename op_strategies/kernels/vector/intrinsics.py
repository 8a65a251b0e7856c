"""The intrinsics of the vector unit: any element-wise block over global memory and UB.

What a block reads from global memory is loaded first, and what it writes there is stored last. Its
tile is a matrix, or blocks of channels × pixels × C0 lanes.
"""

from op_strategies.kernels.vector import channels
from op_strategies.kernels.vector.broadcast import span_of
from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import Formula, Span, extent, tile_dtype
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index
from op_strategies.lang.operands import Tile
from op_strategies.lang.ranges import Range
from op_strategies.lang.schedule.intrinsics import Intrinsic
from op_strategies.lang.schedule.leaf import Access, Leaf
from op_strategies.platform.dtypes import c0
from op_strategies.platform.units import Memory, round_up

# Marks a block whose last three axes are those of an NC1HWC0 tensor with this many channels.
CHANNELS = "channels"


class _Matrix:
    """A leaf's tile as rows and columns."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self.channels = leaf, int(leaf.block.annotations.get(CHANNELS, 0))
        if any(leaf.reduced):
            raise leaf.block.refuse("reduces, which on the vector unit takes a direct kernel")
        self.lanes = c0(leaf.write.dtype) if self.channels else 1
        self.axes = self._axes()
        self.rows, cols = (Range.whole(1) if at is None else leaf.axes[at] for at in self.axes)
        pitch = round_up(cols.capacity, channels.PIXELS_PER_REPEAT if self.channels else 1)
        self.capacity = self.rows.capacity, pitch * self.lanes
        self.valid = self.rows.size, cols.size * self.lanes

    def _axes(self) -> tuple[int | None, int | None]:
        leaf = self.leaf
        if self.channels:
            return len(leaf.axes) - 3, len(leaf.axes) - 2
        moving = [at for at, axis in enumerate(leaf.axes) if axis.capacity > 1]
        if len(moving) > 2:
            raise leaf.block.refuse("has a tile of more than two axes")
        accesses = (*leaf.reads, leaf.write)
        if any(access.strides[at] < 0 for access in accesses for at in moving):
            raise leaf.block.refuse("runs backwards through a tensor within its tile")
        if moving and any(access.strides[moving[-1]] > 1 for access in accesses):
            if len(moving) > 1:
                raise leaf.block.refuse("is not contiguous along the last axis of its tile")
            return moving[0], None
        rows, cols = (None, None, *moving)[-2:]
        return rows, cols

    def span(self, access: Access) -> Span:
        if self.channels:
            *_, pixel, lane = access.strides
            return Span.TILE if pixel else Span.COLUMN if lane else Span.SCALAR
        return span_of(*(at is None or access.strides[at] != 0 for at in self.axes))

    def pitch(self, access: Access) -> int:
        return 0 if self.axes[0] is None else access.strides[self.axes[0]]

    def extent(self, span: Span, rows: Index, cols: Index) -> tuple[Index, Index]:
        if self.channels:
            return channels.channel_extent(span, rows, cols, self.lanes)
        return extent(span, rows, cols)

    def source(self, k: KernelBuilder, access: Access) -> Tile:
        span, pitch = self.span(access), self.pitch(access)
        capacity, valid = self.extent(span, *self.capacity), self.extent(span, *self.valid)
        if access.memory is Memory.UB:
            made = (axis for axis in access.producer.axes if not axis.is_reduced)
            parts = [
                part for part, axis in zip(access.window, made, strict=True) if axis.capacity > 1
            ]
            row, col = (0, 0, *(part.start for part in parts))[-2:]
            held: Tile = access.held
            if self.channels or any(a > b for a, b in zip(capacity, held.capacity, strict=True)):
                raise self.leaf.block.refuse(f"reads {access.producer.name!r} in another order")
            return held.window(row, col, *capacity).sized(*valid)
        if span == Span.ROW and pitch > 1 and self.rows.capacity > 1:
            raise self.leaf.block.refuse("takes one value for each row, and they lie apart")
        return load_matrix(k, access.tensor, access.offset, pitch, capacity, valid, self.leaf.slots)

    def compute(self, k: KernelBuilder) -> Tile:
        leaf = self.leaf
        sources = [self.source(k, access) for access in leaf.reads]
        spans = {access.var: self.span(access) for access in leaf.reads}
        if spans.get(leaf.value) == Span.TILE and len(spans) == 1 and not self.channels:
            return sources[0]
        formula = Formula(k.soc, leaf.value, spans)
        result = k.tile(Memory.UB, formula.dtype, self.capacity, slots=leaf.slots, name="result")
        result = result.sized(*self.valid)
        if self.channels:
            channels.emit_by_channel(k, formula, result, sources, self.lanes)
            channels.clear_padding(k, result, self.rows.start, self.channels, self.lanes)
        else:
            formula.emit(k, result, sources)
        return result


def compute(k: KernelBuilder, leaf: Leaf) -> Tile:
    return _Matrix(leaf).compute(k)


def compute_and_store(k: KernelBuilder, leaf: Leaf) -> None:
    matrix, write = _Matrix(leaf), leaf.write
    tile, strides = matrix.compute(k), (matrix.pitch(write), 1)
    view = write.tensor.view(write.offset, tile.valid, strides, dtype=tile_dtype(write.dtype))
    k.tstore(view, tile)


INTRINSICS = (
    Intrinsic({Memory.GM, Memory.UB}, Memory.UB, compute),
    Intrinsic({Memory.GM, Memory.UB}, Memory.GM, compute_and_store),
)
