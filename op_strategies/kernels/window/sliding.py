"""Slides a window over a map in NC1HWC0: its geometry, and the tasks of depthwise convolution.

A task is a band of output pixels in one block of channels. The input rows that it needs lie in UB
one after another with their padding, so that what one tap of the window sees for the whole band is
one flat run, which the vector unit works through in whole repeats. The run has a result for every
column; those between the strides and at the ends of the rows are dropped afterwards.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from op_strategies.kernels import needed
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.copy.staging import copy_rows, fill, grid, load
from op_strategies.kernels.vector.channels import PIXELS_PER_REPEAT
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, maximum, minimum, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import BLOCK_BYTES, REPEAT_BYTES, Memory, ceil_div, round_up
from op_strategies.prototype import TensorDesc, Workload

_REPEAT_CYCLES = (1 + 2) / 2  # two operands are read in one cycle, or in two if they share a bank


@dataclass(frozen=True)
class Slide:
    """How the window moves along one axis."""

    size: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def span(self, outputs: int) -> int:
        """The positions under that many successive windows."""
        return (outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.span(self.outputs) - self.before > self.size

    def cut_short(self, counts_padding: bool) -> dict[int, int]:
        """The outputs of which some taps fall outside, each with the number of the others."""
        low, high = (-self.before, self.size + self.after) if counts_padding else (0, self.size)
        outputs, reach = range(self.outputs), self.span(1) + self.before + self.after

        def taps_before(edge: int, output: int) -> int:
            distance = edge + self.before - output * self.stride
            return min(max(ceil_div(distance, self.dilation), 0), self.kernel)

        near_an_end = (*outputs[:reach], *outputs[-reach:])
        counts = {n: taps_before(high, n) - taps_before(low, n) for n in near_an_end}
        return {output: taps for output, taps in counts.items() if taps < self.kernel}


@dataclass(frozen=True)
class Band:
    """The output pixels of a task: whole rows, or part of one row."""

    rows: int
    cols: int
    row_by_row: bool  # each row of the window loads its own input, where all would not fit


@dataclass(frozen=True)
class Window:
    planes: int  # images × channel blocks
    down: Slide
    across: Slide
    dtype: str
    deep: Slide

    @classmethod
    def of(cls, workload: Workload, kernel: Sequence[int]) -> "Window":
        """From ONNX's attributes, for one to three axes."""
        data, attrs, rank = workload.input(0), workload.attrs, len(kernel)
        sizes = (data.shape[2:], workload.output.shape[2:], kernel)
        pads = (attrs["pads"][:rank], attrs["pads"][rank:])
        slides = map(Slide, *sizes, attrs["strides"], attrs["dilations"], *pads)
        *_, deep, down, across = Slide(), Slide(), *slides
        planes = data.shape[0] * ceil_div(data.shape[1], c0(data.dtype))
        return cls(planes, down, across, data.dtype, deep)

    @property
    def slides(self) -> tuple[Slide, Slide, Slide]:
        return self.deep, self.down, self.across

    @property
    def lanes(self) -> int:
        return c0(self.dtype)


@dataclass(frozen=True)
class Patch:
    """How a band's input lies in UB. Sizes count pixels."""

    window: Window
    band: Band

    @property
    def stride(self) -> int:
        return self.window.across.stride if self.band.cols > 1 else 1

    @property
    def pitch(self) -> int:
        return round_up(self.window.across.span(self.band.cols), self.stride)

    @property
    def phases(self) -> int:
        """Rows of the window this far apart share a patch, which holds every stride-th row."""
        down = self.window.down
        period = down.stride // math.gcd(down.stride, down.dilation)
        return down.kernel if self.band.row_by_row else min(period, down.kernel)

    @property
    def shift(self) -> int:
        """Patch rows between those rows of the window."""
        return self.phases * self.window.down.dilation // self.window.down.stride

    def height(self, taps: Index) -> Index:
        return self.band.rows + (taps - 1) * self.shift

    @property
    def most_rows(self) -> int:
        return int(self.height(ceil_div(self.window.down.kernel, self.phases)))

    @property
    def run(self) -> int:
        """What one tap sees."""
        return round_up(self.band.rows * self.pitch, PIXELS_PER_REPEAT)

    @property
    def reach(self) -> int:
        """What all taps of one row of the window see."""
        return round_up(self.run + self.window.across.span(1) - 1, PIXELS_PER_REPEAT)

    @property
    def size(self) -> int:
        return round_up(
            (self.most_rows - self.band.rows) * self.pitch + self.reach, PIXELS_PER_REPEAT
        )

    @property
    def outputs(self) -> int:
        return round_up(self.band.rows * self.band.cols, PIXELS_PER_REPEAT)

    def nbytes(self, work: str) -> int:
        """Of the patches, when the arithmetic is in the dtype `work`."""
        widened = self.window.lanes * itemsize(work) if work != self.window.dtype else 0
        return self.size * (2 * BLOCK_BYTES + widened)


def bands(window: Window, soc: Soc, passes: int, fits: Callable[[Patch], bool]) -> Iterator[Band]:
    """The bands that fit. The one that promises to be fastest comes first.

    `passes` is the number of vector instructions that go over a band's run.
    """
    height, width = window.down.outputs, window.across.outputs
    timing = soc.timing

    def cycles(band: Band) -> float:
        tasks = window.planes * ceil_div(height, band.rows) * ceil_div(width, band.cols)
        patch, cores = Patch(window, band), min(tasks, soc.vector_cores)
        loading = patch.size * BLOCK_BYTES / timing["gm_to_ub_rate"] + timing["read_latency"]
        repeats = patch.run * window.lanes * 4 / REPEAT_BYTES
        task = patch.phases * loading + passes * (
            _REPEAT_CYCLES * repeats + timing["vector_latency"]
        )
        return float(cores * soc.core_start_cycles + ceil_div(tasks, cores) * task)

    yield from sorted((b for b in every_band(window) if fits(Patch(window, b))), key=cycles)


def every_band(window: Window) -> list[Band]:
    heights, widths = even_steps(window.down.outputs), even_steps(window.across.outputs)
    shapes = dict.fromkeys([*((n, widths[-1]) for n in heights), *((1, n) for n in widths)])
    return [Band(*shape, row_by_row) for row_by_row in (False, True) for shape in shapes]


def even_steps(size: int) -> list[int]:
    """Lengths of even pieces, each at least an eighth above the last."""
    steps, most = [], 1
    while most < size:
        steps.append(even_step(size, most))
        most += 1 + most // 8
    return [*dict.fromkeys(steps), size]


class Task:
    """One band of one plane."""

    def __init__(self, k: KernelBuilder, patch: Patch, work: str, at: Sequence[Index]) -> None:
        self.k, self.patch, self.work = k, patch, work
        self.window, band = patch.window, patch.band
        down, across = self.window.down, self.window.across
        self.plane, row, col = at
        self.top = k.let(row * (band.rows * down.stride) - down.before, "top")
        self.left = k.let(col * (band.cols * across.stride) - across.before, "left")
        self.first_pixel = row * (band.rows * across.outputs) + col * band.cols
        pixels = piece(row, band.rows, down.outputs) * piece(col, band.cols, across.outputs)
        self.pixels = k.let(pixels, "pixels")

    def buffer(self, name: str, pixels: int, dtype: str = "", slots: int = 1) -> Tile:
        shape = (1, pixels * self.window.lanes)
        return self.k.tile(Memory.UB, dtype or self.work, shape, slots=slots, name=name)

    def pair(self, name: str, first: int, second: int) -> tuple[Tile, Tile]:
        """Two tiles that lie in different banks, so that the vector unit reads both at once."""
        repeat = REPEAT_BYTES // (self.window.lanes * itemsize(self.work))
        apart = round_up(first + repeat, 2 * repeat) - repeat
        both = self.buffer(name, apart + second)
        return self.run(both, 0, first), self.run(both, apart, second)

    def run(self, tile: Tile, start: Index, pixels: int) -> Tile:
        """Part of a flat tile."""
        lanes = self.window.lanes
        return tile.alias((1, pixels * lanes), offset=start * (lanes * itemsize(tile.dtype)))

    @contextlib.contextmanager
    def input_rows(self, padding: float) -> Iterator[tuple[Index, Tile]]:
        """Loop over the rows of the window, row 0 first, with all that each sees."""
        down, across = self.window.down, self.window.across
        k, lanes = self.k, self.window.lanes
        with self._phases() as (phase, taps):
            tile = self.buffer("patch", self.patch.size, self.window.dtype, slots=2)
            with self._inside(tile, phase, taps, padding) as (inside, y, x):
                offset = self._start(k.inputs[0].desc) + (y * across.size + x) * lanes
                rows = [(inside.valid[0], down.stride * across.size * lanes)]
                load(k, inside, k.inputs[0], offset, rows)
            if self.work != tile.dtype:
                tile, narrow = self.buffer("widened", self.patch.size), tile
                k.tcvt(tile, narrow)
            with self._taps(tile, phase, taps) as seen:
                yield seen

    def compact(self, run: Tile, spare: Tile, result: Tile) -> Tile:
        """The band's output pixels side by side."""
        lanes, band, stride = self.window.lanes, self.patch.band, self.patch.stride
        if stride > 1:
            count = band.rows * self.patch.pitch // stride
            picked = run.alias((count, stride * lanes), (count, lanes))
            run = spare.alias(picked.valid)
            copy_rows(self.k, run, picked)
        shape = (band.rows, band.cols * lanes)
        rows = run.alias((band.rows, self.patch.pitch // stride * lanes), shape)
        self.k.tmuls(result.alias(shape), rows, scalar=1)
        return result.sized(1, self.pixels * lanes)

    def store(self, tile: Tile) -> None:
        offset = self._start(self.k.outputs[0].desc) + self.first_pixel * self.window.lanes
        self.k.tstore(self.k.outputs[0].matrix(offset, *tile.valid, tile.capacity[1]), tile)

    def _start(self, desc: TensorDesc) -> Index:
        """Of this plane in a tensor."""
        _, blocks, *plane = desc.storage_shape
        start, gap = self.plane * math.prod(plane), desc.image_stride - blocks * math.prod(plane)
        return start + self.plane // blocks * gap if gap else start

    @contextlib.contextmanager
    def _phases(self) -> Iterator[tuple[Index, Index]]:
        kernel, phases = self.window.down.kernel, self.patch.phases
        with self.k.loop(phases, "phase") as phase:
            taps = kernel // phases if kernel % phases == 0 else ceil_div(kernel - phase, phases)
            yield phase, self.k.let(taps, "taps")

    @contextlib.contextmanager
    def _taps(self, tile: Tile, phase: Index, taps: Index) -> Iterator[tuple[Index, Tile]]:
        patch = self.patch
        with self.k.loop(taps, "tap") as tap:
            seen = self.run(tile, tap * (patch.shift * patch.pitch), patch.reach)
            yield tap * patch.phases + phase, seen

    @contextlib.contextmanager
    def _inside(
        self, tile: Tile, phase: Index, taps: Index, padding: float
    ) -> Iterator[tuple[Tile, Index, Index]]:
        """Gives the part of a patch within the map and where it starts; then pads the rest."""
        k, patch, lanes = self.k, self.patch, self.window.lanes
        down, across = self.window.down, self.window.across
        y = self.top + phase * down.dilation
        height, width = patch.height(taps), across.span(patch.band.cols)
        top, bottom = clip(k, y, down.stride, height, down.size)
        left, right = clip(k, self.left, 1, width, across.size)
        rows = tile.alias((patch.most_rows, patch.pitch * lanes))

        @contextlib.contextmanager
        def part(first: Index, last: Index, start: Index, stop: Index) -> Iterator[Tile]:
            with k.when(first < last), k.when(start < stop):
                yield rows.window(first, start * lanes, last - first, (stop - start) * lanes)

        with part(top, bottom, left, right) as inside:
            yield inside, y + top * down.stride, self.left + left
        # The load comes first, so that it need not wait for the vector unit.
        borders = [
            (down.before > 0, (0, top, 0, width)),
            (down.span(down.outputs) - down.before > down.size, (bottom, height, 0, width)),
            (across.before > 0, (top, bottom, 0, left)),
            (
                across.span(across.outputs) - across.before > across.size,
                (top, bottom, right, width),
            ),
        ]
        for is_reached, border in borders:
            with k.when(is_reached), part(*border) as outside:
                fill(k, outside, padding, tile.dtype)


def clip(k: KernelBuilder, start: Index, step: int, count: Index, size: int) -> tuple[Index, Index]:
    """Which of `count` positions from `start` on lie within an axis of that size."""
    first, last = (
        k.let(minimum(maximum(ceil_div(edge - start, step), 0), count), "edge")
        for edge in (0, size)
    )
    return first, last


@contextlib.contextmanager
def tasks(k: KernelBuilder, patch: Patch, work: str) -> Iterator[Task]:
    window, band = patch.window, patch.band
    counts = ceil_div(window.down.outputs, band.rows), ceil_div(window.across.outputs, band.cols)
    blocks = window.planes // k.outputs[0].desc.shape[0]
    with grid(k, (window.planes, *counts)) as at, needed.image(k, at[0] // blocks):
        yield Task(k, patch, work, at)
