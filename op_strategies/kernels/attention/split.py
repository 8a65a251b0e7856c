"""softmax(scale × Q Kᵀ + mask) V in one launch, on split cores.

A step is one block of queries against one block of keys. The cube leaves scores in a workspace,
the vector cores turn them into weights, and the cube multiplies those by the values. Each unit
starts on the next step before it finishes this one, so neither waits for the other. With more than
one block of keys the softmax is online: the vector cores keep each row's maximum and sum, and
rescale the running output as the maximum grows.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import ml_dtypes
from tvm import tirx

from op_strategies.kernels.attention.problem import (
    ROW_STEP,
    AttentionTiling,
    Guard,
    Iteration,
    Problem,
    Tasks,
)
from op_strategies.kernels.attention.products import Products
from op_strategies.kernels.cube import Matrix
from op_strategies.kernels.vector.formula import Formula, Scratch, Span
from op_strategies.kernels.vector.reductions import reduce_rows, row_spare_bytes
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.lang.operands import GlobalTensor, Tile
from op_strategies.lang.ranges import Range
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Memory, Pipe, Unit, ceil_div, round_up
from op_strategies.prototype import Workload

_SCORES, _WEIGHTS, _PARTIAL = range(3)  # cross-core flags: each says that a workspace is ready
_LOWEST = float(ml_dtypes.finfo("float32").min)
_F32 = "float32"


def _zero_nan_rows(soc: Soc, is_online: bool) -> Formula:
    """Of the weights; or of an online softmax's output, given one over each row's sum.

    A NaN that the values bring must stay, so an output cannot be its own test.
    """
    x, scale = tirx.Var("x", _F32), tirx.Var("scale", _F32)
    zero, bound = tirx.const(0, _F32), tirx.const(2, _F32)  # a sound row sums to 1 or more
    if is_online:
        return Formula(soc, tirx.Select(scale < bound, x, zero), {x: Span.TILE, scale: Span.ROW})
    return Formula(soc, tirx.Select(x < bound, x, zero), {x: Span.TILE})


def split_attention(k: KernelBuilder, workload: Workload, tiling: AttentionTiling) -> None:
    _Attention(k, workload, tiling).emit()


class _Attention:
    def __init__(self, k: KernelBuilder, workload: Workload, tiling: AttentionTiling) -> None:
        self.k, self.tiling, self.problem = k, tiling, Problem.of(workload)
        self.dtype, self.scale = workload.output.dtype, workload.attrs["scale"]
        self.mask = k.inputs[3] if len(k.inputs) > 3 else None
        problem = self.problem
        self.tasks = Tasks(k, workload, problem, tiling.rows, tiling.keys)
        self.is_online = problem.key.rows > tiling.keys
        self.cores = min(self.tasks.most, k.soc.cube_cores)
        self.core = k.cores(self.cores)
        self.share = tiling.rows // k.soc.subcores
        self.width, self.size = (round_up(n, 16) for n in (tiling.keys, problem.value.size))
        self.products = Products(k, self.dtype)
        self.scores = self.workspace(_F32, self.width)
        self.weights = self.workspace(self.dtype, self.width)
        widest = max(self.width, self.size) if self.is_online else self.width
        self.incoming = k.tile(Memory.UB, _F32, (tiling.chunk, widest), slots=2, name="incoming")
        self.outgoing = k.tile(Memory.UB, self.dtype, (tiling.chunk, widest), slots=2, name="out")
        spare = max(row_spare_bytes(tiling.chunk, self.width), tiling.chunk * self.width * 4)
        self.guard = Guard(workload.attrs["guard"])
        if self.guard is Guard.NAN:
            self.zeroing = _zero_nan_rows(k.soc, self.is_online)
            guarded = self.size if self.is_online else self.width
            spare = max(spare, self.zeroing.scratch_bytes(tiling.chunk, guarded))
        self.spare = k.tile(Memory.UB, _F32, (1, spare // 4))
        # A row each: two for scratch, the maximum, the sum, and for each slot a factor and a sum.
        self.statistics = k.tile(Memory.UB, _F32, (8, round_up(self.share, ROW_STEP)))
        if self.is_online:
            self.partial = self.workspace(_F32, self.size)
            self.sums = k.tile(Memory.UB, _F32, (self.share, self.size), name="sums")

    def workspace(self, dtype: str, pitch: int) -> GlobalTensor:
        return self.k.workspace(dtype, self.cores * 2 * self.tiling.rows * pitch)

    def place(self, step: Iteration, pitch: int, row: Index = 0) -> Index:
        return ((self.core * 2 + step.slot) * self.tiling.rows + row) * pitch

    def emit(self) -> None:
        k = self.k
        steps = k.let(
            ceil_div(self.tasks.count - self.core, self.cores) * self.tasks.blocks, "steps"
        )
        with k.loop(steps + 1, "time") as time:
            with k.when(time < steps):
                step = self.step(time)
                self.score(step)
                self.weigh(step)
            with k.when(time > 0):
                step = self.step(time - 1)
                self.gather(step)
                if self.is_online:
                    self.update(step)

    def step(self, time: Index) -> Iteration:
        task = self.k.let(time // self.tasks.blocks * self.cores + self.core, "task")
        return self.tasks.iteration(task, time)

    # The cube

    def score(self, step: Iteration) -> None:
        k, query, key = self.k, self.problem.query, self.problem.key
        first_key = step.block * self.tiling.keys
        self.products.multiply(
            Matrix(self.scores, self.place(step, self.width), (self.width, 1)),
            Matrix(k.inputs[0], query.offset(step.batch, step.head, step.row), (query.pitch, 1)),
            Matrix(k.inputs[1], key.offset(step.batch, step.head, first_key), (1, key.pitch)),
            (self.rows(step), Range.whole(query.size), Range(0, step.keys, self.tiling.keys)),
            slot=0,
        )
        k.cross_set(Pipe.FIX, _SCORES, Unit.CUBE)

    def gather(self, step: Iteration) -> None:
        k, value, output = self.k, self.problem.value, self.problem.output
        if self.is_online:
            result = Matrix(self.partial, self.place(step, self.size), (self.size, 1))
        else:
            start = output.offset(step.batch, step.head, step.row)
            result = Matrix(k.outputs[0], start, (output.pitch, 1))
        first_key = step.block * self.tiling.keys
        k.cross_wait(_WEIGHTS, Unit.CUBE)
        self.products.multiply(
            result,
            Matrix(self.weights, self.place(step, self.width), (self.width, 1)),
            Matrix(k.inputs[2], value.offset(step.batch, step.head, first_key), (value.pitch, 1)),
            (self.rows(step), Range(0, step.keys, self.tiling.keys), Range.whole(value.size)),
            slot=1,
        )
        if self.is_online:
            k.cross_set(Pipe.FIX, _PARTIAL, Unit.CUBE)

    def rows(self, step: Iteration) -> Range:
        return Range(0, step.rows, self.tiling.rows)

    # The vector cores

    @contextmanager
    def chunks(self, step: Iteration) -> Iterator[tuple[Index, Index, Index]]:
        """A chunk's first row among this core's, its first row in the step, and its height."""
        k, chunk = self.k, self.tiling.chunk
        mine = k.let(minimum(self.share, step.rows - k.subcore * self.share), "mine")
        with k.loop(ceil_div(mine, chunk), "chunk") as number:
            rows = k.let(minimum(chunk, mine - number * chunk), "rows")
            yield number * chunk, k.let(k.subcore * self.share + number * chunk, "row"), rows

    def statistic(self, line: Index, at: Index, rows: Index) -> Tile:
        capacity, pitch = (1, self.tiling.chunk), self.statistics.capacity[1]
        return self.statistics.alias(capacity, (1, rows), offset=(line * pitch + at) * 4)

    def take(self, tile: Tile, pitch: int, rows: Index, cols: Index) -> Tile:
        return self.k.acquire(tile).alias((self.tiling.chunk, pitch), (rows, cols))

    def weigh(self, step: Iteration) -> None:
        k = self.k
        k.cross_wait(_SCORES, Unit.VECTOR)
        with self.chunks(step) as (at, row, rows):
            start = self.place(step, self.width, row)
            scores = self.take(self.incoming, self.width, rows, step.keys)
            k.tload(scores, self.scores.matrix(start, rows, step.keys, self.width))
            if self.scale != 1:
                k.tmuls(scores, scores, scalar=self.scale)
            if self.mask is not None:
                self.add_mask(step, self.mask, scores, step.row + row)
            if self.is_online:
                self.online_softmax(step, scores, at)
            else:
                self.softmax(scores)
            weights = self.take(self.outgoing, self.width, rows, step.keys)
            self.convert(weights, scores)
            k.tstore(self.weights.matrix(start, rows, step.keys, self.width), weights)
        k.cross_set(Pipe.MTE3, _WEIGHTS, Unit.VECTOR)

    def add_mask(self, step: Iteration, mask: GlobalTensor, scores: Tile, row: Index) -> None:
        k, shape = self.k, mask.desc.shape
        place = (step.batch, step.head, row)
        start = sum(at * math.prod(shape[i + 1 :]) for i, at in enumerate(place) if shape[i] > 1)
        per_row = shape[2] > 1
        capacity = (self.tiling.chunk if per_row else 1, self.width)
        valid = (scores.valid[0] if per_row else 1, step.keys)
        values = k.tile(Memory.UB, self.dtype, capacity, slots=2, name="mask").sized(*valid)
        k.tload(values, mask.matrix(start + step.block * self.tiling.keys, *valid, shape[3]))
        if self.dtype != _F32:
            narrow, values = values, k.tile(Memory.UB, _F32, capacity, name="mask").sized(*valid)
            k.tcvt(values, narrow)
        if self.dtype == "float16":
            # The lowest float16 stands for a mask that swallows any score. In float32 it would
            # not, and a row that is masked whole would not come out uniform as in the model.
            sunk = self.spare.alias(capacity, valid)
            k.tadds(sunk, values, scalar=65488.0)
            k.tmuls(sunk, sunk, scalar=1e30)
            k.tmin(values, values, sunk)
        k.emit("tadd" if per_row else "tcolexpandadd", scores, scores, values)

    def softmax(self, scores: Tile) -> None:
        k = self.k
        first, second = (self.statistic(line, 0, scores.valid[0]) for line in (0, 1))
        reduce_rows(k, "max", first, scores, self.spare)
        if self.guard is Guard.MASKED:
            k.tmaxs(first, first, scalar=_LOWEST)
        self.exponentiate(scores, first, first)
        self.invert(second, first, first)
        k.trowexpandmul(scores, scores, second.transposed())
        self.zero_nan_rows(scores)

    def online_softmax(self, step: Iteration, scores: Tile, at: Index) -> None:
        k, rows = self.k, scores.valid[0]
        lines = (0, 1, 2, 3, 4 + step.slot, 6 + step.slot)
        new, added, highest, total, factor, kept = (self.statistic(n, at, rows) for n in lines)
        with k.when(step.block == 0):
            k.texpands(highest, scalar=_LOWEST)  # finite, since a block may be masked whole
            k.texpands(total, scalar=0.0)
        reduce_rows(k, "max", new, scores, self.spare)
        k.tmax(new, new, highest)
        k.tsub(factor, highest, new)
        k.texp(factor, factor)
        k.tmov(highest, new)
        k.tmul(total, total, factor)
        self.exponentiate(scores, new, added)
        k.tadd(total, total, added)
        self.invert(kept, total, added)

    def invert(self, result: Tile, sums: Tile, spare: Tile) -> None:
        if self.guard is Guard.MASKED:  # such a row sums to 0, and any other to 1 or more
            self.k.tmaxs(spare, sums, scalar=1.0)
            sums = spare
        self.k.trecip(result, sums)

    def zero_nan_rows(self, tile: Tile, *scales: Tile) -> None:
        if self.guard is Guard.NAN:
            self.zeroing.emit(self.k, tile, (tile, *scales), Scratch(*tile.capacity, self.spare))

    def exponentiate(self, scores: Tile, highest: Tile, sums: Tile) -> None:
        self.k.trowexpandsub(scores, scores, highest.transposed())
        self.k.texp(scores, scores)
        reduce_rows(self.k, "sum", sums, scores, self.spare)

    def update(self, step: Iteration) -> None:
        k, output = self.k, self.problem.output
        k.cross_wait(_PARTIAL, Unit.VECTOR)
        with self.chunks(step) as (at, row, rows):
            valid = (rows, output.size)
            partial = self.take(self.incoming, self.size, *valid)
            k.tload(
                partial, self.partial.matrix(self.place(step, self.size, row), *valid, self.size)
            )
            sums = self.sums.alias(partial.capacity, valid, offset=at * self.size * 4)
            with k.when(step.block == 0):
                k.tmov(sums, partial)
            with k.when(step.block > 0):
                k.trowexpandmul(sums, sums, self.statistic(4 + step.slot, at, rows).transposed())
                k.tadd(sums, sums, partial)
            with k.when(step.block == self.tasks.blocks - 1):
                scales = self.statistic(6 + step.slot, at, rows)
                k.trowexpandmul(sums, sums, scales.transposed())
                self.zero_nan_rows(sums, scales)
                result = self.take(self.outgoing, self.size, *valid)
                self.convert(result, sums)
                start = output.offset(step.batch, step.head, step.row + row)
                k.tstore(k.outputs[0].matrix(start, *valid, output.pitch), result)

    def convert(self, result: Tile, source: Tile) -> None:
        self.k.emit("tmov" if self.dtype == _F32 else "tcvt", result, source)
