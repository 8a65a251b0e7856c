"""Normalisations."""

from collections.abc import Sequence

from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.converters.reductions import mean, total
from tvm_ascend.frontend.converters.shapes import padded
from tvm_ascend.frontend.symbolic import same_shape
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, call, elementwise, full, op, unpack, where
from tvm_ascend.frontend.weights import Unsupported, supported_dtype

_nn = relax.op.nn


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    centre = mean(x, axes, True)
    deviation = x - centre
    return centre, mean(deviation * deviation, axes, True)


@converter("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    centre: Tensor,
    variance: Tensor,
    *,
    site: Site,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    if not training_mode and any(site.outputs[1:]):
        raise Unsupported("Its training mode is supported from opset 14 on.")
    given = (scale, bias, centre, variance)
    if spatial and x.rank > 1:
        _require_channels(x, *given)
    if spatial and not training_mode and x.rank > 1 and {p.dtype for p in given} == {x.dtype}:
        operands = (operand.expr for operand in (x, *given))
        return (unpack(_nn.batch_norm(*operands, 1, epsilon, training=False))[0],)
    wide = x.widened()
    scale, bias, used_centre, used_variance = (
        (p.along(1, x.rank) if spatial and x.rank > 1 else p).cast(wide.dtype) for p in given
    )
    running = []
    if training_mode:
        used_centre, used_variance = _moments(wide, [0, *range(2, x.rank)])
        running = [
            old.cast(new.dtype) * momentum + new.reshape(*old.shape) * (1 - momentum)
            for old, new in ((centre, used_centre), (variance, used_variance))
        ]
    y = (wide - used_centre) * (scale / op("Sqrt", used_variance + epsilon)) + bias
    return y.cast(x.dtype), *(each.cast(centre.dtype) for each in running)


def _require_channels(x: Tensor, *parameters: Tensor) -> None:
    if x.rank < 2:
        raise AscendError(f"{x} has no axis of channels.")
    for parameter in parameters:
        parameter.require_shape("parameters for each channel", x.shape[1])


def _per_feature(x: Tensor, axis: int, parameter: Tensor) -> Tensor | None:
    """`parameter` in the shape of the normalised axes, unless it also varies along others."""
    features = x.shape[axis:]
    extra = max(parameter.rank - len(features), 0)
    if parameter.dtype != x.dtype or not same_shape(parameter.shape[:extra], (1,) * extra):
        return None
    return parameter.reshape(*parameter.shape[extra:]).expand(*features)


@converter("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    site: Site,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> tuple[Tensor, ...]:
    axis = x.axis(axis)
    axes, features = list(range(axis, x.rank)), x.shape[axis:]
    bias = full((), 0, x.dtype) if bias is None else bias
    gamma, beta = _per_feature(x, axis, scale), _per_feature(x, axis, bias)
    if gamma is not None and beta is not None:
        y = call(_nn.layer_norm, x, gamma, beta, axes, epsilon)
    else:
        ones, zeros = full(features, 1, x.dtype), full(features, 0, x.dtype)
        y = call(_nn.layer_norm, x, ones, zeros, axes, epsilon) * scale + bias
    if not any(site.outputs[1:]):
        return (y,)
    centre, variance = _moments(x.widened(), axes)
    stash = supported_dtype(stash_type)
    return y, centre.cast(stash), (1 / op("Sqrt", variance + epsilon)).cast(stash)


# The statistics are always computed in float32 or better, whatever `stash_type` allows.
# ONNX Runtime declares its simplified form in ONNX's own domain.
@converter("SimplifiedLayerNormalization", is_standard=False, limits="no deviation output")
@converter("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axis = x.axis(axis)
    axes = list(range(axis, x.rank))
    if (gamma := _per_feature(x, axis, scale)) is not None:
        return call(_nn.rms_norm, x, gamma, axes, epsilon)
    y = call(_nn.rms_norm, x, full(x.shape[axis:], 1, x.dtype), axes, epsilon)
    return y.cast(scale.dtype) * scale


@converter("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    _require_channels(x, scale, bias)
    if x.rank < 3:
        raise AscendError(f"{x} has no spatial axis.")
    return call(_nn.instance_norm, x, scale, bias, 1, list(range(2, x.rank)), epsilon)


@converter("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    site: Site,
    num_groups: int,
    epsilon: float,
    stash_type: int = 1,
) -> Tensor:
    if x.rank < 2 or num_groups < 1 or (x.is_static and x.shape[1] % num_groups):
        raise AscendError(f"The channels of {x} do not make {num_groups} groups.")
    if site.opset < 21:  # one scale and bias for each group
        shape = (num_groups, x.shape[1] // num_groups)
        scale, bias = (p.unsqueeze(1).expand(*shape).reshape(-1) for p in (scale, bias))
    _require_channels(x, scale, bias)
    spatial = x if x.rank > 2 else x.unsqueeze(2)
    dtype = "float32" if x.dtype == "bfloat16" else x.dtype  # which Relax's operator refuses
    operands = (each.cast(dtype) for each in (spatial, scale, bias))
    y = call(_nn.group_norm, *operands, num_groups, 1, list(range(2, spatial.rank)), epsilon)
    return y.cast(x.dtype).reshape(*x.shape)


@converter("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: Sequence[int], epsilon: float = 1e-9) -> Tensor:
    """ONNX's older definitions hold only for float32."""
    wide = x.widened()
    centre, variance = _moments(wide, axes or range(x.rank))
    return ((wide - centre) / (op("Sqrt", variance) + epsilon)).cast(x.dtype)


@converter("LpNormalization")
def lp_norm(x: Tensor, *, axis: int, p: int) -> Tensor:
    if p not in (1, 2):
        raise AscendError(f"Its p is {p}, not 1 or 2.")
    wide = x.widened()
    norm = total(op("Abs", wide) if p == 1 else wide * wide, [axis], True)
    return (wide / where(norm.equals(0), 1, norm if p == 1 else op("Sqrt", norm))).cast(x.dtype)


@converter("LRN")
def local_response_norm(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    if size < 1 or x.rank < 2:
        raise AscendError(f"It cannot sum over {size} channels of {x}.")
    wide = x.widened()
    amounts = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.rank - 2)]
    squares = padded(wide * wide, amounts, 0)
    first, *rest = (squares.slice(1, start, x.shape[1]) for start in range(size))
    return (wide / elementwise("Pow", sum(rest, first) * (alpha / size) + bias, beta)).cast(x.dtype)
