"""The Relax for a node that a user has added or changed, from its type, attributes and inputs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.prototype import (
    OpDef,
    ParamType,
    Trait,
    all_ops,
    array_of,
    describe,
    find_op,
    spread,
)
from op_strategies.prototype.opdef import Operands
from relay_passes.ir import cann
from relay_passes.ir.opaque import CANN, WAITING, Opaque, opaque_call, unknown_type
from relay_passes.ir.views import Node
from relay_passes.onnx.schemas import dtype_name, infer_types, schema_of


def check_declared(op_type: str, attrs: Mapping[str, Any]) -> None:
    """Raise unless a prototype or ONNX has the operator and these attributes."""
    op, schema = find_op(op_type), schema_of(op_type)
    if op is None and schema is None:
        hint = suggestion(op_type, [known.type for known in all_ops()])
        raise AscendError(f"No operator of type {op_type!r} is registered.{hint}")
    names = {attr.name for attr in op.attrs} if op else set()
    names.update(schema.attributes if schema else ())
    if unknown := sorted(set(attrs) - names):
        known = f"It has: {', '.join(sorted(names))}." if names else "It has none."
        raise AscendError(f"{op_type} has no attribute {unknown[0]!r}. {known}")


def unconnected(node: Node, port: int) -> str:
    op = node._declaration
    ports = spread(op.inputs, max(port + 1, len(node.inputs))) if op else []
    return f"its input {port}{f' ({ports[port].name})' if port < len(ports) else ''} is unconnected"


def expression(node: Node, operands: Operands) -> relax.Expr:
    if node.domain == CANN:
        return _vendors(node, operands)
    if (opaque := node._identity.opaque) is not None:
        return _opaque(node, dataclasses.replace(opaque, attrs=node.attrs), operands)
    return _from_declaration(node, list(operands))


def _vendors(node: Node, operands: Operands) -> relax.Call:
    types = [tensor._term.ty for tensor in node._outputs]
    if node._stale:
        lowering = cann.Lowering.around(node._operands)
        types = lowering.types(node.op_type, node.attrs, operands, len(types))
    return cann.call(node.op_type, node.attrs, operands, types)


def _opaque(node: Node, opaque: Opaque, operands: Operands) -> relax.Call:
    types = [tensor._term.ty for tensor in node._outputs]
    if not opaque.cause:  # else ONNX's inference may be what failed
        types = infer_types(opaque, operands, len(types)) or types
    return opaque_call(opaque, operands, types)


def _from_declaration(node: Node, operands: list[relax.Expr | None]) -> relax.Expr:
    check_declared(node.op_type, node.attrs)
    op, schema = find_op(node.op_type), schema_of(node.op_type)
    while operands and operands[-1] is None:
        operands.pop()
    if op is None or (fitted := _fit(op, schema, operands, node.attrs)) is None:
        if schema is None:
            raise AscendError(f"it has {len(operands)} inputs, more than its prototype")
        if len(operands) < schema.min_input:
            raise AscendError(unconnected(node, len(operands)))
        return _opaque(node, Opaque(node.op_type, attrs=node.attrs), operands)
    operands, attrs = fitted
    operands += [None] * (len(op.inputs) - len(operands))
    for index, port in enumerate(spread(op.inputs, len(operands))):
        if operands[index] is None and port.param_type is not ParamType.OPTIONAL:
            raise AscendError(unconnected(node, index))
    if any(operand is not None and describe(operand) is None for operand in operands):
        types = [unknown_type()] * len(node._outputs)
        return opaque_call(Opaque(op.type, WAITING, attrs=op.complete(attrs)), operands, types)
    return op(*operands, **attrs)


def _fit(
    op: OpDef, schema: Any, operands: list[relax.Expr | None], given: Mapping[str, Any]
) -> tuple[list[relax.Expr | None], dict[str, Any]] | None:
    """The node as the prototype has it, where ONNX's constant inputs are attributes."""
    attrs, declared = dict(given), {attr.name: attr for attr in op.attrs}
    key = "to" if op.type == "Cast" else "dtype" if Trait.RANDOM in op.traits else ""
    if isinstance(attrs.get(key), int):
        attrs[key] = dtype_name(attrs[key])
    is_open = any(port.param_type is ParamType.DYNAMIC for port in op.inputs)
    count = len(operands) if is_open else len(op.inputs)
    names = [port.name for port in schema.inputs] if schema else []
    names += ["alpha", "beta"] if op.type == "Gemm" else []  # inputs of the vendor's GEMM
    for index, operand in enumerate(operands[count:], count):
        if operand is None:
            continue
        if (
            index >= len(names)
            or names[index] not in declared
            or (array := array_of(operand)) is None
        ):
            return None
        is_list = declared[names[index]].type.startswith("list")
        attrs[names[index]] = array.reshape(-1).tolist() if is_list else array.item()
    missing = any(attr.required and attr.name not in attrs for attr in op.attrs)
    if schema is not None and (missing or not attrs.keys() <= declared.keys()):
        return None
    return operands[:count], attrs
