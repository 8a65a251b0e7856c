"""The regions that `compiler_begin` and `compiler_end` enclose in a function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, Leaf, Tuple, as_expr, parts_of, post_order, rebuilt
from tvm_ascend.relay.function import Function, is_closed
from tvm_ascend.relay.op.annotation import is_begin, is_end

DEFAULT = "default"  # the compiler of what stays on the host


@dataclass(eq=False)
class Region:
    id: int
    target: str
    nodes: list[Any] = field(default_factory=list)  # with the two lists below
    args: list[Any] = field(default_factory=list)  # its calls of compiler_begin
    rets: list[Any] = field(default_factory=list)  # its calls of compiler_end


class AnnotatedRegionSet:
    """The regions of `expr`. `regions[e]` is the one that holds `e`, or None.

    A region starts at each `compiler_begin`. An expression that reads values of regions, other
    than through a `compiler_end`, joins those regions into one and belongs to it.
    """

    def __init__(self, expr: Any, region_begin_op: Any = None, region_end_op: Any = None) -> None:
        self._regions: dict[Any, Region] = {}
        begins = 0
        for node in post_order(as_expr(expr), open_parts):
            read = list(dict.fromkeys(filter(None, map(self._open, open_parts(node)))))
            if read and (is_begin(node) or isinstance(node, Function)):
                raise AscendError(
                    f"A value leaves a region of {read[0].target!r} without a compiler_end."
                )
            if is_begin(node):
                read, begins = [Region(begins, node.attrs["compiler"], args=[node])], begins + 1
            elif is_end(node):
                if not read or read[0].target != node.attrs["compiler"]:
                    raise AscendError(
                        f"A compiler_end of {node.attrs['compiler']!r} follows no compiler_begin "
                        "of that compiler."
                    )
                read[0].rets.append(node)
            if read:
                region = self._regions[node] = self._joined(read)
                region.nodes.append(node)

    def _open(self, expr: Any) -> Region | None:
        return None if is_end(expr) else self[expr]

    def _joined(self, regions: Sequence[Region]) -> Region:
        first, *others = regions
        for other in others:
            if other.target != first.target:
                raise AscendError(
                    f"An expression reads values of both {first.target!r} and {other.target!r} "
                    "without a compiler_end between."
                )
            self._regions |= dict.fromkeys(other.nodes, first)
            first.nodes += other.nodes
            first.args += other.args
            first.rets += other.rets
        return first

    def __getitem__(self, expr: Any) -> Region | None:
        return self._regions.get(expr)

    get_region = __getitem__

    def __iter__(self) -> Iterator[Region]:
        return iter(dict.fromkeys(self._regions.values()))

    def __len__(self) -> int:
        return len(set(self._regions.values()))


def open_parts(expr: Any) -> Sequence[Any]:
    """Its parts, unless it is a function that has been fused or given to a compiler."""
    return () if isinstance(expr, Function) and is_closed(expr) else parts_of(expr)


def is_static(operand: Any) -> bool:
    """Whether it is part of the operator, as the shape in one of Relax's calls is, and no value."""
    if isinstance(operand, Tuple):
        return any(map(is_static, operand.fields))
    return isinstance(operand, Leaf | tvm.ir.Op | tvm.ir.GlobalVar | Function)


def rewritten(root: Any, change: Callable[[Any, Any], Any]) -> Any:
    """`change(old, new)` gives what replaces each expression, whose parts have been replaced."""
    new: dict[Any, Any] = {}
    for expr in post_order(root, open_parts):
        parts = [new[part] for part in open_parts(expr)]
        new[expr] = change(expr, rebuilt(expr, parts) if parts else expr)
    return new[root]


def without_defaults(function: Function) -> Any:
    def strip(_: Any, expr: Call) -> Any:
        is_default = (is_begin(expr) or is_end(expr)) and expr.attrs["compiler"] == DEFAULT
        return expr.args[0] if is_default else expr

    return rewritten(function, strip)
