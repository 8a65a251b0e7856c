"""The passes of `relay_passes`, under Relay's names and optimisation levels."""

from collections.abc import Callable
from typing import Any

import tvm
from tvm.ir.transform import Pass

import relay_passes
from op_strategies.base.errors import AscendError
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import Term
from relay_passes.passes import RULES
from relay_passes.rewrite.rules import Log, flow_pass, rule_pass
from relay_passes.simplify import constants, duplicates
from tvm_ascend.prepare.relay_calls import ANNOTATION, PREFIX, DecomposeRelayCalls
from tvm_ascend.relay.expr import as_expr
from tvm_ascend.relay.table import is_static
from tvm_ascend.relay.transform.passes import Transform, relay_pass

__all__ = [
    "BackwardFoldScaleAxis",
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FoldExplicitPadding",
    "FoldScaleAxis",
    "ForwardFoldScaleAxis",
    "InferType",
    "InferTypeLocal",
    "SimplifyExpr",
    "SimplifyInference",
    "ToMixedPrecision",
]


def _by_rules(name: str, opt_level: int, *before: Transform) -> Pass:
    return relay_pass(name, opt_level, *before, rule_pass(name, 0, RULES[name], as_relay=True))


def _sparing(name: str, edit: Callable[..., None], spared: Callable[[Term], bool]) -> Pass:
    def pinning(flow: Flow, log: Log, mod: tvm.IRModule) -> None:
        for term in flow.terms():
            term.pinned |= not term.op.startswith("#") and bool(spared(term))
        edit(flow, log, mod)

    return flow_pass(name, 0, pinning)


def _decomposing(*names: str) -> Transform:
    """Replace these operators by what they compute, wherever that does not hang on a free size."""

    def wanted(call: Any) -> bool:
        name = call.op.name.removeprefix(PREFIX)
        return name in names and (name == "cast_like" or all(map(is_static, call.args)))

    return DecomposeRelayCalls(wanted)


def InferType() -> Pass:
    """Type every function, or raise the error that prevents it."""
    return relay_pass("InferType", 0)


def InferTypeLocal(expr: Any) -> Any:
    """The type of one expression."""
    return as_expr(expr).checked_type


def SimplifyInference() -> Pass:
    """Turn batch norm into a multiplication and an addition, and remove dropout."""
    return relay_pass("SimplifyInference", 0, relay_passes.SimplifyInference())


def SimplifyExpr() -> Pass:
    """Merge arithmetic with constants, reshapes, layout changes and casts; resolve `*_like`."""
    likes = "zeros ones full reshape cast broadcast_to collapse_sum"
    concrete = _decomposing("reverse_reshape", *(f"{name}_like" for name in likes.split()))
    return _by_rules("SimplifyExpr", 0, concrete)


def FoldConstant(fold_qnn: bool = False) -> Pass:
    """Compute what depends on constants alone."""

    def spared(term: Term) -> bool:
        is_kept = term.op == "nn.dropout" or term.op.startswith(ANNOTATION)
        return is_kept or (term.op.startswith("relay.qnn.") and not fold_qnn)

    sizes = _decomposing("shape_of", "ndarray_size")
    fold = _sparing("FoldConstant", constants.fold_constants, spared)
    return relay_pass("FoldConstant", 2, sizes, fold)


def BackwardFoldScaleAxis() -> Pass:
    """Move a per-channel scale into the weights of the convolution or product before it."""
    return _by_rules("BackwardFoldScaleAxis", 3)


def ForwardFoldScaleAxis() -> Pass:
    """Move a per-channel scale into the weights of the convolution or product after it."""
    return _by_rules("ForwardFoldScaleAxis", 3)


def FoldScaleAxis() -> Pass:
    """Both directions, and then `FoldConstant`."""
    steps = (BackwardFoldScaleAxis(), ForwardFoldScaleAxis(), FoldConstant())
    return relay_pass("FoldScaleAxis", 3, *steps)


def FoldExplicitPadding() -> Pass:
    """Let a convolution or a pooling do the padding of the `nn.pad` in front of it."""
    return _by_rules("FoldExplicitPadding", 0)


def EliminateCommonSubexpr(fskip: Callable[[Any], bool] | None = None) -> Pass:
    """Merge calls that compute the same from the same, except those for which `fskip` is true."""
    merge = _sparing(
        "EliminateCommonSubexpr",
        duplicates.merge_duplicates,
        lambda term: fskip is not None and fskip(as_expr(term.value)),
    )
    return relay_pass("EliminateCommonSubexpr", 3, merge)


def DeadCodeElimination(inline_once: bool = False, ignore_impurity: bool = False) -> Pass:
    """Remove what no result depends on. Lets are inlined in any case."""
    return relay_pass("DeadCodeElimination", 1, relay_passes.DeadCodeElimination())


def ToMixedPrecision(mixed_precision_type: str = "float16", missing_op_mode: int = 1) -> Pass:
    """What `precision="fp16"` does. The function's inputs and results keep their dtypes."""
    if mixed_precision_type != "float16":
        raise AscendError(f"ToMixedPrecision converts to float16, not to {mixed_precision_type}.")
    return relay_pass("ToMixedPrecision", 0, DecomposeRelayCalls(), relay_passes.ToFloat16())
