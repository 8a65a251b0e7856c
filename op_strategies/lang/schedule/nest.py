"""Reads scheduled TIR as a nest of outer loops around blocks that each work on one tile."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.schedule.linear import Bounds, Counter, Linear, divided, parse
from op_strategies.lang.schedule.primitives import BOUNDS, CORE_THREAD, CORES, SHAPE
from op_strategies.platform.units import Memory, ceil_div
from op_strategies.prototype.bounds import Bound

_MEMORIES = {memory.scope: memory for memory in Memory}


@dataclass(frozen=True)
class AxisBounds:
    """Those along each of a block's first axes. One along a tile's side does not repeat."""

    axes: Sequence[Sequence[Bound]]


@dataclass(frozen=True, eq=False)
class SizeCounter(Counter):
    """Stands for the size that a launch is given."""

    bound: Bound


@dataclass(frozen=True)
class Axis:
    """One axis of a block. Its tile ends at `capacity`, or where a limit stops being negative."""

    counter: Counter  # stands for the axis itself in the block's indices
    start: Linear
    capacity: int
    limits: tuple[Linear, ...]  # at `start`; each rises by one with each element
    is_reduced: bool


@dataclass(frozen=True, eq=False)
class Element:
    """A load or store of a block."""

    buffer: tirx.Var
    indices: Sequence[tirx.Expr]
    var: tirx.Var  # stands for it in the block's value

    @functools.cached_property
    def memory(self) -> Memory:
        if (scope := self.buffer.scope()) not in _MEMORIES:
            raise KernelError(f"{self.buffer.name} has the scope {scope!r}, which is no memory.")
        return _MEMORIES[scope]

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(size) for size in self.buffer.shape[:])


@dataclass(eq=False)
class Block:
    name: str
    axes: tuple[Axis, ...]
    axis_vars: Mapping[tirx.Var, Linear]
    limits: tuple[Linear, ...]  # all negative wherever the tile is not empty
    loops: tuple[Counter, ...]  # the outer ones, outermost first
    value: tirx.Expr
    reads: tuple[Element, ...]
    write: Element
    init: tirx.Expr | None
    annotations: Mapping[str, Any]
    consumers: list["Block"] = field(default_factory=list)

    def refuse(self, fault: str) -> KernelError:
        return KernelError(f"The schedule's block {self.name!r} {fault}.")

    def index(self, expr: tirx.Expr) -> Linear:
        """An index of one of its elements, in terms of its axes."""
        return parse(expr, self.axis_vars)


@dataclass(eq=False)
class Loop:
    counter: Counter
    body: list["Loop | Block"]

    def blocks(self) -> Iterator[Block]:
        for node in self.body:
            yield from node.blocks() if isinstance(node, Loop) else [node]


def read_nest(function: tirx.PrimFunc, rotates: bool = False) -> Loop:
    """The loop over the cores. Wherever the schedule has it, it comes outermost.

    If it `rotates`, each round of tasks starts one core further.
    """
    reader = _Reader(rotates)
    body = reader.statement(function.body.block.body, ())
    nest = Loop(reader.core or Counter("core", 1), body)
    producers: dict[tirx.Var, Block] = {}
    for block in nest.blocks():
        if reader.core and block.write.memory is Memory.GM and block not in reader.shared:
            raise block.refuse("writes global memory outside the loop over the cores")
        for source in {producers[e.buffer] for e in block.reads if e.buffer in producers}:
            if source.write.memory is Memory.GM:
                raise block.refuse(f"reads {source.name!r}, which needs an on-chip scope")
            source.consumers.append(block)
            _end_with(block, source)
        if producers.setdefault(block.write.buffer, block) is not block:
            raise block.refuse(f"is the second to write {block.write.buffer.name}")
    return nest


def _end_with(block: Block, source: Block) -> None:
    """End a block's tile where that of its source ends.

    When it moves a consumer, TVM forgets a limit that comes from a split within a split.
    """
    made = [axis for axis in source.axes if not axis.is_reduced]
    axes = {Linear({axis.counter: 1}): axis for axis in block.axes}
    for element in (e for e in block.reads if e.buffer.same_as(source.write.buffer)):
        for index, other in zip(map(block.index, element.indices), made, strict=True):
            if (axis := axes.get(index)) and axis.capacity > 1:
                skipped = axis.start - other.start
                ends = [skipped - other.capacity, *(limit + skipped for limit in other.limits)]
                axes[index] = _ended(axis, ends)
    block.axes = tuple(axes.values())


def _ended(axis: Axis, limits: Sequence[Linear]) -> Axis:
    capacity = min([axis.capacity, *(-limit.constant for limit in limits if not limit.terms)])
    binding = (n for n in (*axis.limits, *limits) if Bounds().most(n) + capacity > 0)
    return replace(axis, capacity=capacity, limits=tuple(dict.fromkeys(binding)))


class _Reader:
    def __init__(self, rotates: bool) -> None:
        self.rotates = rotates
        self.known: dict[tirx.Var, Linear] = {}
        self.core: Counter | None = None
        self.shared: set[Block] = set()  # the blocks inside the loop over the cores
        self.dealt: list[Linear] = []  # within that loop: the task is one of its own
        self.tile_loops: set[Counter] = set()
        self.sizes: dict[tuple[int, int], SizeCounter] = {}

    def statement(
        self, stmt: tirx.Stmt, loops: tuple[Counter, ...], own: int = 0
    ) -> list[Loop | Block]:
        """The innermost `own` of `loops` enclose nothing else."""
        if type(stmt) is tirx.SeqStmt:
            return [node for part in stmt.seq[:] for node in self.statement(part, loops)]
        if type(stmt) is s_tir.SBlockRealize:
            return [self.block(stmt, loops, own)]
        if not isinstance(stmt, tirx.For):
            raise KernelError(f"A schedule has only loops and blocks, not {type(stmt).__name__}.")
        name = stmt.loop_var.name
        if not isinstance(stmt.extent, tirx.IntImm):
            raise KernelError(f"The loop {name} has no fixed extent: {stmt.extent}.")
        start = parse(stmt.min, self.known)
        if stmt.thread_binding is None:
            counter = Counter(name, stmt.extent.value)
            self.known[stmt.loop_var] = start + counter.value
            return self.loop(counter, stmt.body, loops, own + (counter.extent > 1))
        if self.core or stmt.thread_binding.thread_tag != CORE_THREAD:
            raise KernelError(f"A schedule binds one loop, to {CORE_THREAD}, and not also {name}.")
        tasks = stmt.extent.value
        self.core = Counter("core", min(int(stmt.annotations.get(CORES, tasks)), tasks))
        turn = Counter("turn", ceil_div(tasks, self.core.extent))
        place = self.core.value
        if self.rotates and turn.extent > 1:
            place = divided(place + turn.value, self.core.extent, False)
        task = turn.value * self.core.extent + place
        self.known[stmt.loop_var], self.dealt = start + task, [task - tasks]
        body = self.loop(turn, stmt.body, loops, 0)
        self.shared.update(Loop(turn, body).blocks())
        self.dealt = []
        return body

    def loop(
        self, counter: Counter, body: tirx.Stmt, loops: tuple[Counter, ...], own: int
    ) -> list[Loop | Block]:
        if counter.extent == 1:
            return self.statement(body, loops, own)
        nodes = self.statement(body, (*loops, counter), own)
        return nodes if counter in self.tile_loops else [Loop(counter, nodes)]

    def block(self, realize: s_tir.SBlockRealize, loops: tuple[Counter, ...], own: int) -> Block:
        block, name = realize.block, realize.block.name_hint
        if not isinstance(store := block.body, tirx.BufferStore):
            raise KernelError(f"The schedule's block {name!r} is more than one assignment.")
        places = [parse(value, self.known) for value in realize.iter_values[:]]
        iter_vars, annotations = block.iter_vars[:], dict(block.annotations.items())
        sizes = [axis.dom.extent.value for axis in iter_vars]
        shape = [int(size) for size in annotations.get(SHAPE, ())]
        sizes[: len(shape)] = shape
        tiled = _tile_loops(places, loops[len(loops) - own :])
        inner = set(tiled.values())
        self.tile_loops |= inner
        pairs = zip(places, sizes, strict=True)
        limits = self.dealt + [p - size for p, size in pairs if p.terms or p.constant >= size]
        limits += self.negatives(realize.predicate, name)
        if BOUNDS in annotations:
            for place, size, bounds in zip(places, sizes, annotations[BOUNDS].axes, strict=False):
                limits += [self.before_padding(place, size, bound) for bound in bounds]
        limits = [limit for limit in dict.fromkeys(limits) if Bounds().most(limit) >= 0]
        for limit in limits:
            if not limit.rises_with(inner) or sum(limit.terms.get(c, 0) for c in inner) > 1:
                raise KernelError(f"The tile of the schedule's block {name!r} is no rectangle.")
        axes, axis_vars = [], {}
        for number, axis in enumerate(iter_vars):
            counter, loop = Counter(axis.var.name, sizes[number]), tiled.get(number)
            ends = [limit.without(inner) for limit in limits if loop in limit.terms]
            start, is_reduced = (
                places[number].without(inner),
                axis.iter_type == tirx.IterVar.CommReduce,
            )
            axes.append(
                _ended(Axis(counter, start, loop.extent if loop else 1, (), is_reduced), ends)
            )
            axis_vars[axis.var] = Linear({counter: 1})
        write = Element(store.buffer, store.indices[:], tirx.Var("total", str(store.value.ty)))
        value, reads = _abstracted(store.value, write)
        return Block(
            name,
            tuple(axes),
            axis_vars,
            tuple(limit.without(inner) for limit in limits),
            tuple(loop for loop in loops if loop not in inner),
            value,
            reads,
            write,
            None if block.init is None else block.init.value,
            annotations,
        )

    def before_padding(self, place: Linear, extent: int, bound: Bound) -> Linear:
        size = SizeCounter("size", bound.capacity + 1, bound)
        size = self.sizes.setdefault((bound.size, bound.capacity), size)
        within = place if bound.period == extent else divided(place, bound.period, False)
        return within - size.value * bound.stride

    def negatives(self, predicate: tirx.Expr, name: str) -> list[Linear]:
        if isinstance(predicate, tirx.And):
            return self.negatives(predicate.a, name) + self.negatives(predicate.b, name)
        if isinstance(predicate, tirx.LT | tirx.LE):
            difference = parse(predicate.a, self.known) - parse(predicate.b, self.known)
            return [difference - isinstance(predicate, tirx.LE)]
        if isinstance(predicate, tirx.IntImm) and predicate.value:
            return []
        raise KernelError(f"The schedule's block {name!r} runs only where {predicate}.")


def _tile_loops(places: Sequence[Linear], loops: Sequence[Counter]) -> dict[int, Counter]:
    """By axis, the innermost loops that each step through one axis, an element at a time."""
    tiled: dict[int, Counter] = {}
    for loop in reversed(loops):
        axes = [number for number, place in enumerate(places) if loop in place.counters()]
        if len(axes) != 1 or axes[0] in tiled:
            break
        if places[axes[0]].terms.get(loop) != 1 or not places[axes[0]].rises_with([loop]):
            break
        tiled[axes[0]] = loop
    return tiled


def _abstracted(value: tirx.Expr, write: Element) -> tuple[tirx.Expr, tuple[Element, ...]]:
    """`value` with a variable for each different load, and those loads."""
    elements = [write]

    def variable(load: tvm.ir.TensorLoad) -> tirx.Var:
        for element in elements:
            if element.buffer.same_as(load.source) and tvm_ffi.structural_equal(
                element.indices, load.indices
            ):
                return element.var
        elements.append(Element(load.source, load.indices[:], tirx.Var("element", str(load.ty))))
        return elements[-1].var

    def revealed(call: tvm.ir.Call) -> tirx.Expr:
        if call.attrs is None or "params" not in call.attrs:
            return call
        arguments = dict(zip(call.attrs["params"], list(call.args)[1:], strict=True))
        return tvm_ffi.structural_map(call.attrs["body"], (tirx.Var, lambda v: arguments.get(v, v)))

    value = tvm_ffi.structural_map(value, [(tvm.ir.TensorLoad, variable), (tvm.ir.Call, revealed)])
    return value, tuple(elements[1:])
