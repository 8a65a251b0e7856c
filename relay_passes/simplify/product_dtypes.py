"""Products whose result has another dtype than their factors: Relax's `out_dtype`.

The graph passes see such a product as casts and a plain one. The casts go again before the
partition, since the cube widens on its own.
"""

from typing import Any

import numpy as np
from tvm import relax
from tvm.ir.transform import Pass

from op_strategies.kernels.cube.expansion import product
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Node, Trait, get_op
from relay_passes.ir.terms import Term, call, const
from relay_passes.rewrite.patterns import having
from relay_passes.rewrite.rules import Match, rule, rule_pass

_PRODUCTS = Trait.MATMUL | Trait.CONVOLUTION
# What the cube sums in each dtype. The factors of one product come from one group.
NARROW: dict[str, list[tuple[str, ...]]] = {
    "float32": [("float16",), ("bfloat16",)],
    "int32": [("int8", "uint8")],
}


@rule(having(_PRODUCTS, where=lambda t: t.op != "ascend.gemm" and t.attrs.out_dtype is not None))
def explicit_casts(match: Match) -> Term | None:
    """product(a, b, out_dtype)  →  product(cast(a), cast(b))"""
    if (described := match.root.described()) is None:
        return None
    node, dtype = described[0], match.root.dtype
    factors = (x if x.dtype == dtype else call(relax.op.astype, x, dtype) for x in match.root.args)
    return call(node.op, *factors, **node.attrs)


@rule(having(_PRODUCTS, where=lambda t: any(x.op == "astype" for x in t.args[:2])))
def narrow_factors(match: Match) -> Term | None:
    """product(widen(a), widen(b))  →  product(a, b, out_dtype)"""
    root = match.root
    if (described := root.described()) is None or _is_depthwise(node := described[0]):
        return None
    if node.op.kernels.ai_core:  # a user's kernel may count on one dtype
        return None
    for dtypes in NARROW.get(root.dtype, ()):
        if not any(_is_widened(factor, dtypes) for factor in root.args[:2]):
            continue
        a, b = (_narrowed(factor, dtypes) for factor in root.args[:2])
        if a is not None and b is not None:
            return _gemm(node, a, b, *root.args[2:]) if node.op.type == "Gemm" else _of(node, a, b)
    return None


def _is_depthwise(node: Node) -> bool:
    """In floats that is work for the vector unit, which computes in float32 anyway."""
    is_float_conv = (node.op.type, node.output.dtype) == ("Conv", "float32")
    return is_float_conv and node.attrs["group"] == node.input(0).shape[1] != 1


def _is_widened(factor: Term, dtypes: tuple[str, ...]) -> bool:
    return factor.op == "astype" and factor.args[0].dtype in dtypes


def _narrowed(factor: Term, dtypes: tuple[str, ...]) -> Term | None:
    """The same values in one of `dtypes`."""
    if not factor.is_constant:
        return factor.args[0] if _is_widened(factor, dtypes) else None
    arrays = (factor.array.astype(numpy_dtype(dtype)) for dtype in dtypes)
    return next((const(array) for array in arrays if np.array_equal(array, factor.array)), None)


def _of(node: Node, a: Term, b: Term) -> Term | None:
    kind, attrs = node.op.type, dict(node.attrs)
    if kind == "Gemm":
        kind, attrs = "MatMul", {}
    if node.output.dtype == "float32":
        return call(lambda x, w: product(kind, x, w, "float32", **attrs), a, b)
    if kind == "ConvTranspose" or attrs.pop("layouts", ""):
        return None
    return call(get_op(f"{kind}Integer"), a, b, **attrs)


def _gemm(node: Node, a: Term, b: Term, c: Term | None = None) -> Term | None:
    """Gemm has one dtype, so it comes apart. The kernel's epilogue joins the steps again."""
    attrs, dtype = node.attrs, node.output.dtype
    if dtype != "float32" and (attrs["alpha"], attrs["beta"]) != (1, 1):
        return None

    def turned(matrix: Term, flag: Any) -> Term:
        *batch, rows, cols = range(matrix.ty.ndim)
        return call(relax.op.permute_dims, matrix, [*batch, cols, rows]) if flag else matrix

    def scaled(value: Term, factor: float) -> Term:
        return value if factor == 1 else value * const(factor, dtype)

    result = _of(node, turned(a, attrs["transA"]), turned(b, attrs["transB"]))
    assert result is not None
    result = scaled(result, attrs["alpha"])
    return result if c is None or attrs["beta"] == 0 else result + scaled(c, attrs["beta"])


def NarrowProducts() -> Pass:
    return rule_pass("NarrowProducts", 0, (narrow_factors,))
