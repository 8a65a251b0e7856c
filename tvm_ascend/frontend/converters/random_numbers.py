"""Operators that draw random numbers. Each node draws from a stream that bears its name."""

from collections.abc import Sequence
from typing import Any

from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.sizes import known
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, full, op, tensor, where
from tvm_ascend.frontend.weights import supported_dtype

_RATIO = "The ratio of a Dropout in training mode must be at least 0, and less than 1."


def _draw(op_type: str, *inputs: Tensor, seed: float | None, **attrs: Any) -> Tensor:
    stream = (current().nodes or ("",))[-1]
    return op(op_type, *inputs, seed=None if seed is None else float(seed), stream=stream, **attrs)


def _floats_like(op_type: str, x: Tensor, code: int | None, **attrs: Any) -> Tensor:
    """With a fixed shape, nothing has to compute `x`, or wait for it."""
    dtype = x.dtype if code is None else supported_dtype(code)
    if x.is_static:
        return _draw(op_type, shape=x.shape, dtype=dtype, **attrs)
    return _draw(f"{op_type}Like", x, dtype=dtype, **attrs)


@converter("RandomNormal")
def random_normal(
    *, shape: Sequence[int], dtype: int, mean: float, scale: float, seed: float | None = None
) -> Tensor:
    result = supported_dtype(dtype)
    return _draw("RandomNormal", shape=shape, dtype=result, mean=mean, scale=scale, seed=seed)


@converter("RandomUniform")
def random_uniform(
    *, shape: Sequence[int], dtype: int, low: float, high: float, seed: float | None = None
) -> Tensor:
    result = supported_dtype(dtype)
    return _draw("RandomUniform", shape=shape, dtype=result, low=low, high=high, seed=seed)


@converter("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, mean: float, scale: float, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    return _floats_like("RandomNormal", x, dtype, mean=mean, scale=scale, seed=seed)


@converter("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, low: float, high: float, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    return _floats_like("RandomUniform", x, dtype, low=low, high=high, seed=seed)


@converter("Bernoulli")
def bernoulli(x: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    result = x.dtype if dtype is None else supported_dtype(dtype)
    return _draw("Bernoulli", x, dtype=result, seed=seed)


@converter("Multinomial")
def multinomial(x: Tensor, *, dtype: int, sample_size: int, seed: float | None = None) -> Tensor:
    return _draw("Multinomial", x, dtype=supported_dtype(dtype), sample_size=sample_size, seed=seed)


@converter("Dropout")
def dropout(
    x: Tensor,
    ratio: Any = None,
    training: Tensor | None = None,
    *,
    site: Site,
    seed: int | None = None,
) -> tuple[Tensor, ...]:
    if training is not None and (rate := _rate(ratio, training)) is not None:
        wide, rate = x.widened(), rate.widened()
        rate = op("Require", rate, (rate >= 0) & (rate < 1), message=_RATIO)
        mask = _draw("DropoutMask", wide, rate, seed=seed)
        scale = 1 / (1 - rate.cast(wide.dtype))
        return (wide * mask.cast(wide.dtype) * scale).cast(x.dtype), mask
    if not site.wants(1):
        return (x,)
    return x, full(x.shape, 1, "bool" if site.opset >= 10 else x.dtype)


def _rate(ratio: Tensor | None, training: Tensor) -> Tensor | None:
    """The share of the elements to drop; None if it is known to be 0."""
    given = tensor(0.5, "float32") if ratio is None else ratio.reshape()
    if any((value := known(x)) is not None and not value.any() for x in (training, given)):
        return None
    return where(training.reshape(), given, 0)
