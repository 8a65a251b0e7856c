"""Finds a pattern's matches that can be replaced together, and replaces them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.dataflow_pattern.matcher import Bindings, Matcher, Pattern, family_of
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    GlobalVar,
    If,
    Leaf,
    Let,
    Tuple,
    TupleGetItem,
    Var,
    free_vars,
    parts_of,
    post_order,
    rebuilt,
)
from tvm_ascend.relay.function import Function

_ORIGIN = "PartitionedFromPattern"
_Computed = Call | Tuple | TupleGetItem | If | Let


@dataclass(frozen=True)
class Group:
    number: int  # it also counts the matches that were given up
    root: Any
    found: Bindings
    inputs: list[Any]
    inside: list[Any]  # each after its parts; empty if a wildcard has matched the root


def replace_groups(
    pattern: Pattern, program: Any, replace: Callable[[Group, Mapping[Any, Any]], Any]
) -> Any:
    """`replace` is given a group, and what each expression up to its root has become."""
    matcher = Matcher(program)
    if not (groups := _groups(pattern, matcher)):
        return program
    new: dict[Any, Any] = {}
    for expr in matcher.places:
        new[expr] = _copy(expr, new)
        if expr in groups:
            new[expr] = replace(groups[expr], new)
    return new[program]


def outline_groups(
    pattern: Pattern, program: Any, attrs: Mapping[str, Any], check: Callable[[Any], Any]
) -> Any:
    def outline(group: Group, new: Mapping[Any, Any]) -> Any:
        if not _can_be_called(group) or not check(group.root):
            return new[group.root]
        inner: dict[Any, Any] = {}
        for index, value in enumerate(group.inputs):
            inner[value] = _typed_as(value, Var(f"FunctionVar_{group.number}_{index}"))
        params = list(inner.values())
        for expr in group.inside:
            inner[expr] = _copy(expr, inner) if isinstance(expr, _Computed) else expr
        function = Function(params, inner[group.root], attrs={_ORIGIN: _name(group), **attrs})
        return _typed_as(group.root, Call(function, [new[value] for value in group.inputs]))

    return replace_groups(pattern, program, outline)


def _groups(pattern: Pattern, matcher: Matcher) -> dict[Any, Group]:
    """From the result backwards, so that a pattern with optional parts takes all that it can."""
    family = family_of(pattern)
    groups, count = {}, 0
    taken: set[Any] = set()
    outlined: set[Any] = set()
    for expr in reversed(matcher.places):
        if isinstance(expr, Function) and _ORIGIN in expr.attrs:
            outlined.update(post_order(expr))
        if expr in taken or expr in outlined or (found := matcher.match(pattern, expr)) is None:
            continue
        group = _group(count, expr, found, family)
        count += 1
        if _is_separable(group, taken, matcher):
            groups[expr] = group
            for member in group.inside:
                taken.update(post_order(member) if isinstance(member, Function) else [member])
    return groups


def _group(number: int, root: Any, found: Bindings, family: Sequence[Pattern]) -> Group:
    matched = [each for each in family if each in found]
    covered = {expr for each in matched for expr in each._covered(found)}
    offered = (value for each in matched for expr in found[each] for value in each._inputs(expr))
    inputs = dict.fromkeys(v for v in offered if v not in covered and is_value(v))
    reached = post_order(
        root, lambda e: () if e in inputs or isinstance(e, Function) else parts_of(e)
    )
    inside = []
    for expr in [each for each in reached if each not in inputs]:
        if isinstance(expr, Var) and expr not in covered:  # beside a dominator's path
            inputs[expr] = None
        else:
            inside.append(expr)
    return Group(number, root, found, list(inputs), inside)


def is_value(expr: Any) -> bool:
    """Whether it can be an argument. Relax's shapes and axes are part of their call."""
    if isinstance(expr, Tuple):
        return not all(isinstance(field, Leaf) for field in expr.fields)
    return not isinstance(expr, tvm.ir.Op | GlobalVar | Function | Leaf)


def _is_separable(group: Group, taken: set[Any], matcher: Matcher) -> bool:
    """A value inside may have a reader outside only if that too ends in the group's root."""
    inside = set(group.inside)
    computed = [expr for expr in group.inside if isinstance(expr, _Computed) and is_value(expr)]
    return taken.isdisjoint(computed) and all(
        reader in inside or matcher.dominates(group.root, reader)
        for expr in computed
        if expr is not group.root
        for reader in matcher.readers[expr]
    )


def _can_be_called(group: Group) -> bool:
    """No argument may read a variable that a let of the function binds."""
    bound = {expr.var for expr in group.inside if isinstance(expr, Let)}
    escapes = bound and any(bound.intersection(free_vars(value)) for value in group.inputs)
    return bool(group.inside) and is_value(group.root) and not escapes


def _name(group: Group) -> str:
    inputs = set(group.inputs)
    members = post_order(group.root, lambda expr: () if expr in inputs else parts_of(expr))
    return "".join(_label(expr) for expr in members if expr not in inputs)


def _label(expr: Any) -> str:
    if isinstance(expr, Call):
        return f"{expr.op.name if isinstance(expr.op, tvm.ir.Op) else 'Call'}_"
    if isinstance(expr, TupleGetItem):
        return f"TupleGetItem{expr.index}_"
    if isinstance(expr, _Computed):
        return f"{type(expr).__name__}_"
    return "Function" if isinstance(expr, Function) else ""


def _copy(expr: Any, new: Mapping[Any, Any]) -> Any:
    """With its new parts. It keeps its type if they have, since inference is slow."""
    old_parts = parts_of(expr)
    copy = rebuilt(expr, parts := [new[part] for part in old_parts])
    if copy is not expr and all(map(_has_same_type, old_parts, parts)):
        return _typed_as(expr, copy)
    return copy


def _has_same_type(old: Any, new: Any) -> bool:
    known = getattr(old, "known_type", None)
    return old is new or (known is not None and known is getattr(new, "known_type", None))


def _typed_as(old: Any, new: Any) -> Any:
    if old.known_type is None and isinstance(old, Var | Constant):
        with suppress(AscendError):  # a variable need not have a type
            _ = old.checked_type
    new.known_type = old.known_type
    return new
