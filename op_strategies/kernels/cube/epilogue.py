"""Takes finished sums from L0C to a kernel's output, through the epilogue."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from op_strategies.base.errors import CapacityError
from op_strategies.kernels.cube.finishing import Finishing
from op_strategies.kernels.cube.matrices import staging_bytes
from op_strategies.kernels.cube.pixels import PixelEpilogue, regroup
from op_strategies.kernels.vector.broadcast import aligned
from op_strategies.kernels.vector.epilogue import ChannelEpilogue, MatrixEpilogue
from op_strategies.kernels.vector.formula import tile_bytes, tile_dtype
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.lang.operands import GlobalTensor, Tile, View
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.formats import NC1HWC0, ND
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import (
    FRACTAL_ROWS,
    Layout,
    Memory,
    Pipe,
    Unit,
    ceil_div,
    round_up,
)
from op_strategies.prototype import Attrs, TensorDesc, Workload, get_op

_SLOTS = 2  # of the workspace through which a cube core feeds its vector cores
_READY, _FREE = 0, 1  # cross-core flags; each slot has a _FREE of its own
_CHUNK_BYTES = 16384  # of sums that the vector unit takes at a time, if UB has room


class _Corner(NamedTuple):
    """Where a tile starts in the output."""

    batch: Index
    row: Index
    col: Index


class CubeEpilogue:
    """Finishes and stores the sums of a workload whose output is matrices of rows × cols.

    In an NC1HWC0 output the rows are pixels and the columns channels. The bias table and the
    fixpipe do what they can of the epilogue, and the vector unit does the rest.
    """

    def __init__(self, workload: Workload, rows: int, cols: int) -> None:
        self.soc, self.output, self.rows, self.cols = workload.soc, workload.output, rows, cols
        self.is_blocked = self.output.format == NC1HWC0
        self.lanes = c0(self.output.dtype) if self.is_blocked else 1
        self.finishing = finishing = Finishing.of(workload, cols, 1 if self.is_blocked else -1)
        self.dtype = finishing.rest.dtype  # in which the sums leave L0C
        self._given = workload.epilogue.operands if workload.epilogue else ()
        matrices = workload.inputs[self.is_blocked : 2]  # a feature map goes straight to L1
        staged = sum(not (desc and desc.constant) for desc in matrices)
        self._room = self.soc.capacity(Memory.UB) - staged * staging_bytes(self.soc)

        # The fixpipe writes NC1HWC0 only from floats, and UB gets L0C's blocks of 16 as they are.
        writes_output = not self.is_blocked or finishing.total == "float32"
        self.is_direct = self.soc.has_fixpipe and writes_output and not finishing.rest.steps
        in_blocks = self.is_direct or self.soc.split_cores or self.lanes == FRACTAL_ROWS
        rest = replace(workload, epilogue=finishing.rest if finishing.rest.steps else None)
        self._rest: MatrixEpilogue | ChannelEpilogue
        if not self.is_blocked:
            self._rest = MatrixEpilogue(rest, rows, cols, self.dtype)
        elif writes_output and in_blocks and not ChannelEpilogue(rest, self.dtype).reason:
            self._rest = ChannelEpilogue(rest, self.dtype)
        else:
            self._rest = PixelEpilogue(rest, self.dtype)
        self.in_blocks = isinstance(self._rest, ChannelEpilogue)  # else the sums travel as rows
        lanes = self._rest.granule if isinstance(self._rest, PixelEpilogue) else self.lanes
        self.granule = max(lanes, FRACTAL_ROWS)  # tiles start at multiples of so many columns
        self._chunk = functools.cache(self._find_chunk)

    @classmethod
    def plain(cls, soc: Soc, output: TensorDesc) -> "CubeEpilogue":
        """One that only converts, to the matrices in the last two axes of `output`."""
        workload = Workload(get_op("MatMul"), (output, output), (output,), Attrs(), soc)
        return cls(workload, *output.shape[-2:])

    # What it asks of a workload and a tiling

    @property
    def reason(self) -> str | None:
        """Why it cannot apply the epilogue, if so."""
        return self._rest.reason

    @property
    def operands(self) -> list[TensorDesc]:
        """The epilogue's operands in the formats that it reads."""
        operands = self._rest.operands or list(self._given)
        if (at := self.finishing.bias) is not None:
            bias = self._given[at]
            operands[at] = replace(bias, format=ND, zero_padded=False)
            if self.is_blocked and bias.constant:
                shape = aligned(bias.shape, len(self.output.shape))
                operands[at] = replace(bias, shape=shape, format=NC1HWC0, zero_padded=True)
        return operands

    @property
    def keeps_zeros(self) -> bool:
        """Whether a column of zeros beyond the last channel stays zero."""
        bias = None if self.finishing.bias is None else self._given[self.finishing.bias]
        return self.in_blocks and (bias is None or (bias.constant and c0(bias.dtype) >= self.lanes))

    def fits(self, rows: int, cols: int) -> bool:
        """Whether it can take a tile of sums of this capacity."""
        table = cols * itemsize(self.finishing.total) if self.finishing.bias is not None else 0
        return table <= self.soc.bt_bytes and (self.is_direct or self._chunk(rows, cols) > 0)

    def stored_columns(self, rows: int, cols: int) -> int:
        """How many columns of a tile that fits go to global memory in one copy."""
        return cols if self.is_direct or self.soc.split_cores else self._chunk(rows, cols)

    def vector_cycles(self) -> float:
        """For each element. Regrouping between blocks and rows takes a repeat for 16 of them."""
        regroupings = 0 if self.in_blocks else (not self.soc.split_cores) + self.is_blocked
        return regroupings / FRACTAL_ROWS + (
            0 if self._rest.is_empty else self._rest.formula.cycles
        )

    def bias(self, k: KernelBuilder, col: Index, cols: Index) -> View | None:
        """The row from which the sums of these columns start."""
        at = self.finishing.bias
        return None if at is None else k.inputs[at].matrix(col, 1, cols, self.cols)

    def filled(self, total: Tile) -> Tile:
        """The part of a tile to accumulate in. On its way to UB, its rows must be its pitch."""
        through_ub = not (self.is_direct or self.soc.split_cores)
        return total.sized(total.capacity[0], total.valid[1]) if through_ub else total

    # What it emits

    @contextlib.contextmanager
    def running(self, k: KernelBuilder) -> Iterator[None]:
        """Encloses the loops around `store`. It takes cross-core flags 0 to 2."""
        slots = range(_SLOTS if self.soc.split_cores and not self.is_direct else 0)
        for slot in slots:
            k.cross_set(Pipe.MTE2, _FREE + slot, Unit.VECTOR)
        yield
        for slot in slots:
            k.cross_wait(_FREE + slot, Unit.CUBE)

    def store(self, k: KernelBuilder, total: Tile, offset: Index, turn: Index) -> None:
        """Write `total` to the output from element `offset` on. `turn` counts a core's tiles."""
        if self.in_blocks:
            total = total.sized(total.valid[0], round_up(total.valid[1], self.lanes))
        if self.is_direct:
            target = self._view(k.outputs[0], offset, total, self.rows, self.cols)
            k.tstore(target, total, relu=int(self.finishing.relu))
        elif not self.fits(*total.capacity):
            raise CapacityError(f"UB has no room for the epilogue of a tile of {total.capacity}.")
        elif self.soc.split_cores:
            self._through_workspace(k, total, self._corner(k, offset), turn)
        else:
            self._through_ub(k, total, self._corner(k, offset))

    def _corner(self, k: KernelBuilder, offset: Index) -> _Corner:
        offset, size = k.let(offset, "offset"), self.rows * round_up(self.cols, self.lanes)
        if self.is_blocked:
            row, col = offset // self.lanes % self.rows, offset % size // self._pitch * self.lanes
        else:
            row, col = offset % size // self.cols, offset % self.cols
        return _Corner(k.let(offset // size, "batch"), k.let(row, "row"), k.let(col, "col"))

    def _view(self, tensor: GlobalTensor, offset: Index, total: Tile, rows: int, cols: int) -> View:
        """The place of `total` in a matrix of rows × cols in rows or in blocks."""
        if not self.in_blocks:
            return tensor.matrix(offset, *total.valid, cols)
        shape = (total.valid[1] // self.lanes, 1, total.valid[0], self.lanes)
        strides = (rows * self.lanes, rows * self.lanes, self.lanes, 1)
        return tensor.view(offset, shape, strides, layout=Layout.NC1HWC0)

    def _in_lines(self, rows: Index, cols: Index) -> tuple[Index, Index]:
        """A matrix as the vector unit gets it: in rows, or a line for each block of channels."""
        return (cols // self.lanes, rows * self.lanes) if self.in_blocks else (rows, cols)

    @property
    def _pitch(self) -> int:
        return self.rows * self.lanes if self.is_blocked else self.cols

    def _find_chunk(self, rows: int, cols: int) -> int:
        """What the vector unit takes at a time, or 0: lines on split cores, else columns."""
        cols = round_up(cols, self.granule)
        if self.soc.split_cores:
            lines, length = self._in_lines(rows, cols)
            parts = ceil_div(tile_bytes(self.dtype, lines, length), _CHUNK_BYTES)
            counts = (round_up(parts, self.soc.subcores) << halved for halved in range(10))
            shapes = {(chunk := ceil_div(lines, count)): (chunk, length) for count in counts}
        else:  # a power of two, which keeps the rows in global memory aligned
            widest = 1 << (2 * _CHUNK_BYTES // (rows * itemsize(self.dtype))).bit_length() - 1
            widths = (min(max(widest >> halved, self.granule), cols) for halved in range(7))
            shapes = {width: self._in_lines(rows, width) for width in widths}
        copies = 2 if self.soc.split_cores or self.in_blocks else 4
        for chunk, shape in shapes.items():
            if copies * tile_bytes(self.dtype, *shape) + self._rest.nbytes(*shape) <= self._room:
                return chunk
        return 0

    def _through_workspace(
        self, k: KernelBuilder, total: Tile, corner: _Corner, turn: Index
    ) -> None:
        """The cube leaves a tile in global memory, and goes on while the vector cores finish it."""
        height, width = total.capacity[0], round_up(total.capacity[1], self.granule)
        workspace = k.workspace(self.dtype, self.soc.cube_cores * _SLOTS * height * width)
        slot = k.let(turn % _SLOTS, "slot")
        start = (k.cores(1) * _SLOTS + slot) * (height * width)
        k.cross_wait(_FREE + slot, Unit.CUBE)
        target = self._view(workspace, start, total, height, width)
        k.tstore(target, total, relu=int(self.finishing.relu))
        k.cross_set(Pipe.FIX, _READY, Unit.CUBE)

        (lines, length), (_, pitch) = self._in_lines(*total.valid), self._in_lines(height, width)
        chunk, subcores = self._chunk(height, width), self.soc.subcores
        k.cross_wait(_READY, Unit.VECTOR)
        with k.loop(ceil_div(ceil_div(lines, chunk) - k.subcore, subcores), "chunk") as number:
            line = k.let((number * subcores + k.subcore) * chunk, "line")
            sums = k.tile(Memory.UB, self.dtype, (chunk, pitch), slots=2, name="sums")
            sums = sums.sized(k.let(minimum(chunk, lines - line), "lines"), length)
            k.tload(sums, workspace.matrix(start + line * pitch, *sums.valid, pitch))
            rows, cols = (0, line * self.lanes) if self.in_blocks else (line, 0)
            self._finish(k, sums, corner.batch, corner.row + rows, corner.col + cols)
        k.cross_set(Pipe.MTE2, _FREE + slot, Unit.VECTOR)

    def _through_ub(self, k: KernelBuilder, total: Tile, corner: _Corner) -> None:
        (height, _), (rows, cols) = total.capacity, total.valid
        chunk = self._chunk(*total.capacity)
        with k.loop(ceil_div(cols, chunk), "chunk") as number:
            width = k.let(minimum(chunk, cols - number * chunk), "width")
            skipped = number * (chunk * height * itemsize(total.dtype))
            part = total.alias((height, chunk), (height, width), layout=Layout.NZ, offset=skipped)
            moved = k.tile(Memory.UB, self.dtype, (height, chunk), Layout.NZ, slots=2, name="sums")
            k.tmov(moved.sized(height, width), part, relu=int(self.finishing.relu))
            if self.in_blocks:
                sums = moved.alias(self._in_lines(height, chunk), self._in_lines(rows, width))
            else:
                sums = k.tile(Memory.UB, self.dtype, (height, chunk), slots=2).sized(rows, width)
                regroup(k, sums, moved, FRACTAL_ROWS, to_rows=True)
            self._finish(k, sums, corner.batch, corner.row, corner.col + number * chunk)

    def _finish(self, k: KernelBuilder, sums: Tile, batch: Index, row: Index, col: Index) -> None:
        place = (col // self.lanes, row) if self.in_blocks else (row, col)
        result = self._rest.apply(k, sums, batch, *place)
        offset = batch * (self.rows * round_up(self.cols, self.lanes))
        offset += col * self.rows + row * self.lanes if self.is_blocked else row * self.cols + col
        dtype = tile_dtype(self.output.dtype)
        k.tstore(k.outputs[0].view(offset, result.valid, (self._pitch, 1), dtype=dtype), result)
