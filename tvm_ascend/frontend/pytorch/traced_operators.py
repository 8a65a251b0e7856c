"""PyTorch's inner operators, which a trace holds and the exporter lacks, as its public ones.

The transformer layers call theirs under `no_grad`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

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
    _need_weights: bool = True,
    averages_weights: bool = True,
    mask_kind: int | None = None,
) -> tuple[Tensor, Tensor]:
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (
        functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in parts
    )
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_kind == _KEY_PADDING else mask
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    shares = scores.softmax(-1)
    result = functional.linear((shares @ v).transpose(1, 2).flatten(2), weight, bias)
    return result, shares.mean(1) if averages_weights else shares


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, norms_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[at : at + 2] for at in range(7, 15, 2))
    mask, mask_kind = (*rest[15:], None, None)[:2]
    activation = functional.gelu if uses_gelu else functional.relu

    def attended(h: Tensor) -> Tensor:
        return _attention(h, h, h, width, heads, *projections, mask=mask, mask_kind=mask_kind)[0]  # type: ignore[misc]

    def fed_forward(h: Tensor) -> Tensor:
        return functional.linear(activation(functional.linear(h, *up)), *down)

    for step, norm in ((attended, first_norm), (fed_forward, second_norm)):
        if norms_first:
            x = x + step(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + step(x), (width,), *norm, epsilon)
    return x


def _convolution(*args: Any) -> Tensor:
    return torch.convolution(*args[:9])  # the rest are settings of cuDNN


def _convolution_by_mode(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return (torch.conv1d, torch.conv2d, torch.conv3d)[weight.ndim - 3](x, weight, *rest)


SPELLED_OUT = {
    torch.ops.aten._convolution.default: _convolution,
    torch.ops.aten._convolution.deprecated: _convolution,
    torch.ops.aten._convolution_mode.default: _convolution_by_mode,
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
