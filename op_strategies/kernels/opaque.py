"""Expressions for the AI CPU that are hidden from TVM's prover, which can spend seconds on one."""

from typing import Any

from tvm import tirx


def _llvm(name: str, a: tirx.Expr, b: Any) -> tirx.Expr:
    b = b if isinstance(b, tirx.Expr) else tirx.const(b, str(a.ty))
    return tirx.call_llvm_pure_intrin(str(a.ty), name, a, b)


def opaque(value: tirx.Expr) -> tirx.Expr:
    """The same integer or condition."""
    return _llvm("llvm.expect", value, 1)


def least(a: tirx.Expr, b: Any) -> tirx.Expr:
    """Of two floats, passing over a NaN. `tirx.min` would become conditions for the prover."""
    return _llvm("llvm.minnum", a, b)


def greatest(a: tirx.Expr, b: Any) -> tirx.Expr:
    return _llvm("llvm.maxnum", a, b)
