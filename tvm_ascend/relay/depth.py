"""How deep an expression may be.

TVM hashes, compares and frees nested nodes by recursion, which a deep program would take past the
end of the stack. So the node of such an expression has a stand-in for each part. Only its view
knows the real ones, and our own walks, which are loops, read the view.
"""

import functools
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NoReturn

import tvm
import tvm_ffi
from tvm import relax
from tvm_ffi.dataclasses import py_class

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.views import node_of

MAX_NODE_DEPTH = 2000  # in calls, of which each takes TVM up to 3 KiB of a thread's 8 MiB stack
MAX_SCRIPT_DEPTH = 1000  # TVM's printer takes about twice as much
MAX_NESTING = 500  # of branches, calls of functions or tuples within one another


class TooDeep(AscendError):
    """An expression is past one of these limits."""


def check_nesting(level: int, what: str) -> None:
    if level > MAX_NESTING:
        raise TooDeep(f"The expression nests {what} more than {MAX_NESTING:,} deep.")


def depth_of(expr: Any) -> int:
    return int(getattr(expr, "__dict__", {}).get("depth", 0))


def nodes_inside(view: Any, parts: Sequence[Any], costs: Sequence[int] = ()) -> list[Any]:
    """What the node of `view` is to hold for `parts`. This records the view's depth.

    `costs` says for each part how many calls take as much stack as the way to that part does.
    """
    depths = (depth_of(part) + cost for part, cost in zip(parts, costs or repeat(1), strict=False))
    depth = view.__dict__["depth"] = max(depths, default=1)
    return [
        _stand_in() if depth > MAX_NODE_DEPTH and depth_of(part) else node_of(part)
        for part in parts
    ]


def _refuse(*_: Any) -> NoReturn:
    raise TooDeep(
        f"TVM cannot hash or compare a Relay expression more than {MAX_NODE_DEPTH:,} calls deep. "
        "It can the module that tvm.IRModule.from_expr makes of it."
    )


@py_class("ascend.relay.LeftOut", structural_eq="tree")
class _LeftOut(tvm_ffi.Object):
    __s_equal__ = __s_hash__ = __data_to_json__ = _refuse


@functools.cache
def _stand_in() -> tvm.ir.Call:
    return tvm.ir.Call(relax.ExternFunc("left_out"), [], tvm.ir.DictAttrs({"part": _LeftOut()}))
