"""Writes the Python function of each prototype.

Names are checked to be identifiers and values are written with `repr`, so no text of a prototype
becomes code.
"""

import keyword
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Attr, OpDef, ParamType, Port, Trait, all_ops
from op_strategies.prototype.cann_form import Declaration
from op_strategies.prototype.opdef import CUSTOM
from relay_passes.onnx.schemas import schema_of

AGGREGATE = "es_all"

_HEAD = '''"""{title} Written by `{command}`; do not edit."""

# ruff: noqa
# fmt: off
from collections.abc import Sequence

import numpy as np

from tvm_ascend.es.builder import GraphBuilder, Several, TensorHolder, TensorLike, call
'''
_BUILTIN_END = """
if not TYPE_CHECKING:  # a type checker would take a computed list for an empty one
    __all__ = [name for name, f in globals().items() if getattr(f, '__module__', '') == __name__]
"""
_USED = {
    *("Sequence", "np", "GraphBuilder", "Several", "TensorHolder", "TensorLike", "call"),
    *("owner_builder", "int", "float", "bool", "str", "list", "tuple", "__debug__"),
}
_TENSOR = "TensorHolder | TensorLike"
_SCALARS = {"string": "str", "type": "str", "tensor": "np.ndarray"}


def python_names(names: Iterable[str]) -> list[str]:
    """Each name as it is, or with underscores added until Python allows it and it is free."""
    names = list(names)
    chosen: list[str] = []
    for name in names:
        if not (name.isascii() and name.isidentifier()):
            raise AscendError(f"{name!r} is not an identifier.")
        free = name
        while keyword.iskeyword(free) or free in _USED or free in chosen:
            free += "_"
            while free in names:
                free += "_"
        chosen.append(free)
    return chosen


def modules(ops: Sequence[OpDef]) -> dict[str, str]:
    """The text of each file: one for each prototype, and one that gathers them."""
    functions, command = python_names(op.name for op in ops), "tvm-ascend es generate"
    pairs = list(zip(ops, functions, strict=True))
    files = {}
    for op, name in pairs:
        head = _HEAD.format(title=f"{op.name}, in Eager Style.", command=command)
        files[f"es_{op.name}.py"] = head + _function(op, name)
    lines = [f'"""Every function of this folder. Written by `{command}`."""', ""]
    for condition, dot in (("if __package__:", "."), ("else:", "")):
        lines += [condition, *(f"    from {dot}es_{op.name} import {name}" for op, name in pairs)]
    return files | {f"{AGGREGATE}.py": "\n".join([*lines, "", f"__all__ = {functions}", ""])}


def builtin_ops() -> list[OpDef]:
    """Those of ONNX, and the element-wise ones. The compiler's own helpers are left out."""
    own = (op for op in all_ops() if not (op.is_custom or op.traits & Trait.FILLS))
    return [op for op in own if op.formula or schema_of(op.type)]


def builtin_module() -> str:
    """Operators with one output, and with the same required inputs and attributes, share code."""
    definitions, copies = "", ""
    models: dict[tuple[Any, ...], str] = {}
    for op in builtin_ops():
        model, names = op.name, [port.name for port in op.inputs] + [a.name for a in op.attrs]
        is_plain = all(port.param_type is ParamType.REQUIRED for port in (*op.inputs, *op.outputs))
        if is_plain and len(op.outputs) == 1 and python_names(names) == names:
            model = models.setdefault((*names, *op.attrs), op.name)
        if model == op.name:
            definitions += _function(op, op.name, _docstring(op))
        else:
            copies += f"{op.name} = alike({model}, {op.type!r})\n"
    head = _HEAD.format(title="The built-in operators.", command="python -m tvm_ascend.es")
    imports = "from tvm_ascend.es.builder import alike\nfrom typing import TYPE_CHECKING\n"
    return f"{head}{imports}{definitions}\n\n{copies}{_BUILTIN_END}"


def call_attrs(op: Declaration) -> list[Attr]:
    """The attributes that a caller gives. A dynamic input is counted by its list."""
    counted = {port.count_name for port in op.inputs if port.is_dynamic}
    return [attr for attr in op.attrs if attr.name not in counted]


def _docstring(op: OpDef) -> str:
    given = [port.name for port in op.inputs if port.param_type is not ParamType.OPTIONAL]
    given += (f"{attr.name}=..." for attr in op.attrs if attr.required)
    example = f"es.{op.name}({', '.join(given)})"
    return (
        f'    """Add a node to the graph of its inputs; keywords are attributes: `{example}`."""\n'
    )


def _function(op: OpDef, name: str, docstring: str = "") -> str:
    attrs = call_attrs(op)
    names = python_names(item.name for item in (*op.inputs, *attrs))  # type: ignore[attr-defined]
    inputs = list(zip(op.inputs, names, strict=False))
    keywords = list(zip(attrs, names[len(inputs) :], strict=True))
    needed = [n for n, port in enumerate(op.inputs) if port.param_type is not ParamType.OPTIONAL]
    parameters = [
        _input(port, parameter, may_omit=n > max(needed, default=-1))
        for n, (port, parameter) in enumerate(inputs)
    ]
    after_star = [_keyword(attr, parameter) for attr, parameter in keywords]
    arguments = [
        repr(CUSTOM + op.name if op.is_custom else op.type),
        _dictionary((p.name, f"Several({n})" if p.is_dynamic else n) for p, n in inputs),
    ]
    if keywords:
        arguments.append(_dictionary((attr.name, parameter) for attr, parameter in keywords))
        arguments.append(
            _dictionary((a.name, _literal(a.default)) for a in attrs if not a.required)
        )
    if len(op.outputs) != 1 or op.outputs[0].is_dynamic:
        arguments.append(f"outputs={tuple(_count(op, port) for port in op.outputs)!r}")
    if not any(port.param_type is ParamType.REQUIRED for port in op.inputs):
        after_star.append("owner_builder: GraphBuilder | None = None")
        arguments.append("builder=owner_builder")
    results = ["list[TensorHolder]" if port.is_dynamic else "TensorHolder" for port in op.outputs]
    returns = results[0] if len(results) == 1 else f"tuple[{', '.join(results) or '()'}]"
    signature = ", ".join([*parameters, *(["*", *after_star] if after_star else [])])
    body = f"{docstring}    return call({', '.join(arguments)})\n"
    return f"\n\ndef {name}({signature}) -> {returns}:\n{body}"


def _count(op: OpDef, port: Port) -> int | str | None:
    if not port.is_dynamic:
        return None
    return port.count_name if any(attr.name == port.count_name for attr in op.attrs) else -1


def _input(port: Port, name: str, may_omit: bool) -> str:
    if port.param_type is ParamType.OPTIONAL:
        return f"{name}: {_TENSOR} | None" + " = None" * may_omit
    return f"{name}: Sequence[{_TENSOR}]" if port.is_dynamic else f"{name}: {_TENSOR}"


def _keyword(attr: Attr, name: str) -> str:
    if attr.required:
        return f"{name}: {_annotation(attr.type)}"
    optional = " | None" * (attr.default is None)
    return f"{name}: {_annotation(attr.type)}{optional} = {_literal(attr.default)}"


def _annotation(kind: str) -> str:
    if kind.startswith("list_"):
        return f"Sequence[{_annotation(kind.removeprefix('list_'))}]"
    return _SCALARS.get(kind, kind)


def _dictionary(items: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{key!r}: {code}" for key, code in items) + "}"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"np.array({_literal(value.tolist())}, {value.dtype.name!r})"
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(_literal, value)) + "," * (len(value) == 1) + ")"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if value is None or type(value) in (bool, int, float, str):
        return ascii(value)
    raise AscendError(f"A default cannot be {type(value).__name__}.")
