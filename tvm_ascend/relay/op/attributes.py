"""What users register on an operator for the passes that work on Relay's expressions."""

from collections.abc import Callable
from typing import Any

import tvm

from tvm_ascend.hooks.relay_ops import keep_python_attributes
from tvm_ascend.relay.table import OPERATORS, get

__all__ = ["register_external_compiler", "register_legalize"]

Check = Callable[[Any], Any]
# For a compiler: the check of each operator that has none of its own, such as one added later.
FALLBACKS: dict[str, Check] = {}

keep_python_attributes(OPERATORS.__contains__)


def attribute(op: tvm.ir.Op, name: str) -> Any:
    """None if the operator does not have it."""
    return op.get_attr(name) if op.has_attr(name) else None


def support_check(op: tvm.ir.Op, compiler: str) -> Check:
    return attribute(op, f"target.{compiler}") or FALLBACKS.get(compiler, lambda call: False)


def register_legalize(op_name: str, legal_op: Any = None, level: int = 10) -> Any:
    """`legal_op(attrs, inputs, types)` gives what `Legalize` puts in a call's place, or None."""
    return tvm.ir.register_op_attr(get(op_name).name, "FTVMLegalize", legal_op, level)


def register_external_compiler(op_name: str, fexternal: Any = None, level: int = 10) -> Any:
    """Set the attribute "FTVMExternalCompiler", for passes of your own."""
    return tvm.ir.register_op_attr(get(op_name).name, "FTVMExternalCompiler", fexternal, level)
