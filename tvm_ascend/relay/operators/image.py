"""Resizing and sampling."""

from fractions import Fraction
from typing import Any

from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import get_op
from tvm_ascend.relay.layouts import relayout
from tvm_ascend.relay.operators.convolutions import SIDES, per_side
from tvm_ascend.relay.operators.shapes import integers, number
from tvm_ascend.relay.table import (
    cast,
    choice,
    dtype_of,
    emit,
    is_static,
    measured,
    operator,
    scalar,
    shape,
    size_tensor,
)
from tvm_ascend.relay.ty import dimension

_METHODS = {"linear": "linear", "nearest_neighbor": "nearest", "cubic": "cubic"}
_SCALES = dict.fromkeys(("scale_d", "scale_h", "scale_w"), number)
_ROUNDINGS = {"round": "round_prefer_ceil"}


def _declare_resize(rank: int) -> Any:
    usual = "NC" + SIDES[rank]

    @operator(f"image.resize{rank}d", forms={"size": integers})
    def resize(
        data: Expr,
        size: Any,
        roi: Any = None,
        layout: str = usual,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        cubic_alpha: float = -0.5,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Expr:
        dtype, mode = out_dtype or dtype_of(data), coordinate_transformation_mode
        data = emit(relayout(data, layout, usual))
        size = [dimension(side) for side in per_side(size, rank)]
        if method != "nearest_neighbor" and "float" not in dtype_of(data):
            data = cast(data, "float32")
        rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
        rounding = _ROUNDINGS.get(rounding, rounding)
        is_fixed = is_static(data) and all(isinstance(side, int) for side in size)
        roi = roi or None
        if method != "cubic" and mode != "tf_crop_and_resize" and is_fixed:
            result = get_op("Resize")(
                data,
                sizes=[*shape(data)[:2], *size],
                mode=choice("method", method, _METHODS),
                coordinate_transformation_mode=mode,
                nearest_mode=rounding,
            )
        else:
            options = (method, mode, rounding, cubic_alpha, cubic_exclude, extrapolation_value)
            if rank == 1:
                roi = roi and [0.0, roi[0], 1.0, roi[1]]
                twice = rx.concat([rx.expand_dims(data, 2)] * 2, 2)  # one row has no two corners
                rows = rx.image.resize2d(twice, [2, *size], roi, "NCHW", *options)
                result = rx.squeeze(rx.strided_slice(rows, [2], [0], [1]), 2)
            else:
                result = getattr(rx.image, f"resize{rank}d")(data, size, roi, usual, *options)
        return relayout(cast(result, dtype), usual, layout)

    return resize


_RESIZE = {rank: _declare_resize(rank) for rank in SIDES}


def _scaled(size: Any, scale: Any) -> Any:
    if isinstance(scale, int | float):
        if isinstance(size, int):
            return int(size * scale + 0.5)
        numerator, denominator = Fraction(scale).limit_denominator(1 << 20).as_integer_ratio()
        return dimension((2 * size * numerator + denominator) // (2 * denominator))
    exact = size_tensor([size], "float64") * cast(scale, "float64")
    return measured(exact + scalar(0.5, "float64"))[0]


def _upsample(data: Expr, scales: list[Any], layout: str, method: str, mode: str) -> Expr:
    usual = "NC" + SIDES[len(scales)]
    data = emit(relayout(data, layout, usual))
    sizes = [_scaled(*side) for side in zip(shape(data)[2:], scales, strict=True)]
    method = method.removeprefix("bi").removeprefix("tri")
    return relayout(_RESIZE[len(scales)](data, sizes, None, usual, method, mode), usual, layout)


@operator("nn.upsampling", forms=_SCALES)
def _upsampling(
    data: Expr,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Expr:
    mode = "align_corners" if align_corners else "asymmetric"
    return _upsample(data, [scale_h, scale_w], layout, method, mode)


@operator("nn.upsampling3d", forms=_SCALES)
def _upsampling3d(
    data: Expr,
    scale_d: float = 1,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Expr:
    scales = [scale_d, scale_h, scale_w]
    return _upsample(data, scales, layout, method, coordinate_transformation_mode)


@operator("image.grid_sample", 2)
def _grid_sample(
    data: Expr,
    grid: Expr,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Expr:
    usual = "NC" + SIDES[data.ty.ndim - 2]
    result = get_op("GridSample")(
        relayout(data, layout, usual),
        rx.permute_dims(grid, [0, *range(2, grid.ty.ndim), 1]),
        mode=method.removeprefix("bi"),
        padding_mode=padding_mode,
        align_corners=int(align_corners),
    )
    return relayout(result, usual, layout)


@operator("image.affine_grid")
def _affine_grid(data: Expr, target_shape: Any = None) -> Expr:
    if target_shape is None:
        raise ValueError("it needs target_shape")
    return rx.image.affine_grid(data, target_shape)
