"""From the syntax tree of Relay's text to expressions and modules."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from lark import Token, Tree

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.prototype import constant
from relay_passes.ir.names import Origin, span_of
from tvm_ascend.relay import ty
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
    post_order,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.text import calls, literals
from tvm_ascend.relay.text.metadata import MetaReader
from tvm_ascend.relay.text.syntax import ParseError, Source, syntax_tree
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.runtime.signature import check_rank

_SIGNS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "<": "less",
    ">": "greater",
    "<=": "less_equal",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}
# A function's attributes that say where and by what it is run, which a build chooses again.
_PLACING = {
    "virtual_device",
    "param_virtual_devices",
    "result_virtual_device",
    "executor",
    "runtime",
}
_Node = Any  # a Tree or a Token


class Reader:
    """Reads one text. It recurses only for brackets, which the syntax limits."""

    def __init__(self, source: Source, meta_table: Mapping[str, Sequence[Any]]) -> None:
        self._source = source
        self._top: list[_Node] = syntax_tree(source).children
        self._meta = MetaReader(source.metadata, meta_table)
        self._names: dict[str, Any] = {}
        self._shadowed: list[tuple[str, Any]] = []
        self._globals: dict[str, GlobalVar] = {}
        self._places: dict[Any, _Node] = {}  # of each call, item and If

    def expression(self) -> Any:
        if not self._top or self._top[0].data != "body":
            self._fail(self._top, "An expression is needed. relay.parse reads a module.")
        return self._expr(self._top[0])

    def module(self, mod: tvm.IRModule) -> tvm.IRModule:
        """`mod` with the text's functions. An expression becomes `main`."""
        definitions: dict[str, tuple[Function, _Node]] = {}
        for tree in self._top:
            if tree.data == "body":
                name, function = "main", self._expr(tree)
                if not isinstance(function, Function):
                    function = Function(free_vars(function), function)
            else:
                name, function = _unquoted(tree.children[0][1:]), self._expr(tree.children[1])
            if name in definitions or name in mod:
                self._fail(tree, f"@{name} is defined twice.")
            definitions[name] = function, tree

        def callees(name: str | None) -> list[str]:
            if name is None:
                return list(definitions)
            parts = post_order(definitions[name][0])
            used = (str(part.name_hint) for part in parts if isinstance(part, GlobalVar))
            return [each for each in used if each in definitions]

        *order, _ = post_order(None, callees)
        for name in order:
            function, tree = definitions[name]
            if not set(callees(name)) <= {each.name_hint for each in mod.get_global_vars()}:
                self._fail(tree, f"@{name} is recursive, which is not supported. Unroll the loop.")
            mod[name] = self._typed(function, mod, tree)
        return mod

    def _typed(self, function: Function, mod: tvm.IRModule, tree: _Node) -> Any:
        """In Relay a `?` agrees with any size, so the result's type is checked here."""
        trail: list[Any] = []
        with self._reading(tree):
            bare = Function(function.params, function.result, attrs=function.attrs)
            try:
                typed = as_expr(lower_function(bare, mod, trail))
            except AscendError:
                places = (self._places[expr] for expr in reversed(trail) if expr in self._places)
                with self._reading(next(places, tree)):
                    raise
        if function.ret_type is not None and not _agree(function.ret_type, typed.ret_type):
            self._fail(tree, f"The function gives {typed.ret_type}, not {function.ret_type}.")
        return typed

    def _fail(self, node: _Node, cause: str) -> Any:
        self._source.fail(_position(node), cause)

    @contextlib.contextmanager
    def _reading(self, node: _Node) -> Iterator[None]:
        """What TVM or an operator's signature refuses here is a fault of the text."""
        try:
            yield
        except (ParseError, InternalError):
            raise
        except AscendError as error:
            self._fail(node, str(error))
        except (
            TypeError,
            ValueError,
            LookupError,
            AttributeError,
            RuntimeError,
            ArithmeticError,
        ) as error:
            gist = next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
            self._fail(node, f"A value here is of the wrong kind or size: {gist}")

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        """As in TVM, a numbered value outlives its scope: a later branch may read it."""
        known = len(self._shadowed)
        yield
        while len(self._shadowed) > known:
            name, earlier = self._shadowed.pop()
            if earlier is not None:
                self._names[name] = earlier
            elif not name[1:].isdigit():
                del self._names[name]

    def _bind(self, name: str, value: Any) -> None:
        self._shadowed.append((str(name), self._names.get(name)))
        self._names[str(name)] = value

    def _expr(self, node: _Node) -> Any:
        if isinstance(node, Tree):
            return getattr(self, f"_{node.data}")(*node.children)
        if node.type == "LOCAL":
            return self._local(node)
        with self._reading(node):
            match node.type:
                case "GLOBAL":
                    name = _unquoted(node[1:])
                    return self._globals.setdefault(name, GlobalVar(name))
                case "NAME":
                    return calls.operator_named(str(node))
                case "META":
                    return as_expr(self._value(node))
                case "BOOL":
                    return _constant(np.array(node == "True"))
            return _constant(literals.scalar(node))

    def _local(self, token: Token) -> Any:
        """`%x.1` is a variable of that name, or else an item of `%x`."""
        stem, indices = str(token), list[int]()
        while stem not in self._names and (split := re.fullmatch(r"(.+)\.(\d{1,9})", stem)):
            stem, indices = stem[: -len(split[2]) - 1], [int(split[2]), *indices]
        if stem not in self._names:
            self._fail(token, f"{stem[:80]} is not defined here.")
        whole, _, index = stem.rpartition(".")
        if index.isdigit() and isinstance(
            getattr(self._names.get(whole), "ty", 0), tvm.ir.TupleType
        ):
            self._fail(token, f"{stem} is both a variable and an item of {whole}. Rename one.")
        if not indices:
            return self._names[stem]
        with self._reading(token):
            return functools.reduce(TupleGetItem, indices, self._names[stem])

    def _body(self, *statements: _Node) -> Any:
        lets: list[tuple[Var, Any]] = []
        with self._scope():
            for statement in statements[:-1]:
                match getattr(statement, "data", None):
                    case "alias":
                        self._bind(statement.children[0], self._expr(statement.children[1]))
                    case "free_var":
                        self._declare(statement.children[0])
                    case "let":
                        lets.append(self._let(*statement.children))
                    case _:
                        lets.append((Var("_"), self._expr(statement)))
            result = self._expr(statements[-1])
        for var, value in reversed(lets):
            result = Let(var, value, result)
        return result

    def _let(self, binder: _Node, value: _Node) -> tuple[Var, Any]:
        if getattr(value, "data", None) == "function":  # which may call itself
            return self._declare(binder), self._expr(value)
        expr = self._expr(value)
        return self._declare(binder), expr

    def _declare(self, binder: _Node) -> Var:
        token, mapping, annotation = binder.children
        attrs = self._attributes(mapping.children if mapping else ())
        name = attrs["name_hint"]() if "name_hint" in attrs else token[1:]
        with self._reading(token):
            self._bind(token, var := Var(name, annotation and self._type(annotation)))
        return var

    def _chain(self, first: _Node, *rest: _Node) -> Any:
        result = self._expr(first)
        for sign, operand in zip(rest[::2], rest[1::2], strict=True):
            result = calls.operator_call(_SIGNS[sign], [result, self._expr(operand)], {})
            self._places[result] = sign
        return result

    _ordering = _sum = _product = _equality = _chain

    def _negation(self, *children: _Node) -> Any:
        *signs, operand = children
        if getattr(operand, "type", None) == "NUMBER":
            with self._reading(operand):
                return _constant(literals.scalar(operand, len(signs) % 2 == 1))
        result = self._expr(operand)
        for sign in signs:
            self._places[result := calls.operator_call("negative", [result], {})] = sign
        return result

    def _postfix(self, head: _Node, *suffixes: _Node) -> Any:
        is_named = getattr(head, "type", None) == "NAME" and isinstance(suffixes[0], Tree)
        result = str(head) if is_named else self._expr(head)
        for suffix in suffixes:
            if isinstance(suffix, Tree):
                result = self._call(result, head, *suffix.children)
            else:
                with self._reading(suffix):
                    self._places[result := TupleGetItem(result, int(suffix[1:]))] = suffix
        return result

    def _call(self, callee: Any, head: _Node, *children: _Node) -> Any:
        operands, attrs = self._split(children[1:-1])
        args = [self._expr(operand) for operand in operands]
        with self._reading(head):
            if isinstance(callee, str | tvm.ir.Op):
                call = calls.operator_call(str(getattr(callee, "name", callee)), args, attrs)
            else:
                call = Call(callee, args, _read(attrs, without={calls.TYPE_KEY}))
        if isinstance(call, Call) and call not in self._places:
            if name := self._source.node_names.get(children[-1].start_pos):
                call = Call(call.op, call.args, call.attrs, None, span_of(Origin((name,))))
            self._places[call] = head
        return call

    def _group(self, *children: _Node) -> Any:
        return self._expr(children[len(children) // 2])

    def _tuple(self, *children: _Node) -> Tuple:
        return Tuple([self._expr(field) for field in children[1:-1]])

    def _conditional(self, keyword: Token, *children: _Node) -> If:
        _, cond, _, first, second = children
        parts = self._expr(cond), self._expr(first), self._expr(second)
        with self._reading(keyword):
            self._places[result := If(*parts)] = keyword
        return result

    def _function(self, opening: Token, *children: _Node) -> Function:
        *inside, _, annotation, body = children
        binders, attrs = self._split(inside)
        with self._scope():
            params = [self._declare(binder) for binder in binders]
            if len(names := {binder.children[0] for binder in binders}) < len(params):
                self._fail(opening, f"The {len(params)} parameters have only {len(names)} names.")
            result = self._expr(body)
        with self._reading(opening):
            ret_type = annotation and self._type(annotation)
            return Function(params, result, ret_type, None, _read(attrs, without=_PLACING))

    def _split(self, nodes: Sequence[_Node]) -> tuple[list[_Node], dict[str, Callable[[], Any]]]:
        """The operands or parameters, and the attributes."""
        plain = [node for node in nodes if getattr(node, "data", None) != "attribute"]
        named = [node for node in nodes if getattr(node, "data", None) == "attribute"]
        return plain, self._attributes(named)

    def _attributes(self, nodes: Sequence[_Node]) -> dict[str, Callable[[], Any]]:
        attrs: dict[str, Callable[[], Any]] = {}
        for node in nodes:
            key, value = node.children
            if _unquoted(key) in attrs:
                self._fail(key, f"{key} is given twice.")
            attrs[_unquoted(key)] = functools.partial(self._value, value)
        return attrs

    def _value(self, node: _Node) -> Any:
        kind = node.data if isinstance(node, Tree) else node.type
        with self._reading(node):
            match kind:
                case "NUMBER":
                    return literals.number(node)[0]
                case "negative":
                    return literals.number(node.children[1], True)[0]
                case "values":
                    return [self._value(child) for child in node.children]
                case "mapping":
                    return _read(self._attributes(node.children))
                case "BOOL":
                    return node == "True"
                case "STRING":
                    return _unquoted(node)
                case "ANY":
                    return ty.Any()
                case "META":
                    _, name, index, _ = re.split(r"[\[\]\s]+", node)
                    return self._meta.value(name, int(index))
        if node in ("None", "nullptr"):
            return None
        return self._fail(node, f"{node[:80]} is not a value here. Text goes in double quotes.")

    def _type(self, node: _Node) -> Any:
        if isinstance(node, Token):
            return ty.IncompleteType() if node == "_" else self._tensor((), node)
        inside = node.children
        if node.data == "tuple_type":
            return ty.TupleType([self._type(child) for child in inside[1:-1]])
        if node.data == "function_type":
            return ty.FuncType(
                [self._type(child) for child in inside[1:-2]], self._type(inside[-1])
            )
        if inside[0] != "Tensor":
            self._fail(node, f"Algebraic data types such as {inside[0]} are not supported.")
        return self._tensor([self._value(size) for size in inside[2:-2]], inside[-1])

    def _tensor(self, sizes: Sequence[Any], dtype: Token) -> ty.TensorType:
        if not re.fullmatch(literals.DTYPE, dtype):
            self._fail(
                dtype,
                f"{dtype[:80]} is not a dtype. Algebraic data types and type parameters are not "
                "supported.",
            )
        with self._reading(dtype):
            check_rank("The type", len(sizes))
            return ty.TensorType(sizes, str(dtype))


def _position(node: _Node) -> int:
    pending = [node]
    while pending:
        if isinstance(node := pending.pop(), Token):
            return node.start_pos or 0
        pending += reversed(getattr(node, "children", node) or ())
    return 0


def _constant(array: np.ndarray) -> Constant:
    return Constant(constant(array).value)


def _read(attrs: Mapping[str, Callable[[], Any]], without: Any = ()) -> dict[str, Any]:
    return {key: read() for key, read in attrs.items() if key not in without}


def _unquoted(word: str) -> str:
    """TVM printed strings without escapes, so a backslash that begins none stays."""
    if word[0] == '"':
        with contextlib.suppress(ValueError):
            return str(json.loads(word))
    return str(word[1:-1] if word[0] in "\"'" else word)


def _agree(declared: Any, found: Any) -> bool:
    if isinstance(declared, ty.TupleType):
        fields = getattr(found, "fields", None)
        is_alike = fields is not None and len(fields) == len(declared.fields)
        return is_alike and all(map(_agree, declared.fields, fields or ()))
    if not isinstance(declared, ty.TensorType) or not isinstance(found, ty.TensorType):
        return isinstance(declared, ty.IncompleteType)
    sizes = zip(map(ty.dimension, declared.shape), map(ty.dimension, found.shape), strict=False)
    return (declared.dtype, len(declared.shape)) == (found.dtype, len(found.shape)) and all(
        a == b for a, b in sizes if isinstance(a, int) and isinstance(b, int)
    )
