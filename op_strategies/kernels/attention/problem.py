"""The sizes of an attention, where its heads lie, and the ways to tile it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from op_strategies.kernels import needed
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, maximum, piece
from op_strategies.platform.units import FRACTAL_ROWS, ceil_div, round_up
from op_strategies.prototype import Attrs, TensorDesc, Workload
from op_strategies.prototype.bounds import Bound, Bounds, along

ROW_STEP = 8  # a row statistic is one float32, and tiles start on whole blocks
_LONGEST_STEP = 512  # keys, of an online softmax
_SUM_ELEMENTS = 8192  # of the running output that a vector core keeps in UB
# Weights that only order the candidates, of which the timing model then walks the first few.
_LOADED_PER_SCORE = 8  # elements of keys and values that count as one score
_RESCALING_KEYS = 64  # each further step of an online softmax counts as so many keys
_TASK_SCORES = 2000  # and starting a task as so many scores
_SCORES_PER_CYCLE = 4  # by which starting a core counts


class Guard(StrEnum):
    """The rows of weights that are zeros where a plain softmax gives NaN."""

    NONE = ""
    MASKED = "masked"  # those whose scores are all -inf, as in ONNX's Attention
    NAN = "nan"  # all of them, as PyTorch's exporters write it


@dataclass(frozen=True)
class Heads:
    """One matrix for each head, in a tensor (batch, heads, rows, size) or (batch, rows, width)."""

    rows: int
    size: int
    start: int
    strides: tuple[int, int, int]  # of batches, heads and rows
    group: int  # the heads that share one matrix

    @classmethod
    def of(cls, desc: TensorDesc, size: int, start: int = 0, group: int = 1) -> "Heads":
        rows, width = desc.shape[-2:]
        between = rows * width if len(desc.shape) == 4 else size
        return cls(rows, size, start, (desc.size // desc.shape[0], between, width), group)

    @property
    def pitch(self) -> int:
        return self.strides[2]

    def offset(self, batch: Index, head: Index, row: Index) -> Index:
        matrix = batch * self.strides[0] + head // self.group * self.strides[1]
        return matrix + row * self.pitch + self.start


def output_shape(query: TensorDesc, attrs: Attrs) -> tuple[int, ...]:
    batch, rows, heads, size = query.shape[0], query.shape[-2], attrs["heads"], attrs["sizes"][2]
    return (batch, rows, heads * size) if attrs["merge_heads"] else (batch, heads, rows, size)


@dataclass(frozen=True)
class Iteration:
    """One band of queries against one block of keys."""

    batch: Index
    head: Index
    row: Index
    rows: Index
    block: Index  # of keys
    keys: Index
    slot: Index  # of what a step hands on to its own later parts


@dataclass(frozen=True)
class Problem:
    batch: int
    heads: int
    query: Heads
    key: Heads
    value: Heads
    output: Heads

    @classmethod
    def of(cls, workload: Workload) -> "Problem":
        sizes, starts = workload.attrs["sizes"], workload.attrs["starts"]
        groups = (1, workload.attrs["group"], workload.attrs["group"])
        query, key, value = map(Heads.of, map(workload.input, range(3)), sizes, starts, groups)
        output = Heads.of(workload.output, sizes[2])
        return cls(workload.output.shape[0], workload.attrs["heads"], query, key, value, output)


def bounds_of_keys(workload: Workload) -> Bounds:
    number = workload.attrs["keys"]
    return (Bound(1, workload.input(1).shape[-2], number),) if number >= 0 else ()


class Tasks:
    """Those of one launch, which may be given smaller sizes than the problem has room for.

    A task is `rows` queries of one head, against all keys in steps of `keys`.
    """

    def __init__(
        self, k: KernelBuilder, workload: Workload, problem: Problem, rows: int, keys: int
    ) -> None:
        def used(count: int, stride: int) -> Index:
            valid = needed.leading(k, along(k.bounds, stride, count), count)
            return k.let(maximum(valid, 1), "used")

        self.k, self.rows, self.keys, output = k, rows, keys, problem.output
        sizes = (problem.batch, problem.heads, output.rows)
        batch, self.heads, self.queries = map(used, sizes, output.strides)
        self.all_keys: Index = problem.key.rows
        for bound in bounds_of_keys(workload):
            self.all_keys = k.let(maximum(k.size(bound), 1), "used")
        self.bands = k.let(ceil_div(self.queries, rows), "bands") if output.rows > rows else 1
        self.blocks = (
            k.let(ceil_div(self.all_keys, keys), "blocks") if problem.key.rows > keys else 1
        )
        self.count = k.let(batch * self.heads * self.bands, "tasks")
        self.most = problem.batch * problem.heads * ceil_div(output.rows, rows)

    def iteration(self, task: Index, time: Index) -> Iteration:
        """A core's step number `time`."""
        k, bands = self.k, self.bands
        band, block = k.let(task % bands, "band"), k.let(time % self.blocks, "block")
        return Iteration(
            batch=k.let(task // bands // self.heads, "batch"),
            head=k.let(task // bands % self.heads, "head"),
            row=band * self.rows,
            rows=k.let(piece(band, self.rows, self.queries), "rows"),
            block=block,
            keys=k.let(piece(block, self.keys, self.all_keys), "keys"),
            slot=k.let(time % 2, "slot"),
        )


@dataclass(frozen=True)
class AttentionTiling:
    rows: int  # queries in one task of a cube core
    keys: int  # in one step; if that is not all of them, the softmax is online
    chunk: int  # rows of scores that a vector core takes at a time


def tilings(workload: Workload) -> Iterator[AttentionTiling]:
    problem, soc = Problem.of(workload), workload.soc
    queries, keys = problem.query.rows, problem.key.rows
    starting = (1 + soc.subcores) * soc.core_start_cycles * _SCORES_PER_CYCLE

    def cost(tiling: AttentionTiling) -> float:
        """Rounds of tasks, each its scores plus the keys and values that it loads; and cores."""
        tasks = problem.batch * problem.heads * ceil_div(queries, tiling.rows)
        per_key = (
            min(tiling.rows, queries) + (problem.key.size + problem.value.size) / _LOADED_PER_SCORE
        )
        extra_steps = ceil_div(keys, tiling.keys) - 1
        task = per_key * (keys + _RESCALING_KEYS * extra_steps) + _TASK_SCORES
        return ceil_div(tasks, soc.cube_cores) * task + min(tasks, soc.cube_cores) * starting

    heights = {min(rows, round_up(queries, FRACTAL_ROWS)) for rows in (16, 32, 48, 64, 96, 128)}
    for elements in (8192, 4096, 2048):  # the first that leave room for a mask are taken
        found = []
        for rows in sorted(heights):
            share = rows // soc.subcores
            keeps_sums = share * round_up(problem.value.size, ROW_STEP) <= _SUM_ELEMENTS
            online = [
                step for step in (_LONGEST_STEP, _LONGEST_STEP // 2) if step < keys and keeps_sums
            ]
            # A longer row is reduced in halves, whose sizes have to be fixed.
            whole = [] if bounds_of_keys(workload) and keys > _LONGEST_STEP else [keys]
            for step in (*whole, *online):
                widest = round_up(step if step == keys else max(step, problem.value.size), 16)
                if chunk := min(share, elements // widest // ROW_STEP * ROW_STEP):
                    found.append(AttentionTiling(rows, step, chunk))
        yield from sorted(found, key=cost)
