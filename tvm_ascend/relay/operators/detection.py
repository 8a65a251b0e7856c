"""`relay.vision`: anchors, non-maximum suppression, and regions of interest."""

import math
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.ops.sampling import MAX_SAMPLE
from op_strategies.prototype import array_of, constant, get_op
from tvm_ascend.relay.layouts import relayout
from tvm_ascend.relay.operators.convolutions import per_side
from tvm_ascend.relay.operators.indexing import stacked
from tvm_ascend.relay.operators.reductions import in_order
from tvm_ascend.relay.operators.shapes import number, reshaped, sliced
from tvm_ascend.relay.table import (
    along,
    cast,
    checked,
    choice,
    counting,
    dtype_of,
    emit,
    fields,
    is_static,
    operator,
    scalar,
    shape,
    size_tensor,
)


def column(table: Expr, index: int) -> Expr:
    """Of the last axis."""
    *_, width = sizes = shape(table := emit(table))
    if isinstance(width, int) and not 0 <= index < width:
        raise ValueError(f"a box has {width} values, and so none at {index}")
    return emit(reshaped(sliced(table, len(sizes) - 1, index, index + 1), sizes[:-1]))


def _like(value: float, tensor: Expr) -> Expr:
    return scalar(value, dtype_of(tensor))


def _batch_of(data: Expr) -> tuple[Any, ...]:
    if data.ty.ndim != 3:
        raise ValueError("its data has a row of values for each box of each image")
    return shape(data)


def _rows(data: Expr, order: Expr) -> Expr:
    """For each image, its boxes in that order."""
    places = rx.expand_dims(cast(order, "int64"), -1)
    return emit(get_op("GatherND")(data, places, batch_dims=1))


def _masked(data: Expr, is_kept: Expr) -> Expr:
    is_kept = rx.expand_dims(is_kept, -1) if data.ty.ndim == 3 else is_kept
    return emit(rx.where(is_kept, data, _like(-1, data)))


def _packed(is_kept: Expr, *tensors: Expr) -> list[Expr]:
    """Each image's number of kept boxes; then the tensors with those first, and -1 behind."""
    is_kept = emit(is_kept)
    counts = emit(rx.sum(cast(is_kept, "int32"), 1))
    order = emit(in_order(cast(is_kept, "float32"), 1, False)[1])
    is_filled = emit(counting(shape(is_kept)[1], "int32") < along(counts, 0, 2))
    return [counts, *(_masked(_rows(emit(each), order), is_filled) for each in tensors)]


def _numbered(data: Expr) -> Expr:
    return emit(rx.broadcast_to(counting(shape(data)[1], "int32"), shape(data)[:2]))


@operator("vision.get_valid_counts", results=lambda attrs: 3, forms={"score_threshold": number})
def _get_valid_counts(
    data: Expr, score_threshold: Any, id_index: int = 0, score_index: int = 1
) -> Expr:
    _batch_of(data)
    if isinstance(score_threshold, int | float):
        score_threshold = _like(score_threshold, data)
    is_valid = column(data, score_index) > cast(score_threshold, dtype_of(data))
    if id_index >= 0:
        is_valid = rx.logical_and(is_valid, column(data, id_index) >= _like(0, data))
    return relax.Tuple(_packed(is_valid, data, _numbered(data)))


@operator(
    "vision.non_max_suppression", 5, results=lambda attrs: 2 if attrs["return_indices"] else None
)
def _non_max_suppression(
    data: Expr,
    valid_count: Expr,
    indices: Expr,
    max_output_size: Any = -1,
    iou_threshold: Any = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Expr:
    """As in Relay, a box whose score is not positive is kept, and suppresses none."""
    if (overlap := array_of(iou_threshold)) is None:
        raise ValueError("iou_threshold must be a constant")
    images, length, _ = _batch_of(data)
    for index in (coord_start, coord_start + 3, max(id_index, 0)):
        column(data, index)
    counts = rx.minimum(
        reshaped(cast(valid_count, "int32"), [images]), size_tensor([length], "int32")
    )
    counts = emit(rx.maximum(counts, scalar(0, "int32")))
    order = _numbered(data)
    is_kept = emit(order < along(counts, 0, 2))
    if overlap.item() > 0:
        scores = rx.where(is_kept, column(data, score_index), _like(-math.inf, data))
        places = emit(in_order(scores, 1, False)[1])
        data = _rows(data, places)
        options = (force_suppress, top_k, coord_start, score_index, id_index)
        left = rx.vision.non_max_suppression(
            data, counts, order, -1, float(overlap.item()), *options, return_indices=False
        )
        survives = emit(column(left, score_index) > _like(0, data))
        if top_k > 0:
            is_kept = rx.logical_and(is_kept, order < scalar(top_k, "int32"))
        is_ignored = rx.logical_and(is_kept, column(data, score_index) <= _like(0, data))
        most = cast(reshaped(max_output_size, []), "int32")
        earlier = get_op("CumSum")(cast(survives, "int32"), axis=1, exclusive=1)
        has_room = rx.logical_or(most < scalar(0, "int32"), earlier < most)
        is_kept, order = emit(rx.logical_and(rx.logical_or(survives, is_ignored), has_room)), places
    if return_indices:
        chosen = _rows(reshaped(cast(indices, "int32"), [images, length]), order)
        found, chosen = _packed(rx.logical_and(is_kept, chosen >= scalar(0, "int32")), chosen)
        return relax.Tuple([chosen, rx.expand_dims(found, 1)])
    data = _masked(data, is_kept)
    return _packed(column(data, 0) >= _like(0, data), data)[1] if invalid_to_bottom else data


@operator(
    "vision.all_class_non_max_suppression",
    5,
    results=lambda attrs: 2 if attrs["output_format"] == "onnx" else 3,
)
def _all_class_non_max_suppression(
    boxes: Expr,
    scores: Expr,
    max_output_boxes_per_class: Any = -1,
    iou_threshold: Any = -1.0,
    score_threshold: Any = -1.0,
    output_format: str = "onnx",
) -> Expr:
    is_onnx = choice("output_format", output_format, {"onnx": True, "tensorflow": False})
    (images, classes, length), zero = _batch_of(scores), scalar(0, "int64")
    most = cast(reshaped(max_output_boxes_per_class, []), "int64")
    overlap, least = (cast(reshaped(x, []), "float32") for x in (iou_threshold, score_threshold))
    most = rx.where(most > zero, most, reshaped(size_tensor([length]), []))
    most = rx.where(overlap > scalar(0, "float32"), most, zero)
    # Relay also suppresses at the threshold itself, so ONNX's is the float below it.
    overlap = overlap * scalar(1 - 2.0**-24, "float32")
    found = emit(get_op("PaddedNonMaxSuppression")(boxes, scores, most, overlap, least))
    if is_onnx:
        return relax.Tuple(fields(found))
    chosen, total = fields(found)
    is_found = counting(images * classes * length) < total
    is_own = rx.logical_and(rx.equal(along(counting(images), 0, 2), column(chosen, 0)), is_found)
    counts = emit(rx.sum(cast(is_own, "int64"), 1))
    starts = emit(get_op("CumSum")(counts, axis=0, exclusive=1))
    ranks = counting(classes * length)
    is_filled = emit(ranks < along(counts, 0, 2))
    rows = emit(get_op("Gather")(chosen, rx.where(is_filled, along(starts, 0, 2) + ranks, zero)))
    pairs = rx.where(rx.expand_dims(is_filled, -1), sliced(rows, 2, 1, 3), zero)
    values = rx.where(is_filled, get_op("GatherND")(scores, rows), _like(0, scores))
    return relax.Tuple([pairs, values, counts])


def _regions(data: Expr, rois: Expr, layout: str) -> tuple[Expr, Expr]:
    """The images with their channels first, and the regions with their images' numbers checked."""
    if rois.ty.ndim != 2 or str(shape(rois)[1]) != "5":
        raise ValueError("a region is an image's number and four coordinates")
    data = emit(relayout(data, layout, "NCHW"))
    images = cast(column(rois, 0), "int64")
    is_known = rx.logical_and(images >= scalar(0, "int64"), images < size_tensor(shape(data)[:1]))
    return data, checked(rois, is_known, "The image of a region of interest is out of range.")


@operator("vision.roi_align", 2)
def _roi_align(
    data: Expr,
    rois: Expr,
    pooled_size: Any,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "NCHW",
    mode: str = "avg",
) -> Expr:
    (data, rois), (height, width) = _regions(data, rois, layout), per_side(pooled_size, 2)
    pooled = get_op("RoiAlign")(
        data,
        sliced(rois, 1, 1, 5),
        cast(column(rois, 0), "int64"),
        mode=choice("mode", mode, {"avg": "avg", "max": MAX_SAMPLE}),
        coordinate_transformation_mode="output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=float(spatial_scale),
    )
    return relayout(pooled, "NCHW", layout)


@operator("vision.roi_pool", 2)
def _roi_pool(
    data: Expr, rois: Expr, pooled_size: Any, spatial_scale: float, layout: str = "NCHW"
) -> Expr:
    sides = per_side(pooled_size, 2)
    pooled = rx.vision.roi_pool(*_regions(data, rois, layout), sides, spatial_scale)
    return relayout(pooled, "NCHW", layout)


@operator("vision.multibox_prior")
def _multibox_prior(
    data: Expr,
    sizes: Any = (1.0,),
    ratios: Any = (1.0,),
    steps: Any = (-1.0, -1.0),
    offsets: Any = (0.5, 0.5),
    clip: bool = False,
) -> Expr:
    """For each pixel, an anchor of each size, and one of the first size for each later ratio."""
    sides = shape(data)[2:]
    if len(sides) != 2 or not all(isinstance(side, int) for side in sides):
        raise ValueError("it takes images of a fixed size")
    rows, columns = (
        (np.arange(side) + offset) * (step if step > 0 else 1 / side)
        for side, offset, step in zip(sides, offsets, steps, strict=True)
    )
    centres = np.stack(np.meshgrid(columns, rows), -1)[:, :, None]
    stretches = np.sqrt([*[1] * len(sizes), *ratios[1:]])
    lengths = np.array([*sizes, *[sizes[0]] * len(ratios[1:])])
    halves = np.stack([lengths * stretches * sides[0] / sides[1], lengths / stretches], -1) / 2
    anchors = np.concatenate([centres - halves, centres + halves], -1).reshape(1, -1, 4)
    return constant((anchors.clip(0, 1) if clip else anchors).astype(dtype_of(data)))


@operator("vision.multibox_transform_loc", 3, results=lambda attrs: 2)
def _multibox_transform_loc(
    cls_prob: Expr,
    loc_pred: Expr,
    anchor: Expr,
    clip: bool = True,
    threshold: float = 0.01,
    variances: Any = (0.1, 0.1, 0.2, 0.2),
    keep_background: bool = False,
) -> Expr:
    """Rows of a class, a score and four coordinates, and the number of them in each image."""
    images, classes, length = _batch_of(cls_prob)
    if not is_static(anchor) or shape(anchor) != (1, length, 4) or len(variances) != 4:
        raise ValueError(f"it needs four variances, and {length} anchors of four coordinates")
    dtype, half = dtype_of(loc_pred), _like(0.5, anchor)
    candidates = sliced(cls_prob, 1, int(not keep_background), classes)
    scores, labels = emit(rx.max(candidates, 1)), cast(rx.argmax(candidates, 1), dtype)
    is_sure = emit(scores >= _like(threshold, scores))
    moves = emit(reshaped(loc_pred, [images, length, 4]) * constant(np.array(variances, dtype)))
    low, high = sliced(anchor, 2, 0, 2), sliced(anchor, 2, 2, 4)
    centres = emit(sliced(moves, 2, 0, 2) * (high - low) + (low + high) * half)
    halves = emit(rx.exp(sliced(moves, 2, 2, 4)) * (high - low) * half)
    corners = rx.concat([centres - halves, centres + halves], 2)
    heads = stacked([rx.where(is_sure, labels, scalar(0, dtype)), cast(scores, dtype)], -1)
    boxes = emit(rx.concat([heads, rx.clip(corners, 0.0, 1.0) if clip else corners], 2))
    counts, boxes = _packed(rx.logical_or(is_sure, scalar(keep_background, "bool")), boxes)
    return relax.Tuple([boxes, counts])
