"""Tensors that hold one value everywhere, where a scalar would do."""

import tvm_ffi
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import Term, const
from relay_passes.rewrite.patterns import op
from relay_passes.rewrite.rules import Match, rule


def _value(term: Term) -> Term | None:
    if term.op in ("zeros", "ones"):
        return const(term.op == "ones", numpy_dtype(term.dtype))
    if term.op == "full" and term.args[1].is_constant:
        return const(term.args[1].array.astype(numpy_dtype(term.dtype)))
    return None


@rule(op("add subtract multiply divide maximum minimum power"))
def filled_operand(match: Match) -> Term | None:
    """x + full(c, shape of x)  →  x + c"""
    if not isinstance(getattr(match.root.ty, "shape", None), relax.ShapeExpr):
        return None  # the filled tensor may broadcast the other
    for position, operand in enumerate(args := match.root.args):
        other, value = args[1 - position], _value(operand)
        if value is not None and tvm_ffi.structural_equal(other.ty, match.root.ty):
            return match.root.rebuilt(*((other, value) if position else (value, other)))
    return None


RULES = (filled_operand,)
