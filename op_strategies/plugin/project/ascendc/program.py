"""Reads the recorder's reply as a tile program. `recorder/program.h` explains forms and numbers."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tvm import tirx

from op_strategies.lang.index import Index, expression
from op_strategies.lang.operands import Buffer, GlobalTensor, Tile, View
from op_strategies.lang.program import Body, Kernel, Loop, Op, Statement, When
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0
from op_strategies.platform.intrinsics import EVERY_INSTRUCTION
from op_strategies.platform.units import Layout, Memory
from op_strategies.plugin.project.ascendc.launch import Launch, Tensor

_LAYOUTS, _MEMORIES = tuple(Layout), tuple(Memory)
# Consecutive cores: how many, their forms, the first one's numbers, and what each core adds.
Group = tuple[int, Sequence[int], Sequence[int], Sequence[int]]


class Recording(NamedTuple):
    cores: int
    members: Sequence[Sequence[Group]]  # in a mixed kernel each vector core's, and then the cube's
    forms: Sequence[Any]
    buffers: Sequence[tuple[str, int, int, int]]  # name, memory, address, bytes
    tensors: Sequence[tuple[bool, bool]]  # whether it is touched, and whether it bypasses L2
    warnings: Sequence[str]


def as_kernel(
    recording: Recording, launch: Launch, workspaces: Sequence[Tensor], unit: str
) -> Kernel:
    given = zip((*launch.inputs, *launch.outputs, *workspaces), recording.tensors, strict=True)
    tensors = [
        GlobalTensor(tensor.name, tensor.desc, None, tensor.fill, bypasses_l2)
        for tensor, (_, bypasses_l2) in given
    ]
    reader = _Reader(recording, tensors)
    core, subcore = tirx.Var("core", "int64"), tirx.Var("subcore", "int64")
    *paired, last = (reader.by_core(groups, core) for groups in recording.members)
    programs = {"cube" if paired else unit: last}
    if paired:
        programs["vector"] = tuple(When(subcore.equal(n), body) for n, body in enumerate(paired))
    inputs, ports = len(launch.inputs), len(launch.inputs) + len(launch.outputs)
    used = (n for n in range(ports, len(tensors)) if recording.tensors[n][0])
    return Kernel(
        launch.name,
        launch.soc,
        recording.cores,
        core,
        subcore,
        tuple(tensors[:inputs]),
        tuple(tensors[inputs:ports]),
        tuple(tensors[number] for number in used),
        programs,
        {buffer: recording.buffers[n][2] for n, buffer in sorted(reader.buffers.items())},
        is_recorded=True,
    )


class _Reader:
    def __init__(self, recording: Recording, tensors: Sequence[GlobalTensor]) -> None:
        self.recording, self.tensors = recording, tensors
        self.buffers: dict[int, Buffer] = {}
        self.width = functools.cache(self._width)

    def by_core(self, groups: Sequence[Group], core: tirx.Var) -> Body:
        parts: list[Statement] = []
        start = 0
        for count, forms, first, steps in groups:
            origins = [number - step * start for number, step in zip(first, steps, strict=True)]
            body = self.body(forms, _stepped(origins, steps, core))
            if len(groups) == 1:
                return body
            within = tirx.all(core >= start, core < start + count)
            parts += [When(within if count > 1 else core.equal(start), body)] * bool(body)
            start += count
        return tuple(parts)

    def body(self, forms: Sequence[int], numbers: Iterator[Index]) -> Body:
        return tuple(self.statement(form, numbers) for form in forms)

    def statement(self, form: int, numbers: Iterator[Index]) -> Statement:
        opcode, *parts = self.recording.forms[form]
        if not opcode:
            var, extent, width = tirx.Var("i", "int64"), next(numbers), self.width(form) // 2
            first, steps = (list(itertools.islice(numbers, width)) for _ in range(2))
            return Loop(var, extent, self.body(parts[0], _stepped(first, steps, var)))
        instruction = EVERY_INSTRUCTION[opcode]
        described, values, scalar, source, register, lanes, text = parts
        operands = tuple(self.operand(each, numbers) for each in described)
        params = {
            name: next(numbers) if value is None else value
            for name, value in zip(instruction.params, values, strict=True)
        }
        return Op(instruction, operands, params, scalar, source, register, lanes or None, text)

    def operand(self, described: Sequence[Any], numbers: Iterator[Index]) -> Tile | View:
        is_global, owner, element, layout, is_strided, *sides = described
        offset, rows, cols = itertools.islice(numbers, 3)
        dtype, pair = isa.ANY[element], (sides[0], sides[1])
        if is_global:
            return self.tensors[owner].view(offset, (rows, cols), pair, dtype=dtype)
        if owner not in self.buffers:
            name, memory, _, nbytes = self.recording.buffers[owner]
            self.buffers[owner] = Buffer(name, _MEMORIES[memory], nbytes, 1, False, None)
        capacity, strides = ((1, c0(dtype)), pair) if is_strided else (pair, None)
        return Tile(
            self.buffers[owner], dtype, _LAYOUTS[layout], capacity, (rows, cols), offset, strides
        )

    def _width(self, form: int) -> int:
        """How many numbers a statement of this form has."""
        opcode, *parts = self.recording.forms[form]
        if opcode:
            return int(3 * len(parts[0]) + parts[1].count(None))
        return 1 + 2 * sum(map(self.width, parts[0]))


def _stepped(first: Sequence[Index], steps: Sequence[Index], var: tirx.Var) -> Iterator[Index]:
    for number, step in zip(first, steps, strict=True):
        is_fixed = isinstance(step, int) and step == 0
        yield number if is_fixed else var * expression(step) + expression(number)
