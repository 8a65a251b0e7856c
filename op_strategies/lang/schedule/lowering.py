"""Turns a scheduled computation into tile instructions.

TVM's `tensorize` takes only whole tiles. Here a tile at the edge of a tensor has a smaller valid
size, and a loop stops where its tiles would be empty.
"""

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Sequence
from typing import Any

from tvm import s_tir, te, tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.lang.operands import Tile
from op_strategies.lang.ranges import Range
from op_strategies.lang.schedule.intrinsics import Intrinsic, intrinsic_for
from op_strategies.lang.schedule.leaf import Leaf
from op_strategies.lang.schedule.linear import Atom, Bounds, Linear, Part
from op_strategies.lang.schedule.nest import Axis, Block, Loop, SizeCounter, read_nest
from op_strategies.platform.units import Memory, ceil_div
from op_strategies.prototype.bounds import recurs
from op_strategies.prototype.strategy import Implementation, Tiling, Workload

# TVM checks the Python types of a primitive's arguments, for longer than most primitives take.
# Only a user's schedule needs that.
_METHODS = inspect.getmembers(s_tir.Schedule, lambda member: hasattr(member, "__wrapped__"))
_UncheckedSchedule = type(
    "Schedule", (s_tir.Schedule,), {n: inspect.unwrap(f) for n, f in _METHODS}
)


def tensorize(
    k: KernelBuilder,
    workload: Workload,
    implementation: Implementation,
    tiling: Tiling,
    table: Sequence[Intrinsic],
) -> None:
    """Schedule an implementation's `compute`, and emit an intrinsic of `table` for each block."""
    assert implementation.schedule is not None
    k.place = implementation.source
    is_users = implementation.revision or workload.op.is_custom
    kind = s_tir.Schedule if is_users else _UncheckedSchedule
    sch = kind(_computation(workload, implementation))
    try:
        implementation.schedule(sch, workload, tiling)
    except s_tir.ScheduleError as error:
        raise KernelError(f"The schedule of {workload.op.type} fails: {error}") from error
    function = sch.mod["main"]
    nest = read_nest(function, recurs(k.bounds, k.outputs[0].desc.size))
    storage = dict(zip(function.params, k.tensors, strict=True))
    with contextlib.ExitStack() as kernel:
        for block in nest.blocks():
            kernel.enter_context(intrinsic_for(block, table).around(k, block))
        _Emitter(k, nest, storage, table).cores(nest)


@functools.lru_cache(maxsize=8)  # several tilings are tried in a row
def _computation(workload: Workload, implementation: Implementation) -> tirx.PrimFunc:
    assert implementation.compute is not None
    inputs = [
        te.placeholder(desc.storage_shape, desc.dtype, f"in{number}")
        for number, desc in enumerate(workload.operands)
    ]
    outputs = implementation.compute(workload, inputs)
    outputs = [outputs] if isinstance(outputs, te.Tensor) else outputs
    if not (isinstance(outputs, Sequence) and all(isinstance(t, te.Tensor) for t in outputs)):
        raise KernelError(f"The compute of {workload.op.type} must return its output tensors.")
    found = [(math.prod(map(int, output.shape)), str(output.dtype)) for output in outputs]
    needed = [(math.prod(desc.storage_shape), desc.dtype) for desc in workload.outputs]
    if found != needed:
        raise KernelError(
            f"The compute of {workload.op.type} gives (elements, dtype) {found}, not {needed}."
        )
    return te.create_prim_func([*inputs, *outputs])


class _Emitter:
    def __init__(
        self, k: KernelBuilder, nest: Loop, storage: dict[tirx.Var, Any], table: Sequence[Intrinsic]
    ) -> None:
        self.k, self.storage, self.table = k, storage, table
        self.values: dict[Atom, Index] = {}
        self.totals: dict[Block, Tile] = {}
        self.homes = {block: self.home(block) for block in nest.blocks()}

    def home(self, block: Block) -> int:
        """How many of a block's loops enclose every use of its result; -1 for an output."""
        if block.write.memory is Memory.GM:
            if block.write.buffer not in self.storage:
                raise block.refuse("is no output, and so needs an on-chip scope")
            return -1
        shared = [c for c in block.loops if all(c in user.loops for user in block.consumers)]
        own = set(block.loops) - set(shared)
        if any(own & axis.start.counters() for axis in block.axes if not axis.is_reduced):
            raise block.refuse("fills several tiles before one is used; compute it at a later loop")
        if any(set(shared) & axis.start.counters() for axis in block.axes if axis.is_reduced):
            raise block.refuse("is used before its reduction is complete")
        return len(shared)

    def evaluate(self, value: Linear) -> Index:
        terms = []  # none is idle, since each operation on TIR is slow
        for atom, factor in value.terms.items():
            term = self.values[atom] if atom in self.values else self.compute(atom)
            terms.append(term if factor == 1 else factor * term)
        if value.constant or not terms:
            terms.append(value.constant)
        return functools.reduce(operator.add, terms)

    def compute(self, part: Atom) -> Index:
        if isinstance(part, SizeCounter):
            return self.k.size(part.bound)
        assert isinstance(part, Part)
        dividend = self.evaluate(part.dividend)
        return dividend // part.divisor if part.is_quotient else dividend % part.divisor

    def cores(self, nest: Loop) -> None:
        core = nest.counter
        limits = self.limits(nest, 0)
        ends = [ceil_div(-n.constant, n.terms[core]) for n in limits if set(n.terms) == {core}]
        self.values[core] = self.k.cores(min([core.extent, *ends]))
        bounds = Bounds().assuming(Linear({core: 1}, -min([core.extent, *ends])))
        self.guarded(nest, 0, limits, bounds)

    def loop(self, loop: Loop, depth: int, bounds: Bounds) -> None:
        counter, extent = loop.counter, loop.counter.extent
        limits = self.limits(loop, depth)
        for limit in limits:
            if limit.rises_with([counter]) and bounds.most(limit) >= 0:
                room = limit.without([counter]) * -1
                steps = ceil_div(self.evaluate(room), limit.terms[counter])
                fewer = ceil_div(bounds.most(room), limit.terms[counter]) <= counter.extent
                extent = steps if fewer and extent is counter.extent else minimum(extent, steps)
                bounds = bounds.assuming(limit)
        with self.k.loop(extent, counter.name) as self.values[counter]:
            self.guarded(loop, depth, limits, bounds)

    def limits(self, loop: Loop, depth: int) -> list[Linear]:
        """What is negative in those iterations of a loop whose results are needed outside it."""
        found = []
        for block in loop.blocks():
            if self.homes[block] < depth:
                inner = block.loops[depth:]
                known = [limit.without(inner) for limit in block.limits if limit.rises_with(inner)]
                own = [n for n in known if loop.counter in n.counters() and Bounds().most(n) >= 0]
                found.append(list(dict.fromkeys(own)))
                if set(found[-1]) != set(found[0]):
                    raise block.refuse(f"ends elsewhere than others in loop {loop.counter.name}")
        return found[0] if found else []

    def guarded(self, loop: Loop, depth: int, limits: Sequence[Linear], bounds: Bounds) -> None:
        with contextlib.ExitStack() as guards:
            for limit in limits:
                if bounds.most(limit) >= 0:
                    guards.enter_context(self.k.when(self.evaluate(limit) < 0))
                    bounds = bounds.assuming(limit)
            outside = dict(self.values)
            self.name_divisions(loop)
            self.body(loop, depth, bounds)
            self.values = outside

    def name_divisions(self, loop: Loop) -> None:
        """Compute each once, in the outermost loop that can."""
        starts = (axis.start for block in loop.blocks() for axis in block.axes)
        for part in (part for start in starts for part in start.parts()):
            if part not in self.values and part.dividend.counters() <= self.values.keys():
                self.values[part] = self.k.let(self.compute(part), "index")

    def body(self, loop: Loop, depth: int, bounds: Bounds) -> None:
        for node in loop.body:
            for block in node.blocks() if isinstance(node, Loop) else [node]:
                if self.homes[block] == depth and block.init is not None:
                    unit = Range.whole(1)
                    axes = [unit if a.is_reduced else self.range_of(a, bounds) for a in block.axes]
                    self.totals[block] = Leaf(block, axes, self.evaluate, {}).tile(self.k)
            if isinstance(node, Loop):
                self.loop(node, depth + 1, bounds)
                continue
            axes = [self.range_of(axis, bounds) for axis in node.axes]
            leaf = Leaf(node, axes, self.evaluate, self.storage, self.totals.get(node))
            result = intrinsic_for(node, self.table).emit(self.k, leaf)
            if node.write.memory is not Memory.GM:
                self.storage[node.write.buffer] = (node, self.totals.get(node, result))

    def range_of(self, axis: Axis, bounds: Bounds) -> Range:
        size: Index = axis.capacity
        for limit in axis.limits:
            if bounds.most(limit) + axis.capacity > 0:
                size = minimum(size, self.evaluate(limit * -1))
        return Range(self.evaluate(axis.start), self.k.let(size, "size"), axis.capacity)
