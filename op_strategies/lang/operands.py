"""What tile instructions work on: tiles in a core's buffers, and views of global memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import Index
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.units import FRACTAL_ROWS, Layout, Memory
from op_strategies.prototype.tensors import TensorDesc

_TRANSPOSED = {
    Layout.ND: Layout.DN,
    Layout.DN: Layout.ND,
    Layout.NZ: Layout.ZN,
    Layout.ZN: Layout.NZ,
}


@dataclass(frozen=True, eq=False)
class Buffer:
    """Space in a core. With two slots, one is filled while the other is used."""

    name: str
    memory: Memory
    slot_bytes: int
    slots: int
    synced: bool  # False: the kernel sets its own flags for this buffer
    var: tirx.Var


@dataclass(frozen=True, eq=False)
class Tile:
    """A matrix in the current slot of a buffer. Instructions touch its valid region alone.

    The capacity gives the pitch, except in L0A, L0B, an accumulator and a feature map. There it is
    the valid size, rounded up to whole fractals unless the tile is a feature map.
    """

    buffer: Buffer
    dtype: str
    layout: Layout
    capacity: tuple[int, int]
    valid: tuple[Index, Index]
    offset: Index = 0  # in bytes
    # Only in a recorded kernel, and in the capacity's place: the bytes from one row to the next,
    # and from one piece of a row to the next. A piece is a block in UB, and elsewhere a fractal.
    strides: tuple[int, int] | None = None

    @property
    def memory(self) -> Memory:
        return self.buffer.memory

    @property
    def nbytes(self) -> int:
        return math.prod(self.capacity) * itemsize(self.dtype)

    @property
    def holds_accumulator(self) -> bool:
        """Whether its blocks are at least 16 columns wide, whatever the dtype."""
        return self.layout is Layout.NZ and self.memory in (Memory.L0C, Memory.UB)

    @property
    def granule(self) -> tuple[int, int]:
        """The rows and columns of which the capacity is a multiple."""
        block = max(c0(self.dtype), FRACTAL_ROWS * self.holds_accumulator)
        if self.layout in (Layout.NZ, Layout.ZZ):
            return FRACTAL_ROWS, block
        return {Layout.ZN: (block, FRACTAL_ROWS), Layout.DN: (block, 1)}.get(
            self.layout, (1, block)
        )

    def sized(self, rows: Index, cols: Index) -> "Tile":
        """The same tile with another valid region: `tile.sized(piece(i, 16, rows), cols)`."""
        return replace(self, valid=(rows, cols))

    def window(self, row: Index, col: Index, rows: Index, cols: Index) -> "Tile":
        """`rows` × `cols` of an ND tile from (row, col), which must lie on a 32-byte boundary."""
        if self.layout is not Layout.ND:
            raise KernelError(f"{self.buffer.name}: only an ND tile has windows.")
        height, pitch = self.capacity
        if isinstance(rows, int):
            height = rows
        elif isinstance(row, int):
            height -= row
        offset = self.offset + (row * pitch + col) * itemsize(self.dtype)
        return replace(self, capacity=(height, pitch), valid=(rows, cols), offset=offset)

    def alias(
        self,
        capacity: tuple[int, int],
        valid: tuple[Index, Index] | None = None,
        *,
        dtype: str | None = None,
        layout: Layout = Layout.ND,
        offset: Index = 0,
    ) -> "Tile":
        """The same bytes, from byte `offset` on, as another tile. By default all of it is valid.

        Example: `tile.alias((1, 256), dtype="int32")`
        """
        dtype = dtype or self.dtype
        return Tile(self.buffer, dtype, layout, capacity, valid or capacity, self.offset + offset)

    def transposed(self) -> "Tile":
        """The same bytes, read as the transposed matrix: ND ↔ DN, NZ ↔ ZN."""
        if (layout := _TRANSPOSED.get(self.layout)) is None:
            raise KernelError(f"{self.buffer.name}: a {self.layout.name} tile has no transpose.")
        return replace(self, layout=layout, capacity=self.capacity[::-1], valid=self.valid[::-1])


@dataclass(frozen=True, eq=False)
class GlobalTensor:
    """A kernel's argument: the dense storage of a tensor."""

    name: str
    desc: TensorDesc
    var: tirx.Var
    fill: bytes = b""  # an element, which a launch first writes all over it
    bypasses_l2: bool = False

    def view(
        self,
        offset: Index,
        shape: Sequence[Index],
        strides: Sequence[int],
        *,
        layout: Layout = Layout.ND,
        dtype: str | None = None,
    ) -> "View":
        """`offset` and `strides` count elements of `dtype`, and the last stride is 1.

        Example: `x.view(0, (heads, rows, 64), (64, heads * 64, 1))`
        """
        return View(self, dtype or self.desc.dtype, layout, offset, tuple(shape), tuple(strides))

    def matrix(self, offset: Index, rows: Index, cols: Index, pitch: int) -> "View":
        """`rows` × `cols` elements from element `offset`, with `pitch` from one row to the next."""
        return self.view(offset, (rows, cols), (pitch, 1))


@dataclass(frozen=True, eq=False)
class View:
    """Strided elements of a tensor in global memory.

    An ND view has two to five dimensions, and all but the last count as rows. An NC1HWC0 view is
    (C1, H, W, C0), and stands for H × W rows of C1 × C0 columns.
    """

    tensor: GlobalTensor
    dtype: str
    layout: Layout
    offset: Index
    shape: tuple[Index, ...]
    strides: tuple[int, ...]

    @property
    def memory(self) -> Memory:
        return Memory.GM

    @property
    def valid(self) -> tuple[Index, Index]:
        """Its rows and columns, as an instruction sees them."""
        if self.layout is Layout.NC1HWC0:
            blocks, height, width, lanes = self.shape
            return height * width, blocks * lanes
        return math.prod(self.shape[:-1]), self.shape[-1]
