"""Pooling. `ceil_mode` becomes padding, because TVM rounds and counts in its own way."""

import functools
import math
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.converters.reductions import largest, mean, total
from tvm_ascend.frontend.converters.windows import RANKS, Ints, Window, per_axis, window
from tvm_ascend.frontend.sizes import ints
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, arange, call, elementwise, full, op, tensor
from tvm_ascend.frontend.weights import Unsupported


def _pooled(kind: str, x: Tensor, sliding: Window, **options: Any) -> Tensor:
    if not 3 <= x.rank <= 5:
        raise Unsupported(f"It supports {RANKS}.")
    return call(
        getattr(relax.op.nn, f"{kind}_pool{x.rank - 2}d"),
        x,
        pool_size=sliding.each("kernel"),
        strides=sliding.each("stride"),
        padding=sliding.pads,
        dilation=sliding.each("dilation"),
        **options,
    )


@converter("MaxPool", limits=RANKS)
def max_pool(
    x: Tensor, *, site: Site, storage_order: int = 0, **geometry: Any
) -> tuple[Tensor, ...]:
    sliding = window(x.shape[2:], **geometry)
    y = _pooled("max", x, sliding)
    if not site.wants(1):
        return (y,)
    places, area = sliding.flat_places(), math.prod(x.shape[2:])
    # Padding repeats a tap of its window, and so changes neither the winner nor its place.
    first = np.where(places < 0, area - 1, places).min(axis=1, keepdims=True)
    places = np.sort(np.where(places < 0, first, places), axis=1)
    taps = call(relax.op.argmax, x.reshape(-1, area).take(places, 1), 2).cast("int64")
    if storage_order:
        places = np.arange(area).reshape(x.shape[:1:-1]).T.ravel()[places]
    found = tensor(places.ravel()).take(taps + arange(len(places)) * places.shape[1])
    return y, (found + arange(taps.shape[0]).unsqueeze(1) * area).reshape(*y.shape)


@converter(
    "AveragePool", limits=f"{RANKS}; not dilations, `count_include_pad` and `ceil_mode` together"
)
def average_pool(x: Tensor, *, count_include_pad: int = 0, **geometry: Any) -> Tensor:
    sliding = window(x.shape[2:], **geometry)
    if not count_include_pad and set(sliding.each("dilation")) == {1}:
        return _pooled("avg", x, sliding, count_include_pad=False)
    if count_include_pad and any(s.dilation > 1 and s.overhang for s in sliding.slides):
        raise Unsupported(
            "With dilations, count_include_pad and a window that ceil_mode lets overhang, ONNX's "
            "tests and ONNX Runtime disagree about the divisor."
        )
    y = _pooled("avg", x, sliding, count_include_pad=True)
    shares = []
    for slide in sliding.slides:
        before, after = (slide.before, slide.after) if count_include_pad else (0, 0)
        counted = (slide.places >= -before) & (slide.places < slide.size + after)
        shares.append(slide.kernel / np.maximum(counted.sum(axis=1), 1))
    correction = functools.reduce(np.multiply.outer, shares)
    return y if (correction == 1).all() else y * correction


def _powers(x: Tensor, p: int) -> Tensor:
    if p < 1:
        raise AscendError(f"Its p is {p}, and must be 1 or more.")
    return elementwise("Pow", op("Abs", x.widened()), p)


@converter("LpPool", limits=RANKS)
def lp_pool(x: Tensor, *, p: int, **geometry: Any) -> Tensor:
    sliding = window(x.shape[2:], **geometry)
    average = _pooled("avg", _powers(x, p), sliding, count_include_pad=True)
    return elementwise("Pow", average * math.prod(sliding.each("kernel")), 1 / p).cast(x.dtype)


converter("GlobalAveragePool")(lambda x: mean(x, range(2, x.rank), True))
converter("GlobalMaxPool")(lambda x: largest(x, range(2, x.rank), True))


@converter("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return elementwise("Pow", total(_powers(x, p), range(2, x.rank), True), 1 / p).cast(x.dtype)


@converter("MaxUnpool", deciding=[2])
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: tuple[int, ...],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    rank = x.rank - 2
    per_axis("kernel sizes", kernel_shape, rank, 1)
    pads, strides = per_axis("pads", pads, 2 * rank, 0), per_axis("strides", strides, rank, 1)
    shape = [*x.shape[:2]] + [
        (size - 1) * strides[axis] + kernel_shape[axis] - pads[axis] - pads[rank + axis]
        for axis, size in enumerate(x.shape[2:])
    ]
    shape = shape if output_shape is None else ints(output_shape)
    zeros = full([math.prod(shape)], 0, x.dtype)
    return op("ScatterND", zeros, indices.reshape(-1, 1), x.reshape(-1)).reshape(*shape)
