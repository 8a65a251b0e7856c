"""The built-in passes. Each works alone, on any Relax module and for any target.

`precision` tells a pass in which dtype its constants will end up: "fp16" if `ToFloat16` follows.
"""

from relay_passes.fuse import activations, gemm, norms, residual_norm, softmax
from relay_passes.ir.passes import GraphPass
from relay_passes.rewrite.rules import flow_pass, rule_pass
from relay_passes.simplify import constants, duplicates, inference, layout, mul_add, scale_axis
from relay_passes.simplify.product_dtypes import explicit_casts


def DeadCodeElimination() -> GraphPass:
    """Remove what no output depends on. Every other pass here begins by doing so too."""
    return rule_pass("DeadCodeElimination", 1, ())


def EliminateCommonSubexpr() -> GraphPass:
    """Merge calls that compute the same from the same."""
    return flow_pass("EliminateCommonSubexpr", 2, duplicates.merge_duplicates)


def FoldConstant() -> GraphPass:
    """Compute at compile time what depends on constants alone."""
    return flow_pass("FoldConstant", 2, constants.fold_constants)


def SimplifyInference(*, precision: str = "origin") -> GraphPass:
    """Turn batch norm into a multiplication and an addition, `out_dtype` into casts, and remove
    dropout."""
    return rule_pass("SimplifyInference", 0, (*inference.RULES, explicit_casts), precision)


def FuseNorm() -> GraphPass:
    """Recognise layer norm and RMS norm that are spelled out."""
    return rule_pass("FuseNorm", 1, norms.RULES)


def FuseActivation() -> GraphPass:
    """Recognise GELU, SiLU and softmax that are spelled out."""
    return rule_pass("FuseActivation", 1, (*activations.RULES, *softmax.RULES))


def SimplifyExpr(*, precision: str = "origin") -> GraphPass:
    """Merge chains of arithmetic with constants, and chains of reshapes, transposes and casts."""
    return rule_pass("SimplifyExpr", 1, (*layout.RULES, *mul_add.RULES), precision)


def FoldScaleAxis(*, precision: str = "origin") -> GraphPass:
    """Move per-channel scales into the weights of the convolution or product before or after."""
    return rule_pass("FoldScaleAxis", 2, (layout.view_of_constant, *scale_axis.RULES), precision)


def FuseGemm(*, precision: str = "origin") -> GraphPass:
    """Make one Gemm of a matrix product, its transposes, its scalar factors and its bias."""
    return rule_pass("FuseGemm", 1, gemm.RULES, precision)


def FuseResidualNorm() -> GraphPass:
    """Make one operator of a residual addition and the layer norm behind it."""
    return rule_pass("FuseResidualNorm", 1, residual_norm.RULES)
