"""The kernel for group normalisation of large groups. A core reads a group twice.

The first pass sums the deviations from the mean of the first chunk, and their squares. That mean
is near enough to the group's for the variance to keep its digits. The second pass normalises.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tvm import tirx

from op_strategies.kernels import needed
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.vector import reductions
from op_strategies.kernels.vector.epilogue import MatrixEpilogue, load_matrix
from op_strategies.kernels.vector.formula import Formula, Scratch, Span, tile_bytes, tile_dtype
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.kernels.vector.sizing import largest, soonest_done
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum, piece
from op_strategies.lang.operands import Tile, View
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0
from op_strategies.platform.isa import F32, U8
from op_strategies.platform.units import Memory, ceil_div, round_up
from op_strategies.prototype import OpStrategy, Workload

_MIN_GROUP, _MIN_PIXELS = 8192, 64  # smaller groups are better off many to a tile
_LANES = 64  # of a repeat
_STEP = isa.UB_BANK_ROUND // 4
_SMALL_BYTES = 4096  # for the statistics, and for gaps between banks
_CYCLES = 0.25  # for each element


@dataclass(frozen=True)
class GroupTiling:
    channels: int
    pixels: int
    cores: int


class _Groups:
    def __init__(self, workload: Workload) -> None:
        self.workload, self.dtype = workload, workload.input(0).dtype
        batch, channels, *sides = workload.input(0).shape
        self.per_image, self.pixels = workload.attrs["num_groups"], math.prod(sides)
        self.count, self.channels = batch * self.per_image, channels // self.per_image
        self.length = self.channels * self.pixels
        self.tail = MatrixEpilogue(workload, channels, self.pixels, F32)

    @functools.cached_property
    def steps(self) -> dict[str, Formula]:
        """The instructions that normalise, each with the formula of its value for a channel."""
        scale, shift = (tirx.Var("x", self.dtype) for _ in range(2))
        mean, factor = tirx.Var("mean", F32), tirx.Var("factor", F32)
        gain, offset = cast(scale, F32) * factor, cast(shift, F32)
        values = {"trowexpandsub": mean, "trowexpandmul": gain, "trowexpandadd": offset}
        if self.dtype != F32:  # float32 has digits to spare for what cancels
            values = {"trowexpandmul": gain, "trowexpandadd": offset - gain * mean}
        spans = {scale: Span.TILE, shift: Span.TILE, mean: Span.ROW, factor: Span.ROW}
        return {name: Formula(self.workload.soc, value, spans) for name, value in values.items()}

    @functools.cached_property
    def finishes(self) -> tuple[Formula, Formula]:
        """The mean and the factor, from the first chunk's mean and the two sums."""
        guess, total, squares = variables = [tirx.Var("x", F32) for _ in range(3)]
        error = total * (1 / self.length)
        variance = tirx.Max(squares * (1 / self.length) - error * error, like(total, 0))
        factor = tirx.rsqrt(variance + like(total, self.workload.attrs["epsilon"]))
        soc, spans = self.workload.soc, dict.fromkeys(variables, Span.TILE)
        return Formula(soc, guess + error, spans), Formula(soc, factor, spans)

    def capacity(self, channels: int, pixels: int) -> tuple[int, int]:
        return channels, round_up(pixels, c0(self.dtype))

    def spare_bytes(self, rows: int, cols: int) -> int:
        """For two rows of sums, and afterwards for temporaries."""
        sums = tile_bytes(F32, 2, round_up(rows * cols, _STEP))
        return max(sums, *(step.scratch_bytes(1, self.channels) for step in self.steps.values()))

    def fits(self, channels: int, pixels: int) -> bool:
        shape = self.capacity(channels, pixels)
        total = (
            2 * tile_bytes(self.dtype, *shape)
            + 5 * tile_bytes(F32, 1, self.channels)
            + len(self.steps) * tile_bytes(F32, self.channels, 1)
            + (3 if self.tail.is_empty else 1) * tile_bytes(F32, *shape)
            + self.spare_bytes(*shape)
            + self.tail.nbytes(*shape)
        )
        return total + _SMALL_BYTES <= self.workload.soc.capacity(Memory.UB)

    @functools.cached_property
    def tile(self) -> tuple[int, int] | None:
        if most := largest(lambda n: self.fits(n, self.pixels), self.channels):
            return even_step(self.channels, most), self.pixels
        most = largest(lambda n: self.fits(1, n), self.pixels, _STEP)
        return (1, even_step(self.pixels, most, _STEP)) if most else None

    @property
    def reason(self) -> str | None:
        if self.length < _MIN_GROUP or self.pixels < _MIN_PIXELS:
            return "its groups are small"
        return self.tail.reason or (None if self.tile else "no tile fits in UB")

    def tilings(self) -> Iterator[GroupTiling]:
        assert self.tile
        for cores in soonest_done(self.workload.soc, self.count, self.length * _CYCLES):
            yield GroupTiling(*self.tile, cores)


class _Task:
    """Emits the work on one group."""

    def __init__(self, k: KernelBuilder, groups: _Groups, tiling: GroupTiling, number: Index):
        self.k, self.groups, self.tiling, self.number = k, groups, tiling, number
        self.capacity = groups.capacity(tiling.channels, tiling.pixels)
        self.work = k.tile(Memory.UB, F32, self.capacity, name="work")
        self.spare = k.tile(Memory.UB, U8, (1, groups.spare_bytes(*self.capacity)), name="spare")
        self.x = k.tile(Memory.UB, groups.dtype, self.capacity, slots=2, name="x")

    def load(self, capacity: tuple[int, int], source: View) -> Tile:
        """In float32."""
        k = self.k
        x, work = (tile.alias(capacity, source.valid) for tile in (k.acquire(self.x), self.work))
        k.tload(x, source)
        if x.dtype == F32:
            return x
        k.tcvt(work, x)
        return work

    def statistics(self) -> list[Tile]:
        k, length, room = self.k, self.groups.length, math.prod(self.capacity)
        chunk = even_step(length // _LANES, room // _LANES) * _LANES
        sums = self.spare.alias((2, round_up(room, _STEP)), (2, chunk), dtype=F32)
        guess, mean, factor = (k.tile(Memory.UB, F32, (1, 1), name="statistic") for _ in range(3))
        block = k.tile(Memory.UB, F32, (1, c0(F32)), name="block")
        with k.loop(ceil_div(length, chunk), "chunk") as number:
            size = k.let(minimum(chunk, length - number * chunk), "length")
            start = self.number * length + number * chunk
            x = self.load((1, room), k.inputs[0].matrix(start, 1, size, 0))
            total, squares = (sums.window(row, 0, 1, size) for row in range(2))
            with k.when(number < 1):
                reductions.reduce_rows(k, "sum", guess, x.sized(1, chunk), self.spare)
                k.tmuls(guess, guess, scalar=1 / chunk)
                k.trowexpand(block, guess.transposed())
                k.trowexpandsub(total, x, block)
                k.tmul(squares, total, total)
            with k.when(number > 0):
                deviation = self.work.alias(x.capacity, x.valid)
                k.trowexpandsub(deviation, x, block)
                k.tadd(total, total, deviation)
                k.tmul(deviation, deviation, deviation)
                k.tadd(squares, squares, deviation)
        lanes = k.tile(Memory.UB, F32, (2, _LANES), name="lanes")
        reductions.reduce_groups(k, "sum", lanes, sums)
        totals = [k.tile(Memory.UB, F32, (1, 1), name="total") for _ in range(2)]
        for row, total in enumerate(totals):
            reductions.reduce_rows(k, "sum", total, lanes.window(row, 0, 1, _LANES), self.spare)
        for formula, result in zip(self.groups.finishes, (mean, factor), strict=True):
            formula.emit(k, result, [guess, *totals], Scratch(*result.capacity, self.spare))
        return [mean, factor]

    def by_channel(self, first: Index, statistics: list[Tile]) -> dict[str, Tile]:
        """The operand of each step, with a block for each channel: any row can start a tile."""
        k, row, operands = self.k, (1, self.groups.channels), {}
        affine = [load_matrix(k, tensor, first, 0, row, row, 1) for tensor in k.inputs[1:3]]
        for name, formula in self.groups.steps.items():
            values = k.tile(Memory.UB, F32, row, name="values")
            formula.emit(k, values, [*affine, *statistics], Scratch(*row, self.spare))
            operands[name] = k.tile(Memory.UB, F32, (row[1], c0(F32)), name="by_channel")
            k.trowexpand(operands[name], values.transposed())
        return operands

    def normalise(self, statistics: list[Tile]) -> None:
        k, groups, tiling = self.k, self.groups, self.tiling
        image = k.let(self.number // groups.per_image, "image")
        first = k.let(self.number % groups.per_image * groups.channels, "first")
        operands = self.by_channel(first, statistics)
        with (
            k.loop(ceil_div(groups.channels, tiling.channels), "row") as row,
            k.loop(ceil_div(groups.pixels, tiling.pixels), "col") as col,
        ):
            rows = k.let(piece(row, tiling.channels, groups.channels), "channels")
            valid = rows, k.let(piece(col, tiling.pixels, groups.pixels), "pixels")
            channel, pixel = row * tiling.channels, col * tiling.pixels
            offset = k.let(self.number * groups.length + channel * groups.pixels + pixel, "at")
            value = self.load(self.capacity, k.inputs[0].matrix(offset, *valid, groups.pixels))
            for name, blocks in operands.items():
                dst = self.work
                if name == "trowexpandadd" and groups.tail.is_empty:
                    dst = k.tile(Memory.UB, F32, self.capacity, slots=2, name="result")
                operand = blocks.window(channel, 0, tiling.channels, c0(F32)).sized(rows, c0(F32))
                k.emit(name, dst := dst.sized(*valid), value, operand)
                value = dst
            result = groups.tail.apply(k, value, image, first + channel, pixel)
            dtype = tile_dtype(groups.workload.output.dtype)
            k.tstore(k.outputs[0].view(offset, valid, (groups.pixels, 1), dtype=dtype), result)


_groups_of = functools.lru_cache(maxsize=64)(_Groups)


def _kernel(k: KernelBuilder, workload: Workload, tiling: GroupTiling) -> None:
    groups = _groups_of(workload)
    with (
        k.share(groups.count, tiling.cores, "group") as number,
        needed.image(k, number // groups.per_image),
    ):
        task = _Task(k, groups, tiling, number)
        task.normalise(task.statistics())


def groups_strategy(workload: Workload) -> OpStrategy:
    return OpStrategy().add_kernel(
        _kernel,
        "groups",
        tiling=lambda workload: _groups_of(workload).tilings(),
        timed=1,
        condition=lambda workload: _groups_of(workload).reason,
        fuses=True,
    )
