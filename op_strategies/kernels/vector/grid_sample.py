"""GridSample in two dimensions. The vector unit finds the taps, and gathers them from UB.

A plane that does not fit passes through in bands. Each band lies between two zeros, which a tap
reads if it is outside the band or the image.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from op_strategies.kernels import needed
from op_strategies.kernels.copy.staging import grid, load, store, write_sequence
from op_strategies.kernels.forecast import chain_cycles, forecast, gather_cycles
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.isa import F32, I32
from op_strategies.platform.units import BLOCK_BYTES, Memory, ceil_div, round_up
from op_strategies.prototype import Workload

MAX_PLANE = 1 << 24  # float32 holds the number of each pixel
FARTHEST = 2.0**22  # from here on a coordinate has no room for the half pixel of a reflection
_POINT_BYTES = 120  # of UB, in all the tiles beside the plane's
_POINT_STEP = 16


@dataclass(frozen=True)
class SampleTiling:
    points: int  # whose taps are found together
    channels: int  # for which they are then used
    band: int  # the pixels of a plane in UB
    slots: int


def _sizes(workload: Workload) -> tuple[int, int, int, int]:
    """The images, the channels, the pixels of a plane, and the points at which it is sampled."""
    (images, channels, height, width), (*_, rows, cols) = (
        workload.input(0).shape,
        workload.output.shape,
    )
    return images, channels, height * width, rows * cols


def _side(workload: Workload) -> int:
    """The taps along one axis."""
    return 1 if workload.attrs["mode"] == "nearest" else 2


def ranked_tilings(workload: Workload) -> list[tuple[float, SampleTiling]]:
    """With the time of each in µs, the fastest first."""
    timed = ((_time_us(workload, tiling), tiling) for tiling in dict.fromkeys(_tilings(workload)))
    return sorted(timed, key=lambda pair: pair[0])


def _tilings(workload: Workload) -> Iterator[SampleTiling]:
    (_, channels, plane, points), dtype = _sizes(workload), workload.output.dtype
    for most, slots in itertools.product((1024, 768, 512, 256, 128), (2, 1)):
        chunk = round_up(ceil_div(points, ceil_div(points, most)), _POINT_STEP)
        room = (workload.soc.capacity(Memory.UB) - chunk * _POINT_BYTES) // slots - 4 * BLOCK_BYTES
        if room > 0:
            band = round_up(ceil_div(plane, ceil_div(plane * itemsize(dtype), room)), c0(dtype))
            for groups in (1, 2, 3, 4, 6, 8, 16, 32):
                yield SampleTiling(chunk, ceil_div(channels, groups), band, slots)


def _time_us(workload: Workload, tiling: SampleTiling) -> float:
    soc, (images, channels, plane, points) = workload.soc, _sizes(workload)
    taps, bands = tiling.points * _side(workload) ** 2, ceil_div(plane, tiling.band)
    finding = chain_cycles(soc, 30 + 15 * _side(workload), tiling.points)
    picking = gather_cycles(soc, taps) + chain_cycles(soc, 3 * (bands > 1), taps)
    loading = tiling.band * itemsize(workload.output.dtype) / soc.timing["vector_miss_rate"]
    waiting = loading + soc.timing["read_latency"]
    band = max(picking, waiting) if tiling.slots > 1 else picking + waiting
    weighing = 1 if _side(workload) == 1 else 3 + 2 * (workload.output.dtype != F32)
    channel = bands * band + chain_cycles(soc, weighing, taps * 2 // 3)
    cycles = finding + gather_cycles(soc, 2 * tiling.points) + tiling.channels * channel
    tasks = images * ceil_div(points, tiling.points) * ceil_div(channels, tiling.channels)
    return forecast(soc, tasks, cycles, sum(desc.nbytes for desc in workload.tensors)).us


def grid_sample(k: KernelBuilder, workload: Workload, tiling: SampleTiling) -> None:
    (images, channels, plane, points), chunk = _sizes(workload), tiling.points
    sampler = _Sampler(k, workload, tiling)
    counts = [images, ceil_div(channels, tiling.channels), ceil_div(points, chunk)]
    with grid(k, counts) as (image, group, part), needed.image(k, image):
        count = piece(part, chunk, points)
        sampler.find_taps(image * points + part * chunk, count)
        with k.loop(piece(group, tiling.channels, channels), "channel") as channel:
            number = k.let(image * channels + group * tiling.channels + channel, "plane")
            result = sampler.weigh(sampler.pick(number * plane)).sized(1, count)
            store(k, result, k.outputs[0], number * points + part * chunk, [])


class _Sampler:
    """A tile has the first tap of each point, then the second, and so on."""

    def __init__(self, k: KernelBuilder, workload: Workload, tiling: SampleTiling) -> None:
        self.k, self.workload, self.tiling = k, workload, tiling
        self.dtype, self.plane = workload.output.dtype, _sizes(workload)[2]
        self.side, self.bands = _side(workload), ceil_div(self.plane, tiling.band)
        self.table, self.weights, self.taken, self.picked, self.spare, self.scratch = (
            k.tile(Memory.UB, F32, (1, 4 * tiling.points), name=name)
            for name in ("table", "weights", "taken", "picked", "spare", "scratch")
        )
        self.apart = k.tile(Memory.UB, I32, (1, 2 * tiling.points), name="apart")
        write_sequence(k, columns := self._part(self.apart, 0, 1, I32), range(0, 16, 2), 16)
        k.tadds(self._part(self.apart, 1, 1, I32), columns, scalar=1)

    def _part(self, tile: Tile, first: int, count: int, dtype: str = F32) -> Tile:
        """`count` numbers for each point."""
        points = self.tiling.points
        return tile.alias((1, count * points), dtype=dtype, offset=first * points * itemsize(dtype))

    def _taps(self, tile: Tile, dtype: str) -> Tile:
        return self._part(tile, 0, self.side**2, dtype)

    def _gather(self, result: Tile, source: Tile, table: Tile) -> None:
        self.k.tgather(result, source, table, self.scratch.alias(table.capacity, dtype=I32))

    def find_taps(self, first: Index, count: Index) -> None:
        k, side, (height, width) = self.k, self.side, self.workload.input(0).shape[2:]
        given = k.tile(Memory.UB, self.workload.input(1).dtype, self.apart.capacity, name="grid")
        load(k, given.sized(1, 2 * count), k.inputs[1], 2 * first, [])
        k.tfillpad(given, given.sized(1, 2 * count))
        if given.dtype != F32:
            k.tcvt(wide := self._part(self.spare, 0, 2), given)
            given = wide
        self._gather(self._part(self.table, 0, 2), given, self.apart)
        self._locate(0, width, 1)
        self._locate(1, height, width)
        for tap, (row, col) in enumerate(itertools.product(range(side), repeat=2)):
            places, shares = (
                [self._part(tile, at, 1) for at in (2 + row, col)]
                for tile in (self.taken, self.picked)
            )
            k.tadd(self._part(self.spare, tap, 1), *places)
            if side > 1:
                k.tmul(self._part(self.weights, tap, 1), *shares)
        pixels, table = self._taps(self.spare, F32), self._taps(self.table, I32)
        k.tmaxs(pixels, pixels, scalar=-1)
        k.tcvt(table, pixels)
        k.tadds(table, table, scalar=c0(self.dtype))  # a band starts at its buffer's second block
        if self.bands == 1:
            self._confine(table, table)  # whatever a coordinate of NaN has become

    def _locate(self, axis: int, size: int, stride: int) -> None:
        """The taps' shares go to `picked`, and their offsets to `taken`: negative if outside."""
        k, attrs, side = self.k, self.workload.attrs, self.side
        corners, at = int(attrs["align_corners"] != 0), self._part(self.table, axis, 1)
        places, other = (self._part(tile, 2 * axis, side) for tile in (self.taken, self.spare))
        low, high, left, right = (
            self._part(tile, 2 * axis + tap, 1)
            for tile in (self.taken, self.picked)
            for tap in (0, 1)
        )
        k.tadds(at, at, scalar=1)
        k.tmuls(at, at, scalar=(size - corners) / 2)
        if not corners:
            k.tadds(at, at, scalar=-0.5)
        k.tmaxs(at, at, scalar=-FARTHEST)
        k.tmins(at, at, scalar=FARTHEST)
        self._round(low, at, "FLOOR" if side > 1 else "RINT")
        if side > 1:
            k.tadds(high, low, scalar=1)
            k.tsub(right, at, low)
            k.tsub(left, high, at)
        if attrs["padding_mode"] == "reflection":  # the distance to the nearest whole period
            period, margin = max(2 * (size - corners), 1), (1 - corners) / 2
            k.tadds(places, places, scalar=margin)
            k.tmuls(other, places, scalar=1 / period)
            self._round(other, other, "RINT")
            k.taxpy(places, other, scalar=-period)
            k.tabs(places, places)
            k.tadds(places, places, scalar=-margin)
        k.tmaxs(other, places, scalar=0)
        k.tmins(other, other, scalar=size - 1)
        if attrs["padding_mode"] == "zeros":
            k.tsub(places, places, other)
            k.tabs(places, places)
            k.tmuls(places, places, scalar=-2 * MAX_PLANE)
            k.taxpy(places, other, scalar=stride)
        else:
            k.tmuls(places, other, scalar=stride)

    def _round(self, result: Tile, x: Tile, rounding: str) -> None:
        self.k.tcvt(whole := self.scratch.alias(x.capacity, dtype=I32), x, rounding=rounding)
        self.k.tcvt(result, whole)

    def _confine(self, result: Tile, table: Tile) -> None:
        self.k.tmaxs(result, table, scalar=c0(self.dtype) - 1)
        self.k.tmins(result, result, scalar=c0(self.dtype) + self.tiling.band)

    def pick(self, start: Index) -> Tile:
        """The taps in the plane that begins at element `start`."""
        k, span, lanes = self.k, self.tiling.band, c0(self.dtype)
        table, confined = (self._taps(tile, I32) for tile in (self.table, self.spare))
        taken, picked = (self._taps(tile, self.dtype) for tile in (self.taken, self.picked))
        if self.bands > 1:
            k.texpands(taken, scalar=0)
        with k.loop(self.bands, "band") as band:
            shape = (1, span + 2 * lanes)
            pixels = k.tile(Memory.UB, self.dtype, shape, slots=self.tiling.slots, name="pixels")
            inner = pixels.alias((1, span), (1, piece(band, span, self.plane)), offset=BLOCK_BYTES)
            load(k, inner, k.inputs[0], start + band * span, [])
            for edge in (0, lanes + span):
                k.texpands(pixels.alias((1, lanes), offset=edge * itemsize(self.dtype)), scalar=0)
            if self.bands == 1:
                self._gather(taken, pixels, table)
            else:
                self._confine(confined, table)
                self._gather(picked, pixels, confined)
                k.tadds(table, table, scalar=-span)
                k.tadd(taken, taken, picked)
        if self.bands > 1:
            k.tadds(table, table, scalar=self.bands * span)
        return taken

    def weigh(self, taps: Tile) -> Tile:
        k = self.k
        result = k.tile(Memory.UB, self.dtype, (1, self.tiling.points), slots=2, name="result")
        if self.side == 1:
            k.tmov(result, taps)
            return result
        terms = self._taps(self.picked, F32)
        if self.dtype != F32:
            k.tcvt(terms, taps)
            taps = terms
        k.tmul(terms, taps, self.weights)
        k.tadd(self._part(terms, 0, 2), self._part(terms, 0, 2), self._part(terms, 2, 2))
        total = result if self.dtype == F32 else self._part(terms, 0, 1)
        k.tadd(total, self._part(terms, 0, 1), self._part(terms, 1, 1))
        if self.dtype != F32:
            k.tcvt(result, total)
        return result
