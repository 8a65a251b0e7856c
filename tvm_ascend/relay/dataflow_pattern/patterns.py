"""The patterns, and the functions that make them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi

from op_strategies.base.errors import AscendError
from tvm_ascend.relay import table
from tvm_ascend.relay.dataflow_pattern.comparison import is_same
from tvm_ascend.relay.dataflow_pattern.groups import outline_groups
from tvm_ascend.relay.dataflow_pattern.inference import type_of
from tvm_ascend.relay.dataflow_pattern.matcher import Bindings, Goal, Matcher, Pattern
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
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.kinds import KIND, kind_of
from tvm_ascend.relay.ty import TensorType, relay_type

__all__ = [
    "AltPattern",
    "AttrPattern",
    "CallPattern",
    "ConstantPattern",
    "DFPattern",
    "DataTypePattern",
    "DominatorPattern",
    "ExprPattern",
    "FunctionPattern",
    "IfPattern",
    "LetPattern",
    "ShapePattern",
    "TupleGetItemPattern",
    "TuplePattern",
    "TypePattern",
    "VarPattern",
    "WildcardPattern",
    "dominates",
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
    "wildcard",
]

_Ways = Iterator[Iterable[Goal]]


def _arithmetic(name: str) -> Callable[["DFPattern", "DFPattern"], "CallPattern"]:
    return lambda first, second: is_op(name)(first, second)


class DFPattern(Pattern):
    """A pattern that appears twice must match the same expression both times.

    Made directly, it matches an expression that `where` accepts, whose arguments or fields match
    `parts`, or which one of `choices` matches.
    """

    _where: Callable[[Any], Any] | None = None
    _operands: Sequence["DFPattern"] | None = None
    _choices: Sequence["DFPattern"] = ()

    def __init__(
        self,
        where: Callable[[Any], Any] = lambda expr: True,
        parts: Sequence["DFPattern"] | None = None,
        choices: Sequence["DFPattern"] = (),
    ) -> None:
        self._where, self._operands, self._choices = where, _all_checked(parts), list(choices)

    def __call__(self, *args: Any) -> "CallPattern":
        """A call of what this matches. `None` in place of the arguments allows any."""
        return CallPattern(self, None if len(args) == 1 and args[0] is None else args)

    def __or__(self, other: "DFPattern") -> "AltPattern":
        return AltPattern(self, other)

    __add__, __sub__ = _arithmetic("add"), _arithmetic("subtract")
    __mul__, __truediv__ = _arithmetic("multiply"), _arithmetic("divide")

    def optional(self, option_constructor: Callable[["DFPattern"], "DFPattern"]) -> "AltPattern":
        return self | option_constructor(self)

    def has_attr(self, attrs: Mapping[str, Any]) -> "AttrPattern":
        return AttrPattern(self, attrs)

    def has_type(self, ttype: Any) -> "TypePattern":
        return TypePattern(self, ttype)

    def has_dtype(self, dtype: str) -> "DataTypePattern":
        return DataTypePattern(self, dtype)

    def has_shape(self, shape: Sequence[Any]) -> "ShapePattern":
        return ShapePattern(self, shape)

    def dominates(self, parent: "DFPattern", path: "DFPattern | None" = None) -> "DominatorPattern":
        return DominatorPattern(parent, _or_any(path), self)

    def match(self, expr: Any) -> bool:
        return match(self, expr)

    def partition(
        self, expr: Any, attrs: Any = None, check: Callable[[Any], bool] = lambda expr: True
    ) -> Any:
        return partition(self, expr, attrs, check)

    def same_as(self, other: Any) -> bool:
        return self is other

    def astext(self, show_meta_data: bool = True, annotate: Any = None) -> str:
        return str(self)

    def __repr__(self) -> str:
        return _Printer().whole(self)

    def _parts(self) -> Sequence[Pattern]:
        return [*(self._operands or ()), *self._choices]

    def _ways(self, expr: Any) -> Iterable[Iterable[Goal]]:
        if self._choices:
            return [[(choice, expr)] for choice in self._choices]
        if self._operands is None:
            return super()._ways(expr)
        return _paired(self._operands, expr.args if isinstance(expr, Call) else parts_of(expr))

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return self._where is None or bool(self._where(expr))

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"DFPattern({show(self._parts())})"


class _Printer:
    """Numbers the patterns. One that appears again is shown by its number, and listed below."""

    def __init__(self) -> None:
        self._numbers: dict[DFPattern, int] = {}
        self._texts: dict[DFPattern, str] = {}
        self._repeated: list[DFPattern] = []

    def whole(self, pattern: DFPattern) -> str:
        lines = ["Main pattern:", self._show(pattern), "Auxiliary patterns:"]
        return "\n".join([*lines, *(self._texts[each] for each in self._repeated)])

    def _show(self, part: Any) -> str:
        if not isinstance(part, DFPattern):
            return f"[{', '.join(map(self._show, part or ()))}]"
        if part in self._numbers:
            self._repeated.append(part)
            return f"(invoke pattern id {self._numbers[part]})"
        number = self._numbers[part] = len(self._numbers)
        is_numbered = part._parts() or isinstance(part, TuplePattern)
        self._texts[part] = (f"(id {number}): " if is_numbered else "") + part._text(self._show)
        return self._texts[part]


def checked(pattern: Any, what: str = "A part of a pattern") -> DFPattern:
    if not isinstance(pattern, DFPattern):
        raise AscendError(
            f"{what} must be a pattern, not {type(pattern).__name__}. wildcard() matches anything, "
            "and is_expr(e) the expression e."
        )
    return pattern


def _all_checked(patterns: Iterable[Any] | None) -> list[DFPattern] | None:
    return None if patterns is None else [checked(each) for each in patterns]


def _or_any(pattern: DFPattern | None) -> DFPattern:
    return wildcard() if pattern is None else pattern


def _paired(patterns: Sequence[DFPattern] | None, exprs: Sequence[Any]) -> Iterator[list[Goal]]:
    """The one way to match a list, if there is one. None matches any list."""
    if patterns is None or len(patterns) == len(exprs):
        yield list(zip(patterns or (), exprs, strict=False))


class WildcardPattern(DFPattern):
    pattern: DFPattern | None = None

    def redirect_to(self, pat: DFPattern) -> None:
        """From now on match what `pat` does, which may contain this wildcard."""
        self.pattern, self._may_recur = checked(pat), True

    def _parts(self) -> Sequence[Pattern]:
        return () if self.pattern is None else [self.pattern]

    def _text(self, show: Callable[[Any], str]) -> str:
        return "*"


class ExprPattern(DFPattern):
    def __init__(self, expr: Any) -> None:
        self.expr = as_expr(expr)

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        is_operator = isinstance(self.expr, tvm.ir.Op)
        return bool(self.expr.same_as(expr)) if is_operator else is_same(self.expr, expr)

    def _inputs(self, expr: Any) -> Sequence[Any]:
        return () if isinstance(expr, Constant) else [expr]

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"Op({self.expr.name})" if isinstance(self.expr, tvm.ir.Op) else str(self.expr)


class VarPattern(DFPattern):
    def __init__(self, name_hint: str = "") -> None:
        self.name = name_hint

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return isinstance(expr, Var) and self.name in ("", expr.name_hint)

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"VarPattern({self.name})"


class ConstantPattern(DFPattern):
    """The constant stays inside a partitioned function. One that a wildcard matches is passed."""

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return isinstance(expr, Constant)

    def _inputs(self, expr: Any) -> Sequence[Any]:
        return ()

    def _text(self, show: Callable[[Any], str]) -> str:
        return "ConstantPattern()"


class CallPattern(DFPattern):
    def __init__(self, op: DFPattern, args: Iterable[DFPattern] | None) -> None:
        self.op, self.args = checked(op), _all_checked(args)

    def _parts(self) -> Sequence[Pattern]:
        return [self.op, *(self.args or ())]

    def _ways(self, expr: Any) -> _Ways:
        if not isinstance(expr, Call):
            return
        for goals in _paired(self.args, expr.args):
            yield [(self.op, expr.op), *goals]
            if self.args and (name := _binary_name(self)) in ("add", "multiply", "divide"):
                if name != "divide":
                    yield [(self.op, expr.op), *zip(self.args[::-1], expr.args, strict=True)]
                yield from ([(other, expr)] for other in self._reassociated(name, expr))

    def _reassociated(self, name: str, call: Call) -> Iterator["CallPattern"]:
        """(a * b) / c also matches a * (b / c), and the other way round."""
        other = {"divide": "multiply", "multiply": "divide"}.get(name)
        if _binary_name(call) != other or name not in map(_binary_name, call.args):
            return
        args: Any = self.args
        first, second = args
        if other == "multiply" and _binary_name(first) == other:
            for a, b in (first.args, first.args[::-1]):
                yield first.op(b, self.op(a, second))
        elif other == "divide":
            for quotient, factor in ((first, second), (second, first)):
                if _binary_name(quotient) == other:
                    yield quotient.op(self.op(quotient.args[0], factor), quotient.args[1])

    def _inputs(self, expr: Any) -> Sequence[Any]:
        return expr.args if self.args is None else ()

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"CallPatternNode({show(self.op)}, {show(self.args)})"


def _binary_name(call: Any) -> str:
    """The operator's name, if this is a call with two operands or a pattern of just that."""
    if not isinstance(call, Call | CallPattern) or len(call.args or ()) != 2:
        return ""
    op = call.op.expr if isinstance(call.op, ExprPattern) else call.op
    return str(op.name) if isinstance(op, tvm.ir.Op) else ""


class FunctionPattern(DFPattern):
    def __init__(self, params: Iterable[DFPattern] | None, body: DFPattern) -> None:
        self.params, self.body = _all_checked(params), checked(body)

    def _parts(self) -> Sequence[Pattern]:
        return [*(self.params or ()), self.body]

    def _ways(self, expr: Any) -> _Ways:
        if isinstance(expr, Function):
            for goals in _paired(self.params, expr.params):
                yield [*goals, (self.body, expr.result)]

    def _covered(self, found: Bindings) -> Iterable[Any]:
        return (expr for function in found[self] for expr in post_order(function))

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"FunctionPatternNode({show(self.params)}, {show(self.body)})"


class IfPattern(DFPattern):
    def __init__(self, cond: DFPattern, true_branch: DFPattern, false_branch: DFPattern) -> None:
        self.cond = checked(cond)
        self.true_branch, self.false_branch = checked(true_branch), checked(false_branch)

    def _parts(self) -> Sequence[Pattern]:
        return [self.cond, self.true_branch, self.false_branch]

    def _ways(self, expr: Any) -> _Ways:
        if isinstance(expr, If):
            yield zip(self._parts(), expr.parts, strict=True)

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"IfPattern({', '.join(map(show, self._parts()))})"


class LetPattern(DFPattern):
    def __init__(self, var: DFPattern, value: DFPattern, body: DFPattern) -> None:
        self.var, self.value, self.body = checked(var), checked(value), checked(body)

    def _parts(self) -> Sequence[Pattern]:
        return [self.var, self.value, self.body]

    def _ways(self, expr: Any) -> _Ways:
        if isinstance(expr, Let):
            yield zip(self._parts(), (expr.var, expr.value, expr.body), strict=True)

    def _covered(self, found: Bindings) -> Iterable[Any]:
        return (let.var for let in found[self])

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"LetPatternNode({', '.join(map(show, self._parts()))})"


class TuplePattern(DFPattern):
    def __init__(self, fields: Iterable[DFPattern] | None) -> None:
        self.fields = _all_checked(fields)

    def __getitem__(self, index: int) -> DFPattern:
        return (self.fields or [])[index]

    def __len__(self) -> int:
        return len(self._parts())

    def __bool__(self) -> bool:
        return True

    def _parts(self) -> Sequence[Pattern]:
        return self.fields or ()

    def _ways(self, expr: Any) -> _Ways:
        if isinstance(expr, Tuple):
            yield from _paired(self.fields, expr.fields)

    def _inputs(self, expr: Any) -> Sequence[Any]:
        return expr.fields if self.fields is None else ()

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"TuplePattern({show(self.fields)})"


class TupleGetItemPattern(DFPattern):
    """Without an index, it matches any item."""

    def __init__(self, tuple_value: DFPattern, index: int | None = None) -> None:
        self.tuple, self.index = checked(tuple_value), -1 if index is None else index

    def _parts(self) -> Sequence[Pattern]:
        return [self.tuple]

    def _ways(self, expr: Any) -> _Ways:
        if isinstance(expr, TupleGetItem) and self.index in (-1, expr.index):
            yield [(self.tuple, expr.tuple_value)]

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"TupleGetItemPatternNode({show(self.tuple)}, {self.index})"


class AltPattern(DFPattern):
    def __init__(self, left: DFPattern, right: DFPattern) -> None:
        self.left, self.right = checked(left), checked(right)

    def _parts(self) -> Sequence[Pattern]:
        return [self.left, self.right]

    def _ways(self, expr: Any) -> _Ways:
        return ([(choice, expr)] for choice in self._parts())

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"AltPattern({show(self.left)} | {show(self.right)})"


class DominatorPattern(DFPattern):
    """`child`, whose operands all come from one `parent` through calls that match `path`."""

    def __init__(self, parent: DFPattern, path: DFPattern, child: DFPattern) -> None:
        self.parent, self.path, self.child = checked(parent), checked(path), checked(child)

    def _parts(self) -> Sequence[Pattern]:
        return [self.parent, self.path, self.child]

    def _ways(self, expr: Any) -> _Ways:
        yield [(self.child, expr)]

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return matcher.leads_to(self.parent, self.path, expr)

    def _covered(self, found: Bindings) -> Iterable[Any]:
        return [*found[self.parent], *found.get(self.path, ())]

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"DominatorPattern({', '.join(map(show, self._parts()))})"


class _Condition(DFPattern):
    """What `pattern` matches, if it also has some property."""

    def __init__(self, pattern: DFPattern, description: str) -> None:
        self.pattern, self._description = checked(pattern), description

    def _parts(self) -> Sequence[Pattern]:
        return [self.pattern]

    def _text(self, show: Callable[[Any], str]) -> str:
        return f"{type(self).__name__}({show(self.pattern)} has {self._description})"


class TypePattern(_Condition):
    def __init__(self, pattern: DFPattern, ttype: Any) -> None:
        self.type = relay_type(ttype)
        super().__init__(pattern, f"type {self.type}")

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return bool(self.type == type_of(expr))


class DataTypePattern(_Condition):
    def __init__(self, pattern: DFPattern, dtype: str) -> None:
        self.dtype = str(dtype)
        super().__init__(pattern, f"dtype {dtype}")

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        return isinstance(ty := type_of(expr), TensorType) and ty.dtype == self.dtype


class ShapePattern(_Condition):
    def __init__(self, pattern: DFPattern, shape: Sequence[Any]) -> None:
        self.shape = list(shape)
        super().__init__(pattern, f"shape {self.shape}")

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        ty = type_of(expr)
        return isinstance(ty, TensorType) and ty == TensorType(self.shape, ty.dtype)


class AttrPattern(_Condition):
    """An operator, a call or a function that has these attributes."""

    def __init__(self, pattern: DFPattern, attrs: Any) -> None:
        self.attrs = table.plain_attrs(attrs)
        super().__init__(pattern, f"attributes {self.attrs}")

    def _holds(self, expr: Any, matcher: Matcher) -> bool:
        if not isinstance(expr, tvm.ir.Op | Call | Function):
            return False
        found = table.plain_attrs({name: _attribute(expr, name) for name in self.attrs})
        return all(_is_equal(found[name], value) for name, value in self.attrs.items())


_ABSENT = object()


def _attribute(expr: Any, name: str) -> Any:
    if isinstance(expr, tvm.ir.Op):
        if name == KIND:
            return kind_of(expr)
        return expr.get_attr(name) if expr.has_attr(name) else _ABSENT
    if isinstance(expr.attrs, Mapping | tvm.ir.DictAttrs):
        return expr.attrs.get(name, _ABSENT)
    return getattr(expr.attrs, name, _ABSENT)


def _is_equal(found: Any, wanted: Any) -> bool:
    if isinstance(found, float) and isinstance(wanted, float):  # ONNX stores them as float32
        return math.isclose(found, wanted, rel_tol=2**-24)
    if isinstance(found, tvm.ir.Expr) or isinstance(wanted, tvm.ir.Expr):
        return bool(tvm_ffi.structural_equal(found, wanted))
    return bool(found == wanted)


def wildcard() -> WildcardPattern:
    return WildcardPattern()


def is_var(name: str = "") -> VarPattern:
    return VarPattern(name)


def is_constant() -> ConstantPattern:
    return ConstantPattern()


def is_expr(expr: Any) -> ExprPattern:
    return ExprPattern(expr)


def is_op(op_name: str) -> ExprPattern:
    """An operator of Relay, or one such as `relax.strided_slice` that an imported model keeps."""
    is_relax = op_name.startswith("relax.") and op_name in tvm.ir.Op.list_op_names()
    return ExprPattern(tvm.ir.Op.get(op_name) if is_relax else table.get(op_name))


def is_tuple(fields: Iterable[DFPattern] | None) -> TuplePattern:
    return TuplePattern(fields)


def is_tuple_get_item(tuple_value: DFPattern, index: int | None = None) -> TupleGetItemPattern:
    return TupleGetItemPattern(tuple_value, index)


def is_if(cond: DFPattern, true_branch: DFPattern, false_branch: DFPattern) -> IfPattern:
    return IfPattern(cond, true_branch, false_branch)


def is_let(var: DFPattern, value: DFPattern, body: DFPattern) -> LetPattern:
    return LetPattern(var, value, body)


def has_type(ttype: Any, pattern: DFPattern | None = None) -> TypePattern:
    return TypePattern(_or_any(pattern), ttype)


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> DataTypePattern:
    return DataTypePattern(_or_any(pattern), dtype)


def has_shape(shape: Sequence[Any], pattern: DFPattern | None = None) -> ShapePattern:
    return ShapePattern(_or_any(pattern), shape)


def has_attr(attrs: Mapping[str, Any], pattern: DFPattern | None = None) -> AttrPattern:
    return AttrPattern(_or_any(pattern), attrs)


def dominates(parent: DFPattern, path: DFPattern, child: DFPattern) -> DominatorPattern:
    return DominatorPattern(parent, path, child)


def match(pattern: DFPattern, expr: Any) -> bool:
    expr = as_expr(expr)
    return Matcher(expr).match(checked(pattern, "What is matched"), expr) is not None


def partition(
    pattern: DFPattern,
    expr: Any,
    attrs: Mapping[str, Any] | None = None,
    check: Callable[[Any], bool] = lambda expr: True,
) -> Any:
    """Make a function with `attrs` of each match whose root passes `check`, and call it."""
    pattern = checked(pattern, "What is partitioned")
    return outline_groups(pattern, as_expr(expr), dict(attrs.items()) if attrs else {}, check)
