"""Where a value is computed. As in Relay, it is the innermost branch that holds all its readers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tvm_ascend.relay.depth import check_nesting, depth_of
from tvm_ascend.relay.expr import If, parts_of, post_order
from tvm_ascend.relay.function import Function


@dataclass(frozen=True, eq=False)
class _Scope:
    level: int = 0
    outer: Any = None
    owner: If | None = None


def homes_of(root: Any) -> dict[Any, _Scope]:
    """The scope of each value that is computed. It does not look into functions."""
    return _placed(root, lambda expr: False)[0]


def read_from_outside(
    root: Any, is_given: Callable[[Any], bool] = lambda expr: False
) -> dict[If, list[Any]]:
    """For each If, the values that its branches read, and that are computed before it.

    It does not look into functions, nor into what `is_given`.
    """
    homes, reads = _placed(root, is_given)
    outside = defaultdict(list)
    for part, scope in reversed(reads):
        if scope is not (home := homes[part]):
            while scope.outer is not home:
                scope = scope.outer
            outside[scope.owner].append(part)
    return outside


def _placed(
    root: Any, is_given: Callable[[Any], bool]
) -> tuple[dict[Any, _Scope], list[tuple[Any, _Scope]]]:
    def parts(expr: Any) -> Sequence[Any]:
        return () if isinstance(expr, Function) or is_given(expr) else parts_of(expr)

    homes, reads = {root: _Scope()}, []
    for expr in reversed(list(post_order(root, parts))):
        for part, scope in _reads(expr, parts(expr), homes.get(expr)):
            homes[part] = _common(scope, homes.get(part, scope))
            reads.append((part, scope))
    return homes, reads


def _reads(expr: Any, parts: Sequence[Any], home: Any) -> Iterator[tuple[Any, _Scope]]:
    """Each part that has to be computed, last first, and the scope that reads it."""
    for index, part in reversed(list(enumerate(parts))):
        if not depth_of(part):
            continue
        if isinstance(expr, If) and index:
            check_nesting(home.level + 1, "branches")
            yield part, _Scope(home.level + 1, home, expr)
        else:
            yield part, home


def _common(first: _Scope, second: _Scope) -> _Scope:
    while first is not second:
        first, second = (
            (first.outer, second) if first.level > second.level else (first, second.outer)
        )
    return first
