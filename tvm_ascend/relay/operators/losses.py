"""Losses."""

from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import get_op
from tvm_ascend.relay.table import cast, choice, dtype_of, emit, operator, scalar


@operator("nn.cross_entropy_with_logits", 2)
def _cross_entropy_with_logits(predictions: Expr, targets: Expr) -> Expr:
    if not predictions.ty.ndim == targets.ty.ndim == 2:
        raise ValueError("it takes two matrices")
    return -rx.mean(rx.sum(predictions * targets, 1))


@operator("nn.cross_entropy", 2)
def _cross_entropy(predictions: Expr, targets: Expr) -> Expr:
    return _cross_entropy_with_logits(emit(rx.log(predictions)), targets)


@operator("nn.nll_loss", 3)
def _nll_loss(
    predictions: Expr,
    targets: Expr,
    weights: Expr,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Expr:
    targets, zero = cast(targets, "int64"), scalar(0, dtype_of(predictions))
    counts = emit(rx.not_equal(targets, scalar(ignore_index, "int64")))
    labels, axis = emit(rx.where(counts, targets, scalar(0, "int64"))), min(targets.ty.ndim, 1)
    chosen = get_op("GatherElements")(predictions, rx.expand_dims(labels, axis), axis=axis)
    shares = emit(rx.where(counts, get_op("Gather")(weights, labels), zero))
    losses = emit(rx.where(counts, -rx.squeeze(chosen, axis) * shares, zero))
    results = {"none": losses, "sum": rx.sum(losses), "mean": rx.sum(losses) / rx.sum(shares)}
    return choice("reduction", reduction, results)
