"""Custom passes. ASCEND_GE_PY_PASS_PATH or `--plugin` names their files."""

from ..error import lacking
from .base import (
    DecomposePass,
    FusionBasePass,
    PassContext,
    PassStage,
    PatternFusionPass,
    register_decompose_pass,
    register_fusion_pass,
)
from .patterns import (
    MatchResult,
    NodeIo,
    Pattern,
    PatternMatcherConfig,
    PatternMatcherConfigBuilder,
    create_pattern,
    pattern,
)
from .rewriting import (
    FuseCheckResult,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    can_fuse,
    create_replacement,
    infer_shape,
    report_fuse,
)

__all__ = [
    "DecomposePass",
    "FuseCheckResult",
    "FusionBasePass",
    "MatchResult",
    "NodeIo",
    "PassContext",
    "PassStage",
    "Pattern",
    "PatternFusionPass",
    "PatternMatcherConfig",
    "PatternMatcherConfigBuilder",
    "SubgraphBoundary",
    "SubgraphInput",
    "SubgraphOutput",
    "SubgraphRewriter",
    "can_fuse",
    "create_pattern",
    "create_replacement",
    "infer_shape",
    "pattern",
    "register_decompose_pass",
    "register_fusion_pass",
    "report_fuse",
]
__getattr__ = lacking(__name__)
