"""The tile program: what the simulator runs and the printers print."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tvm import tirx

from op_strategies.lang.index import Index
from op_strategies.lang.operands import Buffer, GlobalTensor, Tile, View
from op_strategies.platform import isa
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Pipe, Unit


@dataclass(frozen=True, eq=False)
class Op:
    instruction: isa.Instruction
    operands: tuple[Tile | View, ...]
    params: Mapping[str, Index]
    scalar: int | None = None  # the bits of the immediate
    source: str = ""  # the file and line that emitted it
    register: int | None = None  # of the scalar unit, whose value takes the immediate's place
    lanes: tuple[int, ...] | None = None  # the only columns that take part
    text: str = ""  # to print

    @property
    def unit(self) -> Unit:
        return isa.UNITS[self.params["unit"]] if "unit" in self.params else self.instruction.unit

    def tiles(self) -> Iterator[tuple[Tile, str]]:
        """Each tile with its kind of access."""
        for operand, spec in zip(self.operands, self.instruction.operands, strict=True):
            if isinstance(operand, Tile):
                yield operand, spec.access


@dataclass(frozen=True, eq=False)
class Loop:
    var: tirx.Var  # counts from zero
    extent: Index
    body: tuple["Statement", ...]


@dataclass(frozen=True, eq=False)
class When:
    condition: tirx.Expr
    body: tuple["Statement", ...]


@dataclass(frozen=True, eq=False)
class Let:
    var: tirx.Var
    value: Index


@dataclass(frozen=True, eq=False)
class Read:
    """The scalar unit loads an integer from global memory, and faults outside [low, high)."""

    var: tirx.Var
    source: View
    low: int
    high: int
    what: str


@dataclass(frozen=True, eq=False)
class Acquire:
    """For the rest of this body, the tiles of `buffer` lie in slot number `slot`."""

    buffer: Buffer
    slot: Index


Statement = Op | Loop | When | Let | Read | Acquire
Body = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Size:
    """A variable that the launch sets to one of the run's sizes."""

    var: tirx.Var
    number: int
    capacity: int


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    soc: Soc
    cores: int
    core: tirx.Var
    subcore: tirx.Var
    inputs: tuple[GlobalTensor, ...]
    outputs: tuple[GlobalTensor, ...]
    workspaces: tuple[GlobalTensor, ...]
    # "cube" and "vector" on split cores, or one "core" program on coupled ones.
    programs: Mapping[str, Body]
    addresses: Mapping[Buffer, int] = field(default_factory=dict)
    sizes: tuple[Size, ...] = ()
    # From Ascend C. It may use all of UB and every flag, and set a flag once its wait is issued.
    is_recorded: bool = False

    @property
    def tensors(self) -> tuple[GlobalTensor, ...]:
        return (*self.inputs, *self.outputs, *self.workspaces)

    def ops(self) -> Iterator[Op]:
        return (op for body in self.programs.values() for op in ops_in(body))

    @property
    def unit(self) -> str:
        """ "cube", "vector", or "mix" for a kernel that computes on both."""
        pipes = {op.instruction.pipe for op in self.ops()}
        if Pipe.M not in pipes:
            return "vector"
        return "mix" if Pipe.V in pipes or len(self.programs) > 1 else "cube"


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Loop | When):
            yield from walk(statement.body)


def ops_in(body: Sequence[Statement]) -> Iterator[Op]:
    return (statement for statement in walk(body) if isinstance(statement, Op))


def with_body(statement: Loop | When, body: Sequence[Statement]) -> Loop | When:
    return replace(statement, body=tuple(body))


def control(instruction: isa.Instruction, unit: Unit, **params: Index | Pipe) -> Op:
    """A flag or barrier instruction."""
    numbers = {k: isa.PIPES.index(v) if isinstance(v, Pipe) else v for k, v in params.items()}
    return Op(instruction, (), {**numbers, "unit": isa.UNITS.index(unit)})
