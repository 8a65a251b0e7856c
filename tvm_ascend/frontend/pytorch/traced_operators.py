"""PyTorch's inner operators, which captured graphs hold and the exporter lacks, as its public ones.

The transformer layers call theirs under `no_grad`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tvm_ascend.frontend.pytorch.names import within

_KEY_PADDING = 1  # the kind of a mask of the shape (batch, keys)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    if query is key is value:
        projected = functional.linear(query, qkv_weight, qkv_bias).chunk(3, -1)
    else:
        parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
        projected = tuple(functional.linear(*each) for each in parts)
    q, k, v = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in projected)
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING else mask
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    shares = scores.softmax(-1)
    result = functional.linear((shares @ v).transpose(1, 2).flatten(2), weight, bias)
    return result, shares.mean(1) if average_attn_weights else shares


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    uses_gelu, norms_first, epsilon = rest[4:7]
    layers = ("norm1", "norm2", "linear1", "linear2")
    weights = {name: rest[7 + 2 * at : 9 + 2 * at] for at, name in enumerate(layers)}
    mask, mask_kind = (*rest[15:], None, None)[:2]
    settings: Any = (*rest[:4], mask, False, False, mask_kind)
    activation = functional.gelu if uses_gelu else functional.relu

    def layer(name: str, h: Tensor) -> Tensor:
        weight, bias = weights[name]
        with within(name):
            if name.startswith("norm"):
                return functional.layer_norm(h, (width,), weight, bias, epsilon)
            return functional.linear(h, weight, bias)

    def attended(h: Tensor) -> Tensor:
        with within("self_attn"):
            return _attention(h, h, h, width, heads, *settings)[0]

    def fed_forward(h: Tensor) -> Tensor:
        return layer("linear2", activation(layer("linear1", h)))

    for step, norm in ((attended, "norm1"), (fed_forward, "norm2")):
        x = x + step(layer(norm, x)) if norms_first else layer(norm, x + step(x))
    return x


def _convolution(*args: Any) -> Tensor:
    return torch.convolution(*args[:9])  # the rest are settings of cuDNN


def _convolution_by_mode(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return (torch.conv1d, torch.conv2d, torch.conv3d)[weight.ndim - 3](x, weight, *rest)


DECOMPOSITIONS = {
    torch.ops.aten._convolution.default: _convolution,
    torch.ops.aten._convolution.deprecated: _convolution,
    torch.ops.aten._convolution_mode.default: _convolution_by_mode,
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    torch._native_multi_head_attention: _attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}
