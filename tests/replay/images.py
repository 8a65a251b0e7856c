"""From a stored kernel image back to a tile program, to print the kernels of any commit."""

import json

from tvm import tirx

from op_strategies.lang.index import expression
from op_strategies.lang.operands import Buffer, GlobalTensor, Tile, View
from op_strategies.lang.program import Acquire, Kernel, Let, Loop, Op, Read, When
from op_strategies.platform import isa
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from op_strategies.platform.units import Layout, Memory
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen.image import BINARY_OPERATORS

_NODES = {name: node for node, name in BINARY_OPERATORS.items()}


def behaviour(image):
    """An image without what a refactoring may change: source lines, buffers' names, the version."""

    def stripped(fields):
        fields.pop("version", None)
        fields.pop("source" if "op" in fields else "name" if "memory" in fields else None, None)
        return fields

    return json.loads(image, object_hook=stripped)


def decode(image, soc=DEFAULT_SOC):
    """An image names no chip and no variable. Buffers are named by their memory and address."""
    document = behaviour(image)
    tensors = [
        GlobalTensor(t["name"], TensorDesc((t["bytes"],), "uint8"), None)
        for t in document["tensors"]
    ]
    addresses = {
        Buffer(
            f"{b['memory']}_{b['address']}",
            Memory(b["memory"]),
            b["slot_bytes"],
            b["slots"],
            True,
            None,
        ): b["address"]
        for b in document["buffers"]
    }
    buffers = list(addresses)
    variables = {0: tirx.Var("core", "int64"), 1: tirx.Var("subcore", "int64")}

    def define(number, name):
        return variables.setdefault(number, tirx.Var(name, "int64"))  # both units may bind one

    def index(stored, dtype=None):
        match stored:
            case ["var", number]:
                value = variables[number]
            case ["select", condition, a, b]:
                value = tirx.Select(index(condition, "bool"), index(a, "int64"), index(b, "int64"))
            case [name, a, b]:
                operands = "bool" if name in ("and", "or") else "int64"
                value = _NODES[name](index(a, operands), index(b, operands))
            case _:
                value = expression(stored) if dtype else stored
        return value if dtype is None or str(value.ty) == dtype else tirx.Cast(dtype, value)

    def operand(stored):
        dtype, layout, offset = stored["dtype"], Layout[stored["layout"]], index(stored["offset"])
        if "buffer" in stored:
            sizes = tuple(stored["capacity"]), tuple(map(index, stored["valid"]))
            return Tile(buffers[stored["buffer"]], dtype, layout, *sizes, offset)
        sizes = tuple(map(index, stored["shape"])), tuple(stored["strides"])
        return View(tensors[stored["tensor"]], dtype, layout, offset, *sizes)

    def statement(stored):
        match stored:
            case {"loop": number, "extent": extent, "body": body}:
                return Loop(define(number, "i"), index(extent), tuple(map(statement, body)))
            case {"when": condition, "body": body}:
                return When(index(condition), tuple(map(statement, body)))
            case {"let": number, "value": value}:
                return Let(define(number, "v"), index(value))
            case {"read": number, "from": view, "low": low, "high": high, "what": what}:
                return Read(define(number, "v"), operand(view), low, high, what)
            case {"acquire": number, "slot": slot}:
                return Acquire(buffers[number], index(slot))
        params = {name: index(value) for name, value in stored["params"].items()}
        operands = tuple(map(operand, stored["operands"]))
        return Op(isa.INSTRUCTIONS[stored["op"]], operands, params, stored.get("scalar"))

    roles = [
        tuple(
            t
            for t, stored in zip(tensors, document["tensors"], strict=True)
            if stored["role"] == role
        )
        for role in ("input", "output", "workspace")
    ]
    programs = {p["unit"]: tuple(map(statement, p["body"])) for p in document["programs"]}
    head = document["name"], get_soc(soc), document["cores"], variables[0], variables[1]
    return Kernel(*head, *roles, programs, addresses)
