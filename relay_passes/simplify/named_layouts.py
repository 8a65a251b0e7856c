"""Relay's `layout_transform`, next to another or to a transpose."""

import tvm
from tvm import relax

from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, op
from relay_passes.rewrite.rules import Match, rule
from relay_passes.simplify.layout import permutation

_CHANGE = "relay.layout_transform"
x = anything()
change, transpose = op(_CHANGE, x), op("permute_dims", x)


def _layouts(term: Term) -> tuple[str, str]:
    return str(term.attrs["src_layout"]), str(term.attrs["dst_layout"])


def _changed(data: Term, source: str, target: str) -> Term:
    attrs = tvm.ir.DictAttrs({"src_layout": source, "dst_layout": target})
    return call(lambda operand: relax.Call(_CHANGE, [operand], attrs), data)


@rule(change)
def reordering(match: Match) -> Term | None:
    """layout_transform(x, "NCHW", "NHWC")  →  transpose(x)"""
    source, target = _layouts(match.root)
    if source == target:
        return match[x]
    if not (source + target).isupper():
        return None
    return call(relax.op.permute_dims, match[x], [source.index(axis) for axis in target])


@rule(op(_CHANGE, change), shares=True)
def change_change(match: Match) -> Term | None:
    """From one layout to a second, and on to a third  →  from the first to the third"""
    (first, second), (same, third) = _layouts(match[change]), _layouts(match.root)
    return _changed(match[x], first, third) if second == same else None


@rule(op(_CHANGE, transpose), shares=True)
def transpose_change(match: Match) -> Term | None:
    """layout_transform(transpose(x))  →  layout_transform(x)"""
    (source, target), order = _layouts(match.root), permutation(match[transpose])
    if not source.isupper():
        return None
    return _changed(match[x], "".join(source[order.index(a)] for a in sorted(order)), target)


@rule(op("permute_dims", change), shares=True)
def change_transpose(match: Match) -> Term | None:
    """transpose(layout_transform(x))  →  layout_transform(x)"""
    source, target = _layouts(match[change])
    if not target.isupper():
        return None
    return _changed(match[x], source, "".join(target[axis] for axis in permutation(match.root)))


RULES = (reordering, change_change, transpose_change, change_transpose)
