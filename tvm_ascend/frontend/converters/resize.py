"""Resize and Upsample. What the Resize kernel does not cover is a weighted gather on each axis."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.ops.resize_modes import COORDINATES, ROUNDINGS, SAME
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.converters.reductions import total
from tvm_ascend.frontend.sizes import entries, ints, required
from tvm_ascend.frontend.symbolic import Size, is_static, same
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, full, maximum, minimum, op, tensor, where
from tvm_ascend.frontend.weights import Unsupported

_CROP = "tf_crop_and_resize"


@dataclass(frozen=True)
class _Axis:
    size: int
    resized: int
    scale: float
    start: float = 0
    end: float = 1

    def coordinates(self, mode: str) -> np.ndarray:
        """Where each result lies in the input, computed in float32 as ONNX Runtime does."""
        at, scale = np.arange(self.resized, dtype="float32"), np.float32(self.scale)
        last, steps = self.size - 1, max(self.resized - 1, 1)
        if mode == _CROP and self.resized > 1:
            return self.start * last + at * (self.end - self.start) * last / steps
        if mode == _CROP:
            return at + (self.start + self.end) / 2 * last
        if mode == "half_pixel_symmetric":  # the table's sum would round otherwise
            shift = self.size / 2 * (1 - self.resized / (scale * self.size))
            return self.coordinates("half_pixel") + shift
        if mode not in COORDINATES:
            raise AscendError(f"There is no coordinate_transformation_mode {mode!r}.")
        return COORDINATES[mode](at, self.size, self.resized, scale)


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _given(value: Any) -> bool:
    return value is not None and not (isinstance(value, Tensor) and value.is_empty)


def _floats(value: Any) -> list[float]:
    return [float(n) for n in (required(value).ravel() if isinstance(value, Tensor) else value)]


def _axes(
    x: Tensor, listed: list[int], region: Any, scales: Any, sizes: Any, policy: str
) -> dict[int, _Axis]:
    # A range of batches counts as one image, which has to stay one.
    own = [size if isinstance(size := x.shape[axis], int) else 1 for axis in listed]
    if _given(sizes):
        resized = ints(sizes) if x.is_static else _with_one_image(x, listed, entries(sizes))
        if len(resized) != len(own) or any(n and not o for n, o in zip(resized, own, strict=True)):
            raise AscendError(f"{x} cannot be resized to {resized}.")
        factors = [new / old if old else 1.0 for new, old in zip(resized, own, strict=True)]
        if policy != "stretch":
            factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(own)
            resized = [math.floor(factors[0] * size + 0.5) for size in own]
    elif _given(scales):
        if len(factors := _floats(scales)) != len(own):
            raise AscendError(f"It has {len(factors)} scales for {len(own)} axes.")
        resized = [int(np.float32(f) * np.float32(n)) for f, n in zip(factors, own, strict=True)]
    else:
        raise AscendError("It has neither scales nor sizes.")
    if min(factors) <= 0 and not (_given(sizes) and min(resized) == 0):
        raise AscendError(f"Its scales, {factors}, must be positive.")
    current().check_size(tuple(resized), x.dtype)
    bounds = _floats(region) if _given(region) else [0] * len(own) + [1] * len(own)
    rows = zip(own, resized, factors, bounds[: len(own)], bounds[len(own) :], strict=True)
    found = {axis: _Axis(*row) for axis, row in zip(listed, rows, strict=True)}
    if not x.is_static and found.pop(0, _Axis(1, 1, 1)) != _Axis(1, 1, 1):
        raise Unsupported("It resizes an axis whose size is not fixed.")
    return found


def _with_one_image(x: Tensor, listed: list[int], sizes: list[Size]) -> list[int]:
    if 0 in listed and (batch := sizes[listed.index(0)]) is not None:
        sizes[listed.index(0)] = 1 if same(batch, x.shape[0]) else None
    if not is_static(sizes):
        raise Unsupported("It resizes an axis whose size is not fixed.")
    return sizes


def _unchanged(size: Size) -> _Axis:
    return _Axis(size, size, 1) if isinstance(size, int) else _Axis(SAME, SAME, 1)


@converter("Resize", "Upsample", deciding=[1, 2, 3])
def resize(
    x: Tensor,
    region: Tensor | None = None,
    scales: Any = None,
    sizes: Tensor | None = None,
    *,
    site: Site,
    mode: str,
    antialias: int = 0,
    axes: tuple[int, ...] | None = None,
    coordinate_transformation_mode: str = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "floor",
) -> Tensor:
    mapping, mode = coordinate_transformation_mode, "linear" if mode == "bilinear" else mode
    if mode not in ("nearest", "linear", "cubic") or nearest_mode not in ROUNDINGS:
        raise AscendError(f"There is no mode {mode!r} with nearest_mode {nearest_mode!r}.")
    if not (x.is_bounded and is_static(x.shape[1:])):
        raise Unsupported("It needs fixed sizes.")
    if site.opset < 11 and region is not None:
        scales = region
    listed = [x.axis(axis) for axis in axes or range(x.rank)]
    region = region if mapping == _CROP else None
    changes = _axes(x, listed, region, scales, sizes, keep_aspect_ratio_policy)
    every = [changes.get(i, _unchanged(size)) for i, size in enumerate(x.shape)]
    if any(axis.resized == 0 for axis in every):
        return full([x.shape[0] if a.resized == SAME else a.resized for a in every], 0, x.dtype)
    shrinks = any(axis.scale < 1 for axis in every)
    is_plain = not (
        mode == "cubic" or mapping == _CROP or (shrinks and (antialias or site.opset < 11))
    )
    if is_plain and (x.is_float or mode == "nearest"):
        return op(
            "Resize",
            x,
            sizes=[axis.resized for axis in every],
            scales=[float(axis.scale) for axis in every],
            mode=mode,
            coordinate_transformation_mode=mapping,
            nearest_mode=nearest_mode,
        )

    y = x if mode == "nearest" else x.widened() if x.is_float else x.cast("float64")
    outside = np.zeros((), bool)
    for index, axis in changes.items():
        if axis == _Axis(axis.size, axis.size, 1):
            continue
        at, last = axis.coordinates(mapping), axis.size - 1
        if mapping == _CROP:
            outside = outside | ((at < 0) | (at > last)).reshape(-1, *[1] * (x.rank - 1 - index))
        if mode == "nearest":
            rounding = "ceil" if site.opset < 11 and axis.scale < 1 else nearest_mode
            y = y.take(np.clip(ROUNDINGS[rounding](at), 0, last), index)
            continue
        stretch = 1 / min(axis.scale, 1) if antialias else 1
        reach = math.ceil((2 if mode == "cubic" else 1) * stretch)
        taps = np.floor(at)[:, None] + np.arange(1 - reach, reach + 1)
        distance = np.abs(taps - at[:, None]) / stretch
        weights = (
            _cubic(distance, cubic_coeff_a) if mode == "cubic" else np.maximum(1 - distance, 0)
        )
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps <= last))
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        weights = weights.reshape(*weights.shape, *[1] * (x.rank - 1 - index))
        y = total(y.take(np.clip(taps, 0, last), index) * weights, [index + 1], False)
    if outside.any():
        y = where(tensor(outside), extrapolation_value, y)
    if y.dtype != x.dtype and not x.is_float:
        bounds = np.iinfo(x.dtype)
        y = minimum(maximum(op("Round", y), bounds.min), bounds.max)
    return y.cast(x.dtype)
