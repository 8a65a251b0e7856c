"""A format for images of few channels, in which the pixels within one stride fill the lanes.

Two pixels side by side move as one word. Rows of words, one for each channel and each line within
the stride, are transposed in UB for a whole band of the image at once.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from op_strategies.kernels import needed
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.copy.staging import carrier, copy_rows, fill, grid
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, maximum, minimum, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.formats import NC1HWC0, ND, Format, Shape
from op_strategies.platform.units import FRACTAL_ROWS, Memory, ceil_div, round_up
from op_strategies.prototype import Implementation, Workload

_PAIR = 2
_WIDEST = 128  # pixels of a band; TTRANS pays for each strip of columns, whatever its height


@dataclass(frozen=True)
class SpaceToDepth(Format):
    """NC1HWC0 of a map of `cells`, each of which holds `strides` pixels of the image.

    A cell also repeats the `overlap` lines above it. Its channels run over (pair of pixels across,
    (channel, line) in whole blocks, pixel of the pair). Pixels beyond the last cell are dropped,
    and those that the image lacks are `fill`.
    """

    strides: tuple[int, int]  # the second is even
    cells: tuple[int, int]
    fill: int = 0
    overlap: int = 0  # a multiple of the first stride

    @property
    def lines(self) -> int:
        return self.strides[0] + self.overlap

    def rows(self, channels: int, dtype: str) -> int:
        return int(round_up(channels * self.lines, c0(dtype) // _PAIR))

    def channels(self, channels: int, dtype: str) -> int:
        return self.rows(channels, dtype) * self.strides[1]

    def storage_shape(self, shape: Shape, dtype: str) -> Shape:
        return NC1HWC0.storage_shape((shape[0], self.channels(shape[1], dtype), *self.cells), dtype)

    def regrouped(self, array: np.ndarray) -> np.ndarray:
        """In NCHW."""
        count, channels, *_ = array.shape
        (down, across), (height, width) = self.strides, self.cells
        array = array[:, :, : height * down, : width * across]
        below, beside = height * down - array.shape[2], width * across - array.shape[3]
        lacking = [(0, 0), (0, 0), (self.overlap, below), (0, beside)]
        array = np.pad(array, lacking, constant_values=self.fill)
        array = array[:, :, np.add.outer(down * np.arange(height), np.arange(self.lines))]
        array = array.reshape(count, channels, height, self.lines, width, -1, _PAIR)
        array = array.transpose(0, 5, 1, 3, 6, 2, 4)
        array = array.reshape(count, across // _PAIR, channels * self.lines, -1)
        rows = self.rows(channels, array.dtype.name) - channels * self.lines
        array = np.pad(array, [(0, 0), (0, 0), (0, rows), (0, 0)], constant_values=self.fill)
        return array.reshape(count, -1, height, width)

    def pack(self, array: np.ndarray) -> np.ndarray:
        return NC1HWC0.pack(self.regrouped(array))


@dataclass(frozen=True)
class Band:
    """In cells."""

    rows: int
    cols: int


class _Buffers:
    """The shapes of a band's tiles."""

    def __init__(self, workload: Workload, band: Band) -> None:
        source, target = workload.input(0), workload.output
        assert isinstance(target.format, SpaceToDepth)
        down, across, lanes = target.format.lines, target.format.strides[1], c0(target.dtype)
        self.rows = target.format.rows(source.shape[1], target.dtype)
        self.planes = target.storage_shape[1]
        # Odd pitches, in the units that TTRANS needs, spread its accesses over UB's banks.
        self.loaded = (band.rows * source.shape[1] * down, round_up(band.cols * across, lanes))
        self.lines = (band.rows * self.rows, (self.loaded[1] // lanes | 1) * lanes)
        height = (ceil_div(self.lines[0], FRACTAL_ROWS) | 1) * FRACTAL_ROWS
        self.transposed = (round_up(band.cols * across // _PAIR, FRACTAL_ROWS), height)
        self.result = (self.planes * band.rows, band.cols * lanes)
        elements = (
            np.prod(self.lines) + 2 * _PAIR * np.prod(self.transposed) + 2 * np.prod(self.result)
        )
        self.nbytes = 2 * np.prod(self.loaded) * itemsize(source.dtype) + elements * itemsize(
            target.dtype
        )


def bands(workload: Workload) -> Iterator[Band]:
    """The tallest that fit, and that leave a band for every core."""
    target, soc = workload.output, workload.soc
    assert isinstance(target.format, SpaceToDepth)
    (height, width), across = target.format.cells, target.format.strides[1]
    for pixels in (_WIDEST, 2 * _WIDEST, _WIDEST // 4):
        cols = even_step(width, max(pixels // across, 1))
        shares = ceil_div(soc.vector_cores, target.shape[0] * ceil_div(width, cols))
        for rows in range(min(ceil_div(height, shares), 4 * FRACTAL_ROWS), 0, -1):
            if _Buffers(workload, Band(rows, cols)).nbytes <= soc.capacity(Memory.UB):
                yield Band(even_step(height, rows), cols)
                break


def _condition(workload: Workload) -> str | None:
    source, target = workload.input(0), workload.output
    if source.format != ND or not isinstance(target.format, SpaceToDepth):
        return ""
    if source.dtype != target.dtype and not workload.soc.converts(source.dtype, target.dtype):
        return f"TransData does not turn {source.dtype} into {target.dtype}"
    return None if any(bands(workload)) else "one cell of the image does not fit in UB"


def _kernel(k: KernelBuilder, workload: Workload, band: Band) -> None:
    source, target, shapes = workload.input(0), workload.output, _Buffers(workload, band)
    assert isinstance(target.format, SpaceToDepth)
    (images, channels, height, width), lanes = source.shape, c0(target.dtype)
    (down, across), cells = target.format.strides, target.format.cells
    converts, size = source.dtype != target.dtype, itemsize(target.dtype)
    overlap, held = target.format.overlap, target.format.lines
    word = "int32" if size == 2 else "int16"
    counts = images, ceil_div(cells[0], band.rows), ceil_div(cells[1], band.cols)
    with grid(k, counts) as at, needed.image(k, at[0]):
        image, top, left = at[0], k.let(at[1] * band.rows, "top"), k.let(at[2] * band.cols, "left")
        rows = k.let(piece(at[1], band.rows, cells[0]), "rows")
        cols = k.let(piece(at[2], band.cols, cells[1]), "cols")
        pixels = k.let(minimum(cols * across, width - left * across), "pixels")
        dtype = source.dtype if converts else carrier(source.dtype)
        loaded = k.tile(Memory.UB, dtype, shapes.loaded, slots=2, name="loaded")
        lines = k.tile(Memory.UB, target.dtype, shapes.lines, name="lines")

        @contextlib.contextmanager
        def each_line() -> Iterator[tuple[Index, Index, Tile]]:
            """Of a cell: its first row in `lines`, its start in the image, and its band's tile."""
            with k.loop(channels, "channel") as channel, k.loop(held, "line") as line:
                first, number = k.let(top * down + line - overlap, "first"), channel * held + line
                above = k.let(ceil_div(maximum(-first, 0), down), "above") if overlap else 0
                is_whole = cells[0] * down <= height and not overlap
                count = rows if is_whole else minimum(rows, ceil_div(height - first, down)) - above
                count = k.let(count, "count")
                with k.when(is_whole or count > 0):
                    tile = loaded.alias(
                        (band.rows, shapes.loaded[1]),
                        (count, pixels),
                        offset=number * (loaded.nbytes // (channels * held)),
                    )
                    start = ((image * channels + channel) * height + first + above * down) * width
                    yield number + above * shapes.rows, start, tile

        with each_line() as (_, start, tile):
            k.tload(
                tile,
                k.inputs[0].view(start + left * across, tile.valid, (down * width, 1), dtype=dtype),
            )
        fill(k, lines.alias((1, lines.nbytes // size)), target.format.fill, target.dtype)
        with each_line() as (number, _, tile):
            capacity = (band.rows, shapes.rows * shapes.lines[1])
            placed = lines.alias(capacity, tile.valid, offset=number * (shapes.lines[1] * size))
            if converts:
                k.tcvt(placed, tile)
            else:
                copy_rows(k, placed.alias(capacity, tile.valid, dtype=dtype), tile)

        valid = (rows * shapes.rows, cols * (across // _PAIR))
        words = lines.alias((shapes.lines[0], shapes.lines[1] // _PAIR), valid, dtype=word)
        transposed, scratch = (k.tile(Memory.UB, word, shapes.transposed) for _ in range(2))
        k.ttrans(transposed.sized(*valid[::-1]), words, scratch)

        result = k.tile(Memory.UB, carrier(target.dtype), shapes.result, slots=2, name="result")
        pitch, blocks = shapes.transposed[1] * _PAIR, shapes.rows * _PAIR // lanes
        with k.loop(shapes.planes, "plane") as plane:
            first = k.let((plane // blocks * pitch + plane % blocks * lanes) * size, "first")
            with k.loop(rows, "row") as row:
                offset = (plane * band.rows + row) * (shapes.result[1] * size)
                cells_of_row = transposed.alias(
                    (band.cols, pitch * (across // _PAIR)),
                    (cols, lanes),
                    dtype=result.dtype,
                    offset=first + row * (blocks * lanes * size),
                )
                copy_rows(
                    k, result.alias((band.cols, lanes), (cols, lanes), offset=offset), cells_of_row
                )
        with k.loop(shapes.planes, "plane") as plane:
            part = result.alias(
                (band.rows, shapes.result[1]),
                (rows, cols * lanes),
                offset=plane * (result.nbytes // shapes.planes),
            )
            start = (((image * shapes.planes + plane) * cells[0] + top) * cells[1] + left) * lanes
            k.tstore(
                k.outputs[0].view(start, part.valid, (cells[1] * lanes, 1), dtype=part.dtype), part
            )


SPACE_TO_DEPTH = Implementation(
    name="space_to_depth",
    kernel=_kernel,
    tiling=bands,
    timed=2,
    condition=_condition,
    formats=lambda given: given,
)
