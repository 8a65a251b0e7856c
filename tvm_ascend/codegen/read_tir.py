"""Reads TIR made of tile instructions into a tile program, simplifying its indices on the way."""

from collections.abc import Iterator

import tvm
from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import Index, expression, plain
from op_strategies.lang.operands import Buffer, GlobalTensor, Tile, View
from op_strategies.lang.program import (
    Acquire,
    Body,
    Kernel,
    Let,
    Loop,
    Op,
    Read,
    Size,
    Statement,
    When,
)
from op_strategies.platform import isa
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Layout, Memory
from op_strategies.prototype import TensorDesc


def read_tir(function: tirx.PrimFunc, soc: Soc, name: str) -> Kernel:
    """The kernel as one program, with neither addresses nor flags."""
    over_cores, over_subcores = function.body, function.body.body
    reader = _Reader(function)
    for loop in (over_cores, over_subcores):
        reader.bound(loop.loop_var, 0, loop.extent.value - 1)
    sizes = tuple(
        Size(var, int(number), int(most)) for var, number, most in function.attrs["sizes"]
    )
    for size in sizes:
        reader.bound(size.var, 0, size.capacity)
    tensors = tuple(reader.tensors.values())
    inputs = int(function.attrs["inputs"])
    arguments = inputs + int(function.attrs["outputs"])
    return Kernel(
        name=name,
        soc=soc,
        cores=over_cores.extent.value,
        core=over_cores.loop_var,
        subcore=over_subcores.loop_var,
        inputs=tensors[:inputs],
        outputs=tensors[inputs:arguments],
        workspaces=tensors[arguments:],
        programs={"core": reader.body(over_subcores.body)},
        sizes=sizes,
    )


class _Reader:
    def __init__(self, function: tirx.PrimFunc) -> None:
        self.tensors = {  # each as one image of bytes, which already include any gaps
            var: GlobalTensor(
                var.name, TensorDesc((1, var.shape[0].value), "uint8", image_pitch=int(pitch)), var
            )
            for var, pitch in zip(function.params, function.attrs["pitches"], strict=True)
        }
        self.unsynced = set(function.attrs["unsynced"])
        self.buffers: dict[tirx.Var, Buffer] = {}
        self.loops: list[tuple[tirx.Var, int]] = []  # each with its largest extent
        self.analyzer = tvm.sym.Analyzer()
        self.simplified: dict[tirx.Expr, Index] = {}

    def bound(self, var: tirx.Var, low: int, high: int) -> None:
        self.analyzer.update(var, tvm.sym.ConstIntBound(low, max(low, high)), override=True)

    def index(self, expr: tirx.Expr) -> Index:
        if type(expr) is tirx.IntImm:
            return int(expr.value)
        if (known := self.simplified.get(expr)) is None:
            known = self.simplified[expr] = plain(self.analyzer.rewrite_simplify(expr))
        return known

    def body(self, stmt: tirx.Stmt) -> Body:
        return tuple(self.statements(stmt))

    def statements(self, stmt: tirx.Stmt) -> Iterator[Statement]:
        kind = type(stmt)  # `isinstance` is slow on TVM's classes, as is iterating over its arrays
        if kind is tirx.Evaluate:
            if isinstance(stmt.value, tvm.ir.Call):
                yield from self.call(stmt)
        elif kind is tirx.SeqStmt:
            for child in stmt.seq[:]:
                yield from self.statements(child)
        elif kind is tirx.Bind:
            yield self.binding(stmt)
        elif kind is tirx.For:
            yield from self.loop(stmt)
        elif kind is tirx.IfThenElse and stmt.else_case is None:
            condition = self.index(stmt.condition)
            if not isinstance(condition, int):
                yield When(condition, self.body(stmt.then_case))
            elif condition:
                yield from self.statements(stmt.then_case)
        elif kind is tirx.AllocBuffer:
            var = stmt.buffer
            slots, slot_bytes = (size.value for size in var.shape[:])
            memory, synced = Memory.of_scope(var.scope()), var.name not in self.unsynced
            self.buffers[var] = Buffer(var.name, memory, slot_bytes, slots, synced, var)
        else:
            raise KernelError(f"A tile program cannot hold a {type(stmt).__name__}.")

    def loop(self, stmt: tirx.For) -> Iterator[Statement]:
        extent = self.index(stmt.extent)
        most = self.analyzer.const_int_bound(expression(extent)).max_value
        if most > 0:
            self.bound(stmt.loop_var, 0, most - 1)
            self.loops.append((stmt.loop_var, most))
            yield Loop(stmt.loop_var, extent, self.body(stmt.body))
            self.loops.pop()

    def binding(self, stmt: tirx.Bind) -> Statement:
        if isinstance(stmt.value, tvm.ir.Call):
            _, source, low, high, what = stmt.value.args[:]
            self.bound(stmt.var, low.value, high.value - 1)
            view = self.operand(source)
            assert isinstance(view, View)
            return Read(stmt.var, view, low.value, high.value, str(what.value))
        value = self.index(stmt.value)
        if str(stmt.var.ty) != "bool":
            span = self.analyzer.const_int_bound(expression(value))
            self.bound(stmt.var, span.min_value, span.max_value)
        return Let(stmt.var, value)

    def call(self, stmt: tirx.Evaluate) -> Iterator[Statement]:
        name, *args = stmt.value.args[:]
        if name.value == "acquire":
            buffer = self.buffers[args[0]]
            turn = args[1] if len(args) > 1 else self.iteration(buffer.slots)
            yield Acquire(buffer, self.index(expression(turn % buffer.slots)))
            return
        instruction = isa.INSTRUCTIONS[name.value]
        count = len(instruction.operands)
        numbers = [self.index(arg) for arg in args[count:]]
        scalar = numbers.pop() if instruction.takes_scalar else None
        operands = tuple(self.operand(arg) for arg in args[:count])
        params = dict(zip(instruction.params, numbers, strict=True))
        source = f"{stmt.span.source_name.name}:{stmt.span.line}" if stmt.span is not None else ""
        yield Op(instruction, operands, params, scalar, source)

    def iteration(self, modulus: int) -> Index:
        """A number that rises by one from each iteration of the enclosing loops to the next."""
        number: Index = 0
        step = 1 % modulus
        for var, extent in reversed(self.loops):
            if step and extent > 1:
                number = var * step + number
                step = step * extent % modulus
        return number

    def operand(self, call: tvm.ir.Call) -> Tile | View:
        kind, var, dtype, layout, *numbers = call.args[:]
        offset, *sizes = map(self.index, numbers)
        first, second = tuple(sizes[: len(sizes) // 2]), tuple(sizes[len(sizes) // 2 :])
        dtype, layout = str(dtype.value), Layout(str(layout.value))
        if kind.value == "view":
            return View(self.tensors[var], dtype, layout, offset, first, second)
        capacity, valid = (second[0], second[1]), (first[0], first[1])
        return Tile(self.buffers[var], dtype, layout, capacity, valid, offset)
