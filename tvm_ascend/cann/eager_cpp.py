"""Writes a prototype's Eager Style function in C++."""

from typing import Any

from op_strategies.prototype import ParamType
from op_strategies.prototype.cann_form import Declaration
from tvm_ascend.cann.eager_c import NUMBERS, block, equals
from tvm_ascend.cann.parameters import Parameter, Signature, is_optional
from tvm_ascend.cann.spelling import Names, scalar, string

_TYPES = NUMBERS | {"string": "std::string", "type": "DataType", "tensor": "Tensor"}
_HOLDERS = "std::vector<EsTensorHolder>"


def function(op: Declaration) -> str:
    signature = Signature(op)
    parameters: list[tuple[str, str]] = []  # each with its default
    owner = ""
    if signature.needs_builder and not any(port.is_dynamic for port in op.inputs):
        parameters.append(("const EsGraphBuilder& owner_builder", ""))
        owner = ", owner_builder.GetCGraphBuilder()"
    body = [f"EsCall es_call({signature.op_type}{owner});"]
    for port, name in signature.inputs:
        default = "nullptr" * (port.param_type is ParamType.OPTIONAL)
        ty = _HOLDERS if port.is_dynamic else "EsTensorLike"
        parameters.append((f"const {ty}& {name}", default))
        body.append(f"es_call.Input({string(port.name)}, {name}, {is_optional(port)});")
    for each in signature.attrs:
        declared, default, statement = _attribute(each)
        parameters.append((f"{declared} {each.name}", default))
        body += [statement] * each.is_recorded

    types = [_HOLDERS if port.is_dynamic else "EsTensorHolder" for port in op.outputs]
    results = [
        f"es_call.Outputs({signature.count_of(port)})" if port.is_dynamic else "es_call.Output()"
        for port in op.outputs
    ]
    struct, returns, result = "", types[0], results[0]
    if len(results) > 1:
        returns, result = f"{op.name}Output", "{" + ", ".join(results) + "}"
        members = [f"{ty} {name};" for ty, (_, name) in zip(types, signature.outputs, strict=True)]
        struct = f"struct {returns} {{\n{block(members)}}};\n\n"
    last = max((n for n, (_, default) in enumerate(parameters) if not default), default=-1)
    listed = (text + f" = {default}" * (n > last) for n, (text, default) in enumerate(parameters))
    head = f"inline {returns} {Names()(op.name)}({', '.join(listed)})"
    return f"{struct}{head} {{\n{block([*body, f'return {result};'])}}}\n"


def _attribute(each: Parameter) -> tuple[str, str, str]:
    """Its type, its default, and the statement that records it."""
    ty = "std::vector<" * each.depth + _TYPES[each.kind] + ">" * each.depth
    value, default, is_default = each.name, "", "false"
    if each.attr.type == "string":
        ty = "const char*"
    if each.may_be_absent and each.depth:
        value, default = f"{value}.empty() ? std::nullopt : std::make_optional({value})", "{}"
    elif each.may_be_absent:
        ty, default = (ty, "nullptr") if each.kind == "string" else (f"std::optional<{ty}>", "{}")
    elif not each.attr.required:
        default = _literal(each.kind, each.attr.default, each.depth)
        is_default = equals(value, f"{ty}{default}" if each.depth else default)
    declared = f"const {ty}&" if ty.startswith(("std::", "Tensor")) else ty
    return declared, default, f"es_call.Attr({string(each.attr.name)}, {value}, {is_default});"


def _literal(kind: str, value: Any, depth: int) -> str:
    if depth == 0:
        return scalar(kind, value, "ge::")
    inner = f"std::vector<{_TYPES[kind]}>" * (depth > 1)
    return "{" + ", ".join(inner + _literal(kind, item, depth - 1) for item in value) + "}"
