"""A matrix product whose right factor is packed.

The vector unit expands a span of columns of one slice while the cube multiplies the one before.
A coupled core moves it from UB to L1. On split cores each vector core expands its share of the
span, and they hand it to the cube through a workspace.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from op_strategies.kernels import needed
from op_strategies.kernels.cube import CubeEpilogue, Matrix, Staged, accumulate, load
from op_strategies.kernels.cube.matrices import staging_bytes
from op_strategies.kernels.packed.packing import Packing
from op_strategies.kernels.packed.unpacking import Unpacking
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.lang.operands import Tile
from op_strategies.lang.ranges import Range
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.formats import ND
from op_strategies.platform.units import (
    BLOCK_BYTES,
    FRACTAL_ROWS,
    Layout,
    Memory,
    Pipe,
    Unit,
    ceil_div,
    round_up,
)
from op_strategies.prototype import Workload
from op_strategies.prototype.bounds import along

DEEPEST = 256  # of a slice
_WIDEST = 256  # the columns that one vector core expands at a time
_SLOTS = 2  # of L1, L0A, L0B and the workspace
_READY, _FREE = 3, 4  # cross-core flags, after the epilogue's; each slot has a _FREE of its own
_BARRIERS = 6  # in one unpacking


@dataclass(frozen=True)
class PackedTiling:
    m: int  # of a tile of sums
    n: int
    span: int  # the columns that are expanded at a time
    slots: int  # for them in UB


class PackedProduct:
    """A workload as (m, k) × (k, n)."""

    def __init__(self, workload: Workload) -> None:
        self.workload, self.soc, self.dtype = workload, workload.soc, workload.input(0).dtype
        *batch, self.k = workload.input(0).shape
        self.m, self.n = math.prod(batch), workload.output.shape[-1]
        self.lanes, self.granule = c0(self.dtype), BLOCK_BYTES * self.soc.subcores
        self.packing = Packing.of(workload, self.k, DEEPEST, self.granule)
        self.epilogue = CubeEpilogue(workload, self.m, self.n)
        # One row is in blocks as it lies, and so need not pass through UB on its way to L1.
        self.in_blocks = self.m == 1 and self.k % self.lanes == 0 and not self.soc.has_nd_to_nz

    @property
    def stored(self) -> Workload:
        left = replace(self.workload.input(0), format=ND, zero_padded=False)
        right = self.packing.stored(self.workload, self.lanes)
        return self.workload.storing([left, *right, *self.epilogue.operands], self.workload.outputs)

    def unpacking(self, tiling: PackedTiling) -> Unpacking:
        return Unpacking(self.packing, self.dtype, tiling.span // self.soc.subcores, tiling.slots)

    def epilogue_beside(self, tiling: PackedTiling) -> CubeEpilogue:
        """One that keeps to the UB which the unpacking leaves."""
        most = staging_bytes(self.soc)  # what it sets aside for the left factor
        staging = min(most, _SLOTS * tiling.m * self.packing.depth * itemsize(self.dtype))
        taken = self.unpacking(tiling).nbytes + (0 if self.in_blocks else staging)
        soc = replace(self.soc, ub_bytes=self.soc.ub_bytes - taken + most)
        inputs = (replace(self.workload.input(0), constant=False), *self.workload.inputs[1:])
        return CubeEpilogue(replace(self.workload, soc=soc, inputs=inputs), self.m, self.n)

    def l0_depth(self, tiling: PackedTiling) -> int:
        """The k of one instruction of the cube."""
        room = min(self.soc.l0a_bytes // tiling.m, self.soc.l0b_bytes // tiling.span)
        most = room // (_SLOTS * itemsize(self.dtype)) // FRACTAL_ROWS * FRACTAL_ROWS
        depth = self.packing.depth
        return most and round_up(ceil_div(depth, ceil_div(depth, most)), FRACTAL_ROWS)

    def tilings(self) -> Iterator[PackedTiling]:
        return filter(self._fits, self._ranked)

    @functools.cached_property
    def reason(self) -> str | None:
        """Why the kernel cannot take it, if so."""
        return self.epilogue.reason or (None if any(self.tilings()) else "no tile fits a core")

    @functools.cached_property
    def _ranked(self) -> list[PackedTiling]:
        counts = {ceil_div(self.m, most) for most in (256, 128, 64, 16)}
        heights = [round_up(ceil_div(self.m, count), FRACTAL_ROWS) for count in sorted(counts)]
        widest = min(self.packing.lines, _WIDEST * self.soc.subcores)
        spans = range(self.granule, widest + 1, self.granule)
        found = (
            PackedTiling(m, count * span, span, slots)
            for m, span, count, slots in itertools.product(heights, spans, (1, 2, 3, 4, 8), (2, 1))
            if (count - 1) * span < self.n and m * count * span * 4 <= self.soc.l0c_bytes
        )
        return sorted(found, key=self._cycles)

    def _fits(self, tiling: PackedTiling) -> bool:
        staged = (tiling.m + tiling.span) * self.packing.depth * itemsize(self.dtype)
        return (
            self.l0_depth(tiling) > 0
            and _SLOTS * staged + self.soc.bt_bytes <= self.soc.l1_bytes
            and self.unpacking(tiling).nbytes <= self.soc.capacity(Memory.UB)
            and self.epilogue_beside(tiling).fits(tiling.m, tiling.n)
        )

    def _cycles(self, tiling: PackedTiling) -> float:
        """Only orders the candidates, of which the timing model then walks the first."""
        soc, timing, size = self.soc, self.soc.timing, itemsize(self.dtype)
        left, right = (side * self.packing.depth * size for side in (tiling.m, tiling.span))
        moving = right / (timing["gm_to_l1_rate"] if soc.split_cores else timing["ub_to_l1_rate"])
        vector = self.unpacking(tiling).cycles + _BARRIERS * timing["vector_latency"]
        cube = tiling.m * right / (size * FRACTAL_ROWS**2 * isa.CUBE_DEPTH[size])
        extracting = left / timing["l1_to_l0a_rate"] + right / timing["l1_to_l0b_rate"]
        spans = tiling.n // tiling.span
        step = max(
            spans * max(vector + (tiling.slots == 1) * moving, cube, extracting),
            spans * moving + left / timing["gm_to_nz_rate"],
        )
        draining = vector + moving + tiling.m * tiling.n * 4 / timing["l0c_read_rate"]
        tasks = ceil_div(self.m, tiling.m) * ceil_div(self.n, tiling.n)
        started = min(tasks, soc.cube_cores) * (1 + soc.subcores * soc.split_cores)
        rounds = ceil_div(tasks, soc.cube_cores)
        return float(
            rounds * (self.packing.slices * step + draining) + started * soc.core_start_cycles
        )


packed_product = functools.lru_cache(maxsize=256)(PackedProduct)


def multiply(k: KernelBuilder, workload: Workload, tiling: PackedTiling) -> None:
    p = packed_product(workload)
    epilogue, l0_depth = p.epilogue_beside(tiling), p.l0_depth(tiling)
    across, spans = ceil_div(p.n, tiling.n), tiling.n // tiling.span
    tasks = ceil_div(p.m, tiling.m) * across
    cores = min(tasks, k.soc.cube_cores)
    activations = Matrix(k.inputs[0], 0, (p.k, 1), p.lanes * p.in_blocks)
    # The slots of the hand-over count on a core's tasks following each other with none left out.
    m = needed.leading(k, along(k.bounds, p.n, p.m), p.m)
    with (
        epilogue.running(k),
        _handing_over(k),
        k.share(tasks, cores) as task,
        k.when(isinstance(m, int) or task // across * tiling.m < m),
    ):
        rows = _piece(k, task // across, tiling.m, m)
        cols = _piece(k, task % across, tiling.n, p.n)
        total = k.tile(Memory.L0C, "float32", (tiling.m, tiling.n)).sized(rows.size, cols.size)
        height, turn = epilogue.filled(total).valid[0], task // cores
        with k.loop(p.packing.slices, "slice") as step:
            depth = _piece(k, step, p.packing.depth, p.k)
            left = load(k, activations, rows, depth)
            with k.loop(ceil_div(cols.size, tiling.span), "span") as number:
                span = _piece(k, number, tiling.span, cols.size)
                col = k.let(cols.start + span.start, "col")
                # The last span starts early rather than end outside the weights.
                first = k.let(minimum(col, p.packing.lines - tiling.span), "first")
                slot = ((turn * p.packing.slices + step) * spans + number) % _SLOTS
                right = _expanded(k, p, tiling, step, first, slot)
                skipped = span.start * round_up(height, FRACTAL_ROWS) * itemsize(total.dtype)
                shapes = (tiling.m, tiling.span), (height, span.size)
                sums = total.alias(*shapes, layout=Layout.NZ, offset=skipped)
                with k.loop(ceil_div(depth.size, l0_depth), "part") as index:
                    part = _piece(k, index, l0_depth, depth.size)
                    a = left.extract(k, Memory.L0A, None, part)
                    b = right.extract(k, Memory.L0B, part, replace(span, start=col - first))
                    accumulate(k, sums, a, b, step + index, epilogue.bias(k, col, span.size))
        epilogue.store(k, total, rows.start * p.n + cols.start, turn)


def _piece(k: KernelBuilder, number: Index, size: int, total: Index) -> Range:
    if isinstance(total, int) and (total <= size or total % size == 0):
        return Range(number * size, min(size, total), size)
    start = k.let(number * size, "start")
    return Range(start, k.let(minimum(size, total - start), "size"), size)


@contextlib.contextmanager
def _handing_over(k: KernelBuilder) -> Iterator[None]:
    slots = range(_SLOTS if k.soc.split_cores else 0)
    for slot in slots:
        k.cross_set(Pipe.MTE2, _FREE + slot, Unit.CUBE)
    yield
    for slot in slots:
        k.cross_wait(_FREE + slot, Unit.VECTOR)


def _expanded(
    k: KernelBuilder, p: PackedProduct, tiling: PackedTiling, step: Index, col: Index, slot: Index
) -> Staged:
    """One slice of a span of columns, as floats in L1."""
    packing, lanes, unpacking = p.packing, p.lanes, p.unpacking(tiling)
    runs, blocks, share = packing.plane // lanes, packing.planes * packing.blocks, unpacking.lines
    col, pitch = k.let(col + k.subcore * share, "line"), packing.lines * lanes
    steps = k.inputs[1].matrix(step * (runs * pitch) + col * lanes, runs, share * lanes, pitch)
    place = (step * (blocks * packing.lines) + col, blocks, share, packing.lines)
    scales = k.inputs[2].matrix(*place)
    zeros = k.inputs[3].matrix(*place) if packing.has_zeros else None
    planes = [each.alias((runs, share * lanes)) for each in unpacking.emit(k, steps, scales, zeros)]
    hand_over = _through_workspace if k.soc.split_cores else _through_ub
    return hand_over(k, planes, tiling.span, packing.depth, slot).transposed()


def _through_ub(k: KernelBuilder, planes: list[Tile], span: int, depth: int, _: Index) -> Staged:
    tile = k.tile(Memory.L1, planes[0].dtype, (span, depth), Layout.NZ, slots=_SLOTS, name="right")
    for number, plane in enumerate(planes):
        k.tmov(tile.alias(plane.capacity, offset=number * plane.nbytes), plane)
    return Staged(tile)


def _through_workspace(
    k: KernelBuilder, planes: list[Tile], span: int, depth: int, slot: Index
) -> Staged:
    (runs, width), lanes = planes[0].capacity, c0(planes[0].dtype)
    workspace = k.workspace(planes[0].dtype, k.soc.cube_cores * _SLOTS * span * depth)
    slot = k.let(slot, "slot")
    start, pitch = k.let((k.cores(1) * _SLOTS + slot) * (span * depth), "start"), span * lanes
    k.cross_wait(_FREE + slot, Unit.VECTOR)
    for number, plane in enumerate(planes):
        place = start + number * runs * pitch + k.subcore * width
        k.tstore(workspace.matrix(place, runs, width, pitch), plane)
    k.cross_set(Pipe.MTE3, _READY, Unit.VECTOR)

    k.cross_wait(_READY, Unit.CUBE)
    matrix = Matrix(workspace, start, (lanes, 1), pitch)
    staged = load(k, matrix, Range.whole(span), Range.whole(depth), _SLOTS)
    k.cross_set(Pipe.MTE2, _FREE + slot, Unit.CUBE)
    return staged
