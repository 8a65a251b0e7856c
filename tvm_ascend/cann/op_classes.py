"""Writes the classes `ge::op::Type`, with which a pass in C++ makes nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from op_strategies.prototype import Attr, OpDef, ParamType, Port, all_ops, get_op
from op_strategies.prototype.cann_form import Declaration
from op_strategies.prototype.registry import cann_aliases
from tvm_ascend.cann.spelling import GENERATED

_PREFIXES = {ParamType.REQUIRED: "", ParamType.OPTIONAL: "OPTIONAL_", ParamType.DYNAMIC: "DYNAMIC_"}
_HEAD = f'// {GENERATED}\n#pragma once\n\n#include "graph/operator_reg.h"\n\nnamespace ge {{\n'


def users_header(ops: Sequence[OpDef]) -> str:
    classes = (_declaration(f"REG_OP({op.name})", op.name, list(_clauses(op))) for op in ops)
    return _HEAD + "".join(classes) + "\n}  // namespace ge\n"


def builtin_header() -> str:
    types = {op.type: op.type for op in all_ops() if not op.is_custom} | cann_aliases()
    return _namespaced({name: _builtin(name, op_type) for name, op_type in types.items()})


def cann_header(forms: Sequence[Declaration]) -> str:
    """all_ops.h in the vendor's dialect."""
    clauses = {form.name: list(_clauses(form)) for form in forms} | {
        "Data": ["INPUT(x)", "OUTPUT(y)", "ATTR(index, Int, )"],
        "Variable": ["INPUT(x)", "OUTPUT(y)", "ATTR(index, Int, )"],
        "Assign": ["INPUT(ref)", "INPUT(value)", "OUTPUT(ref)"],
        **{name: _builtin(name, "Constant") for name in ("Const", "Constant")},
    }
    return _namespaced(clauses)


def _namespaced(clauses: Mapping[str, Sequence[str]]) -> str:
    """They are in a namespace of their own, so that a user's operator may have the same name."""
    classes = (
        _declaration(f'TVM_ASCEND_OP(builtin_op, {name}, "{name}")', name, listed)
        for name, listed in clauses.items()
    )
    return _HEAD + "".join(classes) + "\nnamespace op {\nusing namespace builtin_op;\n}\n}\n"


def _builtin(name: str, op_type: str) -> list[str]:
    if op_type == "Constant":
        return ["OUTPUT(y)", "REQUIRED_ATTR(value, Tensor)"]
    op = get_op(op_type)
    clauses = list(_clauses(op))
    numbered = ("x",) if len(op.inputs) == 1 else (f"x{n + 1}" for n in range(len(op.inputs)))
    kind = "DYNAMIC_" * any(port.is_dynamic for port in op.inputs)
    clauses += [f"{kind}INPUT({port})" for port in op.cann.inputs.get(name, numbered)]
    kinds = {attr.name: _type(attr) for attr in op.attrs}
    for theirs, ours in op.cann.attrs.items():
        clauses.append(f"ATTR({theirs}, {kinds.get(ours, 'Int')}, )")
    if len(op.outputs) == 1:
        clauses[len(op.inputs)] = _port(replace(op.outputs[0], name="y"), "OUTPUT")
    return list(dict.fromkeys(clauses))


def _clauses(op: Declaration) -> Iterator[str]:
    yield from (_port(port, "INPUT") for port in op.inputs)
    yield from (_port(port, "OUTPUT") for port in op.outputs)
    for attr in op.attrs:  # the prototype has the defaults
        clause = "REQUIRED_ATTR({}, {})" if attr.required else "ATTR({}, {}, )"
        yield clause.format(attr.name, _type(attr))


def _port(port: Port, side: str) -> str:
    is_plain = side == "OUTPUT" and not port.is_dynamic
    return f"{'' if is_plain else _PREFIXES[port.param_type]}{side}({port.name})"


def _type(attr: Attr) -> str:
    return attr.type.title().replace("_", "")


def _declaration(opening: str, name: str, clauses: Sequence[str]) -> str:
    return "\n    .".join([f"\n{opening}", *clauses, f"OP_END_FACTORY_REG({name})\n"])
