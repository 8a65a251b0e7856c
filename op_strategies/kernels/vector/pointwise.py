"""The strategy of every operator that has a formula, with the chain of those fused behind it."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tvm import tirx

from op_strategies.kernels import needed
from op_strategies.kernels.vector import channels
from op_strategies.kernels.vector.broadcast import Shape, aligned, merge, span_of
from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import Formula, Inexpressible, Span, extent, tile_bytes
from op_strategies.kernels.vector.mixed_blocks import MIXED_BLOCKS
from op_strategies.kernels.vector.scalars import literal
from op_strategies.kernels.vector.sizing import (
    core_counts,
    cores_for,
    largest,
    shared_out,
    staggered_cores,
    staggered_share,
    worthwhile_cores,
)
from op_strategies.kernels.vector.translate import check_dtype
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, maximum, minimum, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.formats import NC1HWC0
from op_strategies.platform.units import Memory, ceil_div, round_up
from op_strategies.prototype import OpStrategy, TensorDesc, Workload
from op_strategies.prototype.bounds import Bounds, along_axis
from op_strategies.prototype.strategy import row_major

_MIN_BYTES = 1024  # of a piece of a row
_OVERLAP_BYTES = 8192  # smaller copies lose more to their latency than overlapping them gains
_MANY_BLOCKS = 4
_LONG_FORMULA = 16  # in `Formula.work`


@dataclass(frozen=True)
class PointwiseTiling:
    rows: int
    cols: int  # in NC1HWC0, rows are blocks of channels and columns are pixels
    cores: int


@dataclass(frozen=True)
class StaggeredTiling:
    """For one long row. Each core takes a part of it, the longer the sooner that core starts."""

    elements: int  # of a tile
    cores: int
    slots: int


def _value(workload: Workload, *elements: tirx.Expr) -> tirx.Expr:
    """An element of the output, from those of the operands that are not immediates."""
    given = iter(elements)
    scalars = [
        next(given) if desc.scalar is None else literal(desc.scalar, desc.dtype)
        for desc in workload.operands
    ]
    own = sum(desc is not None for desc in workload.inputs)
    assert workload.op.formula is not None
    value = workload.op.formula(workload.attrs, *scalars[:own])
    return workload.epilogue.apply(value, scalars[own:]) if workload.epilogue else value


def _loaded(workload: Workload) -> list[TensorDesc]:
    return [desc for desc in workload.operands if desc.scalar is None]


@dataclass(frozen=True)
class _Grid:
    """The axes that the kernel runs over, and the sizes that each loaded operand has along them."""

    shape: Shape  # (..., rows, columns), then the lanes if it is by channel
    operands: Sequence[Shape]
    lanes: int = 0

    @classmethod
    def of(cls, workload: Workload) -> "_Grid":
        output, loaded = workload.output, _loaded(workload)
        is_dense = not (output.has_padding or any(desc.image_pitch for desc in (output, *loaded)))
        if output.format != NC1HWC0:
            shapes = merge(output.shape, *(desc.shape for desc in loaded))
        elif is_dense and all(desc.size in (1, output.size) for desc in loaded):
            shapes = merge((output.size,), *((desc.size,) for desc in loaded))
        else:
            return cls._by_channel(output, loaded)
        whole, *own = (aligned(shape, max(len(shape), 2)) for shape in shapes)
        return cls(whole, own)

    @classmethod
    def _by_channel(cls, output: TensorDesc, loaded: Sequence[TensorDesc]) -> "_Grid":
        batch, blocks, *sides, lanes = output.storage_shape
        sizes: dict[Span | None, Shape] = {
            Span.TILE: (blocks, math.prod(sides), lanes),
            Span.COLUMN: (blocks, 1, lanes),
            Span.SCALAR: (1, 1, 1),
        }
        own = [(desc.shape[0], *sizes[channels.channel_span(desc, output)]) for desc in loaded]
        return cls((batch, *sizes[Span.TILE]), own, lanes)

    @property
    def sides(self) -> Shape:
        return self.shape[-3:-1] if self.lanes else self.shape[-2:]

    @property
    def is_one_row(self) -> bool:
        return not self.lanes and self.shape[:-1] == (1,)

    def extent(self, span: Span, rows: Index, cols: Index) -> tuple[Index, Index]:
        """The shape of an operand's tile, beside a whole tile of so many rows and columns."""
        if self.lanes:
            return channels.channel_extent(span, rows, cols * self.lanes, self.lanes)
        return extent(span, rows, cols)

    def pitch(self, cols: int) -> int:
        """The columns that a tile needs room for."""
        return round_up(cols, channels.PIXELS_PER_REPEAT) if self.lanes else cols

    def locate(self, desc: TensorDesc, own: Shape, corner: Sequence[Index]) -> tuple[Index, int]:
        """Where a tensor of the sizes `own` has the tile at `corner`, and its pitch there."""
        strides = [math.prod(own[at + 1 :]) * (own[at] > 1) for at in range(len(corner))]
        if desc.image_pitch and own[0] > 1:
            strides[0] = desc.image_stride
        steps = (index * stride for index, stride in zip(corner, strides, strict=True) if stride)
        return sum(steps), strides[-2]

    def bounds(self, stored: Bounds) -> list[Bounds]:
        """Along each axis but the lanes."""
        axes = range(len(self.shape) - bool(self.lanes))
        return [along_axis(stored, self.shape, axis) for axis in axes]

    def spans(self, one_row: bool) -> tuple[Span, ...]:
        if self.lanes:
            return tuple(span_of(own[-2] > 1, own[-1] > 1) for own in self.operands)
        rows, cols = self.sides
        return tuple(span_of(one_row or own[-2] == rows, own[-1] == cols) for own in self.operands)


@functools.lru_cache(maxsize=256)
def _formula(workload: Workload, spans: tuple[Span, ...]) -> Formula:
    elements = [tirx.Var("x", desc.dtype) for desc in _loaded(workload)]
    value = _value(workload, *elements)
    return Formula(workload.soc, value, dict(zip(elements, spans, strict=True)))


def _condition(workload: Workload) -> str | None:
    grid = _Grid.of(workload)
    try:
        for desc in workload.tensors:
            check_dtype(desc.dtype)
        _formula(workload, grid.spans(grid.sides[0] == 1))
    except Inexpressible as reason:
        return str(reason)
    return None


def _formats(workload: Workload) -> Workload:
    """NC1HWC0, if an operand of full size arrives so and the others can join it."""
    output, plain = replace(workload.output, format=NC1HWC0, zero_padded=True), row_major(workload)
    if not any(
        desc.format == NC1HWC0 and desc.shape == output.shape and itemsize(desc.dtype) <= 4
        for desc in workload.operands
    ) or NC1HWC0.is_plain(output.shape, output.dtype):
        return plain
    operands = []
    for desc in workload.operands:
        span = channels.channel_span(desc, output)
        stored = channels.stored_beside(desc, output)
        if span == Span.COLUMN and output.has_padding:  # the kernel reads whole blocks
            stored = replace(stored, format=NC1HWC0)
            span = span if itemsize(desc.dtype) == itemsize(output.dtype) else None
        if span is None:
            return plain
        operands.append(stored)
    blocked = workload.storing(operands, [output])
    return plain if _condition(blocked) else blocked


def _kernel(
    k: KernelBuilder, workload: Workload, tiling: PointwiseTiling | StaggeredTiling
) -> None:
    grid = _Grid.of(workload)
    rows, cols = grid.sides
    if isinstance(tiling, StaggeredTiling):
        size, step = tiling.elements, isa.MAX_BURST_BYTES // _column_bytes(workload)
        start, length = staggered_share(k, cols, step, tiling.cores, _cycles(workload))
        # Nothing overlaps the first load and the last store, so those two tiles are short.
        turns = k.let(ceil_div(length + size // 2, size), "turns")
        lack = k.let((turns * size - length) // (2 * step) * step, "lack")
        with k.loop(turns, "turn") as turn:
            done = k.let(maximum(turn * size - lack, 0), "done")
            valid = 1, k.let(minimum(turn * size + size - lack, length) - done, "size")
            _emit_tile(k, workload, (0, start + done), (1, size), valid, tiling.slots)
        return
    outer = grid.shape[: -3 if grid.lanes else -2]
    counts = (*outer, ceil_div(rows, tiling.rows), ceil_div(cols, tiling.cols))
    with k.share(math.prod(counts), tiling.cores) as task:
        *batch, row, col = _unravelled(k, task, counts)
        valid = (
            k.let(piece(row, tiling.rows, rows), "rows"),
            k.let(piece(col, tiling.cols, cols), "size"),
        )
        corner = (*batch, row * tiling.rows, col * tiling.cols)
        bounds = grid.bounds(needed.as_stored(workload.bounds, workload.output))
        with needed.part(k, bounds, corner, (*[1] * len(batch), *valid)) as sizes:
            _emit_tile(k, workload, corner, (tiling.rows, tiling.cols), (sizes[-2], sizes[-1]))


def _unravelled(k: KernelBuilder, number: Index, counts: Sequence[int]) -> Iterator[Index]:
    for at, count in enumerate(counts):
        index = number // math.prod(counts[at + 1 :])
        wraps = math.prod(counts[:at]) > 1
        yield 0 if count == 1 else k.let(index % count if wraps else index, "index")


def _emit_tile(
    k: KernelBuilder,
    workload: Workload,
    corner: Sequence[Index],
    size: tuple[int, int],
    valid: tuple[Index, Index],
    slots: int = 2,
) -> None:
    grid, output = _Grid.of(workload), workload.output
    formula, capacity = _formula(workload, grid.spans(size[0] == 1)), (size[0], grid.pitch(size[1]))
    loaded = (tensor for tensor in k.inputs if tensor.desc.scalar is None)
    sources = []
    for tensor, own, span in zip(loaded, grid.operands, formula.spans, strict=True):
        shapes = grid.extent(span, *capacity), grid.extent(span, *valid)
        place = grid.locate(tensor.desc, own, corner)
        sources.append(load_matrix(k, tensor, *place, *shapes, slots))
    shape = grid.extent(Span.TILE, *capacity)
    result = k.tile(Memory.UB, formula.dtype, shape, slots=slots, name="result")
    result = result.sized(*grid.extent(Span.TILE, *valid))
    if not grid.lanes:
        formula.emit(k, result, sources)
    elif whole := _with_gate_repeated(workload, formula, *size):
        at = formula.spans.index(Span.COLUMN)
        sources[at] = _repeat_for_pixels(k, result, sources[at], grid.lanes)
        whole.emit(k, result, sources)
    else:
        channels.emit_by_channel(k, formula, result, sources, grid.lanes)
    if grid.lanes:
        channels.clear_padding(k, result, corner[-2], output.shape[1], grid.lanes)
    offset, pitch = grid.locate(output, grid.shape, corner)
    k.tstore(k.outputs[0].view(offset, result.valid, (pitch, 1), dtype=formula.dtype), result)


def _with_gate_repeated(
    workload: Workload, formula: Formula, blocks: int, pixels: int
) -> Formula | None:
    """For a formula whose one operand by channel can be repeated in the result's tile.

    Many small blocks then go through each instruction at once, and not one after another.
    """
    spans, grid = formula.spans, _Grid.of(workload)
    if blocks < _MANY_BLOCKS or spans.count(Span.COLUMN) != 1:
        return None
    if c0(_loaded(workload)[spans.index(Span.COLUMN)].dtype) != grid.lanes:
        return None
    whole = _formula(workload, tuple(Span.TILE if s == Span.COLUMN else s for s in spans))
    shape = blocks, grid.pitch(pixels) * grid.lanes
    room = channels.scratch_bytes(formula, *shape, grid.lanes)
    return whole if whole.scratch_bytes(*shape) <= room else None


def _repeat_for_pixels(k: KernelBuilder, space: Tile, gate: Tile, lanes: int) -> Tile:
    (blocks, _), (most, pitch) = space.valid, space.capacity
    tile, done = space.alias(space.capacity, space.valid, dtype=gate.dtype), lanes
    k.tmov(tile.sized(blocks, lanes), gate.alias((most, lanes), (blocks, lanes)))
    while done < pitch:
        more = min(done, pitch - done)
        k.tmov(tile.window(0, done, blocks, more), tile.sized(blocks, more))
        done += more
    return tile


def _fits(workload: Workload, grid: _Grid, rows: int, cols: int, slots: int = 2) -> bool:
    formula, lanes = _formula(workload, grid.spans(rows == 1)), grid.lanes
    cols = grid.pitch(cols)
    if lanes:
        scratch = channels.scratch_bytes(formula, rows, cols * lanes, lanes)
    else:
        scratch = formula.scratch_bytes(rows, round_up(cols, c0(formula.dtype)))
    shapes = [grid.extent(span, rows, cols) for span in (*formula.spans, Span.TILE)]
    tensors = zip([*_loaded(workload), workload.output], shapes, strict=True)
    streamed = sum(tile_bytes(desc.dtype, *shape) for desc, shape in tensors)
    return slots * streamed + scratch <= workload.soc.capacity(Memory.UB)


def _column_bytes(workload: Workload) -> int:
    widest = max(itemsize(desc.dtype) for desc in (*workload.operands, workload.output))
    return max(_Grid.of(workload).lanes, 1) * widest


@functools.lru_cache(maxsize=64)
def _longest_piece(workload: Workload, slots: int = 2) -> int:
    """The most columns of one row that fit in a tile."""
    grid, step = _Grid.of(workload), isa.MAX_BURST_BYTES // _column_bytes(workload)
    return largest(lambda cols: _fits(workload, grid, 1, cols, slots), grid.sides[1], step)


def _row_formula(workload: Workload) -> Formula:
    return _formula(workload, _Grid.of(workload).spans(True))


def _cycles(workload: Workload) -> float:
    """What one core's busiest pipe takes for each element of one long row."""
    formula, timing = _row_formula(workload), workload.soc.timing
    read = sum(desc.nbytes for desc in _loaded(workload)) / workload.output.size
    return max(
        formula.cycles + formula.latency / _longest_piece(workload),
        read * (1 / timing["gm_to_ub_rate"] + 1 / timing["vector_miss_rate"]) / 2,  # half in L2
        itemsize(workload.output.dtype) / timing["ub_to_gm_rate"],
    )


def _best_cores(workload: Workload) -> int:
    grid, tensors = _Grid.of(workload), (*workload.operands, workload.output)
    if grid.is_one_row:
        return staggered_cores(workload.soc, workload.output.size * _cycles(workload))
    computed = math.prod(grid.shape) * _formula(workload, grid.spans(grid.sides[0] == 1)).work
    copied = sum(replace(desc, image_pitch=0).nbytes for desc in tensors)
    return worthwhile_cores(workload.soc, copied, computed)


def _first_tilings(workload: Workload) -> Sequence[PointwiseTiling | StaggeredTiling]:
    cores = _best_cores(workload)
    return list(_staggered_tilings(workload, cores)) or list(_tilings(workload, cores))


def _more_tilings(workload: Workload) -> Iterator[PointwiseTiling | StaggeredTiling]:
    for cores in core_counts(workload.soc, _best_cores(workload)):
        yield from _staggered_tilings(workload, cores)
        yield from _tilings(workload, cores)
    # A record may be from when the formula took more room.
    for cores in range(1, workload.soc.vector_cores + 1):
        yield from _tilings(workload, cores, least=0.7)


def _staggered_tilings(workload: Workload, cores: int) -> Iterator[StaggeredTiling]:
    if workload.bounds:  # a small size would fall to the first core alone
        return
    size, column_bytes = workload.output.size, _column_bytes(workload)
    step = isa.MAX_BURST_BYTES // column_bytes
    if (
        _Grid.of(workload).is_one_row
        and 1 < cores <= size // step
        and _longest_piece(workload) > step
    ):
        longest = round_up(ceil_div(2 * size, cores), step)  # no share is longer
        yield StaggeredTiling(min(longest, _longest_piece(workload)), cores, 2)
        # A long formula may hide the copies without a second slot, and larger tiles wait less.
        if longest > _longest_piece(workload, 1) and _row_formula(workload).work > _LONG_FORMULA:
            yield StaggeredTiling(_longest_piece(workload, 1), cores, 1)


def _tilings(workload: Workload, cores: int, least: float = 1) -> Iterator[PointwiseTiling]:
    """Those for all of UB, and for each smaller share of it down to `least`."""
    grid, column_bytes = _Grid.of(workload), _column_bytes(workload)
    rows, cols = grid.sides
    copies = math.prod(grid.shape) // (rows * cols * max(grid.lanes, 1))
    fits = functools.partial(_fits, workload, grid)
    most_rows = largest(lambda n: fits(n, cols), min(rows, isa.MAX_TILE_ROWS))
    whole_rows = most_rows and (copies * rows >= cores or cols * column_bytes < 2 * _MIN_BYTES)
    if whole_rows:
        total, most, step, unit = rows, most_rows, 1, cols * column_bytes
    else:
        step, copies = isa.MAX_BURST_BYTES // column_bytes, copies * rows
        total, most, unit = cols, _longest_piece(workload), column_bytes
    sizes = []
    for room in range(most, math.ceil(most * least) - 1, -step):
        sizes.append(size := shared_out(total, room, step, copies, cores))
        few_rounds = copies * ceil_div(total, size) <= 4 * cores
        if cores == workload.soc.vector_cores and few_rounds and size * unit >= 2 * _OVERLAP_BYTES:
            sizes.append(round_up(ceil_div(size, 2), step))
    for size in dict.fromkeys(min(size, total) for size in sizes):
        used = cores_for(copies * ceil_div(total, size), cores, workload.soc)
        yield PointwiseTiling(*((size, cols) if whole_rows else (1, size)), used)


def pointwise_strategy(workload: Workload) -> OpStrategy:
    return OpStrategy(MIXED_BLOCKS).add_kernel(
        _kernel,
        "pointwise",
        tiling=_first_tilings,
        more_tilings=_more_tilings,
        condition=_condition,
        formats=_formats,
        fuses=True,
        takes_pitch=True,
    )
