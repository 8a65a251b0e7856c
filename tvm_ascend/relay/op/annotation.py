"""`relay.annotation`: marks that say where a part of a program runs."""

from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.table import OPERATORS, operator

__all__ = ["compiler_begin", "compiler_end", "on_device", "stop_fusion"]
__getattr__ = explaining("relay.annotation", globals())


@operator("annotation.compiler_begin")
@operator("annotation.compiler_end")
def _boundary(data: relax.Expr, compiler: str) -> relax.Expr:
    """The value enters, or leaves, a region of that compiler."""
    if not isinstance(compiler, str):
        raise AscendError(f"compiler is a name, not {compiler!r}")
    return data


@operator("annotation.stop_fusion")
def _stop_fusion(data: relax.Expr) -> relax.Expr:
    """`FuseOps` puts what gives the value and what reads it into different functions."""
    return data


BEGIN, END = OPERATORS["annotation.compiler_begin"], OPERATORS["annotation.compiler_end"]
compiler_begin, compiler_end = BEGIN.public, END.public
stop_fusion = OPERATORS["annotation.stop_fusion"].public


def is_begin(expr: Any) -> bool:
    return isinstance(expr, Call) and BEGIN.op.same_as(expr.op)


def is_end(expr: Any) -> bool:
    return isinstance(expr, Call) and END.op.same_as(expr.op)


def on_device(
    body: Any, device: Any, constrain_result: bool = False, constrain_body: bool = True
) -> Any:
    """`body` itself: every tensor is on the one device."""
    return body
