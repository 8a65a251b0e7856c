"""Layer norm and RMS norm, in the forms in which exporters decompose them."""

import math
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import Term, call, const
from relay_passes.rewrite.patterns import (
    Pattern,
    add,
    anything,
    divide,
    multiply,
    number,
    op,
    scalar,
    subtract,
)
from relay_passes.rewrite.rules import Declined, Match, rule


def _axes(reduction: Term) -> list[int]:
    rank, axes = reduction.args[0].ndim, reduction.attrs.axis
    return list(range(rank)) if axes is None else sorted(int(axis) % rank for axis in axes)


def _keeps_dims(reduction: Term) -> bool:
    return reduction.ndim > 0 and bool(reduction.attrs.keepdims)


def _averages(scaling: Term) -> bool:
    """Whether a sum is divided by the number of its elements."""
    total, operand = sorted(scaling.args, key=lambda term: term.is_constant)
    if total.op != "sum" or not _keeps_dims(total) or not (value := number(operand)):
        return False
    count = math.prod(total.args[0].shape[axis] or 0 for axis in _axes(total))
    return math.isclose(count, value if scaling.op == "divide" else 1 / value, rel_tol=1e-6)


def _mean(data: Pattern) -> Pattern:
    return op("mean", data, where=_keeps_dims) | op(
        "multiply divide", op("sum", data), scalar(), where=_averages
    )


def square(data: Pattern) -> Pattern:
    return op("square", data) | op("power", data, scalar(2)) | multiply(data, data)


x, gamma, beta, epsilon = anything(), anything(), anything(), scalar()


def _root(moment: Pattern) -> Pattern:
    guarded = add(moment, epsilon) | moment
    return op("sqrt", guarded) | op("power", guarded, scalar(0.5))


def _inverse_root(moment: Pattern) -> Pattern:
    guarded = add(moment, epsilon) | moment
    return (
        op("rsqrt", guarded)
        | op("power", guarded, scalar(-0.5))
        | divide(scalar(1), _root(moment))
        | op("ascend.reciprocal", _root(moment))
    )


def _normalised(data: Pattern, moment: Pattern) -> Pattern:
    inverse = _inverse_root(moment)
    return (
        divide(data, _root(moment))
        | multiply(data, inverse)
        | multiply(data, multiply(inverse, gamma))
        | multiply(multiply(data, gamma), inverse)
        | divide(multiply(data, gamma), _root(moment))
    )


def _centred() -> Pattern:
    return subtract(x, _mean(x))


_moments = subtract(_mean(square(x)), multiply(_mean(x), _mean(x)) | square(_mean(x)))
_variance = (
    _mean(square(_centred()) | multiply(_centred(), _centred()))
    | op("variance", x, where=_keeps_dims)
    | _moments
    | op("maximum", _moments, scalar(0))
)
# TensorFlow's form: x * s + (beta - mean * s), with s = gamma / deviation.
_scale = multiply(_inverse_root(_variance), gamma) | _inverse_root(_variance)
_negated_mean = op("negative", _mean(x))
_expanded = add(
    multiply(x, _scale),
    subtract(beta, multiply(_mean(x), _scale)) | add(multiply(_negated_mean, _scale), beta),
)


def _normalised_shape(match: Match) -> tuple[int, ...]:
    """The trailing sizes that all the reductions of the match run over."""
    data = match[x]
    reductions = [term for term in match.calls if term.op in ("mean", "sum", "variance")]
    axes, *others = {tuple(_axes(term)) for term in reductions}
    if others or not axes or axes != tuple(range(data.ndim - len(axes), data.ndim)):
        raise Declined("it does not normalise over the last axes")
    shape: tuple[Any, ...] = data.shape[-len(axes) :]
    if not all(shape):
        raise Declined("the size that it normalises over is unknown or zero")
    if data.dtype not in ("float16", "float32"):
        raise Declined(f"TVM has no such operator for {data.dtype}")
    return shape


def _parameter(term: Term, shape: tuple[int, ...], rank: int) -> Term | None:
    """`term` as a gamma or beta of `shape`, if it varies along no other axis."""
    if term.shape == shape:
        return term
    if not 0 <= term.ndim <= rank or not term.size:
        return None
    sizes: tuple[Any, ...] = (1,) * len(shape) + term.shape
    if any(size != 1 for size in sizes[: -len(shape)]):
        return None
    if term.is_constant:
        if any(size not in (1, full) for size, full in zip(sizes[::-1], shape[::-1], strict=False)):
            return None
        return const(np.broadcast_to(term.array.reshape(sizes[-len(shape) :]), shape))
    return call(relax.op.reshape, term, shape) if sizes[-len(shape) :] == shape else None


def _norm(match: Match, centred: bool) -> Term:
    data, shape = match[x], _normalised_shape(match)
    parameters = []
    for pattern, neutral in ((gamma, 1), (beta, 0))[: 1 + centred]:
        if pattern not in match:
            parameters.append(const(np.full(shape, neutral), numpy_dtype(data.dtype)))
        elif (parameter := _parameter(match[pattern], shape, data.ndim)) is not None:
            parameters.append(parameter)
        else:
            raise Declined("its scale or bias varies along another axis")
    guard = number(match[epsilon]) if epsilon in match else 0.0
    axes = list(range(data.ndim - len(shape), data.ndim))
    make = relax.op.nn.layer_norm if centred else relax.op.nn.rms_norm
    return call(make, data, *parameters, axes=axes, epsilon=guard)


@rule(_normalised(_centred(), _variance) | _expanded)
def layer_norm(match: Match) -> Term:
    """(x - mean(x)) / sqrt(variance(x) + epsilon)  →  layer_norm(x, 1, 0)"""
    return _norm(match, centred=True)


@rule(_normalised(x, _mean(square(x))))
def rms_norm(match: Match) -> Term:
    """x / sqrt(mean(x²) + epsilon)  →  rms_norm(x, 1)"""
    return _norm(match, centred=False)


def _is_filled(term: Term, value: int) -> bool:
    return term.is_constant and bool((term.array == value).all())


def _fits(match: Match, operand: Term) -> Term | None:
    inner = match[norm]
    shape: tuple[Any, ...] = inner.args[1].shape
    axes = [int(axis) % inner.ndim for axis in inner.attrs.axes] if inner.ndim > 0 else None
    if axes != list(range(inner.ndim - len(shape), inner.ndim)) or not all(shape):
        return None
    return None if operand is inner else _parameter(operand, shape, inner.ndim)


norm = op("nn.layer_norm nn.rms_norm")


@rule(multiply(norm, gamma))
def norm_scale(match: Match) -> Term | None:
    """norm(x, 1, 0) * gamma  →  norm(x, gamma, 0)"""
    data, scale, *bias = match[norm].args
    if not _is_filled(scale, 1) or not all(_is_filled(term, 0) for term in bias):
        return None
    if not getattr(match[norm].attrs, "scale", True):
        return None
    parameter = _fits(match, match[gamma])
    return parameter and match[norm].rebuilt(data, parameter, *bias)


@rule(add(norm, beta))
def norm_bias(match: Match) -> Term | None:
    """layer_norm(x, gamma, 0) + beta  →  layer_norm(x, gamma, beta)"""
    data, scale, *bias = match[norm].args
    if not bias or not _is_filled(bias[0], 0) or not match[norm].attrs.center:
        return None
    parameter = _fits(match, match[beta])
    return parameter and match[norm].rebuilt(data, scale, parameter)


RULES = (layer_norm, rms_norm, norm_scale, norm_bias)
