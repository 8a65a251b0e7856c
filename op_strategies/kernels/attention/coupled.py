"""softmax(scale × Q Kᵀ + mask) V in one launch, on coupled cores and in float16.

Scores go from L0C to UB, and weights from there to L1. The vector unit bounds the time, so all is
arranged to spare it:

- The cube computes K Qᵀ. In its NZ order a block holds one key for 16 queries, so a query's maximum
  is an element-wise one, and the weights already lie as the second product reads them.
- The scale goes onto the queries.
- A block of ones beside the values makes the cube sum the weights, in float32. Only the output is
  divided by that.

While the vector unit weighs a step, the next one's operands arrive and the cube multiplies the last
one's weights by the values. With more than one block of keys the softmax is online.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tvm import tirx

from op_strategies.kernels.attention.coupled_tiling import (
    BANKS,
    PIECE,
    CoupledTiling,
    half_of,
    masks_rows,
    problem_of,
    spare_blocks,
    ub_bytes,
    widths,
)
from op_strategies.kernels.attention.problem import Heads, Iteration, Tasks
from op_strategies.kernels.cube import Staged, accumulate
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, maximum, minimum, select
from op_strategies.lang.operands import GlobalTensor, Tile
from op_strategies.lang.ranges import Range
from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.units import (
    BLOCK_BYTES,
    REPEAT_BYTES,
    Layout,
    Memory,
    Pipe,
    ceil_div,
    round_up,
)
from op_strategies.prototype import Workload

_F16, _F32 = "float16", "float32"
_LANES, _REPEAT = BLOCK_BYTES // 2, REPEAT_BYTES // 2
_LOWEST = -65504.0
_HIDDEN = -57344.0  # the lowest mask puts any score of up to 8160 below this
_MAX_STAGING = 65536  # bytes of keys or values on their way through UB
_FIRST, _SECOND = 0, 2  # flags for the operands of each product in L1, one for each slot


def coupled_attention(k: KernelBuilder, workload: Workload, tiling: CoupledTiling) -> None:
    _Attention(k, workload, tiling).emit()


class _Attention:
    def __init__(self, k: KernelBuilder, workload: Workload, tiling: CoupledTiling) -> None:
        self.k, self.problem, self.scale = k, problem_of(workload), workload.attrs["scale"]
        self.mask = k.inputs[3] if len(k.inputs) > 3 else None
        self.masks_rows = masks_rows(workload)
        self.mask_heads = workload.attrs.get("mask_heads", 1)
        problem, rows, keys = self.problem, tiling.rows, tiling.keys
        self.rows, self.keys, self.groups = rows, keys, rows // _LANES
        self.tasks = tasks = Tasks(k, workload, problem, rows, keys)
        blocks = ceil_div(problem.key.rows, keys)
        self.is_online = blocks > 1
        # A core's tasks are consecutive, so that most find their keys and values in L1.
        self.rounds = k.let(ceil_div(tasks.count, k.soc.cube_cores), "rounds")
        is_fixed = isinstance(self.rounds, int)
        cores = ceil_div(tasks.most, self.rounds) if is_fixed else min(tasks.most, k.soc.cube_cores)
        self.first = k.let(k.cores(cores) * self.rounds, "first")
        is_kept = spare_blocks(workload, problem, tiling) >= blocks
        is_kept &= problem.query.rows > rows or problem.key.group > 1
        self.sharing = tasks.bands * problem.key.group if is_kept else 1  # tasks with the same keys
        depth, width = widths(problem)

        def in_l1(name: str, shape: tuple[int, int], slots: int = 2) -> Tile:
            return k.tile(Memory.L1, _F16, shape, Layout.NZ, slots=slots, name=name, synced=False)

        slots = blocks + 1 if is_kept else 2
        self.query, self.weights = in_l1("query", (rows, depth)), in_l1("weights", (keys, rows))
        self.key = in_l1("key", (keys, depth), slots)
        self.value = in_l1("value", (keys, width), slots)
        self.left, self.right = (
            k.tile(memory, _F16, (k.soc.capacity(memory) // 1024 * _LANES, _LANES), slots=2)
            for memory in (Memory.L0A, Memory.L0B)
        )
        self.piece = min(keys, PIECE // rows // _LANES * _LANES)
        self.output = k.tile(Memory.L0C, _F32, (rows, width), name="output")
        room = (k.soc.capacity(Memory.L0C) - self.output.nbytes) // (4 * self.piece * rows)
        self.product = k.tile(Memory.L0C, _F32, (self.piece, rows), slots=4 if room >= 4 else 2)

        sizes = ub_bytes(workload, problem, tiling)
        # Longer copies hide more of memory's latency, so they get what is left.
        left = (k.soc.capacity(Memory.UB) - sum(sizes.values())) // (2 * BANKS) * (2 * BANKS)
        sizes["staging"] = max(sizes["staging"], min(sizes["staging"] + left, _MAX_STAGING))

        def in_ub(name: str, dtype: str = _F16, slots: int = 1) -> Tile:
            shape = (1, sizes[name] // slots // itemsize(dtype))
            return k.tile(Memory.UB, dtype, shape, slots=slots, name=name)

        self.staging, self.scores = in_ub("staging", slots=2), in_ub("scores", slots=2)
        self.spare, self.mask_row = in_ub("spare"), in_ub("mask", slots=2)
        self.peak, self.highest, self.spread = map(in_ub, ("peak", "highest", "spread"))
        self.partial, self.result = in_ub("partial", _F32), in_ub("result")
        if self.is_online:
            self.factors, self.sums = in_ub("factors", _F32), in_ub("sums", _F32)

    def emit(self) -> None:
        k = self.k
        mine = minimum(self.rounds, self.tasks.count - self.first)
        mine = mine if isinstance(self.rounds, int) else maximum(mine, 0)
        steps = k.let(mine * self.tasks.blocks, "steps")
        flags = [pair + slot for pair in (_FIRST, _SECOND) for slot in (0, 1)]
        for flag in flags:
            k.set_flag(Pipe.MTE1, Pipe.MTE3, flag)
        self.write_ones()
        with k.loop(steps + 2, "time") as time:
            with k.when(time < steps):
                self.fetch(time)
            with k.when(tirx.all(time > 0, time <= steps)):
                self.weigh(k.let(time - 1, "time"))
            with k.when(time > 1):
                self.gather(k.let(time - 2, "time"))
        for flag in flags:
            k.wait_flag(Pipe.MTE1, Pipe.MTE3, flag)

    def step(self, time: Index) -> tuple[Iteration, Index]:
        task = self.k.let(self.first + time // self.tasks.blocks, "task")
        return self.tasks.iteration(task, time), task

    # L1. A step's operands are written and read in different iterations, so the flags are by hand.

    @contextmanager
    def holding(self, pipe: Pipe, flag: Index) -> Iterator[None]:
        other = Pipe.MTE1 if pipe is Pipe.MTE3 else Pipe.MTE3
        self.k.wait_flag(other, pipe, flag)
        yield
        self.k.set_flag(pipe, other, flag)

    def block_of(self, ring: Tile, step: Iteration, task: Index) -> Tile:
        """With one slot more than a head has blocks, none is overwritten within two steps."""
        self.k.acquire(ring, task // self.sharing * self.tasks.blocks + step.block)
        return ring.sized(step.keys, ring.capacity[1])

    def refresh(self, ring: Tile, operand: int, heads: Heads, step: Iteration, task: Index) -> None:
        """Bring a block of keys or values, unless the last task has left it there."""
        k, width = self.k, round_up(heads.size, _LANES)
        height = min(self.keys, self.staging.capacity[1] // width // _LANES * _LANES)
        with k.when(minimum(task % self.sharing, task - self.first) < 1):
            target = self.block_of(ring, step, task)
            with k.loop(ceil_div(step.keys, height), "piece") as number:
                row = k.let(number * height, "row")
                start = heads.offset(step.batch, step.head, step.block * self.keys + row)
                rows = k.let(minimum(height, step.keys - row), "rows")
                self.to_l1(target, row, self.stage(k.inputs[operand], heads, start, rows, height))

    def stage(
        self, tensor: GlobalTensor, heads: Heads, start: Index, rows: Index, height: int
    ) -> Tile:
        k, width = self.k, round_up(heads.size, _LANES)
        cols: Index = width
        if width != heads.size:  # a row that ends within a block is slow, so it takes more along
            fits = start + (rows - 1) * heads.pitch + width <= tensor.desc.size
            cols = k.let(select(fits, width, heads.size), "cols")
        tile = k.acquire(self.staging).alias((height, width), (rows, width))
        k.tload(tile.sized(rows, cols), tensor.matrix(start, rows, cols, heads.pitch))
        return tile

    def to_l1(self, target: Tile, row: Index, source: Tile, first: int = 0) -> None:
        """Rows in UB become columns of blocks, from number `first` on."""
        rows, cols = source.valid
        with self.k.loop(cols // _LANES, "block") as block:
            offset = ((first + block) * target.capacity[0] + row) * BLOCK_BYTES
            column = target.alias((source.capacity[0], _LANES), (rows, _LANES), offset=offset)
            self.k.tmov(column, source.window(0, block * _LANES, rows, _LANES))

    def write_ones(self) -> None:
        k, value = self.k, self.value
        ones = k.acquire(self.result).alias((self.keys, _LANES))
        k.texpands(ones, scalar=1.0)
        with k.loop(value.buffer.slots, "slot") as slot:
            self.to_l1(k.acquire(value, slot), 0, ones, value.capacity[1] // _LANES - 1)

    def fetch(self, time: Index) -> None:
        k, (step, task), heads = self.k, self.step(time), self.problem.query
        with self.holding(Pipe.MTE3, _FIRST + time % 2):
            with k.when(step.block == 0):
                start = heads.offset(step.batch, step.head, step.row)
                query = self.stage(k.inputs[0], heads, start, step.rows, self.rows)
                if self.scale < 1:
                    k.tmuls(query, query, scalar=self.scale)
                width = query.capacity[1]
                with k.when(step.rows < self.rows):  # what was there might overflow
                    k.texpands(query.window(step.rows, 0, self.rows - step.rows, width), scalar=0.0)
                self.to_l1(k.acquire(self.query, task), 0, query.sized(self.rows, width))
            self.refresh(self.key, 1, self.problem.key, step, task)

    # The cube

    def multiply(self, total: Tile, left: Tile, rows: Range, right: Tile, depth: Range) -> None:
        k, cols = self.k, Range.whole(total.capacity[1])
        most = min(self.left.nbytes // rows.capacity, self.right.nbytes // cols.capacity) // 2
        most = min(most // _LANES * _LANES, round_up(depth.capacity, _LANES))
        with k.loop(ceil_div(depth.size, most), "step") as step:
            part = Range(step * most, k.let(minimum(most, depth.size - step * most), "size"), most)
            a = k.acquire(self.left).alias((rows.capacity, most), layout=Layout.ZZ)
            b = k.acquire(self.right).alias((most, cols.capacity), layout=Layout.ZN)
            a = Staged(left).extract(k, Memory.L0A, rows, part, into=a)
            b = Staged(right).extract(k, Memory.L0B, part, cols, into=b)
            accumulate(k, total, a, b, step)

    def score(self, step: Iteration, task: Index) -> Tile:
        """A row for each group of 16 queries, with a block for each key."""
        k = self.k
        scores = k.acquire(self.scores, step.slot).alias((self.groups, self.keys * _LANES))
        query, key = k.acquire(self.query, task).transposed(), self.block_of(self.key, step, task)
        with k.loop(ceil_div(step.keys, self.piece), "piece") as number:
            start = number * self.piece
            keys = Range(start, k.let(minimum(self.piece, step.keys - start), "keys"), self.piece)
            total = k.acquire(self.product).sized(keys.size, self.rows)
            self.multiply(total, key, keys, query, Range.whole(self.problem.key.size))
            if isinstance(step.keys, int) and self.piece >= self.problem.key.rows:  # equal pitches
                k.tmov(scores.alias(total.capacity, total.valid, layout=Layout.NZ), total)
            else:
                self.drain_by_group(scores, total, keys)
        return scores

    def drain_by_group(self, scores: Tile, total: Tile, keys: Range) -> None:
        k, shape = self.k, ((self.piece, _LANES), (keys.size, _LANES))
        pitch = k.let(round_up(keys.size, _LANES) * _LANES * 4, "pitch")
        with k.loop(self.groups, "group") as group:
            offset = (group * self.keys + keys.start) * BLOCK_BYTES
            source = total.alias(*shape, layout=Layout.NZ, offset=group * pitch)
            k.tmov(scores.alias(*shape, layout=Layout.NZ, offset=offset), source)

    # The vector unit

    def weigh(self, time: Index) -> None:
        k, (step, task) = self.k, self.step(time)
        k.acquire(self.spare)
        mask = self.mask and self.load_mask(step, self.mask)
        with self.holding(Pipe.MTE1, _FIRST + time % 2):
            scores = self.score(step, task)
        filled = scores.sized(self.groups, step.keys * _LANES)
        if self.scale > 1:  # it might make the queries overflow
            k.tmuls(filled, filled, scalar=self.scale)
        if mask:
            self.add_mask(step, filled, mask)
        with k.when(step.keys < self.keys):
            rest = (self.keys - step.keys) * _LANES
            k.texpands(scores.window(0, step.keys * _LANES, self.groups, rest), scalar=_LOWEST)
        self.subtract(scores, self.maxima(step, scores))
        k.texp(filled, filled)
        with self.holding(Pipe.MTE3, _SECOND + time % 2):
            self.refresh(self.value, 2, self.problem.value, step, task)
            k.tmov(k.acquire(self.weights, step.slot).alias(filled.capacity, filled.valid), filled)

    def load_mask(self, step: Iteration, mask: GlobalTensor) -> Tile:
        k, heads, (matrices, rows, _, keys) = self.k, self.mask_heads, mask.desc.shape
        matrix = (step.batch * heads if matrices > heads else 0) + (step.head if heads > 1 else 0)
        first = step.block * self.keys
        if not self.masks_rows:
            row = k.acquire(self.mask_row).sized(1, step.keys)
            k.tload(row, mask.matrix(matrix * keys + first, 1, step.keys, keys))
            return row
        valid = (ceil_div(step.rows, _LANES), step.keys * _LANES)
        blocks = self.spare.alias((self.groups, self.keys * _LANES), valid, offset=REPEAT_BYTES)
        start = (matrix * round_up(rows, _LANES) + step.row) * keys + first * _LANES
        k.tload(blocks, mask.matrix(start, *valid, keys * _LANES))
        return blocks

    def add_mask(self, step: Iteration, scores: Tile, mask: Tile) -> None:
        k, cols = self.k, scores.valid[1]
        if self.masks_rows:
            masked = scores.sized(*mask.valid)
            k.tadd(masked, masked, mask)
        else:
            blocks = self.spare.alias((self.keys, _LANES), (step.keys, _LANES), offset=REPEAT_BYTES)
            k.trowexpand(blocks, mask.transposed())
            for group in range(self.groups):  # a loop would get a barrier in each turn
                row = scores.window(group, 0, 1, cols)
                k.tadd(row, row, blocks.alias(row.capacity, row.valid))
        # In float32 the lowest value swallows any score, and a row masked whole is uniform.
        k.tmaxs(scores, scores, scalar=_HIDDEN)

    def maxima(self, step: Iteration, scores: Tile) -> Tile:
        """Of each query, over this block of keys and the earlier ones."""
        k, size = self.k, half_of(self.keys)

        def part(tile: Tile, start: int, size: int) -> Tile:
            return tile.window(0, start * _LANES, self.groups, size * _LANES)

        work = self.spare.alias((self.groups, round_up(size, 16) * _LANES))
        k.tmax(part(work, 0, size), part(scores, 0, size), part(scores, self.keys - size, size))
        while size > 2:
            cut = _cut(size)
            k.tmax(*(part(work, start, size - cut) for start in (0, 0, cut)))
            size = cut
        k.tmax(self.peak.alias((self.groups, _LANES)), part(work, 0, 1), part(work, 1, 1))
        peak, highest = (tile.sized(1, self.rows) for tile in (self.peak, self.highest))
        if self.is_online:
            with k.when(step.block > 0):
                k.tmax(peak, peak, highest)
                k.tsub(highest, highest, peak)
                k.trowexpand(self.spread.alias((self.rows, _LANES)), highest.transposed())
                factors = self.factors_of(step)
                k.tcvt(factors, self.spread.sized(*factors.valid))
                k.texp(factors, factors)
            k.tmov(highest, peak)
        return peak

    def factors_of(self, step: Iteration) -> Tile:
        """By which each row of the output so far shrinks, 16 times over."""
        size = self.rows * _LANES
        return self.factors.window(0, step.slot * size, 1, size)

    def subtract(self, scores: Tile, peak: Tile) -> None:
        k, copies = self.k, _REPEAT // _LANES
        repeats = self.spread.alias((self.groups, _REPEAT))
        for copy in range(copies):
            column = repeats.window(0, copy * _LANES, self.groups, _LANES)
            k.tmovblocks(column, peak.alias(column.valid))
        for group in range(self.groups):
            offset = group * self.keys * BLOCK_BYTES
            rows = scores.alias((self.keys // copies, _REPEAT), offset=offset)
            k.tcolexpandsub(rows, rows, repeats.window(group, 0, 1, _REPEAT))

    def gather(self, time: Index) -> None:
        k, (step, task) = self.k, self.step(time)
        total = k.acquire(self.output)
        weights = k.acquire(self.weights, step.slot).sized(step.keys, self.rows).transposed()
        value = self.block_of(self.value, step, task)
        with self.holding(Pipe.MTE1, _SECOND + time % 2):
            depth = Range(0, step.keys, self.keys)
            self.multiply(total, weights, Range.whole(self.rows), value, depth)
        k.tmov(k.acquire(self.partial).alias(total.capacity, layout=Layout.NZ), total)
        shape = (total.capacity[1] // _LANES, self.rows * _LANES)  # a row for each 16 columns
        partial = self.partial.alias(shape)
        if not self.is_online:
            self.store(step, partial)
            return
        sums = self.sums.alias(shape, offset=REPEAT_BYTES)
        with k.when(step.block == 0):
            k.tmov(sums, partial)
        with k.when(step.block > 0):
            k.tcolexpandmul(sums, sums, self.factors_of(step))
            k.tadd(sums, sums, partial)
        with k.when(step.block == self.tasks.blocks - 1):
            self.store(step, sums)

    def store(self, step: Iteration, sums: Tile) -> None:
        k, output = self.k, self.problem.output
        blocks, length = sums.capacity[0] - 1, sums.capacity[1]
        values, totals = sums.window(0, 0, blocks, length), sums.window(blocks, 0, 1, length)
        k.tcolexpanddiv(values, values, totals)
        # An odd number of blocks in a row spreads a column over the banks.
        result = k.acquire(self.result).alias((self.rows, (blocks | 1) * _LANES))
        narrow = result.alias(values.capacity, offset=result.nbytes)
        k.tcvt(narrow, values)
        for block in range(blocks):
            column = narrow.alias((self.rows, _LANES), offset=block * length * 2)
            k.tmovblocks(result.window(0, block * _LANES, self.rows, _LANES), column)
        start, valid = output.offset(step.batch, step.head, step.row), (step.rows, output.size)
        k.tstore(k.outputs[0].matrix(start, *valid, output.pitch), result.sized(*valid))


def _cut(blocks: int) -> int:
    """At or past the middle, and if it can be an odd number of repeats, for the banks' sake."""
    half = ceil_div(blocks, 2)
    odd = round_up(half - 8, 16) + 8
    return int(odd if 3 * odd <= 2 * blocks else half)
