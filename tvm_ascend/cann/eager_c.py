"""Writes a prototype's Eager Style function in C."""

from collections.abc import Iterator, Sequence
from typing import Any

from op_strategies.prototype import OpDef
from tvm_ascend.cann.parameters import Parameter, Signature, is_optional
from tvm_ascend.cann.spelling import scalar, string

NUMBERS = {"int": "int64_t", "float": "float", "bool": "bool"}
_HANDLES = {"tensor": "const EsCTensor*", "holder": "EsCTensorHolder*"}
_TYPES = NUMBERS | _HANDLES | {"string": "const char*", "type": "C_DataType"}


def function(op: OpDef) -> str:
    signature = Signature(op)
    parameters = ["EsCGraphBuilder* owner_builder"] * signature.needs_builder
    owner = "owner_builder" if signature.needs_builder else "NULL"
    body = [f"EsCCall* es_call = EsCallBegin({signature.op_type}, {owner});"]
    for port, name in signature.inputs:
        sizes = [signature.names(f"{name}_num")] if port.is_dynamic else []
        parameters += _declared("holder", name, sizes)
        body.append(f"EsCallInput(es_call, {string(port.name)}, {is_optional(port)});")
        body += _put("holder", name, sizes)
    for each in signature.attrs:
        sizes = [signature.names(each.name + end) for end in ("_num", "_sizes")[: each.depth]]
        by_pointer = each.may_be_absent and not sizes and each.kind in NUMBERS
        declared = _declared(each.kind, each.name, sizes)
        parameters += [f"const {_TYPES[each.kind]}* {each.name}"] if by_pointer else declared
        body += _attribute(each, sizes, by_pointer) if each.is_recorded else ()

    struct, returns, results = "", "EsCTensorHolder*", ["es_result = EsCallOutput(es_call);"]
    if len(op.outputs) != 1 or op.outputs[0].is_dynamic:
        returns, members, results = f"Es{op.name}Output", [], []
        for port, name in signature.outputs:
            members.append(f"EsCTensorHolder*{'*' * port.is_dynamic} {name};")
            if not port.is_dynamic:
                results.append(f"es_result.{name} = EsCallOutput(es_call);")
                continue
            count, size = signature.count_of(port), signature.members(f"{name}_num")
            members.append(f"int64_t {size};")
            results.append(f"es_result.{name} = EsCallOutputs(es_call, {count});")
            results.append(f"es_result.{size} = es_result.{name} ? {count} : 0;")
        struct = f"typedef struct {{\n{block(members)}}} {returns};\n\n"
    body = [f"{returns} es_result;", *body, *results, "EsCallEnd(es_call);", "return es_result;"]
    head = f"static inline {returns} Es{op.name}({', '.join(parameters)})"
    return f"{struct}{head} {{\n{block(body)}}}\n"


def block(lines: Sequence[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)


def _declared(kind: str, name: str, sizes: Sequence[str]) -> list[str]:
    """A list is a pointer and a length. A list of lists also has each inner one's length."""
    lengths = map("{} {}".format, ("int64_t", "const int64_t*"), sizes)
    return [f"{_TYPES[kind]}{' const*' * len(sizes)} {name}", *lengths]


def _put(kind: str, value: str, sizes: Sequence[str], index: str = "es_i") -> list[str]:
    if not sizes:
        return [f"EsCall{kind.title()}(es_call, {value});"]
    inner = _put(kind, f"{value}[{index}]", [f"{size}[{index}]" for size in sizes[1:]], "es_j")
    opened = f"EsCallOpenList(es_call, {value}, {sizes[0]})"
    loop = f"for (int64_t {index} = 0, {index}_end = {opened}; {index} < {index}_end; ++{index}) {{"
    return [loop, *(f"  {line}" for line in inner), "}", "EsCallCloseList(es_call);"]


def _attribute(each: Parameter, sizes: Sequence[str], by_pointer: bool) -> list[str]:
    has_default = not (each.attr.required or each.may_be_absent)
    tests = _equals(each.kind, each.name, sizes, each.attr.default) if has_default else ["false"]
    start = f"EsCallAttr(es_call, {string(each.attr.name)}, {' && '.join(tests)});"
    put = _put(each.kind, "*" * by_pointer + each.name, sizes)
    if not (by_pointer or (each.may_be_absent and sizes)):
        return [start, *put]
    present = f"if ({each.name if by_pointer else sizes[0]}) {{"
    absent = ["} else {", "  EsCallNull(es_call);", "}"]
    return [start, present, *(f"  {line}" for line in put), *absent]


def _equals(kind: str, value: str, sizes: Sequence[str], default: Any) -> Iterator[str]:
    if not sizes:
        yield equals(value, scalar(kind, default, "C_"))
        return
    yield f"{sizes[0]} == {len(default)}" + f" && {value}" * bool(default)
    for n, item in enumerate(default):
        yield from _equals(kind, f"{value}[{n}]", [f"{size}[{n}]" for size in sizes[1:]], item)


def equals(value: str, literal: str) -> str:
    if literal.startswith('"'):
        return f"EsSameText({value}, {literal})"
    return f"{value} != {value}" if literal == "NAN" else f"{value} == {literal}"
