"""The kernel for reductions, softmax and normalisations.

Lines that fit in UB are loaded once and updated in place. Longer ones pass through in chunks, once
for each statistic and once more for the result. Floats are computed in float32.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tvm import tirx

from op_strategies.kernels import needed
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.vector import reductions
from op_strategies.kernels.vector.epilogue import MatrixEpilogue
from op_strategies.kernels.vector.formula import Formula, Scratch, Span, tile_bytes, tile_dtype
from op_strategies.kernels.vector.lines import POSITION, Lines, Recipe, runs, unchanged
from op_strategies.kernels.vector.scalars import cast, literal
from op_strategies.kernels.vector.sizing import (
    core_counts,
    cores_for,
    largest,
    shared_out,
    worthwhile_cores,
)
from op_strategies.kernels.vector.trace import Inexpressible
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum, piece
from op_strategies.lang.operands import Tile
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import NC1HWC0
from op_strategies.platform.isa import F32, I32, U8
from op_strategies.platform.units import BLOCK_BYTES, Memory, ceil_div, round_up
from op_strategies.prototype import OpStrategy, Workload
from op_strategies.prototype.bounds import along
from op_strategies.prototype.strategy import row_major

_PASS_BYTES = 20  # through the vector unit, for each element and statistic
_MIN_COLUMNS, _STREAMED_COLUMNS = 64, 256  # side by side, for the sake of the copies
_COLUMN_STEP, _CHUNK_STEP = 16, 64
_EXACT_POSITIONS = 2**24  # in float32


@dataclass(frozen=True)
class SweepTiling:
    lines: int
    chunk: int  # of a line's length
    cores: int
    slots: int = 2


class _Sweep:
    """A workload with its formulas. One that would change nothing is None."""

    def __init__(self, workload: Workload, recipe: Recipe) -> None:
        self.workload, self.recipe, self.data = workload, recipe, workload.input(0)
        self.dtype = I32 if self.data.dtype == I32 else F32
        self._formula = functools.partial(Formula, workload.soc)
        fused = recipe.with_affine_fused(workload)
        for lines in Lines.ways(self.data, recipe):
            self.lines, self.sides = lines, lines.sides(lines.count, lines.length)
            if recipe.reduces:
                blocked = self.data.format == NC1HWC0
                self.sides = 1, self.data.shape[1] if blocked else lines.count * lines.lanes
            self.tail = MatrixEpilogue(fused, *self.sides, self.dtype)
            if self.tail.reason is None:
                break

    @property
    def positions(self) -> dict[tirx.Var, Span]:
        return {POSITION: Span.TILE ^ self.lines.span} if self.recipe.locates else {}

    @functools.cached_property
    def start(self) -> Formula | None:
        return self._from_inputs(0, unchanged)

    @functools.cached_property
    def terms(self) -> list[Formula | None]:
        return [self._of_value(statistic.term) for statistic in self.recipe.statistics]

    @functools.cached_property
    def finishes(self) -> list[Formula | None]:
        return [self._of_value(statistic.finish) for statistic in self.recipe.statistics]

    @functools.cached_property
    def updates(self) -> list[Formula]:
        x, known = tirx.Var("x", self.dtype), tirx.Var("statistic", self.dtype)
        spans = {x: Span.TILE, **self.positions, known: self.lines.span}
        return [
            self._formula(s.update(x, known), spans) for s in self.recipe.statistics if s.update
        ]

    @functools.cached_property
    def passes(self) -> list[Formula | None]:
        """What each pass over a long line computes from the inputs and the statistics so far."""
        lasts = [statistic.term for statistic in self.recipe.statistics]
        lasts += [] if self.recipe.reduces else [unchanged]
        return [self._from_inputs(updates, last) for updates, last in enumerate(lasts)]

    def _of_value(self, function: Callable[[tirx.Expr], tirx.Expr]) -> Formula | None:
        x = tirx.Var("x", self.dtype)
        return None if (value := function(x)).same_as(x) else self._formula(value, {x: Span.TILE})

    def _from_inputs(self, updates: int, last: Callable[[tirx.Expr], tirx.Expr]) -> Formula | None:
        inputs = [tirx.Var("x", self.data.dtype) for _ in range(self.recipe.addends)]
        value = functools.reduce(tirx.Add, (cast(x, self.dtype) for x in inputs))
        spans = dict.fromkeys(inputs, Span.TILE) | (self.positions if updates else {})
        for statistic in self.recipe.statistics[:updates]:
            assert statistic.update is not None
            spans[known := tirx.Var("statistic", self.dtype)] = self.lines.span
            value = statistic.update(value, known)
        return None if (value := last(value)).same_as(inputs[0]) else self._formula(value, spans)

    # Sizes

    def capacity(self, tiling: SweepTiling) -> tuple[int, int]:
        rows, cols = self.lines.sides(tiling.lines, tiling.chunk)
        return rows, round_up(cols, c0(self.dtype))

    def width(self, tiling: SweepTiling) -> int:
        """The capacity of a tile of statistics."""
        return round_up(tiling.lines * self.lines.lanes, c0(self.data.dtype))

    def work_slots(self, tiling: SweepTiling) -> int:
        """Of the tile that holds the running value; it is stored itself if nothing follows."""
        if not self.recipe.reduces:
            return tiling.slots if self.tail.is_empty else 1
        return int(tiling.chunk == self.lines.length and bool(self.start or self.updates))

    def spare_bytes(self, tiling: SweepTiling) -> tuple[int, int]:
        """For the terms of a reduction, and for what any formula or reduction needs besides."""
        capacity = self.capacity(tiling)
        whole = tile_bytes(self.dtype, *capacity)
        resident = tiling.chunk == self.lines.length
        terms = self.terms if resident else self.passes
        formulas = [*terms, self.start, *self.updates] if resident else terms
        needs = [formula.scratch_bytes(*capacity) for formula in formulas if formula]
        needs += [f.scratch_bytes(1, self.width(tiling)) for f in self.finishes if f]
        if self.lines.span == Span.COLUMN:
            needs.append(tile_bytes(self.dtype, ceil_div(capacity[0], 2), capacity[1]))
        else:
            needs.append(
                reductions.row_spare_bytes(*capacity) if self.lines.lanes == 1 else BLOCK_BYTES
            )
        return whole if any(terms) else 0, max(needs)

    def fits(self, tiling: SweepTiling) -> bool:
        capacity, width, slots = self.capacity(tiling), self.width(tiling), tiling.slots
        wide_tiles = self.work_slots(tiling) + (tiling.chunk < self.lines.length)
        total = (
            slots * self.recipe.addends * tile_bytes(self.data.dtype, *capacity)
            + wide_tiles * tile_bytes(self.dtype, *capacity)
            + slots * len(self.recipe.statistics) * tile_bytes(self.dtype, 1, width)
            + self.recipe.locates * tile_bytes(I32, 1, tiling.chunk)
            + sum(self.spare_bytes(tiling))
            + self.tail.nbytes(*((1, width) if self.recipe.reduces else capacity), slots)
        )
        return capacity[0] <= isa.MAX_TILE_ROWS and total <= self.workload.soc.capacity(Memory.UB)

    @functools.cached_property
    def tilings(self) -> list[SweepTiling]:
        return self._tilings_on(self._best_cores())

    def more_tilings(self) -> Iterator[SweepTiling]:
        for cores in core_counts(self.workload.soc, self._best_cores()):
            yield from self._tilings_on(cores)

    def _best_cores(self) -> int:
        copied = sum(replace(desc, image_pitch=0).nbytes for desc in self.workload.tensors)
        computed = self.data.size * _PASS_BYTES * len(self.recipe.statistics)
        return worthwhile_cores(self.workload.soc, copied, computed)

    def _tilings_on(self, cores: int) -> list[SweepTiling]:
        if tiling := self._whole_lines(cores, slots=2):
            return [tiling]
        return list(filter(None, (self._whole_lines(cores, slots=1), self._chunks(cores))))

    def _whole_lines(self, cores: int, slots: int) -> SweepTiling | None:
        lines, in_rows = self.lines, self.lines.span == Span.ROW
        step, least = (1, 1) if in_rows else (_COLUMN_STEP, min(lines.count, _MIN_COLUMNS))
        one = SweepTiling(1, lines.length, cores, slots)
        most = largest(lambda n: self.fits(replace(one, lines=n)), lines.count, step)
        if most < least:
            return None
        size = shared_out(lines.count, most, step, lines.batch, cores)
        return replace(one, lines=min(size, lines.count))

    def _chunks(self, cores: int) -> SweepTiling | None:
        lines, size, step = self.lines, 1, _CHUNK_STEP
        if lines.span == Span.COLUMN:
            size = shared_out(lines.count, _STREAMED_COLUMNS, _MIN_COLUMNS, lines.batch, cores)
            size, step = min(size, lines.count), 1
        most = largest(lambda n: self.fits(SweepTiling(size, n, cores)), lines.length - step, step)
        return SweepTiling(size, even_step(lines.length, most, step), cores) if most else None


class _Task:
    """Emits the work on one tile of lines."""

    def __init__(
        self,
        k: KernelBuilder,
        sweep: _Sweep,
        tiling: SweepTiling,
        place: tuple[Index, Index, Index],
        positions: Sequence[Tile],
    ) -> None:
        self.k, self.sweep, self.tiling, self.lines = k, sweep, tiling, sweep.lines
        self.positions = positions  # those of a chunk, if the recipe needs them
        self.batch, self.first, self.count = place
        self.capacity = sweep.capacity(tiling)
        terms, others = sweep.spare_bytes(tiling)
        spare = k.tile(Memory.UB, U8, (1, terms + others), name="spare")
        self.term = spare.alias(self.capacity, dtype=sweep.dtype)
        self.spare = spare.alias((1, others), offset=terms)
        self.statistics: list[Tile] = []

    def whole_lines(self) -> None:
        sweep, inputs = self.sweep, self.inputs()
        value = work = inputs[0]
        if slots := sweep.work_slots(self.tiling):
            work = self.wide("work", slots).sized(*value.valid)
            value = self.apply(sweep.start, work, inputs)
        for at, term in enumerate(sweep.terms):
            updates = at < len(sweep.updates)
            self.reduce(self.apply(term, self.term, [value]), keep=updates and term is None)
            if updates:
                sources = [value, *self.positions, self.statistics[-1]]
                value = self.apply(sweep.updates[at], work, sources)
        self.store_statistic() if sweep.recipe.reduces else self.store(value, 0)

    def chunks(self) -> None:
        k, sweep, chunk = self.k, self.sweep, self.tiling.chunk
        total = self.wide("total", 1).sized(*self.lines.sides(self.count, chunk))
        inputs = self.input_tiles()
        for at, formula in enumerate(sweep.passes):
            statistic = sweep.recipe.statistics[at] if at < len(sweep.terms) else None
            if statistic:
                join, neutral = reductions.REDUCTIONS[statistic.reduction]
                k.texpands(total, scalar=literal(neutral, sweep.dtype).value)
            positions = self.positions if at else []
            for tile in positions:
                _count(k, tile)
            with k.loop(ceil_div(self.lines.length, chunk), "chunk") as number:
                size = k.let(piece(number, chunk, self.lines.length), "length")
                loaded = [
                    self.load(k.acquire(t), i, number * chunk, size) for i, t in enumerate(inputs)
                ]
                dst = self.term if statistic else self.wide("work", sweep.work_slots(self.tiling))
                value = self.apply(formula, dst, [*loaded, *positions, *self.statistics])
                for tile in positions:
                    k.tadds(tile, tile, scalar=chunk)
                if statistic:
                    part = total.sized(*value.valid)
                    k.emit(join, part, part, value)
                else:
                    self.store(value, number * chunk)
            if statistic:
                self.reduce(total, keep=False)
        if sweep.recipe.reduces:
            self.store_statistic()

    def wide(self, name: str, slots: int) -> Tile:
        return self.k.tile(Memory.UB, self.sweep.dtype, self.capacity, slots=slots, name=name)

    def input_tiles(self) -> list[Tile]:
        dtype, slots = self.sweep.data.dtype, self.tiling.slots
        return [
            self.k.tile(Memory.UB, dtype, self.capacity, slots=slots, name="x")
            for _ in range(self.sweep.recipe.addends)
        ]

    def inputs(self) -> list[Tile]:
        return [self.load(t, i, 0, self.lines.length) for i, t in enumerate(self.input_tiles())]

    def offset(self, position: Index) -> tuple[Index, int]:
        """Where this task's lines are at `position` along them, and the pitch there."""
        rows, cols = self.lines.sides(self.lines.count, self.lines.length)
        row, col = self.lines.sides(self.first, position)
        stride = self.sweep.data.image_pitch or rows * cols
        return self.batch * stride + row * cols + col, cols

    def load(self, tile: Tile, index: int, position: Index, length: Index) -> Tile:
        tile, (offset, pitch) = (
            tile.sized(*self.lines.sides(self.count, length)),
            self.offset(position),
        )
        self.k.tload(tile, self.k.inputs[index].matrix(offset, *tile.valid, pitch))
        return tile

    def apply(self, formula: Formula | None, dst: Tile, sources: Sequence[Tile]) -> Tile:
        if formula is None:
            return sources[0]
        dst = dst.sized(*sources[0].valid)
        formula.emit(self.k, dst, sources, Scratch(*dst.capacity, self.spare))
        return dst

    def reduce(self, terms: Tile, keep: bool) -> None:
        k, sweep, lanes, at = self.k, self.sweep, self.lines.lanes, len(self.statistics)
        reduction, shape = sweep.recipe.statistics[at].reduction, (1, sweep.width(self.tiling))
        slots = self.tiling.slots if sweep.recipe.reduces and sweep.tail.is_empty else 1
        result = k.tile(Memory.UB, sweep.dtype, shape, slots=slots, name="statistic")
        result = result.sized(1, self.count * lanes)
        if self.lines.span == Span.COLUMN:
            work = self.spare.alias(self.capacity, dtype=sweep.dtype) if keep else terms
            reductions.reduce_columns(k, reduction, result, terms, work)
        elif lanes == 1:
            reductions.reduce_rows(k, reduction, result, terms, self.spare)
        else:
            groups = result.alias((self.tiling.lines, lanes), (self.count, lanes))
            reductions.reduce_groups(k, reduction, groups, terms)
        self.statistics.append(self.apply(sweep.finishes[at], result, [result]))

    def store(self, value: Tile, position: Index) -> None:
        k, place = self.k, self.lines.sides(self.first, position)
        result = self.sweep.tail.apply(k, value, self.batch, *place, self.tiling.slots)
        self.write(result, *self.offset(position))

    def store_statistic(self) -> None:
        k, sweep, value = self.k, self.sweep, self.statistics[-1]
        first, pitch = self.first * self.lines.lanes, sweep.sides[1]
        stored = value.valid
        if pitch < self.lines.count * self.lines.lanes:  # the last block of channels is not full
            value = value.sized(1, minimum(stored[1], pitch - first))
        result = sweep.tail.apply(k, value, self.batch, 0, first, self.tiling.slots)
        if sweep.workload.output.format == NC1HWC0:
            k.tfillpad(result, result, value="Zero")
            result, pitch = result.sized(*stored), sweep.workload.output.image_stride
        self.write(result, self.batch * pitch + first, pitch)

    def write(self, tile: Tile, offset: Index, pitch: int) -> None:
        dtype = tile_dtype(self.sweep.workload.output.dtype)
        self.k.tstore(self.k.outputs[0].view(offset, tile.valid, (pitch, 1), dtype=dtype), tile)


@contextlib.contextmanager
def _place(
    k: KernelBuilder, sweep: _Sweep, tiling: SweepTiling, task: Index
) -> Iterator[tuple[Index, Index, Index]]:
    """A task's matrix, its first line, and how many lines it needs."""
    lines, output = sweep.lines, sweep.workload.output
    pieces = ceil_div(lines.count, tiling.lines)
    batch = k.let(task // pieces, "batch") if lines.batch > 1 else 0
    number = 0 if pieces == 1 else task % pieces if lines.batch > 1 else task
    first = k.let(number * tiling.lines, "line")
    count = k.let(piece(number, tiling.lines, lines.count), "lines")
    matrix = output.size // lines.batch
    in_rows = lines.span == Span.ROW and sweep.data.format != NC1HWC0
    bounds = (
        along(k.bounds, matrix, lines.batch),
        along(k.bounds, matrix // lines.count, lines.count) if in_rows else (),
    )
    with needed.part(k, bounds, (batch, first), (1, count)) as (_, count):
        yield batch, first, count


def _count(k: KernelBuilder, row: Tile) -> None:
    """Fill a row with 0, 1, 2 and so on."""
    done, size = c0(row.dtype), row.valid[1]
    for number in reversed(range(min(done, size))):
        k.texpands(row.sized(1, number + 1), scalar=number)
    while done < size:
        more = min(done, size - done)
        k.tadds(row.window(0, done, 1, more), row.sized(1, more), scalar=done)
        done += more


def sweep_strategy(recipe_of: Callable[[Workload], Recipe]) -> Callable[[Workload], OpStrategy]:
    """The strategy of an operator that a recipe describes."""

    @functools.lru_cache(maxsize=64)
    def sweep_of(workload: Workload) -> _Sweep:
        return _Sweep(workload, recipe_of(workload))

    def condition(workload: Workload) -> str | None:
        if len(runs(workload.input(0).shape, recipe_of(workload).axes)) > 1:
            return "its axes are not adjacent"
        if workload.input(0).dtype == isa.I64:
            return "the vector unit has no sum of int64"
        sweep = sweep_of(workload)
        if sweep.recipe.locates and workload.epilogue:
            return "the positions that it finds take no epilogue"
        if sweep.recipe.locates and sweep.lines.length > _EXACT_POSITIONS:
            return "it has more than 2^24 elements along the axis"
        try:
            return sweep.tail.reason or (None if sweep.tilings else "no tile fits in UB")
        except Inexpressible as error:  # sizing the tiles builds the formulas
            return str(error)

    def formats(workload: Workload) -> Workload:
        data, recipe, plain = workload.input(0), recipe_of(workload), row_major(workload)
        pools = recipe.reduces and [s.reduction for s in recipe.statistics] in (
            ["sum"],
            ["max"],
            ["min"],
        )
        over_pixels = runs(data.shape, recipe.axes) == runs(data.shape, range(2, len(data.shape)))
        if not (data.format == NC1HWC0 and pools and over_pixels and runs(data.shape, recipe.axes)):
            return plain
        output = workload.output
        if len(output.shape) == len(data.shape) and c0(output.dtype) == c0(data.dtype):
            output = replace(output, format=NC1HWC0, zero_padded=True)
        blocked = workload.storing([data, *plain.operands[1:]], [output])
        return plain if condition(blocked) else blocked

    def kernel(k: KernelBuilder, workload: Workload, tiling: SweepTiling) -> None:
        sweep = sweep_of(workload)
        tasks = sweep.lines.batch * ceil_div(sweep.lines.count, tiling.lines)
        is_whole, positions = tiling.chunk == sweep.lines.length, []
        if sweep.recipe.locates:
            positions.append(k.tile(Memory.UB, I32, (1, tiling.chunk), name="positions"))
            if is_whole:
                _count(k, positions[0])
        with (
            k.share(tasks, cores_for(tasks, tiling.cores, k.soc)) as number,
            _place(k, sweep, tiling, number) as place,
        ):
            task = _Task(k, sweep, tiling, place, positions)
            task.whole_lines() if is_whole else task.chunks()

    return lambda workload: OpStrategy().add_kernel(
        kernel,
        "sweep",
        tiling=lambda workload: sweep_of(workload).tilings,
        more_tilings=lambda workload: sweep_of(workload).more_tilings(),
        condition=condition,
        formats=formats,
        fuses=True,
        takes_pitch=True,
    )
