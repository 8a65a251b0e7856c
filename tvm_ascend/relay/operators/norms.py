"""Normalisations, softmax and dropout, as inference computes them."""

from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from tvm_ascend.relay.expr import TupleGetItem
from tvm_ascend.relay.operators.elementwise import per_channel
from tvm_ascend.relay.operators.shapes import listed
from tvm_ascend.relay.table import (
    dtype_of,
    emit,
    function,
    make,
    operator,
    position,
    reader,
    scalar,
    shape,
)

operator("nn.softmax")(lambda data, axis=-1: rx.nn.softmax(data, axis))
operator("nn.fast_softmax")(lambda data, axis=-1: rx.nn.softmax(data, axis))
operator("nn.log_softmax")(lambda data, axis=-1: rx.nn.log_softmax(data, axis))
operator("nn.dropout")(lambda data, rate=0.5: rx.nn.dropout(data, rate))
reader("nn.softmax")(lambda call, data: make("nn.softmax", data, call.attrs.axis))
reader("nn.log_softmax")(lambda call, data: make("nn.log_softmax", data, call.attrs.axis))
reader("nn.dropout")(lambda call, data: make("nn.dropout", data, call.attrs.rate))


@function("nn.dropout")
def dropout(data: Any, rate: float = 0.5) -> TupleGetItem:
    """The operator also gives its mask, which this function leaves out."""
    return TupleGetItem(make("nn.dropout", data, rate), 0)


@function("nn.dropout_raw")
def dropout_raw(data: Any, rate: float = 0.5) -> Any:
    """The result and the mask."""
    return make("nn.dropout", data, rate)


@operator("nn.batch_norm", 5, results=lambda attrs: 3, weights=per_channel)
def _batch_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    moving_mean: Expr,
    moving_var: Expr,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    inputs, axis = (data, gamma, beta, moving_mean, moving_var), position(axis, data.ty.ndim)
    return rx.nn.batch_norm(*inputs, axis, epsilon, center, scale, training=False)


@reader("nn.batch_norm")
def _read_batch_norm(call: relax.Call, *inputs: Any) -> Any:
    attrs = {name: getattr(call.attrs, name) for name in ("axis", "epsilon", "center", "scale")}
    return None if call.attrs.training else make("nn.batch_norm", *inputs, **attrs)


def _affine(gamma: Expr, beta: Expr, center: bool, scale: bool) -> tuple[Expr, Expr]:
    return gamma if scale else rx.ones_like(gamma), beta if center else rx.zeros_like(beta)


@operator("nn.layer_norm", 3, weights=per_channel)
def _layer_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    return rx.nn.layer_norm(data, *_affine(gamma, beta, center, scale), [axis], epsilon)


@reader("nn.layer_norm")
def _read_layer_norm(call: relax.Call, *inputs: Any) -> Any:
    given = call.attrs
    if len(given.axes) != 1:
        return None
    return make("nn.layer_norm", *inputs, given.axes[0], given.epsilon, given.center, given.scale)


@operator("nn.group_norm", 3, weights=per_channel)
def _group_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    sizes = shape(data)
    axis = position(axis, len(sizes))
    order = [0, axis, *(each for each in range(1, len(sizes)) if each != axis)]
    data = emit(rx.permute_dims(data, order))
    rows = rx.reshape(data, [sizes[0], sizes[axis], -1])
    gamma, beta = _affine(gamma, beta, center, scale)
    result = rx.reshape(
        rx.nn.group_norm(rows, gamma, beta, num_groups, 1, [2], epsilon), shape(data)
    )
    return rx.permute_dims(result, [order.index(each) for each in range(len(sizes))])


@operator("nn.instance_norm", 3, weights=per_channel)
def _instance_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Expr:
    return _group_norm(data, gamma, beta, shape(data)[axis], axis, epsilon, center, scale)


@operator("nn.l2_normalize")
def _l2_normalize(data: Expr, eps: float, axis: Any = None) -> Expr:
    squares = rx.sum(data * data, None if axis is None else listed(axis), True)
    return data / rx.sqrt(rx.maximum(squares, scalar(eps, dtype_of(data))))


@operator("nn.lrn")
def _lrn(
    data: Expr,
    size: int = 5,
    axis: int = 1,
    bias: float = 2,
    alpha: float = 1e-5,
    beta: float = 0.75,
) -> Expr:
    sizes, dtype = shape(data), dtype_of(data)
    axis = position(axis, len(sizes))
    widths = [size // 2 * (at // 2 == axis) for at in range(2 * len(sizes))]
    squares = emit(rx.nn.pad(data * data, widths))
    first, *rest = (
        rx.strided_slice(squares, [axis], [at], [at + sizes[axis]]) for at in range(size)
    )
    scaled = sum(rest, first) * scalar(alpha / size, dtype) + scalar(bias, dtype)
    return data / rx.power(scaled, scalar(beta, dtype))
