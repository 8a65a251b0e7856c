"""The Relax bindings that compute one node."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.prototype import OpDef, ParamType, all_ops, array_of, describe, find_op
from op_strategies.prototype.opdef import Operands, spread
from relay_passes.custom.nodes import Node, Template, Tensor
from relay_passes.ir.names import Origin, span_of
from relay_passes.ir.opaque import Opaque, opaque_call, unknown_type
from relay_passes.ir.terms import infer
from relay_passes.onnx.schemas import dtype_name, infer_types, schema_of

# The domain of an opaque call that stands for a prototype and waits for its inputs' types.
WAITING = "ascend"
_DATA_TYPES = (relax.TensorType, tvm.ir.TupleType)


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


def operands_of(node: Node) -> list[relax.Expr | None]:
    if node._cut:
        raise AscendError(_unconnected(node, min(node._cut)))
    return [None if tensor is None else tensor._expr for tensor in node._inputs]


def _unconnected(node: Node, port: int) -> str:
    op = find_op(node.op_type)
    ports = spread(op.inputs, max(port + 1, len(node._inputs))) if op else []
    return f"its input {port}{f' ({ports[port].name})' if port < len(ports) else ''} is unconnected"


def fill(slots: Any, operands: Operands) -> Any:
    if isinstance(slots, tuple):
        return relax.Tuple([fill(slot, operands) for slot in slots])
    return operands[slots] if isinstance(slots, int) else slots


def same_type(first: tvm.ir.Type | None, second: tvm.ir.Type | None) -> bool:
    if first is None or second is None:
        return first is second
    return bool(tvm_ffi.structural_equal(first, second))


def leaf_types(ty: tvm.ir.Type) -> list[tvm.ir.Type]:
    if not isinstance(ty, tvm.ir.TupleType):
        return [ty]
    return [leaf for field in ty.fields for leaf in leaf_types(field)]


def expression(node: Node) -> Any:
    """What computes the node from the present expressions of its inputs."""
    operands = operands_of(node)
    template = node._template
    if template is not None:
        absent = [ty is None for ty in template.input_types]
        fits = absent == [operand is None for operand in operands]
        known = all(
            operand is None or describe(operand) or same_type(operand.ty, ty)
            for operand, ty in zip(operands, template.input_types, strict=False)
        )
        if fits and (known or not template.rebuilds):
            return _from_template(template, operands)
        if not template.rebuilds:
            raise AscendError(f"it takes {len(absent)} inputs")
    if node._opaque is not None:
        return _opaque(node, dataclasses.replace(node._opaque, attrs=node.attrs), operands)
    return _from_declaration(node, operands)


def _from_template(template: Template, operands: Operands) -> Any:
    value, arguments = template.value, [fill(slot, operands) for slot in template.slots]
    if isinstance(value, relax.MatchCast):
        return relax.MatchCast(template.var, arguments[0], value.ty)
    if not isinstance(value, relax.Call):
        return arguments[0]
    types = (None if operand is None else operand.ty for operand in operands)
    ty = value.ty if all(map(same_type, types, template.input_types)) else None
    callee = arguments.pop(0) if template.is_callee_first else value.op
    return relax.Call(callee, arguments, value.attrs, value.ty_args, value.span, ty)


def _opaque(node: Node, opaque: Opaque, operands: Operands) -> relax.Call:
    types = [unknown_type() if t._expr is None else t._expr.ty for t in node._outputs]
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
            raise AscendError(_unconnected(node, len(operands)))
        return _opaque(node, Opaque(node.op_type, attrs=node.attrs), operands)
    operands, attrs = fitted
    operands += [None] * (len(op.inputs) - len(operands))
    for index, port in enumerate(spread(op.inputs, len(operands))):
        if operands[index] is None and port.param_type is not ParamType.OPTIONAL:
            raise AscendError(_unconnected(node, index))
    if any(operand is not None and describe(operand) is None for operand in operands):
        types = [unknown_type()] * len(node._outputs)
        return opaque_call(Opaque(op.type, WAITING, attrs=op.complete(attrs)), operands, types)
    return op(*operands, **attrs)


def _fit(
    op: OpDef, schema: Any, operands: list[relax.Expr | None], given: Mapping[str, Any]
) -> tuple[list[relax.Expr | None], dict[str, Any]] | None:
    """The node as the prototype has it, where ONNX's constant inputs are attributes."""
    attrs, declared = dict(given), {attr.name: attr for attr in op.attrs}
    if op.type == "Cast" and isinstance(attrs.get("to"), int):
        attrs["to"] = dtype_name(attrs["to"])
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


def bindings_for(node: Node, value: Any, sources: Sequence[str] = ()) -> list[relax.Binding]:
    """Bind `value`, and give each of the node's outputs its variable."""
    bindings: list[relax.Binding] = []

    def bind(expr: relax.Expr, tensors: tuple[str, ...] = (), var: relax.Var = None) -> relax.Var:
        if isinstance(expr, relax.Call):
            named = sources or any(tensors)
            span = span_of(Origin(tuple(sources), tensors)) if named else expr.span
            arguments = [atom(argument) for argument in expr.args]
            expr = relax.Call(expr.op, arguments, expr.attrs, expr.ty_args, span, expr.ty)
        elif isinstance(expr, relax.TupleGetItem):
            expr = relax.TupleGetItem(atom(expr.tuple_value), expr.index)
        expr = infer(expr) if expr.ty.is_missing() else expr
        if var is None or not (same_type(var.ty, expr.ty) or _is_annotated(node, expr)):
            var = relax.Var("lv", expr.ty)
        elif isinstance(var, relax.DataflowVar) and isinstance(var.ty, _DATA_TYPES):
            var = relax.Var(var.name, var.ty)
        bindings.append(relax.VarBinding(var, expr))
        return var

    def atom(expr: relax.Expr) -> relax.Expr:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple([atom(field) for field in expr.fields])
        nested = isinstance(expr, relax.Call | relax.TupleGetItem)
        return bind(expr) if nested and not isinstance(expr.ty, tvm.ir.PrimType) else expr

    def parts(var: relax.Var) -> Iterator[relax.Var]:
        if not isinstance(var.ty, tvm.ir.TupleType):
            yield var
            return
        for index in range(len(var.ty.fields)):
            yield from parts(bind(relax.TupleGetItem(var, index)))

    if isinstance(value, relax.MatchCast):
        whole = value.var if not isinstance(value.ty, _DATA_TYPES) else relax.Var("lv", value.ty)
        bindings.append(relax.MatchCast(whole, value.value, value.ty))
    elif value is None:
        assert node._template is not None
        whole = node._template.var  # a parameter
    else:
        names = tuple(tensor._name for tensor in node._outputs)
        whole = bind(value, names if any(names) else (), node._template and node._template.var)
    results = list(parts(whole))
    if not node._outputs:  # a new node, whose type tells how many it has
        node._outputs = [Tensor(node, index) for index in range(len(results))]
    if len(results) != len(node._outputs):
        raise AscendError(f"it has {len(results)} outputs, not {len(node._outputs)}")
    for tensor, var in zip(node._outputs, results, strict=True):
        tensor._expr = var
    node._stale = False
    return bindings


def _is_annotated(node: Node, expr: relax.Expr) -> bool:
    """Whether the node is unchanged, so that the type of its variable still holds."""
    return node._template is not None and same_type(expr.ty, node._template.value.ty)
