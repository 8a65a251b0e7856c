"""Losses."""

from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.converters.reductions import log_softmax, total
from tvm_ascend.frontend.table import converter
from tvm_ascend.frontend.tensor import Tensor, full, op, where


@converter("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> Tensor:
    """ONNX's own definition would add up the losses of a float16 batch in float16."""
    if reduction not in ("none", "sum", "mean"):
        raise AscendError(f"It has no reduction {reduction!r}.")
    labels.require_shape("labels", *x.shape[:1], *x.shape[2:])
    counts = None if ignore_index is None else ~labels.equals(ignore_index)
    labels = labels if counts is None else where(counts, labels, 0)
    picked = op("GatherElements", x, labels.unsqueeze(1), axis=1).reshape(*labels.shape).widened()
    shares = (weights.take(labels) if weights else full(labels.shape, 1, x.dtype)).widened()
    losses = -picked * shares
    if counts is not None:
        shares, losses = where(counts, shares, 0), where(counts, losses, 0)
    if reduction != "none":
        losses = total(losses, range(labels.rank), False)
    if reduction == "mean":
        losses = losses / total(shares, range(labels.rank), False)
    return losses.cast(x.dtype)


@converter("SoftmaxCrossEntropyLoss")
def cross_entropy(x: Tensor, *operands: Tensor, **attrs: Any) -> tuple[Tensor, ...]:
    logarithms = log_softmax(x.widened(), x.axis(1))
    loss = negative_log_likelihood(logarithms, *operands, **attrs)
    return loss.cast(x.dtype), logarithms.cast(x.dtype)
