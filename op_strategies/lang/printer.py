"""A tile program as text for people to read. Nothing parses it.

A tile is its buffer and byte offset, then its memory, dtype, layout, valid size and capacity. A
view is its tensor and first element, then its dtype, layout, shape and strides.

    a[64]<UB float16 ND [4, 100] of [4, 112]>
    in0[i * 100]<float16 ND [4, 100] by [800, 1]>

A strided tile has the bytes between its rows, and between their pieces, in its capacity's place.

    a<UB float16 ND [4, 128] by [512, 64]>
"""

from collections.abc import Container, Iterable, Iterator, Mapping

import numpy as np
from tvm import tirx

from op_strategies.lang.index import Index
from op_strategies.lang.operands import Tile, View
from op_strategies.lang.program import Acquire, Body, Kernel, Let, Loop, Op, Read, When
from op_strategies.platform import intrinsics, isa
from op_strategies.platform.dtypes import itemsize, numpy_dtype

_INDENT = "  "
# Python's symbols, each with how tightly it binds.
_INFIX = {
    tirx.Or: ("or", 1),
    tirx.And: ("and", 2),
    tirx.LT: ("<", 3),
    tirx.LE: ("<=", 3),
    tirx.GT: (">", 3),
    tirx.GE: (">=", 3),
    tirx.EQ: ("==", 3),
    tirx.NE: ("!=", 3),
    tirx.Add: ("+", 4),
    tirx.Sub: ("-", 4),
    tirx.Mul: ("*", 5),
    tirx.FloorDiv: ("//", 5),
    tirx.FloorMod: ("%", 5),
}
COMPARISON, TERM, FACTOR, _ATOM = 3, 4, 5, 6
_PIPES = tuple(pipe.name for pipe in isa.PIPES)
# The parameters that hold the position of a choice.
_CHOICES = {
    **isa.CHOICES,
    **intrinsics.CHOICES,
    **dict.fromkeys(("source", "target", "pipe"), _PIPES),
}


def format_kernel(kernel: Kernel, *, sources: bool = False) -> str:
    """The tensors, the buffers and each unit's program. Equal kernels give equal text.

    `sources` ends each instruction with the file and line that emitted it.

    Example: `print(format_kernel(compile_workload(workload).program))`
    """
    return "".join(f"{line}\n" for line in _Printer(kernel, sources).lines())


def quoted(name: str) -> str:
    """A name as it is, or in quotes if it could be mistaken for anything else."""
    return name if name.isidentifier() else repr(name)


class IndexPrinter:
    """Indices as Python spells them. A subclass spells another language's."""

    names: dict[object, str]
    calls: Mapping[type, str] = {tirx.Min: "min", tirx.Max: "max"}
    infix = _INFIX
    unchained: Container[int] = (COMPARISON,)  # bindings that are written as (a < b) < c

    def index(self, index: Index, binding: int = 0) -> str:
        """In parentheses, if it binds less tightly than `binding`."""
        if isinstance(index, int | tirx.IntImm):
            return str(int(getattr(index, "value", index)))
        if isinstance(index, tirx.Var):
            return self.names[index]
        if isinstance(index, tirx.Cast):
            return self.index(index.value, binding)
        if isinstance(index, tirx.Not):
            return f"(not {self.index(index.a, _ATOM)})"
        if isinstance(index, tirx.Select):
            parts = (index.true_value, index.condition, index.false_value)
            return "({} if {} else {})".format(*map(self.index, parts))
        if type(index) in self.calls:
            return f"{self.calls[type(index)]}({self.index(index.a)}, {self.index(index.b)})"
        symbol, own = self.infix[type(index)]
        left = self.index(index.a, own + (own in self.unchained))
        text = f"{left} {symbol} {self.index(index.b, own + 1)}"
        return f"({text})" if own < binding else text


class _Printer(IndexPrinter):
    def __init__(self, kernel: Kernel, sources: bool) -> None:
        self.kernel, self.sources = kernel, sources
        self.names = {kernel.core: "core", kernel.subcore: "subcore"}
        for tensor in kernel.tensors:
            self.define(tensor, tensor.name)
        for buffer in kernel.addresses:
            self.define(buffer, buffer.name)

    def define(self, thing: object, hint: str) -> str:
        """A name that nothing else in scope has."""
        taken, name, number = set(self.names.values()), quoted(hint), 1
        while name in taken:
            number += 1
            name = quoted(f"{hint}_{number}")
        self.names[thing] = name
        return name

    def lines(self) -> Iterator[str]:
        kernel = self.kernel
        yield f"kernel {quoted(kernel.name)}(soc={kernel.soc.name!r}, cores={kernel.cores}):"
        roles = {"input": kernel.inputs, "output": kernel.outputs, "workspace": kernel.workspaces}
        for role, tensors in roles.items():
            for tensor in tensors:
                yield f"{_INDENT}{role} {self.names[tensor]}: {tensor.desc.nbytes} bytes"
        for buffer, address in kernel.addresses.items():
            size = f"{buffer.slots} x {buffer.slot_bytes} bytes"
            yield f"{_INDENT}buffer {self.names[buffer]}: {buffer.memory.name} at {address}, {size}"
        for unit, body in kernel.programs.items():
            yield f"{_INDENT}{unit}:"
            yield from (_INDENT + line for line in self.block(body))

    def block(self, body: Body) -> list[str]:
        outer = dict(self.names)
        lines = [_INDENT + line for line in self.statements(body)]
        self.names = outer
        return lines

    def statements(self, body: Body) -> Iterator[str]:
        for statement in body:
            match statement:
                case Loop(var, extent, inner):
                    yield f"for {self.define(var, var.name)} in range({self.index(extent)}):"
                    yield from self.block(inner)
                    del self.names[var]
                case When(condition, inner):
                    yield f"if {self.index(condition)}:"
                    yield from self.block(inner)
                case Let(var, value):
                    yield f"{self.define(var, var.name)} = {self.index(value)}"
                case Read(var, source, low, high, what):
                    arguments = f"{self.operand(source)}, {low=}, {high=}, {what=}"
                    yield f"{self.define(var, var.name)} = read({arguments})"
                case Acquire(buffer, slot):
                    yield f"acquire({self.names[buffer]}, slot={self.index(slot)})"
                case Op():
                    yield self.instruction(statement)

    def instruction(self, op: Op) -> str:
        instruction = op.instruction
        arguments = [self.operand(operand) for operand in op.operands]
        if op.scalar is not None:
            dtype = op.operands[-1].dtype
            bits = np.array(op.scalar, f"uint{8 * itemsize(dtype)}")
            arguments.append(f"scalar={bits.view(numpy_dtype(dtype))[()]!s}")
        extras = {"register": op.register, "lanes": op.lanes, "text": op.text or None}
        arguments += [f"{name}={value!r}" for name, value in extras.items() if value is not None]
        for name, value in op.params.items():
            if name in _CHOICES and isinstance(value, int):
                arguments.append(f"{name}={_CHOICES[name][value]}")
            elif name != "unit" and (text := self.index(value)) != str(instruction.params[name]):
                arguments.append(f"{name}={text}")
        pipe = f"{instruction.pipe.name}: " if op.operands else ""
        source = f"  # {repr(op.source)[1:-1]}" if self.sources and op.source else ""
        return f"{pipe}{instruction.mnemonic}({', '.join(arguments)}){source}"

    def operand(self, operand: Tile | View) -> str:
        kind = f"{operand.dtype} {operand.layout.name}"
        offset = self.index(operand.offset)
        start = "" if offset == "0" else f"[{offset}]"
        if isinstance(operand, View):
            sizes = f"{self.sizes(operand.shape)} by {self.sizes(operand.strides)}"
            return f"{self.names[operand.tensor]}{start}<{kind} {sizes}>"
        valid, capacity = self.sizes(operand.valid), self.sizes(operand.capacity)
        sizes = valid if valid == capacity else f"{valid} of {capacity}"
        if operand.strides is not None:
            sizes = f"{valid} by {self.sizes(operand.strides)}"
        return f"{self.names[operand.buffer]}{start}<{operand.memory.name} {kind} {sizes}>"

    def sizes(self, sizes: Iterable[Index]) -> str:
        return f"[{', '.join(map(self.index, sizes))}]"
