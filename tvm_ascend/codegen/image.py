"""A kernel as the JSON text that the simulator loads and that saved models hold.

    kernel     {version, name, cores, variables, sizes?, recorded?, tensors, buffers, programs}
    tensor     {name, role: input | output | workspace, bytes, gaps?, fill?: [byte], bypasses_l2?}
    buffer     {name, memory, address, slot_bytes, slots}
    program    {unit: cube | vector | core, body}
    statement  {loop: variable, extent, body} | {when, body} | {let: variable, value}
               | {read: variable, from: view, low, high, what} | {acquire: buffer, slot}
               | {op: opcode, operands, params: {name: index}, scalar?: bits, source?,
                  register?, lanes?: [column], text?}
    tile       {buffer, dtype, layout, offset (bytes), capacity, valid, strides?}
    view       {tensor, dtype, layout, offset (elements), shape, strides}
    index      integer | ["var", variable] | [operator, index, ...]

Variable 0 is the core and 1 the subcore. The next ones are the `sizes`: a launch gives each a
value from 0 up to the one listed. With both a cube and a vector program, `cores` counts
cube cores, and each of their vector cores runs the vector program. Pipes and units in parameters
are positions in `isa.PIPES` and `isa.UNITS`. Division and remainder round down. A tensor with
`gaps` has other tensors between its images. Version 3 lacks `recorded`, and all that only such a
kernel has: intrinsics, `fill`, `bypasses_l2`, `register`, `lanes`, `text` and a tile's `strides`.
Version 2 also lacks `sizes`, and version 1 `gaps` and some instructions.
"""

import json
from collections.abc import Mapping
from typing import Any

from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import Index
from op_strategies.lang.operands import Tile, View
from op_strategies.lang.program import Acquire, Kernel, Let, Loop, Op, Read, Statement, When

VERSION = 4

BINARY_OPERATORS = {
    tirx.Add: "add",
    tirx.Sub: "sub",
    tirx.Mul: "mul",
    tirx.FloorDiv: "div",
    tirx.FloorMod: "mod",
    tirx.Min: "min",
    tirx.Max: "max",
    tirx.LT: "lt",
    tirx.LE: "le",
    tirx.GT: "gt",
    tirx.GE: "ge",
    tirx.EQ: "eq",
    tirx.NE: "ne",
    tirx.And: "and",
    tirx.Or: "or",
}


def encode(kernel: Kernel) -> str:
    return json.dumps(_Encoder(kernel).document(), separators=(",", ":"), check_circular=False)


class _Encoder:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.tensors = {tensor: number for number, tensor in enumerate(kernel.tensors)}
        self.buffers = {buffer: number for number, buffer in enumerate(kernel.addresses)}
        self.variables = {kernel.core: 0, kernel.subcore: 1}
        for size in kernel.sizes:
            self.define(size.var)

    def document(self) -> dict[str, Any]:
        kernel = self.kernel
        roles = {"input": kernel.inputs, "output": kernel.outputs, "workspace": kernel.workspaces}
        programs = [
            {"unit": unit, "body": [self.statement(s) for s in body]}
            for unit, body in kernel.programs.items()
        ]
        return {
            "version": VERSION,
            "name": kernel.name,
            "cores": kernel.cores,
            "variables": len(self.variables),
            **({"sizes": [size.capacity for size in kernel.sizes]} if kernel.sizes else {}),
            **({"recorded": True} if kernel.is_recorded else {}),
            "tensors": [
                {"name": tensor.name, "role": role, "bytes": tensor.desc.nbytes}
                | ({"gaps": True} if tensor.desc.image_pitch else {})
                | ({"fill": list(tensor.fill)} if tensor.fill else {})
                | ({"bypasses_l2": True} if tensor.bypasses_l2 else {})
                for role, tensors in roles.items()
                for tensor in tensors
            ],
            "buffers": [
                {
                    "name": buffer.name,
                    "memory": buffer.memory.value,
                    "address": address,
                    "slot_bytes": buffer.slot_bytes,
                    "slots": buffer.slots,
                }
                for buffer, address in kernel.addresses.items()
            ],
            "programs": programs,
        }

    def statement(self, statement: Statement) -> dict[str, Any]:
        match statement:
            case Loop(var, extent, body):
                head = {"loop": self.define(var), "extent": self.index(extent)}
                return {**head, "body": [self.statement(s) for s in body]}
            case When(condition, body):
                return {"when": self.index(condition), "body": [self.statement(s) for s in body]}
            case Let(var, value):
                return {"let": self.define(var), "value": self.index(value)}
            case Read(var, source, low, high, what):
                limits = {"low": low, "high": high, "what": what}
                return {"read": self.define(var), "from": self.operand(source), **limits}
            case Acquire(buffer, slot):
                return {"acquire": self.buffers[buffer], "slot": self.index(slot)}
            case Op(instruction, operands, params, scalar, source, register, lanes, text):
                return {
                    "op": instruction.opcode,
                    "operands": [self.operand(operand) for operand in operands],
                    "params": {name: self.index(value) for name, value in params.items()},
                    **({} if scalar is None else {"scalar": scalar}),
                    **({"source": source} if source else {}),
                    **({} if register is None else {"register": register}),
                    **({} if lanes is None else {"lanes": lanes}),
                    **({"text": text} if text else {}),
                }

    def operand(self, operand: Tile | View) -> dict[str, Any]:
        shared = {
            "dtype": operand.dtype,
            "layout": operand.layout.name,
            "offset": self.index(operand.offset),
        }
        if isinstance(operand, Tile):
            sizes = {"capacity": operand.capacity, "valid": [self.index(n) for n in operand.valid]}
            strides = {} if operand.strides is None else {"strides": operand.strides}
            return {"buffer": self.buffers[operand.buffer], **shared, **sizes, **strides}
        sizes = {"shape": [self.index(n) for n in operand.shape], "strides": operand.strides}
        return {"tensor": self.tensors[operand.tensor], **shared, **sizes}

    def define(self, var: tirx.Var) -> int:
        return self.variables.setdefault(var, len(self.variables))

    def index(self, index: Index) -> Any:
        try:
            return encode_index(index, self.variables)
        except KernelError as error:
            raise KernelError(f"{self.kernel.name}: {error}") from None


def encode_index(index: Index, variables: Mapping[tirx.Var, int]) -> Any:
    if isinstance(index, int):
        return index
    kind = type(index)  # `isinstance` is slow on TVM's classes
    if kind is tirx.IntImm:
        return int(index.value)
    if kind is tirx.Var:
        return ["var", variables[index]]
    if operator := BINARY_OPERATORS.get(kind):
        return [operator, encode_index(index.a, variables), encode_index(index.b, variables)]
    if kind is tirx.Cast:
        return encode_index(index.value, variables)
    if kind is tirx.Not:
        return ["eq", encode_index(index.a, variables), 0]
    if kind is tirx.Select:
        parts = (index.condition, index.true_value, index.false_value)
        return ["select", *(encode_index(part, variables) for part in parts)]
    raise KernelError(f"the scalar unit cannot compute {index}.")
