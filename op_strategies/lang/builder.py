"""Writes a kernel as TIR made of tile instructions. docs/kernels.md is its manual.

The code generator gives buffers their addresses and orders the pipes that share one. On a chip
with split cores it also parts the kernel: instructions on UB go to the vector cores' program, the
others to the cube core's, and both keep the loops.
"""

import contextlib
import functools
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from types import FrameType

import numpy as np
import tvm
from tvm import tirx

from op_strategies.base.errors import KernelError, suggestion
from op_strategies.lang.index import Index, expression, plain, variables
from op_strategies.lang.operands import Buffer, GlobalTensor, Tile, View
from op_strategies.lang.usage import either, usage
from op_strategies.platform import isa
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Layout, Memory, Pipe, Unit, ceil_div, round_up
from op_strategies.prototype.blame import in_users_code, is_ours
from op_strategies.prototype.bounds import Bound, Bounds, recurs
from op_strategies.prototype.spellings import dtype_named
from op_strategies.prototype.tensors import TensorDesc

_BY_MNEMONIC: dict[str, list[isa.Instruction]] = defaultdict(list)
for _instruction in isa.INSTRUCTIONS.values():
    _BY_MNEMONIC[_instruction.mnemonic.lower()].append(_instruction)

_STATEMENT, _OPERAND = (tirx.call_extern(dtype, "") for dtype in ("int32", "handle"))
_USUAL_LAYOUT = {Memory.L0A: Layout.ZZ, Memory.L0B: Layout.ZN, Memory.L0C: Layout.NZ}


class KernelBuilder:
    """The `k` of `kernel(k, workload, tiling)`. Each tile instruction is a method of it.

    Example:
        x, y = k.tensors
        tile = k.tile(Memory.UB, "float32", (1, 64))
        k.tload(tile, x.matrix(0, 1, 64, 64))
        k.tmuls(tile, tile, scalar=2.0)
        k.tstore(y.matrix(0, 1, 64, 64), tile)
    """

    def __init__(
        self,
        soc: Soc,
        inputs: Sequence[TensorDesc],
        outputs: Sequence[TensorDesc],
        bounds: Bounds = (),
    ):
        self.soc, self.bounds = soc, bounds  # those of the output
        self.inputs = [_global(f"in{i}", desc) for i, desc in enumerate(inputs)]
        self.outputs = [_global(f"out{i}", desc) for i, desc in enumerate(outputs)]
        self._core, self._subcore = tirx.Var("core", "int64"), tirx.Var("subcore", "int64")
        self.place = ""  # as "file:line", for all instructions; else each names its caller
        self._cores = 1
        self._sizes: dict[tuple[int, int], tirx.Var] = {}
        self._workspaces: list[GlobalTensor] = []
        self._buffers: list[Buffer] = []
        self._body: list[tirx.Stmt] = []
        self._ended: set[tirx.Var] = set()  # variables that are out of scope

    @property
    def tensors(self) -> list[GlobalTensor]:
        """The inputs that are present, then the outputs: `x, y, z = k.tensors`."""
        return [*self.inputs, *self.outputs]

    # Cores and control flow

    def cores(self, count: int) -> Index:
        """Launch at least `count` cores, and give the number of this one: `core = k.cores(8)`.

        In a kernel that uses the cube, a core is a cube core together with its vector cores.
        """
        self._cores = max(self._cores, int(count))
        return self._core

    @property
    def subcore(self) -> Index:
        """In a kernel that uses both units, which of the `soc.subcores` vector cores this is."""
        return self._subcore if self.soc.subcores > 1 else 0

    def size(self, bound: Bound) -> Index:
        """For a range of sizes, the one that a launch is given: `k.size(k.bounds[0])`."""
        key = bound.size, bound.capacity
        return self._sizes.setdefault(key, tirx.Var(f"size{bound.size}", "int64"))

    @contextlib.contextmanager
    def loop(self, extent: Index, name: str = "i") -> Iterator[Index]:
        """Count from 0 up to `extent` at run time: `with k.loop(4) as i`. Listings show `name`."""
        var = 0 if isinstance(extent, int | np.integer) and extent == 1 else tirx.Var(name, "int64")
        with self._nested() as body:
            yield var
        if isinstance(var, int):
            self._body += body
            return
        self._ended.update([var, *(s.var for s in body if isinstance(s, tirx.Bind))])
        if body:
            zero, kind = expression(0), tirx.ForKind.SERIAL
            self._body.append(tirx.For(var, zero, expression(extent), kind, _sequence(body)))

    @contextlib.contextmanager
    def share(self, tasks: int, cores: int, name: str = "task") -> Iterator[Index]:
        """Deal `tasks` out to at most `cores` cores in turn, and loop over this core's.

        Example: `with k.share(ceil_div(size, 4096), k.soc.vector_cores) as task`
        """
        if min(tasks, cores) < 1:
            raise KernelError(f"share needs a task and a core, and is given {tasks} and {cores}.")
        tasks, cores = int(tasks), int(min(cores, tasks))
        core = self.cores(cores)
        rounds = tasks // cores if tasks % cores == 0 else ceil_div(tasks - core, cores)
        if tasks > cores and self.bounds and recurs(self.bounds, self.outputs[0].desc.size):
            # Each round starts one core further.
            with self.when(core < cores), self.loop(ceil_div(tasks, cores), "turn") as turn:
                task = self.let(turn * cores + (core + turn) % cores, name)
                with self.when(task < tasks):
                    yield task
            return
        # Another loop of the same kernel may launch more cores than this one uses.
        with self.when(core < cores), self.loop(rounds, "turn") as turn:
            yield self.let(turn * cores + core, name)

    @contextlib.contextmanager
    def when(self, condition: Index) -> Iterator[None]:
        """Run the body only if `condition` holds at run time: `with k.when(i > 0)`."""
        with self._nested() as body:
            yield
        if isinstance(condition, bool | np.bool_):
            self._body += body if condition else []
        elif body:
            self._body.append(tirx.IfThenElse(expression(condition), _sequence(body), None))

    def let(self, value: Index, name: str) -> Index:
        """Have the scalar unit compute `value` once: `start = k.let(i * 64, "start")`."""
        if isinstance(value, int) or isinstance(value := expression(value), tirx.Var):
            return value
        var = tirx.Var(name, str(value.ty))
        self._body.append(tirx.Bind(var, value))
        return var

    def read(self, tensor: GlobalTensor, offset: Index, low: int, high: int, what: str) -> Index:
        """Load the integer at `offset` of `tensor`. One outside [low, high) stops the run.

        Example: `row = k.read(indices, i, 0, rows, "the index")`, where the error names `what`.
        """
        var = tirx.Var("value", "int64")
        source = _operand(tensor.matrix(offset, 1, 1, 1))
        value = tirx.call_extern("int64", "read", source, expression(low), expression(high), what)
        self._body.append(tirx.Bind(var, value))
        return var

    # Memory

    def workspace(self, dtype: str, size: int) -> GlobalTensor:
        """Global memory of `size` elements, for this launch: `k.workspace("float32", 4096)`."""
        name = f"workspace{len(self._workspaces)}"
        self._workspaces.append(_global(name, TensorDesc((size,), dtype)))
        return self._workspaces[-1]

    def tile(
        self,
        memory: Memory,
        dtype: str,
        shape: tuple[int, int],
        layout: Layout | None = None,
        *,
        slots: int = 1,
        name: str = "",
        synced: bool = True,
    ) -> Tile:
        """A new buffer, which is held to the end of the enclosing loop or condition.

        Args:
            memory: Where it lies.
            dtype: Of its elements.
            shape: Its capacity in rows and columns, which is rounded up as the layout demands.
            layout: By default ZZ in L0A, ZN in L0B, NZ in L0C, and ND elsewhere.
            slots: With 2, one iteration's copy overlaps the work of the one before.
            name: What listings and errors call it.
            synced: False leaves its flags to `set_flag` and `wait_flag`.

        Example: `k.tile(Memory.L1, "float16", (128, 64), Layout.NZ, slots=2).sized(rows, 64)`
        """
        if fault := next(_tile_faults(memory, shape, layout, slots), None):
            raise KernelError(f"A tile's {fault}.")
        name = f"{name or memory.value}_{len(self._buffers)}"
        dtype, shape = dtype_named(dtype), (int(shape[0]), int(shape[1]))
        unsized = Buffer(name, memory, 0, slots, synced, None)
        tile = Tile(unsized, dtype, layout or _USUAL_LAYOUT.get(memory, Layout.ND), shape, shape)
        rows, cols = (round_up(size, step) for size, step in zip(shape, tile.granule, strict=True))
        tile = replace(tile, capacity=(rows, cols))
        slot_bytes = round_up(tile.nbytes, memory.alignment)
        var = tirx.decl_buffer((slots, slot_bytes), "uint8", name, scope=memory.scope, layout=None)
        self._buffers.append(replace(unsized, slot_bytes=slot_bytes, var=var))
        return self.acquire(replace(tile, buffer=self._buffers[-1]))

    def acquire(self, tile: Tile, slot: Index | None = None) -> Tile:
        """Take a slot of the tile's buffer until the end of the enclosing loop or condition.

        Successive iterations take the slots in turn, unless `slot` names one.
        """
        chosen = () if slot is None else (expression(slot),)
        self._call("acquire", tile.buffer.var, *chosen)
        return tile

    # Instructions

    def __getattr__(self, mnemonic: str) -> Callable[..., None]:
        if mnemonic not in _BY_MNEMONIC:
            hint = suggestion(mnemonic, [*_BY_MNEMONIC, *dir(type(self))])
            raise AttributeError(f"There is no tile instruction {mnemonic!r}.{hint}")
        return functools.partial(self.emit, mnemonic)

    def emit(
        self, mnemonic: str, *operands: Tile | View, scalar: float | None = None, **params: Index
    ) -> None:
        """Add an instruction by name: `k.emit("tadd", c, a, b)` is `k.tadd(c, a, b)`."""
        if named := [name for name, value in params.items() if isinstance(value, Tile | View)]:
            raise KernelError(f"{mnemonic.upper()} takes operands by position, not as {named[0]}=.")
        instruction = _resolve(mnemonic, operands, self.soc)
        if in_users_code():
            indices = [index for operand in operands for index in (operand.offset, *operand.valid)]
            if ended := [
                var for index in indices for var in variables(index) if var in self._ended
            ]:
                raise KernelError(f"{ended[0].name} is used after the end of its `with` block.")
        given = {**instruction.params, **params}
        if fault := next(_keyword_faults(instruction, scalar, given), None):
            raise KernelError(f"{instruction.mnemonic} {fault}.{usage([instruction], self.soc)}")
        values = [isa.CHOICES[n].index(v) if isinstance(v, str) else v for n, v in given.items()]
        if scalar is not None:
            values.append(_bits(scalar, operands[-1].dtype))
        self._call(instruction.opcode, *map(_operand, operands), *map(expression, values))

    def set_flag(self, source: Pipe, target: Pipe, id: Index, unit: Unit = Unit.VECTOR) -> None:
        """Raise flag `id` for `target`, once `source` has done its earlier work."""
        self._control(isa.SET_FLAG, source, target, id, unit)

    def wait_flag(self, source: Pipe, target: Pipe, id: Index, unit: Unit = Unit.VECTOR) -> None:
        """Hold `target` up until the matching set: `k.wait_flag(Pipe.MTE2, Pipe.V, 0)`."""
        self._control(isa.WAIT_FLAG, source, target, id, unit)

    def pipe_barrier(self, pipe: Pipe, unit: Unit = Unit.VECTOR) -> None:
        """Finish the earlier work of `pipe` before its next: `k.pipe_barrier(Pipe.ALL)`."""
        self._control(isa.BARRIER, pipe, unit)

    def cross_set(self, pipe: Pipe, id: Index, unit: Unit) -> None:
        """`unit` tells the other unit that the earlier work of its `pipe` is complete."""
        self._control(isa.CROSS_SET, pipe, id, unit)

    def cross_wait(self, id: Index, unit: Unit) -> None:
        """Hold `unit` up until the other has set flag `id`: `k.cross_wait(0, Unit.VECTOR)`."""
        self._control(isa.CROSS_WAIT, id, unit)

    def finish(self) -> tirx.PrimFunc:
        """The kernel so far, for the code generator."""
        params = [tensor.var for tensor in (*self.tensors, *self._workspaces)]
        body = _sequence([*(tirx.AllocBuffer(b.var) for b in self._buffers), *self._body])
        for var, extent in ((self._subcore, self.soc.subcores), (self._core, self._cores)):
            zero, kind = expression(0), tirx.ForKind.PARALLEL
            body = tirx.For(var, zero, expression(extent), kind, body)
        attrs = tvm.ir.make_node(
            "ir.DictAttrs",
            inputs=len(self.inputs),
            outputs=len(self.outputs),
            pitches=[tensor.desc.image_pitch for tensor in (*self.tensors, *self._workspaces)],
            sizes=[[var, *key] for key, var in self._sizes.items()],
            unsynced=[buffer.name for buffer in self._buffers if not buffer.synced],
        )
        return tirx.PrimFunc(params, body, attrs=attrs)

    def _control(self, instruction: isa.Instruction, *params: Index) -> None:
        tables = {Pipe: isa.PIPES, Unit: isa.UNITS}
        values = [tables[type(p)].index(p) if type(p) in tables else p for p in params]
        self._call(instruction.opcode, *map(expression, values))

    def _call(self, name: str, *args: object) -> None:
        file, _, line = self.place.rpartition(":")
        span = _span(file, int(line)) if file else _caller()
        self._body.append(tirx.Evaluate(_extern(_STATEMENT, name, *args), span))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[list[tirx.Stmt]]:
        outer, self._body = self._body, []
        try:
            yield self._body
        finally:
            self._body = outer


def _global(name: str, desc: TensorDesc) -> GlobalTensor:
    var = tirx.decl_buffer((expression(desc.nbytes),), "uint8", name, layout=None)
    return GlobalTensor(name, desc, var)


def _extern(like: tvm.ir.Call, *args: object) -> tirx.Expr:
    """`tirx.call_extern`, which would take longer to check its arguments than to build the call."""
    return tvm.ir.Call(like.op, args, ret_ty=like.ty)


def _sequence(body: list[tirx.Stmt]) -> tirx.Stmt:
    return tirx.SeqStmt(body) if len(body) > 1 else body[0] if body else tirx.Evaluate(0)


def _tile_faults(memory: object, shape: object, layout: object, slots: int) -> Iterator[str]:
    if not isinstance(memory, Memory) or memory is Memory.GM:
        yield f"memory is one of a core's own, such as Memory.UB, not {memory!r}"
    if not isinstance(shape, Collection) or len(shape) != 2:
        yield f"shape is (rows, columns), not {shape!r}"
    elif any(isinstance(plain(size), tirx.Expr) for size in shape):
        yield "shape is fixed at compile time; give sizes of the run to .sized(rows, columns)"
    if not isinstance(layout, Layout | None):
        yield f"layout is a Layout, such as Layout.NZ, not {layout!r}"
    if slots < 1:
        yield f"slots are 1 or more, not {slots}"


def _resolve(mnemonic: str, operands: Sequence[object], soc: Soc) -> isa.Instruction:
    def fits(given: object, spec: isa.Operand) -> bool:
        return (
            isinstance(given, Tile | View)
            and given.memory is spec.memory
            and given.layout in spec.layouts
        )

    candidates = _BY_MNEMONIC.get(mnemonic, [])
    for candidate in candidates:
        specs = candidate.operands
        if (
            len(operands) == len(specs)
            and all(map(fits, operands, specs))
            and candidate.available(soc)
        ):
            return candidate
    found = ", ".join(map(_kind, operands))
    raise KernelError(f"{soc.name} has no {mnemonic.upper()} on ({found}).{usage(candidates, soc)}")


def _kind(operand: object) -> str:
    if isinstance(operand, Tile | View):
        return f"{operand.memory.name} {operand.layout.name}"
    if isinstance(operand, GlobalTensor):
        return f"the whole tensor {operand.name}, where its .matrix(…) is needed"
    return type(operand).__name__


def _keyword_faults(
    instruction: isa.Instruction, scalar: object, params: Mapping[str, Index]
) -> Iterator[str]:
    if unknown := set(params) - set(instruction.params):
        yield f"has no parameter {min(unknown)!r}"
    if instruction.takes_scalar != (scalar is not None):
        yield "needs a scalar" if instruction.takes_scalar else "takes no scalar"
    if isinstance(scalar, Tile | View | tirx.Expr):
        yield "needs a scalar that is known at compile time"
    for name, value in params.items():
        choices = isa.CHOICES.get(name, ())
        if value is None:
            yield f"needs the parameter {name!r}"
        elif value not in (*choices, *range(len(choices))) if choices else isinstance(value, str):
            allowed = either(map(repr, choices)) if choices else "an integer"
            yield f"takes {allowed} as {name}, not {value!r}"


def _operand(operand: Tile | View) -> tirx.Expr:
    sizes: tuple[Index, ...]
    if isinstance(operand, Tile):
        kind, var, sizes = "tile", operand.buffer.var, (*operand.valid, *operand.capacity)
    else:
        kind, var, sizes = "view", operand.tensor.var, (*operand.shape, *operand.strides)
    numbers = map(expression, (operand.offset, *sizes))
    return _extern(_OPERAND, kind, var, operand.dtype, operand.layout.name, *numbers)


def _bits(scalar: float, dtype: str) -> int:
    """An immediate as the instruction word holds it."""
    with np.errstate(over="ignore"):
        value = np.array(scalar).astype(numpy_dtype(dtype))
    return int(value.view(f"uint{8 * value.itemsize}"))


def _caller() -> tvm.ir.Span:
    """The line that asked for an instruction: in a user's kernel, or else outside this file."""
    frame: FrameType | None = sys._getframe()
    is_skipped = is_ours if in_users_code() else __file__.__eq__
    while frame is not None and is_skipped(frame.f_code.co_filename):
        frame = frame.f_back
    assert frame is not None
    return _span(os.path.basename(frame.f_code.co_filename), frame.f_lineno)


@functools.cache
def _span(file: str, line: int) -> tvm.ir.Span:
    return tvm.ir.Span(tvm.ir.SourceName(file), line, line, 0, 0)
