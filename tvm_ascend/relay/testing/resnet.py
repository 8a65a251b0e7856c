"""Pre-activation ResNet (He et al., 2016, "Identity Mappings in Deep Residual Networks")."""

from collections.abc import Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import var
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.modules import as_function
from tvm_ascend.relay.namespaces import nn
from tvm_ascend.relay.testing.init import create_workload
from tvm_ascend.relay.testing.layers import batch_norm_infer, dense_add_bias, norm_relu, square_conv

_EPSILON = 2e-5
_UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
    269: (3, 30, 48, 8),
}


def _stages(depth: int, height: int) -> tuple[Sequence[int], int, bool]:
    """The units of each stage, the first width, and whether units have a bottleneck."""
    if height > 28 and depth in _UNITS:
        return _UNITS[depth], 64, depth >= 50
    layers = 9 if depth >= 164 else 6
    if height > 28 or (depth - 2) % layers:
        raise AscendError(f"There is no ResNet of {depth} layers for images {height} high.")
    return ((depth - 2) // layers,) * 3, 16, depth >= 164


def _unit(
    x: Any, name: str, convs: Sequence[tuple[int, int]], stride: int, projects: bool, layout: str
) -> Any:
    shortcut = x
    for number, (channels, size) in enumerate(convs, 1):
        x = norm_relu(x, f"{name}_bn{number}", layout, _EPSILON)
        if number == 1 and projects:
            shortcut = square_conv(x, f"{name}_sc", convs[-1][0], 1, stride, layout)
        x = square_conv(
            x, f"{name}_conv{number}", channels, size, 1 if number > 1 else stride, layout
        )
    return x + shortcut


def get_net(
    batch_size: int,
    num_classes: int,
    num_layers: int = 50,
    image_shape: Sequence[int] = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
    **_ignored: Any,
) -> Function:
    height = image_shape[layout.index("H") - 1]
    units, width, has_bottleneck = _stages(num_layers, height)
    x = var("data", shape=(batch_size, *image_shape), dtype=dtype)
    x = batch_norm_infer(x, name="bn_data", axis=layout.index("C"), epsilon=_EPSILON, scale=False)
    if height <= 32:
        x = square_conv(x, "conv0", width, 3, 1, layout)
    else:
        x = norm_relu(square_conv(x, "conv0", width, 7, 2, layout), "bn0", layout, _EPSILON)
        x = nn.max_pool2d(x, pool_size=3, strides=2, padding=1, layout=layout)
    for stage, count in enumerate(units):
        inner = width << stage
        convs = [(inner, 1), (inner, 3), (4 * inner, 1)] if has_bottleneck else [(inner, 3)] * 2
        for unit in range(count):
            stride = 2 if stage and not unit else 1
            x = _unit(x, f"stage{stage + 1}_unit{unit + 1}", convs, stride, not unit, layout)
    x = nn.global_avg_pool2d(norm_relu(x, "bn1", layout, _EPSILON), layout)
    return as_function(
        nn.softmax(dense_add_bias(nn.batch_flatten(x), units=num_classes, name="fc1"))
    )


def get_workload(
    batch_size: int = 1, num_classes: int = 1000, num_layers: int = 18, *args: Any, **kwargs: Any
) -> Any:
    """The module and its parameters, for the arguments of `get_net`."""
    return create_workload(get_net(batch_size, num_classes, num_layers, *args, **kwargs))
