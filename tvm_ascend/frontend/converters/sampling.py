"""Operators that read an image at places that the model computes."""

import math
from typing import Any

import numpy as np

from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.converters.products import conv_window, matmul
from tvm_ascend.frontend.sizes import ints
from tvm_ascend.frontend.table import converter, direct
from tvm_ascend.frontend.tensor import Tensor, op, tensor

direct("RoiAlign", coordinate_transformation_mode="output_half_pixel")  # as before opset 16


@converter("GridSample")
def grid_sample(x: Tensor, grid: Tensor, *, mode: str, **attrs: Any) -> Tensor:
    return op("GridSample", x, grid, mode=mode.removeprefix("bi"), **attrs)


@converter("AffineGrid", deciding=[1])
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    """ONNX's own definition squeezes a batch of one away."""
    sides = ints(size)[2:]
    theta.require_shape("matrices", None, len(sides), len(sides) + 1)
    current().check_size((*sides, len(sides) + 1), "float64")
    steps = (
        np.linspace(-1, 1, n) if align_corners else (2 * np.arange(n) + 1) / n - 1 for n in sides
    )
    points = np.stack([*np.meshgrid(*steps, indexing="ij")[::-1], np.ones(sides)], -1)
    rows = tensor(points.reshape(-1, len(sides) + 1), theta.dtype)
    return matmul(rows, theta.transpose(0, 2, 1)).reshape(theta.shape[0], *sides, len(sides))


@converter("DeformConv", limits="up to 3 spatial axes")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **geometry: Any,
) -> Tensor:
    """Samples each tap where its offset points, and multiplies the samples by the filters."""
    sliding = conv_window(x, w, group, **geometry)
    (batch, channels, *sizes), counts = x.shape, sliding.each("count")
    rank, images, taps = len(sizes), batch * offset_group, math.prod(w.shape[2:])
    indices = np.indices((*w.shape[2:], *counts)).reshape(2, rank, taps, -1)
    usual = [slide.places[indices[1, i], indices[0, i]] for i, slide in enumerate(sliding.slides)]
    moves = offsets.cast("float64").reshape(images, taps, rank, -1).move_axis(2, 3)
    places = moves + np.stack(usual, -1)
    grid = ((places * 2 + 1) / np.array(sizes) - 1).flip(3)
    grid = grid.reshape(images, -1, *[1] * (rank - 1), rank)
    samples = op("GridSample", x.reshape(images, -1, *sizes), grid)
    if mask is not None:
        samples = samples * mask.reshape(images, 1, *grid.shape[1:-1])
    columns = samples.reshape(batch, group, channels // group * taps, -1)
    y = (w.reshape(group, w.shape[0] // group, -1) @ columns).reshape(batch, -1, *counts)
    return y if bias is None else y + bias.along(1, y.rank)
