"""The tile program of a convolution: its patches times its filters.

A tile of sums may hold several products. Those of small images share each load of the filters;
those of narrow groups lie side by side, and so share their loads and their way out.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from op_strategies.kernels import needed
from op_strategies.kernels.cube.accumulation import accumulate
from op_strategies.kernels.cube.columns import BiasFractals, bias_table, fill_left
from op_strategies.kernels.cube.matrices import Matrix, Staged, load
from op_strategies.kernels.cube.patches import StagedPatches
from op_strategies.kernels.cube.problem import CubeTiling, Product, Stationary
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, piece
from op_strategies.lang.operands import Tile
from op_strategies.lang.ranges import Range
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.units import FRACTAL_ROWS, Layout, Memory, ceil_div, round_up

_Part = TypeVar("_Part")


def convolve(k: KernelBuilder, p: Product, t: CubeTiling) -> None:
    """The kernel's first inputs are the map in NC1HWC0, and the filters as `Product.right` says."""
    assert p.left.patches is not None
    down, across = p.grid(t.m, t.n, t.stationary, t.run)
    products = (ceil_div(p.images, t.images), ceil_div(p.groups, t.groups), p.left.patches.lines)
    counts = (*products, ceil_div(down, t.swizzle), across, t.swizzle)
    with p.epilogue.running(k), k.share(math.prod(counts), t.cores) as task:
        image, group, line, band, col, row = (
            k.let(task // math.prod(counts[axis + 1 :]) % count, "at") if count > 1 else 0
            for axis, count in enumerate(counts)
        )
        row += band * t.swizzle
        images, groups = (
            Range.piece(image, t.images, p.images),
            Range.piece(group, t.groups, p.groups),
        )
        bounds = needed.of_images(k.bounds, k.outputs[0].desc)
        with (
            k.when(down % t.swizzle == 0 or row < down),
            needed.part(k, [bounds], [images.start], [images.size]) as (count,),
        ):
            images = replace(images, size=count)
            _Task(k, p, t, images, groups, line).run(row, col, task // t.cores)


class _Task:
    """A run of tiles, for which one operand may stay in L1."""

    def __init__(
        self, k: KernelBuilder, p: Product, t: CubeTiling, images: Range, groups: Range, line: Index
    ) -> None:
        assert p.left.patches is not None
        self.k, self.p, self.t, self.patches, self.epilogue = k, p, t, p.left.patches, p.epilogue
        self.images, self.groups, self.line = self.named(images), self.named(groups), line
        self.left = k.tile(Memory.L0A, p.dtype, (t.m, t.k), slots=2)
        depth = max(t.k, t.groups * c0(p.dtype))  # the bias of all groups is one step
        self.right = k.tile(Memory.L0B, p.dtype, (depth, t.n), slots=2)

    def named(self, part: Range) -> Range:
        return Range(self.k.let(part.start, "start"), self.k.let(part.size, "size"), part.capacity)

    def piece(self, index: Index, size: int, total: int) -> Range:
        return self.named(Range(index * size, piece(index, size, total), size))

    def run(self, row: Index, col: Index, turn: Index) -> None:
        k, p, t, whole = self.k, self.p, self.t, Range.whole(self.p.k)
        left = right = kept = None
        count: Index = 1
        if t.stationary == Stationary.LEFT:
            rows, count = self.piece(row, t.m, p.m), piece(col, t.run, ceil_div(p.n, t.n))
            left = self.load_left(rows, whole, t.stationary_slots)
        elif t.stationary == Stationary.RIGHT:
            cols, count = self.piece(col, t.n, p.n), piece(row, t.run, ceil_div(p.m, t.m))
            right = self.load_right(cols, whole, t.stationary_slots)
            kept = self.load_columns(cols)
        with k.loop(count, "tile") as tile:
            if left is None:
                rows = self.piece(row * t.run + tile, t.m, p.m)
            if right is None:
                cols = self.piece(col * t.run + tile, t.n, p.n)
            self.tile(rows, cols, left, right, kept, turn * t.run + tile)

    def load_left(self, rows: Range, depth: Range, slots: int = 2) -> StagedPatches:
        depth = self.in_all_groups(depth)
        return self.patches.load(
            self.k, self.k.inputs[0], self.images, self.line, rows, depth, slots
        )

    def load_right(self, cols: Range, depth: Range, slots: int = 2) -> Staged:
        p, w, lanes = self.p, self.k.inputs[1], c0(self.p.dtype)
        if p.right.pitch:
            matrix = Matrix(w, self.groups.start * (p.n * p.k), (p.k, 1))
        else:
            matrix, depth = (
                Matrix(w, 0, (lanes, 1), w.desc.storage_shape[-2] * lanes),
                self.in_all_groups(depth),
            )
        return load(self.k, matrix, cols, depth, slots).transposed()

    def channels(self, cols: Range) -> Range:
        first = self.k.let(self.groups.start * self.p.n + cols.start, "channel")
        return Range(first, self.groups.size * cols.size, self.t.groups * self.t.n)

    def load_columns(self, cols: Range) -> "_Columns":
        k, epilogue, channels = self.k, self.epilogue, self.channels(cols)
        bias = None
        if isinstance(fractals := epilogue.bias_format, BiasFractals):
            bias = fractals.load(k, k.inputs[epilogue.finishing.bias or 0], self.p.dtype, channels)
        return _Columns(bias, epilogue.scales(k, channels))

    def in_all_groups(self, depth: Range) -> Range:
        """The groups follow each other along K. Several of them are always taken whole."""
        groups = self.groups
        start = groups.start * self.p.k + depth.start
        return Range(start, groups.size * depth.size, groups.capacity * depth.capacity)

    def tile(
        self,
        rows: Range,
        cols: Range,
        left: StagedPatches | None,
        right: Staged | None,
        columns: "_Columns | None",
        turn: Index,
    ) -> None:
        k, p, t, epilogue = self.k, self.p, self.t, self.epilogue
        channels = self.channels(cols)
        shape = (t.images * t.m, channels.capacity)
        sums = k.tile(Memory.L0C, epilogue.finishing.total, shape, slots=t.total_slots)
        sums = sums.alias((t.m, shape[1]), (rows.size, channels.size), layout=Layout.NZ)
        filled, fractals = epilogue.filled(sums), epilogue.bias_format
        bias = None if epilogue.bias_steps else epilogue.bias(k, channels.start, channels.size)
        table = bias and bias_table(k, sums, bias, channels.capacity)

        # The slots of L0A and L0B take turns from step to step, and on into the next tile.
        per_group = ceil_div(p.k, t.k)
        done = k.let(turn * (t.groups * per_group + epilogue.bias_steps) % 2, "parity")
        with self.steps(rows, cols, left, right) as (patches, filters, group, at):
            depth, number = piece(at, t.k, p.k), done + group * per_group + at
            place = group * p.k + at * t.k
            b = self.take(self.right, number, depth, cols.size)
            k.textract(b, filters.part.tile, row=place - filters.start)
            skipped = group * round_up(filled.valid[0], FRACTAL_ROWS) * t.n * itemsize(sums.dtype)
            valid = (filled.valid[0], cols.size)
            with self.each_image(filled) as (image, total):
                a = self.take(self.left, number * t.images + image, rows.size, depth)
                patches.part.expand(k, a, image, place - patches.start)
                total = total.alias((t.m, t.n), valid, layout=Layout.NZ, offset=skipped)
                accumulate(k, total, a, b, at, table and table.window(0, group * t.n, 1, cols.size))
        columns = columns or self.load_columns(cols)  # last, so that nothing waits for them
        if isinstance(fractals, BiasFractals) and columns.bias:
            self.add_bias(fractals, columns.bias, filled, channels, done + t.groups * per_group)
        with self.each_image(sums) as (image, total):
            corner = (self.images.start + image, self.line * p.m + rows.start, channels.start)
            epilogue.store_at(k, total, corner, turn * t.images + image, columns.scales)

    @contextlib.contextmanager
    def steps(
        self, rows: Range, cols: Range, left: StagedPatches | None, right: Staged | None
    ) -> Iterator[tuple["_Held[StagedPatches]", "_Held[Staged]", Index, Index]]:
        """Load what is not stationary, and loop over the groups and the steps along K."""
        k, p, t = self.k, self.p, self.t
        parts = t.left_k // t.right_k
        with k.loop(ceil_div(p.k, t.left_k), "load") as outer:
            long = self.piece(outer, t.left_k, p.k)
            patches = _Held(left, 0) if left else _Held(self.load_left(rows, long), long.start)
            with k.loop(ceil_div(long.size, t.right_k) if parts > 1 else 1, "part") as inner:
                part = outer * parts + inner
                short = self.piece(part, t.right_k, p.k) if parts > 1 else long
                filters = (
                    _Held(right, 0) if right else _Held(self.load_right(cols, short), short.start)
                )
                with (
                    k.loop(self.groups.size, "group") as group,
                    k.loop(ceil_div(short.size, t.k), "step") as step,
                ):
                    yield patches, filters, group, k.let(part * (t.right_k // t.k) + step, "step")

    @contextlib.contextmanager
    def each_image(self, sums: Tile) -> Iterator[tuple[Index, Tile]]:
        """`sums` are those of the first."""
        with self.k.loop(self.images.size, "image") as image:
            yield image, replace(sums, offset=image * sums.nbytes)

    def take(self, buffer: Tile, number: Index, rows: Index, cols: Index) -> Tile:
        return self.k.acquire(buffer, number % 2).sized(rows, cols)

    def add_bias(
        self, bias: BiasFractals, staged: Tile, sums: Tile, channels: Range, done: Index
    ) -> None:
        k, lanes = self.k, c0(self.p.dtype)
        for first, count, factor in bias.factors():
            with k.loop(count, "digits") as block:
                b = self.take(self.right, done + first + block, lanes, channels.size)
                b = replace(b, capacity=(lanes, channels.capacity))
                k.textract(b, staged, row=(first + block) * lanes)
                a = self.take(self.left, done + first + block, sums.valid[0], lanes)
                fill_left(k, a, factor, staged)
                with self.each_image(sums) as (_, total):
                    k.tmatmul_acc(total, a, b)


@dataclass(frozen=True)
class _Columns:
    """The constants of a tile's columns, on the core."""

    bias: Tile | None  # if it is a product
    scales: Tile | None


@dataclass(frozen=True)
class _Held(Generic[_Part]):
    """What L1 holds of an operand, and where along K that starts."""

    part: _Part
    start: Index
