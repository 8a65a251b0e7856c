"""Relay's pattern language, on the matcher of `relay_passes`."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tvm_ffi

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Trait, facts_of
from relay_passes.rewrite.patterns import Pattern
from tvm_ascend.relay import table
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    If,
    Let,
    Tuple,
    TupleGetItem,
    Var,
    as_expr,
    parts_of,
    post_order,
    rebuilt,
    substituted,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.ty import TensorType

__all__ = [
    "DFPattern",
    "DFPatternCallback",
    "has_attr",
    "has_dtype",
    "has_shape",
    "has_type",
    "is_constant",
    "is_expr",
    "is_if",
    "is_let",
    "is_op",
    "is_tuple",
    "is_tuple_get_item",
    "is_var",
    "match",
    "partition",
    "rewrite",
    "wildcard",
]
__getattr__ = explaining("relay.dataflow_pattern", globals())

_ROUNDS = 100


class _Node:
    """An expression as the matcher sees it."""

    def __init__(self, expr: Any, nodes: dict[Any, "_Node"]) -> None:
        self.expr, self._nodes = expr, nodes
        self.op = str(getattr(expr.op, "name", "")) if isinstance(expr, Call) else ""

    def has(self, traits: Trait) -> bool:
        return bool(facts_of(f"relax.{self.op}").traits & traits)  # as Relax's namesake

    @functools.cached_property
    def args(self) -> list["_Node"]:
        return [self._nodes.setdefault(e, _Node(e, self._nodes)) for e in _operands(self.expr)]


def _operands(expr: Any) -> Sequence[Any]:
    return expr.args if isinstance(expr, Call) else parts_of(expr)


def _arithmetic(name: str) -> Callable[["DFPattern", "DFPattern"], "DFPattern"]:
    return lambda first, second: is_op(name)(first, second)


class DFPattern:
    def __init__(
        self,
        where: Callable[[Any], Any] = lambda expr: True,
        parts: Sequence["DFPattern"] | None = None,
        choices: Sequence["DFPattern"] = (),
    ) -> None:
        def accepts(node: Any) -> bool:
            return bool(where(node.expr)) and (parts is None or len(parts) == len(node.args))

        self._inner = [*(parts or ()), *choices]
        self._is_input = parts is None and not choices
        args = None if parts is None else [part._pattern for part in parts]
        self._pattern: Pattern = Pattern(None, args, [each._pattern for each in choices], accepts)

    def __call__(self, *args: Any) -> "DFPattern":
        """A call of what this matches. `None` in place of the arguments allows any."""
        parts = None if len(args) == 1 and args[0] is None else args
        pattern = DFPattern(lambda expr: isinstance(expr, Call) and self.match(expr.op), parts)
        pattern._is_input = False
        return pattern

    def __or__(self, other: "DFPattern") -> "DFPattern":
        return DFPattern(choices=(self, other))

    __add__, __sub__ = _arithmetic("add"), _arithmetic("subtract")
    __mul__, __truediv__ = _arithmetic("multiply"), _arithmetic("divide")

    def optional(self, option_constructor: Callable[["DFPattern"], "DFPattern"]) -> "DFPattern":
        return option_constructor(self) | self

    def has_attr(self, attrs: Mapping[str, Any]) -> "DFPattern":
        def has_them(expr: Any) -> bool:
            found = getattr(expr, "attrs", None)
            found = table.plain_attrs(found) if isinstance(found, Mapping) else {}
            wanted = table.plain_attrs(attrs)
            return all(name in found and found[name] == value for name, value in wanted.items())

        return DFPattern(has_them, choices=[self])

    def has_type(self, ttype: Any) -> "DFPattern":
        return DFPattern(lambda expr: expr.checked_type == ttype, choices=[self])

    def has_dtype(self, dtype: str) -> "DFPattern":
        return self._of_tensor(lambda ty: ty.dtype == dtype)

    def has_shape(self, shape: Sequence[Any]) -> "DFPattern":
        return self._of_tensor(lambda ty: ty == TensorType(shape, ty.dtype))

    def _of_tensor(self, fits: Callable[[TensorType], bool]) -> "DFPattern":
        def where(expr: Any) -> bool:
            return isinstance(ty := getattr(expr, "checked_type", None), TensorType) and fits(ty)

        return DFPattern(where, choices=[self])

    def match(self, expr: Any) -> bool:
        return self._bindings(as_expr(expr)) is not None

    def partition(
        self, expr: Any, attrs: Any = None, check: Callable[[Any], bool] = lambda expr: True
    ) -> Any:
        return partition(self, expr, attrs, check)

    def _bindings(self, expr: Any) -> dict["DFPattern", Any] | None:
        root: Any = _Node(expr, {})
        found: Any = next(self._pattern.matches(root, {}), None)
        if found is None:
            return None
        return {p: found[p._pattern].expr for p in self._family() if p._pattern in found}

    def _family(self) -> list["DFPattern"]:
        return [*(each for inner in self._inner for each in inner._family()), self]


def wildcard() -> DFPattern:
    return DFPattern()


def is_var(name: str = "") -> DFPattern:
    return DFPattern(lambda expr: isinstance(expr, Var) and name in ("", expr.name_hint))


def is_constant() -> DFPattern:
    return DFPattern(lambda expr: isinstance(expr, Constant))


def is_expr(expr: Any) -> DFPattern:
    return DFPattern(lambda other: _same(expr, other))


def is_op(op_name: str) -> DFPattern:
    return DFPattern(table.get(op_name).same_as)


def is_tuple(fields: Sequence[DFPattern] | None) -> DFPattern:
    return DFPattern(lambda expr: isinstance(expr, Tuple), fields)


def is_tuple_get_item(tuple_value: DFPattern, index: int | None = None) -> DFPattern:
    return DFPattern(
        lambda expr: isinstance(expr, TupleGetItem) and index in (None, expr.index), [tuple_value]
    )


def is_if(cond: DFPattern, true_branch: DFPattern, false_branch: DFPattern) -> DFPattern:
    return DFPattern(lambda expr: isinstance(expr, If), [cond, true_branch, false_branch])


def is_let(var: DFPattern, value: DFPattern, body: DFPattern) -> DFPattern:
    return DFPattern(lambda expr: isinstance(expr, Let), [value, var, body])


def has_type(ttype: Any, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_type(ttype)


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_dtype(dtype)


def has_shape(shape: Sequence[Any], pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_shape(shape)


def has_attr(attrs: Mapping[str, Any], pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_attr(attrs)


def match(pattern: DFPattern, expr: Any) -> bool:
    return pattern.match(expr)


class DFPatternCallback:
    """Set `pattern`, and let `callback` give what replaces a match. Types are always there."""

    pattern: DFPattern

    def __init__(self, require_type: bool = False, rewrite_once: bool = False) -> None:
        self.require_type, self.rewrite_once = require_type, rewrite_once

    def callback(self, pre: Any, post: Any, node_map: Mapping[DFPattern, list[Any]]) -> Any:
        raise NotImplementedError

    def rewrite(self, expr: Any) -> Any:
        return rewrite(self, expr)


def rewrite(
    callbacks: DFPatternCallback | Iterable[DFPatternCallback], expr: Any, mod: Any = None
) -> Any:
    """Apply the callbacks until nothing changes."""
    active = [callbacks] if isinstance(callbacks, DFPatternCallback) else list(callbacks)
    expr = as_expr(expr)
    for _ in range(_ROUNDS):
        start = expr
        for each in list(active):
            before, expr = expr, _replace(each.pattern, expr, each.callback)
            if getattr(each, "rewrite_once", False) and not _same(before, expr):
                active.remove(each)
        if _same(start, expr):
            return expr
    raise AscendError(f"The rewrites still change the program after {_ROUNDS} rounds.")


def partition(
    pattern: DFPattern,
    expr: Any,
    attrs: Mapping[str, Any] | None = None,
    check: Callable[[Any], bool] = lambda expr: True,
) -> Any:
    """Make a function of each match, and call it. A module inlines such functions again."""

    def outline(pre: Any, post: Any, node_map: Mapping[DFPattern, list[Any]]) -> Any:
        if not check(pre):
            return post
        inner = {found for p, (found,) in node_map.items() if not p._is_input} | {post}
        inner -= {found for p, (found,) in node_map.items() if p._is_input}
        calls = [each for each in post_order(post) if each in inner]
        inputs = list(dict.fromkeys(a for e in calls for a in _operands(e) if a not in inner))
        params = [Var(f"FunctionVar_0_{index}") for index in range(len(inputs))]
        origin = "".join(f"{_label(each)}_" for each in calls)
        body = substituted(post, dict(zip(inputs, params, strict=True)))
        named = {"PartitionedFromPattern": origin, **(attrs or {})}
        return Call(Function(params, body, attrs=named), inputs)

    return _replace(pattern, as_expr(expr), outline)


def _label(expr: Any) -> str:
    if isinstance(expr, Call):
        return str(getattr(expr.op, "name", "FunctionCall"))
    return type(expr).__name__ + str(getattr(expr, "index", ""))


def _replace(pattern: DFPattern, root: Any, callback: Callable[..., Any]) -> Any:
    """Matches are taken from the result backwards. None shares a call with anything else."""
    order = list(post_order(root))
    readers: dict[Any, set[Any]] = {expr: set() for expr in order}
    for expr in order:
        for part in parts_of(expr):
            readers[part].add(expr)
    matches = {}
    taken: set[Any] = set()
    for expr in reversed(order):
        if isinstance(expr, Function) and "PartitionedFromPattern" in expr.attrs:
            taken.update(post_order(expr))
        if expr in taken or (found := pattern._bindings(expr)) is None:
            continue
        inner = {e for p, e in found.items() if not p._is_input}
        inner = inner - {e for p, e in found.items() if p._is_input} | {expr}
        if not inner & taken and all(readers[e] <= inner for e in inner - {expr}):
            matches[expr] = found
            taken |= inner
    new: dict[Any, Any] = {}
    for expr in order:
        new[expr] = rebuilt(expr, [new[part] for part in parts_of(expr)])
        if expr in matches:
            node_map = {p: [new[e]] for p, e in matches[expr].items()}
            new[expr] = as_expr(callback(expr, new[expr], node_map))
    return new[root]


def _same(first: Any, second: Any) -> bool:
    """TVM's own comparison takes exponential time on expressions that share parts."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pending.pop()
        if a.same_as(b) or (key := (a.__chandle__(), b.__chandle__())) in seen:
            continue
        seen.add(key)
        if type(a) is not type(b) or len(parts_of(a)) != len(parts_of(b)):
            return False
        details = [
            [getattr(e.node, n, None) for n in ("attrs", "index")] for e in (a, b) if parts_of(e)
        ]
        if not tvm_ffi.structural_equal(*(details or (a, b))):
            return False
        pending += zip(parts_of(a), parts_of(b), strict=True)
    return True
