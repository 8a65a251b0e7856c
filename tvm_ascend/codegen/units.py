"""Parts a kernel into the programs of its cube and vector cores."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import Index, variables
from op_strategies.lang.operands import Tile, View
from op_strategies.lang.program import (
    Acquire,
    Body,
    Kernel,
    Let,
    Loop,
    Op,
    Read,
    Statement,
    When,
    ops_in,
    with_body,
)
from op_strategies.platform import isa
from op_strategies.platform.units import Memory, Pipe, Unit

_ONLY_ON = {Pipe.MTE1: Unit.CUBE, Pipe.M: Unit.CUBE, Pipe.FIX: Unit.CUBE, Pipe.V: Unit.VECTOR}


def split_units(kernel: Kernel) -> Kernel:
    """Each program keeps the loops, conditions and scalars that its own instructions need."""
    (body,) = kernel.programs.values()
    units = {op.unit for op in ops_in(body) if op.operands} or {Unit.VECTOR}
    keep: dict[str, Callable[[Op | Acquire], bool]]
    if not kernel.soc.split_cores:
        keep = {"core": lambda statement: True}
    elif len(units) == 1:
        keep = {units.pop().value: lambda statement: True}
    else:
        keep = {
            "cube": lambda statement: _unit(statement) is Unit.CUBE,
            "vector": lambda statement: _unit(statement) is Unit.VECTOR,
        }
    programs = {}
    for name, wanted in keep.items():
        used: set[tirx.Var] = set()
        programs[name] = _pruned(body, wanted, used)
        if kernel.subcore in used and not (name == "vector" and len(keep) == 2):
            raise KernelError(f"{kernel.name}: only vector work beside a cube core has a subcore.")
    return replace(kernel, programs=programs)


def _unit(statement: Op | Acquire) -> Unit:
    if isinstance(statement, Acquire):
        return Unit.VECTOR if statement.buffer.memory is Memory.UB else Unit.CUBE
    for name in ("source", "target", "pipe"):
        if name in statement.params and (unit := _ONLY_ON.get(isa.PIPES[statement.params[name]])):
            return unit
    return statement.unit


def _pruned(body: Body, wanted: Callable[[Op | Acquire], bool], used: set[tirx.Var]) -> Body:
    kept: list[Statement] = []
    for statement in reversed(body):
        if isinstance(statement, Loop | When):
            statement = with_body(statement, _pruned(statement.body, wanted, used))
            needed = any(not isinstance(inner, Acquire | Let) for inner in statement.body)
        elif isinstance(statement, Let):
            needed = statement.var in used
        else:
            needed = isinstance(statement, Read) or wanted(statement)
        if needed:
            kept.append(statement)
            for index in _indices(statement):
                if not isinstance(index, int):
                    used.update(variables(index))
    return tuple(reversed(kept))


def _indices(statement: Statement) -> Iterator[Index]:
    operands: tuple[Tile | View, ...] = ()
    match statement:
        case Op():
            operands = statement.operands
            yield from statement.params.values()
        case Read():
            operands = (statement.source,)
        case Loop(extent=index) | When(condition=index) | Let(value=index) | Acquire(slot=index):
            yield index
    for operand in operands:
        yield operand.offset
        yield from operand.valid if isinstance(operand, Tile) else operand.shape
