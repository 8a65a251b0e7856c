"""The kernel for rotary embedding.

A tile holds whole rows of x, and beside it a copy in which the two of each pair have changed
places. The rows that share a row of the tables are then turned together.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tvm import tirx

from op_strategies.kernels import needed
from op_strategies.kernels.copy.staging import copy_rows, extend_rows, write_sequence
from op_strategies.kernels.vector.broadcast import Placement, aligned, merge
from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import Formula, Span, tile_bytes
from op_strategies.kernels.vector.sizing import cores_for, largest, shared_out, worthwhile_cores
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import piece
from op_strategies.lang.operands import Tile
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.isa import I32
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Memory, ceil_div
from op_strategies.prototype import Workload
from op_strategies.prototype.bounds import along_axis

_PASSES = 7  # of x through the vector unit: a copy, two products and a sum


@dataclass(frozen=True)
class RotaryTiling:
    outer: int  # it is 1 unless `inner` is whole, so that a tile is consecutive rows
    inner: int
    cores: int


@functools.cache
def _formula(soc: Soc, dtype: str, tables: Span) -> Formula:
    x, partner, cos, sin = (tirx.Var(name, dtype) for name in ("x", "partner", "cos", "sin"))
    spans = {x: Span.TILE, partner: Span.TILE, cos: tables, sin: tables}
    return Formula(soc, x * cos + partner * sin, spans)


class _Rows:
    """The rows of x as a batch of grids. The tables vary along one side of a grid."""

    def __init__(self, workload: Workload) -> None:
        self.workload, x, table = workload, workload.input(0), workload.input(1)
        self.dtype, self.size, self.turned = x.dtype, x.shape[-1], table.shape[-1]
        whole, own = merge(x.shape[:-1], table.shape[:-1])
        self.sides = aligned(whole[-2:], 2)
        self.batch, self.varying = math.prod(whole[:-2]), int(own[-1] > 1)
        self.tables = Placement.of(table.shape[:-1], x.shape[:-1], *self.sides)
        grid = (self.batch, *self.sides, self.size)
        self.bounds = [along_axis(workload.bounds, grid, axis) for axis in range(3)]
        self.interleaved = bool(workload.attrs["interleaved"])
        self.gathers = self.interleaved or self.turned // 2 % c0(x.dtype) != 0

    def formula(self, steps: tuple[int, int]) -> tuple[Formula, int]:
        """It runs along the longer side of a tile; also gives that side."""
        along = int(steps[1] >= steps[0])
        span = Span.TILE if along == self.varying else Span.COLUMN
        return _formula(self.workload.soc, self.dtype, span), along

    def fits(self, *steps: int) -> bool:
        (formula, along), rows = self.formula((steps[0], steps[1])), math.prod(steps)
        total = (
            3 * tile_bytes(self.dtype, rows, self.size)
            + 4 * tile_bytes(self.dtype, steps[self.varying], self.turned)
            + 2 * self.gathers * tile_bytes(I32, rows, self.turned)
            + formula.scratch_bytes(steps[along], self.turned)
        )
        return rows <= isa.MAX_TILE_ROWS and total <= self.workload.soc.capacity(Memory.UB)


def condition(workload: Workload) -> str | None:
    return None if _Rows(workload).fits(1, 1) else "a row does not fit in UB"


def tilings(workload: Workload) -> Iterator[RotaryTiling]:
    rows, nbytes = _Rows(workload), workload.output.nbytes
    (outer, inner), cores = rows.sides, worthwhile_cores(workload.soc, 2 * nbytes, _PASSES * nbytes)
    most = largest(lambda n: rows.fits(n, inner), outer)
    if most and rows.batch * outer >= cores and not rows.bounds[-1]:
        yield RotaryTiling(shared_out(outer, most, 1, rows.batch, cores), inner, cores)
    else:
        most = largest(lambda n: rows.fits(1, n), inner)
        yield RotaryTiling(1, shared_out(inner, most, 1, rows.batch * outer, cores), cores)


def rotary(k: KernelBuilder, workload: Workload, tiling: RotaryTiling) -> None:
    rows, steps = _Rows(workload), (tiling.outer, tiling.inner)
    (formula, along), (x, *tables, y) = rows.formula(steps), k.tensors
    height, size, turned = math.prod(steps), rows.size, rows.turned
    places = _partner_places(k, rows, height) if rows.gathers else None
    bands, parts = map(ceil_div, rows.sides, steps)
    tasks = rows.batch * bands * parts
    with (
        k.share(tasks, cores_for(tasks, tiling.cores, k.soc)) as task,
        contextlib.ExitStack() as stack,
    ):
        batch, at = task // (bands * parts), (task // parts % bands, task % parts)
        row, col = (k.let(index * step, "first") for index, step in zip(at, steps, strict=True))
        whole = (1, *map(piece, at, steps, rows.sides))
        _, *counts = stack.enter_context(needed.part(k, rows.bounds, (batch, row, col), whole))
        offset = k.let(((batch * rows.sides[0] + row) * rows.sides[1] + col) * size, "offset")
        data = load_matrix(k, x, offset, size, (height, size), (math.prod(counts), size), 2)
        assert rows.tables is not None
        start = rows.tables.offset(batch, row, col) * turned
        capacity, valid = (steps[rows.varying], turned), (counts[rows.varying], turned)
        factors = [load_matrix(k, table, start, turned, capacity, valid, 2) for table in tables]
        partners = _partners(k, data, turned, places)
        scratch = formula.scratch(k, steps[along], turned)
        with k.loop(counts[1 - along], "line") as line:
            pitches = [n * data.capacity[1] for n in (tiling.inner, 1)]
            first = line * (pitches[1 - along] * itemsize(rows.dtype))
            shape = (steps[along], pitches[along]), (counts[along], turned)
            own, other = (tile.alias(*shape, offset=first) for tile in (data, partners))
            if along != rows.varying:
                factors = [table.window(line, 0, 1, turned) for table in factors]
            formula.emit(k, own, [own, other, *factors], scratch)
        k.tstore(y.matrix(offset, *data.valid, size), data)


def _partner_places(k: KernelBuilder, rows: _Rows, height: int) -> Tile:
    """For each element of a tile of x, where the other of its pair is."""
    places, half = k.tile(Memory.UB, I32, (height, rows.turned), name="places"), rows.turned // 2
    first, lanes = places.window(0, 0, 1, rows.turned), range(c0(I32))
    write_sequence(k, first, [i ^ 1 if rows.interleaved else i - half for i in lanes], len(lanes))
    if not rows.interleaved:
        k.tadds(first.sized(1, half), first.sized(1, half), scalar=rows.turned)
    extend_rows(k, places, tile_bytes(rows.dtype, 1, rows.size) // itemsize(rows.dtype))
    return places


def _partners(k: KernelBuilder, data: Tile, turned: int, places: Tile | None) -> Tile:
    count, half = data.valid[0], turned // 2
    partners = k.tile(Memory.UB, data.dtype, data.capacity, name="partners").sized(count, turned)
    if places is None:
        for to, start in ((0, half), (half, 0)):
            copy_rows(k, partners.window(0, to, count, half), data.window(0, start, count, half))
    else:
        spare = k.tile(Memory.UB, I32, places.capacity, name="spare")
        k.tgather(partners, data, places.sized(count, turned), spare)
    return partners
