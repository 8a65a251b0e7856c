"""Graph rewrites, each a TVM pass over a Relax module."""

from relay_passes.custom import (
    CustomPassContext,
    Declined,
    Graph,
    Node,
    Stage,
    Status,
    Tensor,
    custom_pass,
    load_plugin,
    pattern_pass,
    unregister_pass,
)
from relay_passes.passes import (
    DeadCodeElimination,
    EliminateCommonSubexpr,
    FoldConstant,
    FoldScaleAxis,
    FuseActivation,
    FuseGemm,
    FuseNorm,
    SimplifyExpr,
    SimplifyInference,
)
from relay_passes.precision.float16 import ToFloat16

__all__ = [
    "CustomPassContext",
    "DeadCodeElimination",
    "Declined",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FoldScaleAxis",
    "FuseActivation",
    "FuseGemm",
    "FuseNorm",
    "Graph",
    "Node",
    "SimplifyExpr",
    "SimplifyInference",
    "Stage",
    "Status",
    "Tensor",
    "ToFloat16",
    "custom_pass",
    "load_plugin",
    "pattern_pass",
    "unregister_pass",
]
