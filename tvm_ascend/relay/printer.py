"""Relay's text form. It is for reading: nothing here parses it."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.relay.analysis import free_vars
from tvm_ascend.relay.depth import TooDeep, check_nesting
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    GlobalVar,
    If,
    Let,
    Tuple,
    TupleGetItem,
    Var,
    as_expr,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.scopes import read_from_outside
from tvm_ascend.relay.table import OPERATORS
from tvm_ascend.relay.ty import relay_type
from tvm_ascend.relay.views import node_of


def astext(value: Any, show_meta_data: bool = True, annotate: Any = None) -> str:
    """The values of constant arrays are never shown."""
    return '#[version = "0.0.5"]\n' + pretty_print(value, annotate)


def pretty_print(value: Any, annotate: Callable[[Any], str] | None = None) -> str:
    try:
        return _relay_text(value, _Printer(annotate))
    except (InternalError, TooDeep):
        raise
    except AscendError:  # an imported model with sizes that depend on its data
        return str(node_of(value).script())


def _relay_text(value: Any, printer: "_Printer") -> str:
    if isinstance(value, tvm.IRModule):
        return "\n".join(
            f"{printer.function(as_expr(function), f'def @{name.name_hint}')}\n"
            for name, function in value.functions_items()
            if isinstance(function, relax.Function)
        )
    expr = as_expr(value)
    free = [f"free_var {printer.declaration(var)};" for var in free_vars(expr)]
    return "\n".join([*free, *printer.body(expr)])


def _attribute(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    return json.dumps(value) if isinstance(value, str) else str(value)


def _attributes(call: Call) -> list[str]:
    """Those that differ from their defaults."""
    if call.attrs is None:
        return []
    attrs = call.attrs if isinstance(call.attrs, Mapping) else None
    operator = OPERATORS.get(getattr(call.op, "name", ""))
    if attrs is None or operator is None:
        return ["..."]
    defaults = {name: _attribute(p.default) for name, p in operator.signature.parameters.items()}
    shown = {name: _attribute(value) for name, value in attrs.items()}
    return [f"{name}={text}" for name, text in shown.items() if text != defaults.get(name)]


def _indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for text in lines for line in text.split("\n"))


class _Printer:
    def __init__(self, annotate: Callable[[Any], str] | None) -> None:
        self._annotate = annotate
        self._names: dict[Any, str] = {}
        self._atoms: dict[Any, str] = {}  # these names outlive their scope
        self._taken: dict[str, int] = {}  # with the last number that was put behind each
        self._outside: dict[If, list[Any]] = {}
        self._level = 0
        self._temporaries = self._constants = 0

    def declaration(self, var: Var) -> str:
        ty = var.type_annotation
        return self._atom(var) if ty is None else f"{self._atom(var)}: {ty}"

    def function(self, function: Function, head: str = "fn ") -> str:
        params = ", ".join(map(self.declaration, function.params))
        result = "" if function.ret_type is None else f" -> {function.ret_type}"
        return f"{head}({params}){result} {{\n{_indented(self.body(function.result))}\n}}"

    def body(self, root: Any) -> list[str]:
        outer, self._outside = self._outside, read_from_outside(root)
        lines = self.scope(root)
        self._outside = outer
        return lines

    def scope(self, root: Any) -> list[str]:
        check_nesting(self._level - 1, "scopes")
        known, self._level = len(self._names), self._level + 1
        lines: list[str] = []
        while isinstance(root, Let):
            value = self._statement(root.value, lines)
            lines.append(f"let {self.declaration(root.var)} = {value};")
            self._names.setdefault(root.value, self._atom(root.var))
            root = root.body
        lines.append(self._statement(root, lines))
        self._level -= 1
        while len(self._names) > known:
            self._names.popitem()
        return lines

    def _statement(self, root: Any, lines: list[str]) -> str:
        """The text of `root`, after adding a line for each of its parts that needs a name."""
        pending = [root]
        while True:
            expr = pending[-1]
            needed = [*_operands(expr), *self._outside.get(expr, ())]
            if waiting := [p for p in needed if p not in self._names and not _is_atom(p)]:
                pending.append(waiting[0])
            elif len(pending) == 1:
                return self._text(root)
            else:
                text = self._text(pending.pop())
                self._names[expr] = f"%{self._temporaries}"
                self._temporaries += 1
                lines.append(f"{self._names[expr]} = {text};")

    def _text(self, expr: Any) -> str:
        if expr in self._names or _is_atom(expr):
            return self._atom(expr)
        operands = [self._atom(part) for part in _operands(expr)]
        if isinstance(expr, Call):
            text = f"{operands[0]}({', '.join([*operands[1:], *_attributes(expr)])})"
        elif isinstance(expr, Tuple):
            text = f"({', '.join(operands)}{',' * (len(operands) == 1)})"
        elif isinstance(expr, TupleGetItem):
            text = f"{operands[0]}.{expr.index}"
        elif isinstance(expr, If):
            first, second = (_indented(self.scope(branch)) for branch in expr.parts[1:])
            text = f"if ({operands[0]}) {{\n{first}\n}} else {{\n{second}\n}}"
        elif isinstance(expr, Function):
            return self.function(expr)
        else:
            text = f"(\n{_indented(self.scope(expr))}\n)"
        if self._annotate is not None:
            return text + self._annotate(expr)
        return text if expr.known_type is None else f"{text} /* ty={relay_type(expr.known_type)} */"

    def _atom(self, expr: Any) -> str:
        if not _is_atom(expr):
            return self._names[expr]
        if expr not in self._atoms:
            self._atoms[expr] = self._new_name(expr)
        return self._atoms[expr]

    def _new_name(self, expr: Any) -> str:
        if isinstance(expr, Var):
            stem = f"%v{expr.name}" if expr.name[:1].isdigit() else f"%{expr.name}"
            name = stem
            while name in self._taken:
                self._taken[stem] += 1
                name = f"{stem}{self._taken[stem]}"
            self._taken[name] = 0
            return name
        if isinstance(expr, Constant) and not expr.data.shape:
            suffix = {"float32": "f", "int32": "", "bool": ""}.get(dtype := str(expr.data.dtype))
            value = str(expr.data.numpy()).removesuffix(".0")
            return value + (dtype[0] + dtype.lstrip("bfloatuin") if suffix is None else suffix)
        if isinstance(expr, Constant):
            self._constants += 1
            return f"meta[relay.Constant][{self._constants - 1}]"
        if isinstance(expr, GlobalVar):
            return f"@{expr.name_hint}"
        return str(expr.name if isinstance(expr, tvm.ir.Op) else node_of(expr))


def _is_atom(expr: Any) -> bool:
    return not isinstance(expr, Call | Tuple | TupleGetItem | If | Let | Function)


def _operands(expr: Any) -> list[Any]:
    if isinstance(expr, If):
        return [expr.cond]
    return list(expr.parts) if isinstance(expr, Call | Tuple | TupleGetItem) else []
