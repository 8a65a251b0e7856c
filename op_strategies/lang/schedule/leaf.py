"""What a tile intrinsic is given: one block of the schedule, at one tile."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import tirx

from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index
from op_strategies.lang.operands import GlobalTensor, Tile
from op_strategies.lang.ranges import Range
from op_strategies.lang.schedule.linear import Linear, Part, divided
from op_strategies.lang.schedule.nest import Block, Element
from op_strategies.lang.schedule.primitives import DOUBLE_BUFFER
from op_strategies.platform.units import Memory


@dataclass(frozen=True, eq=False)
class Access:
    """The elements that a block reads or writes over its tile."""

    leaf: "Leaf"
    element: Element

    @property
    def var(self) -> tirx.Var:
        """What stands for an element in `leaf.value`."""
        return self.element.var

    @property
    def memory(self) -> Memory:
        return self.element.memory

    @property
    def dtype(self) -> str:
        return str(self.var.ty)

    # In global memory

    @property
    def tensor(self) -> GlobalTensor:
        return self.leaf.storage[self.element.buffer]

    @functools.cached_property
    def address(self) -> Linear:
        """The place of an element in its buffer, in terms of the block's axes."""
        block, shape = self.leaf.block, self.element.shape
        terms = [(i, math.prod(shape[n + 1 :])) for n, i in enumerate(self.element.indices)]
        address = sum((block.index(index) * stride for index, stride in terms), Linear({}))
        tiled = {axis.counter for axis in block.axes if axis.capacity > 1}
        if address.divided_counters().isdisjoint(tiled):
            return address
        analyzer = tvm.sym.Analyzer()  # an axis that was taken apart may come together again
        for var, axis in zip(block.axis_vars, block.axes, strict=True):
            analyzer.bind(var, tvm.ir.Range(0, axis.counter.extent))
        return block.index(analyzer.simplify(sum(index * stride for index, stride in terms)))

    @property
    def offset(self) -> Index:
        """Of the tile's first element."""
        return self.leaf.evaluate(self.leaf.at_start(self.address))

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, along each axis of the block; 0 where it is broadcast."""
        axes = self.leaf.block.axes
        if self.address.divided_counters() & {a.counter for a in axes if a.capacity > 1}:
            raise self.leaf.block.refuse(f"has no fixed strides in {self.element.buffer.name}")
        return tuple(self.address.terms.get(axis.counter, 0) for axis in axes)

    # On the chip

    @property
    def producer(self) -> Block:
        return self.leaf.storage[self.element.buffer][0]

    @property
    def held(self) -> Any:
        """What the intrinsic of the producer returned."""
        return self.leaf.storage[self.element.buffer][1]

    @functools.cached_property
    def window(self) -> tuple[Range, ...]:
        """For each dimension of the buffer, the part of the producer's tile that is read."""
        leaf, made = self.leaf, [axis for axis in self.producer.axes if not axis.is_reduced]
        by_counter = {a.counter: s for a, s in zip(leaf.block.axes, leaf.axes, strict=True)}
        ranges = []
        for index, axis in zip(map(leaf.block.index, self.element.indices), made, strict=True):
            moving = [c for c in index.counters() if by_counter[c].capacity > 1]
            if len(moving) > 1 or any(index.terms.get(counter) != 1 for counter in moving):
                raise leaf.block.refuse(f"reads no rectangle of {self.producer.name!r}")
            start = leaf.evaluate(leaf.at_start(index) - axis.start) if axis.capacity > 1 else 0
            along = by_counter[moving[0]] if moving else Range.whole(1)
            ranges.append(Range(start, along.size, along.capacity))
        return tuple(ranges)


@dataclass(frozen=True, eq=False)
class Leaf:
    block: Block
    axes: Sequence[Range]  # the tile, along each axis of the block
    evaluate: Callable[[Linear], Index]
    storage: Mapping[tirx.Var, Any]  # by buffer: a global tensor, or a block and its result
    allocated: Tile | None = None  # a reduction's result, which outlasts its loops

    @property
    def value(self) -> tirx.Expr:
        """One element of the result. In a reduction, `write.var` is the total so far."""
        return self.block.value

    @functools.cached_property
    def reads(self) -> list[Access]:
        return [Access(self, element) for element in self.block.reads]

    @functools.cached_property
    def write(self) -> Access:
        return Access(self, self.block.write)

    @property
    def reduced(self) -> tuple[bool, ...]:
        return tuple(axis.is_reduced for axis in self.block.axes)

    @property
    def slots(self) -> int:
        return 2 if self.block.annotations.get(DOUBLE_BUFFER) else 1

    @property
    def progress(self) -> Index:
        """Zero in the first step of a reduction, and positive in the others."""
        return self.evaluate(sum((a.start for a in self.block.axes if a.is_reduced), Linear({})))

    @property
    def turn(self) -> Index:
        """Rises from one visit of this core to the next, mostly by one."""
        count = Linear({})
        for loop in self.block.loops:
            count = count * loop.extent + Linear({loop: 1})
        return self.evaluate(count)

    def tile(self, k: KernelBuilder) -> Tile:
        """The tile for the result: its last axis makes the columns, and the others the rows."""
        if self.allocated is not None:
            return self.allocated
        kept = [a for a, is_reduced in zip(self.axes, self.reduced, strict=True) if not is_reduced]
        *outer, last = kept or [Range.whole(1)]
        inner = [axis for axis in outer if axis.capacity > 1][1:]
        if not all(isinstance(axis.size, int) for axis in inner):
            raise self.block.refuse("has several axes for rows, and an inner one is ragged")
        capacity = (math.prod(axis.capacity for axis in outer), last.capacity)
        dtype = "uint8" if self.write.dtype == "bool" else self.write.dtype
        tile = k.tile(self.write.memory, dtype, capacity, slots=self.slots)
        return tile.sized(math.prod(axis.size for axis in outer), last.size)

    def at_start(self, index: Linear) -> Linear:
        """An expression of the block's axes, at the tile's first element."""
        starts = {axis.counter: axis.start for axis in self.block.axes}
        result = Linear({}, index.constant)
        for atom, factor in index.terms.items():
            if isinstance(atom, Part):
                dividend = self.at_start(atom.dividend)
                result += divided(dividend, atom.divisor, atom.is_quotient) * factor
            else:
                result += starts[atom] * factor
        return result
