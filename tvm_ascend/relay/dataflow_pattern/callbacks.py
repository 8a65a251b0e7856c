"""Rewriting: a user's callback gives what replaces each match."""

from collections.abc import Iterable, Mapping
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.dataflow_pattern.comparison import is_same
from tvm_ascend.relay.dataflow_pattern.groups import Group, replace_groups
from tvm_ascend.relay.dataflow_pattern.inference import infer_types
from tvm_ascend.relay.dataflow_pattern.matcher import family_of
from tvm_ascend.relay.dataflow_pattern.patterns import CallPattern, DFPattern, checked
from tvm_ascend.relay.expr import as_expr

__all__ = ["DFPatternCallback", "rewrite"]

_MAX_ROUNDS = 100


class DFPatternCallback:
    """Set `pattern`, and let `callback` give what replaces a match.

    With `require_type` the whole program is typed first. With `rewrite_once` the callback is not
    applied again after a round in which it has changed something.
    """

    pattern: Any = None
    require_type = rewrite_once = False

    def __init__(self, require_type: bool = False, rewrite_once: bool = False) -> None:
        self.require_type, self.rewrite_once = require_type, rewrite_once

    def callback(self, pre: Any, post: Any, node_map: Mapping[DFPattern, list[Any]]) -> Any:
        """`pre` is the match as it was. `post` and `node_map` have its inputs rewritten."""
        raise NotImplementedError(f"{type(self).__name__} needs a method callback.")

    def rewrite(self, expr: Any) -> Any:
        return rewrite(self, expr)


def rewrite(
    callbacks: DFPatternCallback | Iterable[DFPatternCallback], expr: Any, mod: Any = None
) -> Any:
    """Apply the callbacks in turn until nothing changes. `mod` has the global functions."""
    active = [callbacks] if isinstance(callbacks, DFPatternCallback) else list(callbacks)
    expr = as_expr(expr)
    for _ in range(_MAX_ROUNDS):
        start = expr
        for each in list(active):
            if each.require_type:
                infer_types(expr, mod)
            before, expr = expr, _apply(each, expr)
            if each.rewrite_once and not is_same(before, expr):
                active.remove(each)
        if is_same(start, expr):
            return expr
    raise AscendError(
        f"The rewrites still change the program after {_MAX_ROUNDS} rounds. If a callback's result "
        "matches its own pattern, give it rewrite_once=True."
    )


def _apply(callback: DFPatternCallback, program: Any) -> Any:
    pattern = checked(callback.pattern, f"The pattern of {type(callback).__name__}")
    has_calls = any(isinstance(each, CallPattern) for each in family_of(pattern))

    def replace(group: Group, new: Mapping[Any, Any]) -> Any:
        if has_calls and not group.inside:  # as `f(x) | x` matches everywhere
            return new[group.root]
        node_map: Any = {each: [new[e] for e in found] for each, found in group.found.items()}
        return as_expr(callback.callback(group.root, new[group.root], node_map))

    return replace_groups(pattern, program, replace)
