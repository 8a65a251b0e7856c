"""The formats in which constant operands of the cube are packed at compile time."""

import math
from dataclasses import dataclass

import numpy as np

from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import NC1HWC0, Format, Shape, split_axis
from op_strategies.platform.units import FRACTAL_ROWS, ceil_div, round_up


@dataclass(frozen=True)
class Fractal(Format):
    """Matrices as (…, K/C0, M or N, C0), the order in which L1 holds them."""

    k_axis: int  # of the logical tensor: -1 or -2

    @property
    def name(self) -> str:
        return "FRACTAL_NZ" if self.k_axis == -1 else "FRACTAL_ZN"

    def storage_shape(self, shape: Shape, dtype: str) -> Shape:
        k, outer = shape[self.k_axis], shape[-3 - self.k_axis]
        return (*shape[:-2], ceil_div(k, c0(dtype)), round_up(outer, FRACTAL_ROWS), c0(dtype))

    def pack(self, array: np.ndarray) -> np.ndarray:
        array = array if self.k_axis == -1 else array.swapaxes(-1, -2)
        rows = split_axis(array, array.ndim - 2, FRACTAL_ROWS)
        padded = rows.reshape(*array.shape[:-2], -1, array.shape[-1])
        return split_axis(padded, array.ndim - 1, c0(array.dtype.name)).swapaxes(-2, -3)


@dataclass(frozen=True)
class FractalZ(Format):
    """Convolution weights as one matrix for each group, with K in the order (C1, kh, kw, C0).

    Every `merged` groups are stored as one, with zeros off the diagonal.
    """

    groups: int
    merged: int

    @property
    def name(self) -> str:
        return "FRACTAL_Z"

    def storage_shape(self, shape: Shape, dtype: str) -> Shape:
        filters, channels, *kernel = shape
        count = self.groups // self.merged
        k = round_up(channels * self.merged, c0(dtype)) * math.prod(kernel)
        return Fractal(-1).storage_shape((count, filters // count, k), dtype)

    def pack(self, array: np.ndarray) -> np.ndarray:
        filters, channels, *kernel = array.shape
        count, merged = self.groups // self.merged, self.merged
        if merged > 1:
            apart = array.reshape(count, merged, -1, channels, *kernel)
            array = np.zeros((*apart.shape[:3], merged, channels, *kernel), array.dtype)
            for group in range(merged):
                array[:, group, :, group] = apart[:, group]
        blocked = NC1HWC0.pack(array.reshape(filters, merged * channels, *kernel))
        return Fractal(-1).pack(blocked.reshape(count, filters // count, -1))
