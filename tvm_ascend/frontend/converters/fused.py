"""What ONNX Runtime's optimisers make of several nodes, taken apart for our own fusion."""

from collections.abc import Callable, Sequence
from typing import Any

from tvm import relax

from tvm_ascend.frontend.converters.arithmetic import clip, hard_sigmoid
from tvm_ascend.frontend.converters.norms import rms_norm
from tvm_ascend.frontend.converters.products import conv, gemm, scaled_matmul
from tvm_ascend.frontend.converters.reductions import total
from tvm_ascend.frontend.table import MICROSOFT, Site, converter
from tvm_ascend.frontend.tensor import Tensor, arange, call, full, op
from tvm_ascend.frontend.weights import Unsupported

_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Relu": lambda x: op("Relu", x),
    "Sigmoid": lambda x: op("Sigmoid", x),
    "Tanh": lambda x: op("Tanh", x),
    "LeakyRelu": lambda x, alpha=0.01: op("LeakyRelu", x, alpha=alpha),
    "Clip": lambda x, low, high: clip(x, low, high),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: hard_sigmoid(x, alpha=alpha, beta=beta),
}
_ONE_OF = f"followed by {', '.join(_ACTIVATIONS)}"
_NO_STATISTICS = "no mean or deviation outputs"


def _activated(x: Tensor, activation: str, *given: float, **named: float) -> Tensor:
    if activation and activation not in _ACTIVATIONS:
        raise Unsupported(f"Its activation {activation!r} is not supported.")
    return _ACTIVATIONS[activation](x, *given, **named) if activation else x


@converter("FusedConv", domain=MICROSOFT, limits=_ONE_OF)
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **rest: Any,
) -> Tensor:
    y = conv(x, w, bias, group=group, **rest)
    return _activated(y if residual is None else y + residual, activation, *activation_params)


@converter("FusedGemm", domain=MICROSOFT, limits=_ONE_OF)
def fused_gemm(
    *operands: Tensor,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **rest: Any,
) -> Tensor:
    y = gemm(*operands, **rest)
    given = {"alpha": activation_alpha, "beta": activation_beta}
    return _activated(y, activation, **{k: v for k, v in given.items() if v is not None})


@converter("FusedMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_is_inside: int, transposed: int) -> Tensor:
        x = x.move_axis(0, -2) if batch_is_inside else x
        return x.move_axis(-1, -2) if transposed and x.rank > 1 else x

    return scaled_matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB), alpha)


def _skip_sum(site: Site, x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    if site.wants(1) or site.wants(2):
        raise Unsupported("Its mean and deviation outputs are not supported.")
    return x + skip if bias is None else x + skip + bias


def _layer_norm(x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    beta = full(gamma.shape, 0, x.dtype) if beta is None else beta
    return call(relax.op.nn.layer_norm, x, gamma, beta, [x.rank - 1], epsilon)


@converter("SkipLayerNormalization", domain=MICROSOFT, limits=_NO_STATISTICS)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    site: Site,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    summed = _skip_sum(site, x, skip, bias)
    return _layer_norm(summed, gamma, beta, epsilon), None, None, summed


@converter("SkipSimplifiedLayerNormalization", domain=MICROSOFT, limits=_NO_STATISTICS)
def skip_simplified_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    site: Site,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    summed = _skip_sum(site, x, skip, bias)
    return rms_norm(summed, gamma, epsilon=epsilon), None, None, summed


@converter("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    """The second result is the number of tokens that count in each batch."""
    summed = word_table.take(words) + position_table.take(positions or arange(words.shape[1]))
    if segments is not None and segment_table is not None:
        summed = summed + segment_table.take(segments)
    ones = full(words.shape, 0, "int32") if mask is None else mask.equals(1).cast("int32")
    return _layer_norm(summed, gamma, beta, epsilon), total(ones, [1], False), summed
