"""The forms of norms and of Softmax. The vendor's norms also give their statistics."""

from collections.abc import Mapping
from typing import Any

from tvm import relax
from tvm.relax import Expr

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import cast, channel_axis, desc, like
from op_strategies.prototype import Cann, TensorDesc, get_op
from op_strategies.prototype.cann_form import CannForm

_op = relax.op


def _batch_norm(
    x: Expr,
    scale: Expr,
    offset: Expr,
    mean: Expr | None,
    variance: Expr | None,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> Expr:
    shape, wide = desc(x).shape, cast(x, desc(scale).dtype)
    axis = channel_axis(x, data_format)
    vectors = (desc(each) for each in (scale, offset, mean, variance) if each is not None)
    if len(shape) < 2 or any(vector.size != shape[axis] for vector in vectors):
        raise AscendError(f"its other inputs need one value for each channel of {desc(x)}")
    others, count = [at for at in range(len(shape)) if at != axis], desc(x).size // shape[axis]
    if is_training:
        mean, variance = _op.mean(wide, others), _op.variance(wide, others)
    elif mean is None or variance is None:
        raise AscendError("without is_training it needs its inputs 'mean' and 'variance'")

    def along(vector: Expr) -> Expr:
        spread = _op.expand_dims(vector, list(range(1, len(shape) - axis)))
        return _op.astype(spread, desc(x).dtype)

    factor = scale / _op.sqrt(variance + like(scale, epsilon))
    y = x * along(factor) + along(offset - mean * factor)
    unbiased = variance * like(scale, count / max(count - 1, 1)) if is_training else variance
    return relax.Tuple([y, mean, unbiased, mean, variance, like(scale, [0])])


def _layer_norm(
    x: Expr, gamma: Expr, beta: Expr, begin_norm_axis: int, begin_params_axis: int, epsilon: float
) -> relax.Tuple:
    rank = len(desc(x).shape)
    axes = list(range(rank))[begin_norm_axis:]
    if list(range(rank))[begin_params_axis:] != axes and desc(gamma).shape != tuple(
        desc(x).shape[axis] for axis in axes
    ):
        raise AscendError("tvm-ascend needs its gamma and beta to span the axes that it normalises")
    affine = (cast(each, desc(x).dtype) for each in (gamma, beta))
    y = get_op("LayerNormalization")(x, *affine, axis=begin_norm_axis, epsilon=epsilon)
    return relax.Tuple([y, _op.mean(x, axes, True), _op.variance(x, axes, True)])


def _layer_norm_v3(
    x: Expr, gamma: Expr, beta: Expr, begin_norm_axis: int, begin_params_axis: int, epsilon: float
) -> Expr:
    first = _layer_norm(x, gamma, beta, begin_norm_axis, begin_params_axis, epsilon)
    y, mean, variance = first.fields
    return relax.Tuple([y, mean, _op.rsqrt(variance + like(x, epsilon))])


def _read_layer_norm(attrs: Mapping[str, Any], *_descs: TensorDesc) -> Mapping[str, Any]:
    axes = dict.fromkeys(("begin_norm_axis", "begin_params_axis"), attrs["axis"])
    return {**axes, "epsilon": attrs["epsilon"]}


def _rms_norm(x: Expr, gamma: Expr, epsilon: float) -> Expr:
    axis, wide = -len(desc(gamma).shape), cast(x, "float32")
    y = get_op("RMSNormalization")(x, cast(gamma, desc(x).dtype), axis=axis, epsilon=epsilon)
    power = _op.mean(wide * wide, list(range(axis, 0)), True)
    return relax.Tuple([y, _op.rsqrt(power + relax.const(epsilon))])


def _read_rms_norm(attrs: Mapping[str, Any], x: Any, gamma: Any) -> Mapping[str, Any] | None:
    return {"epsilon": attrs["epsilon"]} if gamma.shape == x.shape[attrs["axis"] :] else None


def _instance_norm(x: Expr, gamma: Expr, beta: Expr, data_format: str, epsilon: float) -> Expr:
    if not data_format.startswith("NC"):
        raise AscendError(f"tvm-ascend has no InstanceNorm with data_format={data_format!r}")
    axes = list(range(2, len(desc(x).shape)))
    y = get_op("InstanceNormalization")(x, gamma, beta, epsilon=epsilon)
    return relax.Tuple([y, _op.mean(x, axes, True), _op.variance(x, axes, True)])


_STATISTICS = "batch_mean, batch_variance, reserve_space_1, reserve_space_2, reserve_space_3"
_FROM_AXIS = {"begin_norm_axis": 0, "begin_params_axis": 0}

BATCH_NORM = Cann(
    becomes=["BatchNorm", "BNInference"],
    forms=[
        CannForm(
            f"BatchNorm(x, scale, offset, mean?, variance?) -> y, {_STATISTICS}",
            _batch_norm,
            lambda attrs, *_: {**attrs, "data_format": "NCHW", "is_training": False},
            epsilon=1e-4,
            data_format="NHWC",
            is_training=True,
            exponential_avg_factor=1.0,
        )
    ],
)
LAYER_NORM = Cann(
    becomes=["LayerNorm", "LayerNormV3", "LayerNormV4"],
    forms=[
        CannForm(
            "LayerNorm(x, gamma, beta) -> y, mean, variance",
            _layer_norm,
            _read_layer_norm,
            **_FROM_AXIS,
            epsilon=1e-7,
        ),
        CannForm(
            "LayerNormV3(x, gamma, beta) -> y, mean, rstd",
            _layer_norm_v3,
            **_FROM_AXIS,
            epsilon=1e-5,
        ),
    ],
)
RMS_NORM = Cann(
    forms=[CannForm("RmsNorm(x, gamma) -> y, rstd", _rms_norm, _read_rms_norm, epsilon=1e-6)]
)
INSTANCE_NORM = Cann(
    becomes=["InstanceNorm"],
    forms=[
        CannForm(
            "InstanceNorm(x, gamma, beta) -> y, mean, variance",
            _instance_norm,
            lambda attrs, *_: {**attrs, "data_format": "NCHW"},
            data_format="NDHWC",
            epsilon=1e-6,
        )
    ],
)
SOFTMAX = Cann(
    ["SoftmaxV2"],
    renamed={"axes": "axis"},
    forms=[CannForm("SoftmaxV2(x) -> y", axes=(-1,), half_to_float=False)],
)
LOG_SOFTMAX = Cann(
    renamed={"axes": "axis"}, forms=[CannForm("LogSoftmaxV2(logits) -> logsoftmax", axes=(-1,))]
)
