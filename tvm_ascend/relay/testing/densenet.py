"""Relay's DenseNet: a layer reads only the one before it, and a block joins all their results."""

from collections.abc import Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.relay import op
from tvm_ascend.relay.expr import var
from tvm_ascend.relay.namespaces import nn
from tvm_ascend.relay.testing.init import create_workload
from tvm_ascend.relay.testing.layers import dense_add_bias, norm_relu, square_conv

# The first width, the growth, and the layers of each block. Relay's 169 does begin with 69.
_SIZES = {
    121: (64, 32, (6, 12, 24, 16)),
    161: (96, 48, (6, 12, 36, 24)),
    169: (69, 32, (6, 12, 32, 32)),
    201: (64, 32, (6, 12, 48, 32)),
}


def _block(x: Any, block: int, layers: int, growth: int) -> Any:
    results = []
    for layer in range(layers):
        for half, (channels, size) in enumerate(((4 * growth, 1), (growth, 3)), 1):
            name = f"{half}_{block}_{layer}"
            x = square_conv(norm_relu(x, f"batch_{name}"), f"conv2d_{name}", channels, size)
        results.append(x)
    return op.concatenate(results, 1)


def get_workload(
    densenet_size: int = 121,
    classes: int = 1000,
    batch_size: int = 4,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
) -> Any:
    """The module and its parameters."""
    if densenet_size not in _SIZES:
        raise AscendError(f"There is no DenseNet-{densenet_size}. Choose from {list(_SIZES)}.")
    width, growth, blocks = _SIZES[densenet_size]
    x = var("data", shape=(batch_size, *image_shape), dtype=dtype)
    x = norm_relu(square_conv(x, "conv1", width, 7, 2), "batch1")
    x = nn.max_pool2d(x, pool_size=3, strides=2, padding=1)
    for block, layers in enumerate(blocks):
        x = _block(x, block, layers, growth)
        if block < len(blocks) - 1:
            width = (width + layers * growth) // 2
            x = square_conv(norm_relu(x, f"batch_t_{block}"), f"conv_t_{block}", width, 1)
            x = nn.avg_pool2d(x, pool_size=2, strides=2)
    x = nn.batch_flatten(nn.avg_pool2d(norm_relu(x, "batch2"), pool_size=7))
    return create_workload(dense_add_bias(x, units=classes, name="dense"))
