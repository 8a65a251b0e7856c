"""Prints Relay's text. With its metadata, the text reads back as the same program."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError, InternalError
from relay_passes.ir.names import origin_of
from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN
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
    free_vars,
    parts_of,
    post_order,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.scopes import read_from_outside
from tvm_ascend.relay.table import OPERATORS
from tvm_ascend.relay.text import calls, literals
from tvm_ascend.relay.text.metadata import MetaWriter
from tvm_ascend.relay.text.ordering import in_order
from tvm_ascend.relay.ty import FuncType, TensorType, TupleType, is_any, relay_type
from tvm_ascend.relay.views import node_of

_KEYWORDS = {"def", "else", "fn", "free_var", "if", "let", "True", "False"}
_MAX_STEM = literals.MAX_NAME // 2


def astext(value: Any, show_meta_data: bool = True, annotate: Any = None) -> str:
    """The metadata holds the constants' values, and the names that the text had to change."""
    printer = _Printer(annotate, show_meta_data)
    text = _text(value, printer)
    metadata = printer.meta.section() if show_meta_data else ""
    return f'#[version = "{literals.VERSION}"]\n{text}{metadata}'


def pretty_print(value: Any, annotate: Callable[[Any], str] | None = None) -> str:
    return _text(value, _Printer(annotate, False))


def _text(value: Any, printer: "_Printer") -> str:
    try:
        if isinstance(value, tvm.IRModule):
            return "\n".join(
                f"{printer.definition(str(name.name_hint), as_expr(function), value)}\n"
                for name, function in value.functions_items()
                if isinstance(function, relax.Function)
            )
        return printer.expression(as_expr(value))
    except (InternalError, TooDeep):
        raise
    except AscendError:  # an imported model with sizes that depend on its data
        printer.meta = MetaWriter()
        return str(node_of(value).script())


def _indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for text in lines for line in text.split("\n"))


def _quoted(text: str) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _global(name: str) -> str:
    return f"@{name if re.fullmatch(literals.GLOBAL, name) else _quoted(name)}"


def _key(name: str) -> str:
    is_plain = re.fullmatch(literals.NAME, name) and not re.match(literals.NUMBER, name)
    return name if is_plain and name not in _KEYWORDS else _quoted(name)


class _Printer:
    def __init__(self, annotate: Callable[[Any], str] | None, is_exact: bool) -> None:
        self.meta = MetaWriter()
        self._annotate, self._is_exact = annotate, is_exact
        self._names: dict[Any, str] = {}  # as in TVM, they outlive their scopes
        self._taken: dict[str, int] = {}  # with the last number that was put behind each
        self._outside: dict[If, list[Any]] = {}
        self._uses: Counter[Any] = Counter()
        self._tuples: set[str] = set()  # the names of the variables that may have items
        self._inputs: set[Var] = set()
        self._shared: set[int] = set()  # the free sizes that a `?` would tell apart
        self._level = self._temporaries = 0

    def definition(self, name: str, function: Function, mod: tvm.IRModule) -> str:
        function = in_order(function, mod) if self._is_exact else function
        self._survey(function, function.params)
        return self._function(function, f"def {_global(name)}")

    def expression(self, expr: Any) -> str:
        free = free_vars(expr)
        self._survey(expr, [*free, *(expr.params if isinstance(expr, Function) else ())])
        lines = [f"free_var {self._declaration(var)};" for var in free]
        return "\n".join([*lines, *self._body(expr)])

    def _survey(self, root: Any, inputs: Sequence[Var]) -> None:
        for expr in post_order(root):
            self._uses.update(parts_of(expr))
            if isinstance(expr, Var) and not isinstance(expr.ty, relax.TensorType):
                self._tuples.add(expr.name_hint)
        self._inputs = set(inputs)
        sizes = [size for var in inputs for size in _sizes(var.type_annotation) if is_any(size)]
        counts = Counter(size.__chandle__() for size in sizes)
        self._shared = {size for size, count in counts.items() if count > 1 and self._is_exact}

    def _declaration(self, var: Var) -> str:
        """An inner variable may keep the number that tells it from another of its name."""
        text = self._atom(var)
        name = text[1:] if var in self._inputs else text[1 : len(var.name_hint) + 1]
        if self._is_exact and name != var.name_hint:
            text += f" {{name_hint={_quoted(var.name_hint)}}}"
        return text if var.type_annotation is None else f"{text}: {self._type(var.type_annotation)}"

    def _type(self, ty: Any) -> str:
        if isinstance(ty, TensorType) and ty.shape:
            return f"Tensor[({', '.join(map(self._value, ty.shape))}), {ty.dtype}]"
        if isinstance(ty, TupleType):
            return f"({', '.join(map(self._type, ty.fields))}{',' * (len(ty.fields) == 1)})"
        if isinstance(ty, FuncType):
            return f"fn ({', '.join(map(self._type, ty.arg_types))}) -> {self._type(ty.ret_type)}"
        return str(ty.dtype) if isinstance(ty, TensorType) else "_"

    def _value(self, value: Any) -> str:
        if isinstance(value, tirx.IntImm | tirx.FloatImm):
            value = value.value
        if isinstance(value, str | tvm.ir.PrimType):
            return _quoted(str(value))
        if value is None or isinstance(value, int | float):
            return literals.show_number(value)
        if isinstance(value, Mapping | tvm.ir.DictAttrs):
            return f"{{{', '.join(self._attributes(value))}}}"
        if isinstance(value, Sequence):
            return f"[{', '.join(map(self._value, value))}]"
        if tvm.ir.is_prim_expr(value) and is_any(value) and value.__chandle__() not in self._shared:
            return "?"
        return self.meta.reference(value)

    def _attributes(self, attrs: Any, defaults: Mapping[str, Any] | None = None) -> list[str]:
        """Those that differ from their defaults."""
        usual = {name: self._value(value) for name, value in (defaults or {}).items()}
        shown = {str(name): self._value(value) for name, value in attrs.items()}
        return [f"{_key(name)}={text}" for name, text in shown.items() if text != usual.get(name)]

    def _function(self, function: Function, head: str = "fn ") -> str:
        params = list(map(self._declaration, function.params))
        attrs = {
            key: function.attrs[key]
            for key in sorted(map(str, function.attrs.keys()))
            if self._is_exact or not (key == DIALECT or key.startswith("ascend."))  # our own notes
        }
        inside = ", ".join([*params, *self._attributes(attrs, {DIALECT: WRITTEN})])
        result = "" if function.ret_type is None else f" -> {self._type(function.ret_type)}"
        return f"{head}({inside}){result} {{\n{_indented(self._body(function.result))}\n}}"

    def _body(self, root: Any) -> list[str]:
        outer, self._outside = self._outside, read_from_outside(root)
        lines = self._scope(root)
        self._outside = outer
        return lines

    def _scope(self, root: Any, is_own: bool = False) -> list[str]:
        """A let that is read elsewhere too gets a name, and a scope that `is_own`."""
        check_nesting(self._level - 1, "scopes")
        self._level += 1
        lines: list[str] = []
        is_open = is_own
        while isinstance(root, Let) and (is_open or self._uses[root] <= 1):
            value = self._shared_statement(root.value, lines)
            lines.append(f"let {self._declaration(root.var)} = {value};")
            root, is_open = root.body, False
        lines.append(self._shared_statement(root, lines))
        self._level -= 1
        return lines

    def _shared_statement(self, expr: Any, lines: list[str]) -> str:
        text = self._statement(expr, lines)
        is_final = self._uses[expr] <= 1 or self._has_name(expr)
        return text if is_final else self._named(expr, text, lines)

    def _has_name(self, expr: Any) -> bool:
        return expr in self._names or _is_atom(expr)

    def _named(self, expr: Any, text: str, lines: list[str]) -> str:
        name = self._names[expr] = f"%{self._temporaries}"
        self._temporaries += 1
        lines.append(f"{name} = {text};")
        return name

    def _statement(self, root: Any, lines: list[str]) -> str:
        """The text of `root`, after adding a line for each of its parts that needs a name."""
        pending = [(root, self._needed(root))]
        while True:
            expr, needed = pending[-1]
            waiting = next((part for part in needed if not self._has_name(part)), None)
            if waiting is not None:
                pending.append((waiting, self._needed(waiting)))
            elif len(pending) == 1:
                return self._text(root)
            else:
                self._named(pending.pop()[0], self._text(expr), lines)

    def _needed(self, expr: Any) -> Iterator[Any]:
        if isinstance(expr, If):
            return iter([expr.cond, *self._outside.get(expr, ())])
        if isinstance(expr, Call):
            return iter([*expr.args, expr.op])
        return iter(expr.parts if isinstance(expr, Tuple | TupleGetItem) else ())

    def _text(self, expr: Any) -> str:
        if self._has_name(expr):
            return self._atom(expr)
        if isinstance(expr, Call):
            operator = OPERATORS.get(expr.op.name) if isinstance(expr.op, tvm.ir.Op) else None
            defaults = calls.defaults(operator) if operator else None
            attrs = self._attributes(calls.attributes_of(expr), defaults)
            text = f"{self._atom(expr.op)}({', '.join([*map(self._atom, expr.args), *attrs])})"
        elif isinstance(expr, Tuple):
            text = f"({', '.join(map(self._atom, expr.fields))}{',' * (len(expr.fields) == 1)})"
        elif isinstance(expr, TupleGetItem):
            whole = self._atom(expr.tuple_value)
            text = f"{whole if whole[0] == '%' else f'({whole})'}.{expr.index}"
        elif isinstance(expr, If):
            first, second = (_indented(self._scope(branch)) for branch in expr.parts[1:])
            text = f"if ({self._atom(expr.cond)}) {{\n{first}\n}} else {{\n{second}\n}}"
        elif isinstance(expr, Function):
            return self._function(expr)
        else:
            text = f"(\n{_indented(self._scope(expr, is_own=True))}\n)"
        return text + self._comment(expr)

    def _comment(self, expr: Any) -> str:
        if self._annotate is not None:
            return self._annotate(expr)
        notes = [] if expr.known_type is None else [f"ty={relay_type(expr.known_type)}"]
        if (source := getattr(expr.span, "source_name", None)) is not None:
            origin = origin_of(expr)
            is_ours = origin.nodes or origin.tensors
            if name := next(iter(origin.nodes), "") if is_ours else source.name:
                notes.append(f"span={name}:{expr.span.line}:{expr.span.column}")
        text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|[\r\n]", " ", " ".join(notes))
        return f" /* {text} */" if notes else ""

    def _atom(self, expr: Any) -> str:
        if expr not in self._names:
            self._names[expr] = self._new_name(expr)
        return self._names[expr]

    def _new_name(self, expr: Any) -> str:
        if isinstance(expr, Var):
            return self._variable(expr.name_hint)
        if isinstance(expr, Constant):
            literal = None if expr.data.shape else literals.show_scalar(expr.data.numpy())
            return (literal or self.meta.reference(expr)) + self._comment(expr)
        if isinstance(expr, GlobalVar):
            return _global(str(expr.name_hint))
        if isinstance(expr, tvm.ir.Op):
            return str(expr.name)
        if call := calls.leaf_as_call(expr):
            return f"{call[0]}({', '.join(self._attributes(call[1]))})"
        return self.meta.reference(expr)

    def _variable(self, hint: str) -> str:
        stem = (hint if hint[:1].isalpha() or hint[:1] == "_" else f"v{hint}")[:_MAX_STEM]
        whole = re.sub(r"(\.\d+)+$", "", stem)
        is_like_item = whole != stem and any(name.startswith(whole) for name in self._tuples)
        if is_like_item or not re.fullmatch(literals.VARIABLE, stem) or "-" in stem:
            stem = re.sub(r"\W", "_", stem)
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}{self._taken[stem]}"
        self._taken[name] = 0
        return f"%{name}"


def _is_atom(expr: Any) -> bool:
    return not isinstance(expr, Call | Tuple | TupleGetItem | If | Let | Function)


def _sizes(ty: Any) -> Sequence[Any]:
    if isinstance(ty, TupleType):
        return [size for field in ty.fields for size in _sizes(field)]
    return ty.shape if isinstance(ty, TensorType) else ()
