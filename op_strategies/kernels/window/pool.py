"""Pooling in NC1HWC0, one axis after the other.

A task loads whole rows as they lie, of one plane or of a stack of small ones, with rows of padding
between the planes. Reducing the window's rows also spreads them out between columns of padding.
The pixels of each phase of the stride are then put side by side, so that reducing the columns
computes nothing that is dropped. Each partial result lies in other banks than the tap that it meets
next, which halves the time of that step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from op_strategies.kernels import needed
from op_strategies.kernels.copy.staging import copy_rows, fill, grid, load, store
from op_strategies.kernels.window.sliding import Band, Slide, Window, clip, even_steps, every_band
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform import isa
from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import BLOCK_BYTES, REPEAT_BYTES, Memory, Pipe, ceil_div, round_up
from op_strategies.prototype import TensorDesc, Workload

_BANKS = isa.UB_BANK_GROUPS * BLOCK_BYTES  # every buffer starts at a multiple of this
_SCALAR_CYCLES = 120  # about what the scalar unit takes to start a task


@dataclass(frozen=True)
class Stack:
    """A task of several whole planes."""

    planes: int


@dataclass(frozen=True)
class Pooling:
    window: Window
    soc: Soc
    averages: bool
    counts_padding: bool
    planes: int  # how many lie evenly spaced in both tensors

    @classmethod
    def of(cls, workload: Workload) -> "Pooling":
        window = Window.of(workload, workload.attrs["kernel_shape"])
        is_pitched = workload.input(0).image_pitch or workload.output.image_pitch
        planes = window.planes // (workload.output.shape[0] if is_pitched else 1)
        counting = workload.attrs.get("count_include_pad")
        return cls(window, workload.soc, counting is not None, bool(counting), planes)

    @property
    def work(self) -> str:
        """The dtype of the arithmetic."""
        exact_in_half = not self.averages and self.window.dtype not in ("bfloat16", "float32")
        return "float16" if exact_in_half else "float32"

    @property
    def padding(self) -> float:
        if self.averages:
            return 0
        if "int" in self.window.dtype:
            return int(np.iinfo(self.window.dtype).min)
        saturates = self.soc.saturates and self.window.dtype == "float16"  # lest it overflow
        return float(np.finfo("float16").min) if saturates else -math.inf


@dataclass(frozen=True)
class _Side:
    """What `count` outputs read along one axis, as one of many such lines in UB."""

    slide: Slide
    count: int

    @property
    def is_whole(self) -> bool:
        return self.count == self.slide.outputs

    @cached_property
    def span(self) -> int:
        return self.slide.span(self.count)

    @cached_property
    def stride(self) -> int:
        return self.slide.stride if self.count > 1 else self.span

    @cached_property
    def pitch(self) -> int:
        """From one line to the next. Whole lines share the padding between them."""
        before, size = self.slide.before, self.slide.size
        shared = max(min(before, self.span - before - size), 0) if self.is_whole else 0
        return round_up(max(self.span - shared, self.count * self.stride), self.stride)


@dataclass(frozen=True)
class _Taps:
    """`count` matrices of pixels that are combined into one."""

    count: int
    pitch: int
    cols: int


class _Layout:
    """How a task lies in UB. Sizes count pixels."""

    def __init__(self, pooling: Pooling, tiling: Band | Stack, slots: int = 2) -> None:
        window = pooling.window
        deep, down, across = window.slides
        band = tiling if isinstance(tiling, Band) else Band(down.outputs, across.outputs, False)
        self.pooling, self.band, self.slots = pooling, band, slots
        self.planes = min(tiling.planes, pooling.planes) if isinstance(tiling, Stack) else 1
        self.pixel_bytes = window.lanes * itemsize(pooling.work)
        self.banks = _BANKS // self.pixel_bytes
        self.widens = pooling.work != window.dtype
        # Layers of the window that are loaded one by one, and combined as they arrive.
        self.layers = deep.kernel, down.kernel if band.row_by_row else 1
        self.is_layered = self.layers != (1, 1) or deep.is_padded

        self.down = _Side(Slide(down.outputs, down.outputs) if band.row_by_row else down, band.rows)
        self.across = _Side(across, band.cols)
        self.is_flat = self.across.is_whole and not band.row_by_row  # a plane's rows touch
        self.width = across.size if self.across.is_whole else self.across.span
        self.height = (self.planes - 1) * self.down.pitch + max(self.down.span, self.down.pitch)
        self.lines = self.lines_of(self.planes, band.rows)
        self.stride = self.across.stride if self.lines * band.cols > 1 else 1
        self.phases = min(self.stride // math.gcd(self.stride, across.dilation), across.kernel)
        self.shift = self.phases * across.dilation // self.stride  # between the taps of a phase
        cols = min(self.width, self.across.span)
        self.rows = _Taps(self.down.slide.kernel, self.down.stride * self.width, cols)
        self.cols = _Taps(across.kernel, self.across.pitch // self.stride, band.cols)

    def lines_of(self, planes: Index, rows: Index) -> Index:
        """The rows of results, with those that fall between two planes."""
        return (planes - 1) * (self.down.pitch // self.down.stride) + rows

    def phase_of(self, lines: Index) -> Index:
        later_taps = (self.cols.count - 1) // self.phases * self.shift
        return (lines - 1) * self.cols.pitch + self.band.cols + later_taps

    @property
    def phase_pitch(self) -> int:
        size, half = int(self.phase_of(self.lines)), self.banks // 2
        return round_up(size + half, self.banks) - half if size > self.banks else size

    def partial_pitch(self, taps: _Taps) -> int:
        """The least that keeps a partial result in step with the banks of the taps."""
        return taps.cols + (taps.pitch - taps.cols) % self.banks

    def partial_size(self, taps: _Taps) -> int:
        size = (self.lines - 1) * self.partial_pitch(taps) + taps.cols
        return round_up(int(size) + self.banks, self.banks)

    @cached_property
    def buffers(self) -> dict[str, tuple[str, int, int]]:
        """The dtype, pixels and slots of each."""
        dtype, work = self.pooling.window.dtype, self.pooling.work
        patch, result = self.height * self.width, self.lines * self.band.cols
        partial = (min(t.count - 2, 2) * self.partial_size(t) for t in (self.rows, self.cols))
        spread = (self.phase_of(self.lines) - 1) * self.stride + 1
        spread += (self.phases - 1) * self.across.slide.dilation
        sizes = {
            "patch": (dtype, patch, self.slots),
            "widened": (work, patch * self.widens, 1),
            "layers": (work, (patch + self.banks) * self.is_layered, 1),
            "partial": (work, max(partial), 1),
            "spread": (work, spread, 1),
            "phases": (work, self.phases * self.phase_pitch * (self.stride > 1), 1),
            "pooled": (work, result * self.widens, 1),
            "result": (dtype, result, self.slots),
        }
        return {
            name: (kind, round_up(pixels, isa.UB_BANK_GROUPS), slots)
            for name, (kind, pixels, slots) in sizes.items()
            if pixels > 0
        }

    @property
    def fits(self) -> bool:
        nbytes = sum(itemsize(d) * pixels * slots for d, pixels, slots in self.buffers.values())
        return (self.planes if self.is_flat else self.height) <= isa.MAX_TILE_ROWS and (
            nbytes * self.pooling.window.lanes <= self.pooling.soc.capacity(Memory.UB)
        )

    @property
    def counts(self) -> list[int]:
        """Of tasks, along each axis."""
        pooling, (deep, down, across) = self.pooling, self.pooling.window.slides
        sizes = pooling.planes, deep.outputs, down.outputs, across.outputs
        steps = self.planes, 1, self.band.rows, self.band.cols
        return [pooling.window.planes // pooling.planes, *map(ceil_div, sizes, steps)]

    @property
    def cycles(self) -> float:
        """A forecast, in which the loads, the arithmetic and the stores of a core overlap."""
        soc, layers = self.pooling.soc, math.prod(self.layers)
        timing, tasks = soc.timing, math.prod(self.counts)
        patch, result = self.height * self.width, self.lines * self.band.cols
        passes = [patch] * layers * (self.widens + self.is_layered)
        passes += [result] * (self.widens + self.pooling.averages)
        passes += [self.lines * taps.cols for taps in (self.rows, self.cols)] * 2
        passes += [self.lines * t.cols for t in (self.rows, self.cols) for _ in range(t.count - 2)]
        vector = sum(passes) * self.pixel_bytes / REPEAT_BYTES
        vector += len(passes) * timing["vector_latency"]
        ends = (self.planes if self.is_flat else self.height) * isa.MAX_BURST_BYTES
        loading = layers * (patch * BLOCK_BYTES + ends) / timing["gm_to_ub_rate"]
        storing = (result * BLOCK_BYTES + self.planes * isa.MAX_BURST_BYTES) / timing[
            "ub_to_gm_rate"
        ]
        # With two slots, every other load waits for the arithmetic on the one before the last.
        waiting = (layers * timing["read_latency"] + loading + vector) / 2
        pace, cores = max(loading, vector, storing, waiting), min(tasks, soc.vector_cores)
        first = cores * soc.core_start_cycles + loading + vector + storing
        return float(first + (ceil_div(tasks, cores) - 1) * max(pace, _SCALAR_CYCLES))


def _every_tiling(pooling: Pooling) -> list[Band | Stack]:
    planes = {*even_steps(pooling.planes), *even_steps(pooling.window.planes)} - {1}
    return [*every_band(pooling.window), *map(Stack, sorted(planes))]


def fits(workload: Workload) -> bool:
    pooling = Pooling.of(workload)
    return any(_Layout(pooling, tiling).fits for tiling in every_band(pooling.window))


def tilings(workload: Workload) -> list[Band | Stack]:
    """Those that fit. The one that promises to be fastest comes first."""
    pooling = Pooling.of(workload)
    layouts = {tiling: _Layout(pooling, tiling) for tiling in _every_tiling(pooling)}
    fitting = [tiling for tiling, layout in layouts.items() if layout.fits]
    return sorted(fitting, key=lambda tiling: layouts[tiling].cycles)


def more_tilings(workload: Workload) -> list[Band]:
    """Those that fit only without double buffering. Records of 0.1.0 may name them."""
    pooling = Pooling.of(workload)
    return [band for band in every_band(pooling.window) if _Layout(pooling, band, slots=1).fits]


def pool(k: KernelBuilder, workload: Workload, tiling: Band | Stack) -> None:
    pooling = Pooling.of(workload)
    if not (layout := _Layout(pooling, tiling)).fits:
        layout = _Layout(pooling, tiling, slots=1)
    spread = _buffer(k, layout, "spread")
    is_padded = pooling.window.across.is_padded
    if is_padded and layout.across.is_whole:
        fill(k, spread, pooling.padding, pooling.work)
    images = workload.output.shape[0]
    blocks = pooling.window.planes // images
    bounds = needed.each_of(needed.of_images(k.bounds, workload.output), blocks)
    with (
        grid(k, layout.counts) as at,
        needed.part(k, [bounds], [at[0] * pooling.planes + at[1] * layout.planes], [layout.planes]),
    ):
        if is_padded and not layout.across.is_whole:
            fill(k, spread, pooling.padding, pooling.work)
        task = _Task(k, layout, *at)
        task.reduce_rows(task.layers() if layout.is_layered else task.patch(), spread)
        task.finish(task.reduce_cols(spread))


def _buffer(k: KernelBuilder, layout: _Layout, name: str) -> Tile:
    dtype, pixels, slots = layout.buffers[name]
    shape = (1, pixels * layout.pooling.window.lanes)
    return k.tile(Memory.UB, dtype, shape, slots=slots, name=name)


class _Task:
    def __init__(self, k: KernelBuilder, layout: _Layout, *at: Index) -> None:
        self.k, self.layout, self.pooling = k, layout, layout.pooling
        self.window, band = self.pooling.window, layout.band
        self.combine = k.tadd if self.pooling.averages else k.tmax
        self.partial = _buffer(k, layout, "partial") if "partial" in layout.buffers else None
        _, down, across = self.window.slides
        self.image, stack, z, row, col = at
        self.plane = stack * layout.planes
        self.first = z, k.let(row * band.rows, "row"), k.let(col * band.cols, "col")
        self.planes = k.let(piece(stack, layout.planes, self.pooling.planes), "planes")
        self.rows = k.let(piece(row, band.rows, down.outputs), "rows")
        self.cols = k.let(piece(col, band.cols, across.outputs), "cols")
        self.lines = k.let(layout.lines_of(self.planes, self.rows), "lines")
        self.corner = [
            k.let(index * slide.stride - slide.before, "corner")
            for index, slide in zip(self.first, self.window.slides, strict=True)
        ]
        self.left, self.right = clip(k, self.corner[2], 1, layout.across.span, across.size)

    def patch(self) -> Tile:
        """The input, with its rows of padding."""
        k, layout, side = self.k, self.layout, self.layout.down
        tile = _buffer(k, layout, "patch")
        top, bottom = self._load(tile, *self.corner[:2])
        # The load comes first, so that it need not wait for the vector unit.
        end = max(side.span, side.pitch) if layout.planes > 1 else side.span
        borders = [(0, top), (bottom, end)] if self.window.down.is_padded or end > side.span else []
        for first, last in borders:
            with k.when(first < last), k.when(self.left < self.right):
                fill(k, self._rows(tile, first, last), self.pooling.padding, tile.dtype)
        return self._widened(tile)

    def layers(self) -> Tile:
        """As `patch`, with all the layers of the window combined."""
        k, layout, (deep, down, _) = self.k, self.layout, self.window.slides
        size = layout.height * layout.width
        total = self._matrix(_buffer(k, layout, "layers"), layout.banks // 2, size, 1, size)
        fill(k, total, self.pooling.padding, total.dtype)
        front, back = clip(k, self.corner[0], deep.dilation, deep.kernel, deep.size)
        with k.loop(back - front, "dz") as dz, k.loop(layout.layers[1], "dy") as dy:
            z = self.corner[0] + (front + dz) * deep.dilation
            tile = _buffer(k, layout, "patch")
            rows = self._load(tile, z, self.corner[1] + dy * down.dilation)
            with k.when(rows[0] < rows[1]), k.when(self.left < self.right):
                layer, so_far = self._rows(self._widened(tile), *rows), self._rows(total, *rows)
                k.pipe_barrier(Pipe.V)  # the rows of two layers may overlap in part
                self.combine(so_far, so_far, layer)
        return total

    def reduce_rows(self, patch: Tile, spread: Tile) -> None:
        layout, cols = self.layout, self.right - self.left
        apart = layout.down.slide.dilation * layout.width
        with self.k.when(cols > 0):
            target = self._matrix(spread, self.left, layout.across.pitch, self.lines, cols)
            self._fold(target, patch, layout.rows, lambda tap: tap * apart)

    def reduce_cols(self, spread: Tile) -> Tile:
        k, layout, source = self.k, self.layout, spread
        if layout.stride > 1:
            source, count = _buffer(k, layout, "phases"), layout.phase_of(self.lines)
            most, dilation = layout.phase_of(layout.lines), self.window.across.dilation
            for phase in range(layout.phases):
                target = self._matrix(source, phase * layout.phase_pitch, 1, count, 1, most)
                picked = self._matrix(spread, phase * dilation, layout.stride, count, 1, most)
                copy_rows(k, target, picked)

        def start(tap: Index) -> Index:
            return tap % layout.phases * layout.phase_pitch + tap // layout.phases * layout.shift

        pooled, cols = _buffer(k, layout, "pooled" if layout.widens else "result"), layout.band.cols
        self._fold(self._matrix(pooled, 0, cols, self.lines, cols), source, layout.cols, start)
        return pooled

    def finish(self, pooled: Tile) -> None:
        k, layout, cols = self.k, self.layout, self.layout.band.cols
        result = self._flat(self._matrix(pooled, 0, cols, self.lines, cols))
        if self.pooling.averages:
            self._divide(result)
        if layout.widens:
            narrow = _buffer(k, layout, "result").alias(result.capacity, result.valid)
            k.tcvt(narrow, result)
            result = narrow
        # A band is whole rows, or part of one row.
        tile = self._planes(result, 0, layout.lines_of(2, 0) * cols, self.rows * self.cols)
        offset, (plane, _) = self._locate(k.outputs[0].desc, *self.first)
        store(k, tile, k.outputs[0], offset, [(self.planes, plane)])

    def _divide(self, sums: Tile) -> None:
        """By the size of a window; then the few windows at the edges are put right."""
        k, layout, cols = self.k, self.layout, self.layout.band.cols
        k.tmuls(sums, sums, scalar=1 / math.prod(slide.kernel for slide in self.window.slides))
        pitch = layout.lines_of(2, 0) * cols
        parts: list[Callable[[Index], Tile]] = [
            lambda z: sums,
            lambda row: self._planes(sums, row * cols, pitch, cols),
            lambda col: self._matrix(sums, col, cols, self.lines, 1),
        ]
        extents = 1, self.rows, self.cols
        for slide, first, n, part in zip(
            self.window.slides, self.first, extents, parts, strict=True
        ):
            for output, taps in slide.cut_short(self.pooling.counts_padding).items():
                with k.when(taps > 0), k.when(first <= output), k.when(output - first < n):
                    k.tmuls(edge := part(output - first), edge, scalar=slide.kernel / max(taps, 1))

    def _fold(
        self, target: Tile, source: Tile, taps: _Taps, start: Callable[[Index], Index]
    ) -> None:
        """Combine the matrices that lie at `start(0)`, `start(1)` and so on."""
        layout, cols, last = self.layout, target.valid[1] // self.window.lanes, taps.count - 1
        pitch = layout.partial_pitch(taps)
        # A repeat cannot span two rows, so it may be cheaper to take along what lies between them.
        has_narrow_gaps = taps.pitch <= round_up(taps.cols, layout.banks // 2)

        def tap(number: Index) -> Tile:
            return self._matrix(source, start(number), taps.pitch, self.lines, cols)

        def before(number: Index) -> Tile:
            """What the taps before that one make."""
            if isinstance(number, int) and number == 1:
                return tap(0)
            assert self.partial is not None
            place = source.offset // layout.pixel_bytes + start(number) + layout.banks // 2
            place = number % 2 * layout.partial_size(taps) + place % layout.banks
            return self._matrix(self.partial, place, pitch, self.lines, cols)

        def step(number: Index) -> None:
            tiles = before(number + 1), before(number), tap(number)
            self.combine(*(map(self._flat, tiles) if has_narrow_gaps else tiles))

        if last > 1:
            step(1)
        if last > 2:
            with self.k.loop(last - 2, "tap") as number:
                step(number + 2)
        tiles = [target, *([before(last)] if last else []), tap(last)]
        if isinstance(cols, int) and all(t.capacity[1] == t.valid[1] for t in tiles):
            tiles = [*map(self._flat, tiles)]
        self.combine(*tiles) if last else copy_rows(self.k, *tiles)

    def _load(self, tile: Tile, z: Index, y: Index) -> tuple[Index, Index]:
        """Load the rows from `y` on that exist, and give the first and the end of them."""
        k, layout, down, data = self.k, self.layout, self.window.down, self.k.inputs[0]
        step = down.stride if layout.band.row_by_row else 1
        top, bottom = clip(k, y, step, layout.down.span, down.size)
        with k.when(top < bottom), k.when(self.left < self.right):
            corner = z, y + top * step, self.corner[2] + self.left
            offset, (plane, row) = self._locate(data.desc, *corner)
            rows = (self.planes, plane) if layout.is_flat else (bottom - top, step * row)
            load(k, self._rows(tile, top, bottom), data, offset, [rows])
        return top, bottom

    def _widened(self, patch: Tile) -> Tile:
        if not self.layout.widens:
            return patch
        self.k.tcvt(wide := _buffer(self.k, self.layout, "widened"), patch)
        return wide

    def _rows(self, patch: Tile, first: Index, last: Index) -> Tile:
        layout, width = self.layout, self.layout.width
        if layout.is_flat:
            pitch = layout.down.pitch * width
            return self._planes(patch, first * width, pitch, (last - first) * width)
        cols = self.right - self.left
        return self._matrix(patch, first * width, width, last - first, cols, layout.height)

    def _locate(self, desc: TensorDesc, *at: Index) -> tuple[Index, tuple[int, int]]:
        """Where a pixel of the task's first plane lies, and the pitches of planes and rows."""
        (z, y, x), (*_, depth, height, width) = at, (1, 1, *desc.shape[2:])
        row = width * self.window.lanes
        start = self.image * desc.image_stride + (self.plane * depth + z) * (height * row)
        return start + y * row + x * self.window.lanes, (depth * height * row, row)

    def _planes(self, tile: Tile, start: Index, pitch: int, pixels: Index) -> Tile:
        return self._matrix(tile, start, pitch, self.planes, pixels, self.layout.planes)

    def _matrix(
        self, tile: Tile, start: Index, pitch: int, rows: Index, cols: Index, most: int = 0
    ) -> Tile:
        """Pixels of a buffer. There are at most `most` rows, or as many as a task has lines."""
        lanes = self.window.lanes
        capacity = (rows if isinstance(rows, int) else most or self.layout.lines, pitch * lanes)
        offset = start * (lanes * itemsize(tile.dtype))
        return tile.alias(capacity, (rows, cols * lanes), offset=offset)

    @staticmethod
    def _flat(tile: Tile) -> Tile:
        (height, pitch), (rows, cols) = tile.capacity, tile.valid
        return tile.alias((1, height * pitch), (1, (rows - 1) * pitch + cols))
