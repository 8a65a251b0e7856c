"""Passes that replace single calls."""

from typing import Any

import tvm
from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, as_expr
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.attributes import attribute
from tvm_ascend.relay.regions import rewritten
from tvm_ascend.relay.table import make
from tvm_ascend.relay.transform.passes import expression_pass

__all__ = ["AlterOpLayout", "CanonicalizeOps", "Legalize"]


def _call_pass(name: str, opt_level: int, change: Any) -> Pass:
    """`change(typed call, its new arguments)` gives what replaces an operator's call, or None."""

    def replace(old: Any, new: Any) -> Any:
        is_operator = isinstance(old, Call) and isinstance(old.op, tvm.ir.Op)
        changed = change(old, new.args) if is_operator else None
        return new if changed is None else as_expr(changed)

    def run(function: Function, _mod: tvm.IRModule) -> Any:
        return rewritten(function, replace)

    return expression_pass(name, opt_level, run)


def Legalize(legalize_map_attr_name: str = "FTVMLegalize") -> Pass:
    """Replace calls by what that attribute of their operator gives. No built-in one has it."""

    def change(call: Call, args: list[Any]) -> Any:
        if (legalize := attribute(call.op, legalize_map_attr_name)) is None:
            return None
        return legalize(call.attrs, args, [each.checked_type for each in (*call.args, call)])

    return _call_pass("Legalize", 1, change)


def CanonicalizeOps() -> Pass:
    """Write `nn.bias_add` as `add`."""

    def change(call: Call, args: list[Any]) -> Any:
        if call.op.name != "nn.bias_add":
            return None
        rank = len(call.checked_type.shape)
        behind = rank - 1 - call.attrs["axis"] % rank
        return make("add", args[0], make("expand_dims", args[1], 1, behind) if behind else args[1])

    return _call_pass("CanonicalizeOps", 3, change)


def AlterOpLayout() -> Pass:
    """Change nothing: each kernel chooses its own formats when the module is built."""

    def change(call: Call, _args: list[Any]) -> None:
        if attribute(call.op, "FTVMAlterOpLayout"):
            raise AscendError(
                f"AlterOpLayout cannot apply the FTVMAlterOpLayout of {call.op.name}. "
                "Use ConvertLayout, or register the rewrite for Legalize."
            )

    return _call_pass("AlterOpLayout", 3, change)
