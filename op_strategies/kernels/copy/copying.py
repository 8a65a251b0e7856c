"""The kernel of every operator that only copies: it walks strided regions through UB."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import tirx

from op_strategies.kernels import needed
from op_strategies.kernels.copy import forecast
from op_strategies.kernels.copy.boxes import Boxes, ways_in_boxes
from op_strategies.kernels.copy.regions import Copy, Fill
from op_strategies.kernels.copy.routes import Axis, Route, Walk, plan_walks
from op_strategies.kernels.copy.staging import (
    MOVABLE,
    Rows,
    Staging,
    as_words,
    carrier,
    extend_rows,
    fill,
    grid,
    load,
    slot_bytes,
    store,
    write_sequence,
)
from op_strategies.kernels.copy.transposing import transposition_of
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.units import ceil_div, round_up
from op_strategies.prototype import OpStrategy, Workload

Moves = Sequence[Copy | Fill]
LIMITS = "Elements of 1, 2, 4 or 8 bytes."

_SMALLEST_TILE = 4096  # below this, starting a copy costs more than the copy
_TILE_STEP = 1024
_WORTH_A_SEARCH = 800  # cycles
_PLANNED = 3  # of the ways in boxes, which take a while to plan


@dataclass(frozen=True)
class TileSize:
    nbytes: int


def tile_sizes(workload: Workload) -> Iterator[TileSize]:
    """The size that keeps all cores evenly busy, and larger ones, since starting a core costs."""
    soc, widest = workload.soc, max(itemsize(d.dtype) for d in (workload.input(0), workload.output))
    moved = sum(math.prod(desc.storage_shape) for desc in workload.outputs) * widest
    share, most = ceil_div(moved, soc.vector_cores), slot_bytes(soc)
    even = ceil_div(share, ceil_div(share, most)) * 9 // 8  # tiles cannot be cut at every byte
    fewer_cores = max(even, math.isqrt(moved * int(soc.timing["core_start_bytes"])))
    sizes = (round_up(max(size, _SMALLEST_TILE), _TILE_STEP) for size in (fewer_cores, even))
    return map(TileSize, dict.fromkeys(min(size, most) for size in sizes))


def more_tile_sizes(workload: Workload) -> Iterator[TileSize]:
    """Every size, the nearest to the best guess first."""
    best, most = next(tile_sizes(workload)).nbytes, slot_bytes(workload.soc)
    sizes = [*range(_SMALLEST_TILE, most, _TILE_STEP), most]
    return map(TileSize, sorted(sizes, key=lambda size: abs(math.log(size / best))))


TILE_SIZES: Mapping[str, Any] = {"tiling": tile_sizes, "more_tilings": more_tile_sizes}


def movable(workload: Workload) -> str | None:
    dtype = workload.output.dtype
    return None if dtype in MOVABLE else f"the AI Core does not move {dtype}"


def add_copy(
    strategy: OpStrategy, name: str, moves: Callable[[Workload], Moves], **options: Any
) -> OpStrategy:
    """Add an implementation that consists of `moves`, which write each output element once."""

    def kernel(k: KernelBuilder, workload: Workload, tiling: TileSize) -> None:
        staging, dealt = Staging(k), 0
        for move in (move for move in moves(workload) if move.target.size):
            for walk in _plan(k, move, tiling.nbytes):
                if isinstance(walk, Boxes):
                    _in_boxes(_Walker(k, staging, Walk(move, Route.DIRECT, walk.axes), dealt), walk)
                else:
                    _ROUTES[walk.route](_Walker(k, staging, walk, dealt))
                dealt += walk.tiles

    options = {**TILE_SIZES, "condition": movable, **options}
    return strategy.add_kernel(kernel, name, **options)


def copy_strategy(moves: Callable[[Workload], Moves], **options: Any) -> Callable[..., OpStrategy]:
    """Of an operator whose one implementation is `moves`."""
    return lambda workload: add_copy(OpStrategy(), workload.op.kernel_name, moves, **options)


def _plan(k: KernelBuilder, move: Copy | Fill, tile_bytes: int) -> Sequence[Walk | Boxes]:
    soc, (item, *other) = k.soc, (sizes := _itemsizes(*_dtypes(k, move)))
    walks = plan_walks(move, sizes, tile_bytes, slot_bytes(soc))
    if isinstance(move, Fill) or other or move.zeros:
        return walks
    cycles = sum(forecast.of_walk(walk, soc, item) for walk in walks)
    cores = min(sum(walk.tiles for walk in walks), soc.vector_cores)
    least = move.target.size * item / cores / soc.timing["ub_to_gm_rate"]
    if cycles < 2 * least + _WORTH_A_SEARCH:
        return walks
    room = min(tile_bytes, slot_bytes(soc) * 7 // 8)
    goal, ways = 0.8 * cycles, ways_in_boxes(move, soc, item, room)
    guesses = sorted(((forecast.of_boxes(w, roughly=True), w) for w in ways), key=lambda g: g[0])
    promising = (way for guess, way in guesses[:_PLANNED] if guess < goal)
    best = min(promising, key=forecast.of_boxes, default=None)
    return [best] if best and forecast.of_boxes(best) < goal else walks


def _dtypes(k: KernelBuilder, move: Copy | Fill) -> tuple[str, str]:
    """In which the source is loaded and the target is stored."""
    target = k.outputs[move.target.tensor].desc.dtype
    source = k.inputs[move.source.tensor].desc.dtype if isinstance(move, Copy) else target
    return (source, target) if source != target else (carrier(target),) * 2


def _itemsizes(source: str, target: str) -> tuple[int, ...]:
    """Every conversion passes through float32."""
    return (itemsize(source),) if source == target else (2, 4)


@dataclass(frozen=True)
class _Place:
    """One tile of a walk."""

    source: Index
    target: Index
    extents: Sequence[Index]


class _Walker:
    def __init__(self, k: KernelBuilder, staging: Staging, walk: Walk, dealt: int) -> None:
        self.k, self.staging, self.walk = k, staging, walk
        self.axes, self.move = walk.axes, walk.move
        self.source_dtype, self.dtype = _dtypes(k, walk.move)
        self.zeros = walk.move.zeros if isinstance(walk.move, Copy) else 0
        self.dealt = dealt  # tiles of earlier walks

    @contextlib.contextmanager
    def places(self, *, in_boxes: bool = False) -> Iterator[_Place]:
        k, last = self.k, self.axes[-1]
        with grid(k, [axis.tiles for axis in self.axes], self.dealt) as indices:
            source: Index = self.move.source.offset if isinstance(self.move, Copy) else 0
            source += self.walk.skip * last.source
            target: Index = self.move.target.offset + self.walk.skip
            extents = []
            for axis, index in zip(self.axes, indices, strict=True):
                source += index * (axis.step * axis.source)
                target += index * (axis.step * axis.target)
                extents.append(k.let(piece(index, axis.step, axis.size), "extent"))
            with k.when(self.is_needed(target, extents, in_boxes)):
                yield _Place(source, target, extents)

    def is_needed(self, target: Index, extents: Sequence[Index], in_boxes: bool) -> Index:
        """False for a tile that is all padding. A box reaches beyond the walk's extents."""
        k, desc, result = self.k, self.k.outputs[0].desc, True
        if any(axis.target < 0 for axis in self.axes):
            return result
        for bound in needed.as_stored(k.bounds, desc, desc.image_pitch):
            if in_boxes and bound.period < math.prod(desc.storage_shape):
                continue
            steps = zip(self.axes, extents, strict=True)
            reach = sum((n - 1) * axis.target for axis, n in steps if axis.target % bound.period)
            first = k.let(target % bound.period, "first")
            is_valid = tirx.any(first < k.size(bound) * bound.stride, first + reach >= bound.period)
            result = is_valid if result is True else tirx.all(result, is_valid)
        return result

    def load(self, tile: Tile, offset: Index, rows: Rows) -> None:
        assert isinstance(self.move, Copy)
        load(self.k, tile, self.k.inputs[self.move.source.tensor], offset, rows)

    def store(self, tile: Tile, place: _Place) -> None:
        rows = [(n, axis.target) for n, axis in zip(place.extents, self.axes[:-1], strict=False)]
        store(self.k, tile, self.k.outputs[self.move.target.tensor], place.target, rows)


def _source_rows(axes: Sequence[Axis], place: _Place) -> Rows:
    return [(n, axis.source) for axis, n in zip(axes, place.extents, strict=False) if axis.source]


def _height(axes: Sequence[Axis]) -> int:
    return math.prod(axis.step for axis in axes)


def _direct(w: _Walker) -> None:
    k, staging, (*outer, last) = w.k, w.staging, w.axes
    height = _height([axis for axis in outer if axis.source])
    width = last.step + w.zeros
    with w.places() as place:
        rows, cols = _source_rows(outer, place), place.extents[-1]
        tile = staging.take("in", w.source_dtype, height, width)
        tile = tile.sized(math.prod(n for n, _ in rows), cols)
        w.load(tile, place.source, rows)
        if w.dtype != w.source_dtype:
            result = staging.take("out", w.dtype, height, width).sized(*tile.valid)
            tile = staging.convert(result, tile)
        if w.zeros:
            k.tfillpad(tile, tile)
        if (times := _height(outer) // height) > 1:
            result = staging.take("out", w.dtype, height * times, width)
            size, repeats = tile.nbytes // 4, math.prod(place.extents[:-1]) // height
            copies = as_words(result).alias((times, size), (repeats, size))
            k.tcolexpand(copies, as_words(tile).alias((1, size)))
            tile = result
        w.store(tile.sized(math.prod(place.extents[:-1]), cols + w.zeros), place)


def _transposing(w: _Walker) -> None:
    k, staging, (*outer, across, last) = w.k, w.staging, w.axes
    converts_first = across.step >= last.step + w.zeros  # where the rows are longer
    dtype = w.dtype if converts_first else w.source_dtype
    widest = max(_itemsizes(w.source_dtype, w.dtype))
    plan = transposition_of(w.walk, k.soc, itemsize(dtype), widest, itemsize(w.source_dtype))
    with w.places() as place:
        *counts, cols, rows = place.extents
        count = math.prod(counts)
        tile = staging.take("in", w.source_dtype, plan.count * plan.rows, plan.source_pitch)
        tile = tile.sized(count * rows, cols)
        w.load(tile, place.source, [*_source_rows(outer, place), (rows, last.source)])
        if tile.dtype != dtype:
            tile = staging.convert(staging.like("first", tile, dtype), tile)
        if w.zeros:
            k.texpands(tile.window(last.step, 0, w.zeros, cols), scalar=0)
        rows += w.zeros
        role = "out" if dtype == w.dtype else "third"
        result = staging.take(role, dtype, plan.count * plan.cols, plan.target_pitch)
        plan.emit(staging, result, tile, count, rows, cols)
        result = result.sized(count * cols, rows)
        if dtype != w.dtype:
            converted = staging.take("out", w.dtype, plan.count * plan.cols, plan.rows)
            result = staging.convert(converted.sized(*result.valid), result)
        w.store(result, place)


def _gathering(w: _Walker) -> None:
    k, staging, (*outer, last) = w.k, w.staging, w.axes
    height, count = _height(outer), last.step
    lowest = min((count - 1) * last.source, 0)
    span = (count - 1) * abs(last.source) + 1
    words = 2 if itemsize(w.dtype) == 8 else 1

    def in_words(tile: Tile) -> Tile:
        return as_words(tile).sized(tile.valid[0], tile.valid[1] * 2) if words > 1 else tile

    table = staging.take("third", "int32", height, count * words)
    first = [(lane // words * last.source - lowest) * words + lane % words for lane in range(8)]
    write_sequence(k, table, first, 8 * last.source)
    extend_rows(k, table, round_up(span, c0(w.dtype)) * words)
    with w.places() as place:
        rows = math.prod(place.extents[:-1])
        tile = staging.take("in", w.dtype, height, span).sized(rows, span)
        w.load(tile, place.source + lowest, _source_rows(outer, place))
        result = staging.take("out", w.dtype, height, count).sized(rows, count)
        staging.gather(in_words(result), in_words(tile), table.sized(rows, count * words))
        w.store(result, place)


def _interleaving(w: _Walker) -> None:
    k, staging, (*_, across, last) = w.k, w.staging, w.axes
    count, rows = across.step * last.size, last.size if last.source else 1
    pitch = round_up(across.step, c0(w.dtype))
    table = staging.take("third", "int32", 1, count)
    period = math.lcm(last.size, 8)
    first = [lane % rows * pitch + lane // last.size for lane in range(period)]
    write_sequence(k, table, first, period // last.size)
    with w.places() as place:
        cols = place.extents[-2]
        tile = staging.take("in", w.dtype, rows, across.step).sized(rows, cols)
        w.load(tile, place.source, [(rows, last.source)])
        result = staging.take("out", w.dtype, 1, count).sized(1, cols * last.size)
        staging.gather(result, tile, table.sized(*result.valid))
        store(k, result, k.outputs[w.move.target.tensor], place.target, [])


def _in_boxes(w: _Walker, boxes: Boxes) -> None:
    assert isinstance(w.move, Copy)
    k, staging, along, source, target = w.k, w.staging, w.axes[-1], boxes.source, boxes.target
    output, most = k.outputs[w.move.target.tensor], boxes.lanes or along.step
    with w.places(in_boxes=True) as place:
        count = place.extents[-1]
        tile = staging.take("in", w.dtype, most * source.height, source.pitch)
        rows = [(count, along.source), *source.rows]
        w.load(tile.sized(count * source.height, source.length), place.source - source.start, rows)
        result = moved = staging.take("out", w.dtype, most * target.height, target.pitch)
        if boxes.lanes:
            there, back = boxes.transpositions
            loaded, tile = tile, staging.take("third", w.dtype, source.size, most)
            there.emit(staging, tile, loaded.alias((most, source.size)), 1, most, source.size)
            moved = staging.take("first", w.dtype, target.size, most)
        if any(w.move.margins):
            fill(k, moved.alias((1, math.prod(moved.capacity))), w.move.value, output.desc.dtype)
        unit = (boxes.lanes or 1) * itemsize(w.dtype)
        to, of = (
            t.alias(t.capacity, offset=r.start * unit) for t, r in ((moved, target), (tile, source))
        )
        if boxes.lanes:
            boxes.move.emit(k, to, of)
            back.emit(staging, result.alias((most, target.size)), moved, 1, target.size, most)
        elif along.step > 1:
            boxes.move.emit(k, to, of, count * (boxes.move.axes[0].size // along.step))
        else:
            boxes.move.emit(k, to, of)
        result = result.sized(count * target.height, target.length)
        store(k, result, output, place.target - target.start, [(count, along.target), *target.rows])


def _filling(w: _Walker) -> None:
    assert isinstance(w.move, Fill)
    *outer, last = w.axes
    tile = w.staging.take("first", w.dtype, _height(outer), last.step)
    whole = tile.alias((1, math.prod(tile.capacity)))
    fill(w.k, whole, w.move.value, w.k.outputs[w.move.target.tensor].desc.dtype)
    with w.places() as place:
        w.store(tile.sized(math.prod(place.extents[:-1]), place.extents[-1]), place)


_ROUTES = {
    Route.DIRECT: _direct,
    Route.TRANSPOSE: _transposing,
    Route.GATHER: _gathering,
    Route.INTERLEAVE: _interleaving,
    Route.FILL: _filling,
}
