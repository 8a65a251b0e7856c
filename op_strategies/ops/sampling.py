"""GridSample and RoiAlign, which read an image at places that the model computes."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from tvm import tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.ai_cpu import Body, grid, index, require, serial, store, when
from op_strategies.kernels.forecast import SLOWER, WHERE_FASTER, loses_to_ai_cpu
from op_strategies.kernels.opaque import greatest, least, opaque
from op_strategies.kernels.vector import grid_sample as sampler
from op_strategies.platform.isa import FLOAT
from op_strategies.prototype import Attrs, Node, OpStrategy, TensorDesc, Workload
from op_strategies.prototype.axes import only
from op_strategies.prototype.declaration import Effort
from op_strategies.prototype.onnx_form import NoForm, OnnxWriter
from op_strategies.prototype.schema import builtin, schema

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_CUBIC = -0.75
_FARTHEST = 2.0**30  # a coordinate is kept within this, so that it converts to an integer
_MAX_SAMPLES = 1 << 12  # along one side of a bin
_USUAL_SAMPLES = 2  # the profile takes this many where the box's size decides


def _choose(op_type: str, attrs: Attrs, **choices: Sequence[str]) -> None:
    for name, known in choices.items():
        if attrs[name] not in known:
            raise AscendError(f"{op_type}: {name} is {attrs[name]!r}, not {' or '.join(known)}.")


def _wide(dtype: Any) -> str:
    return "float64" if str(dtype) == "float64" else "float32"


def _clamped(position: tirx.Expr, size: tirx.Expr) -> tirx.Expr:
    return tirx.max(tirx.min(position, size - 1), index(0))


def _infer_grid_sample(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    x, places = inputs
    _choose("GridSample", attrs, mode=list(_TAPS), padding_mode=["zeros", "border", "reflection"])
    rank = len(x.shape)
    if rank < 3 or len(places.shape) != rank or str(places.shape[-1]) != str(rank - 2):
        raise AscendError(f"GridSample cannot sample {x} at {places}.")
    if "float" not in x.dtype and attrs["mode"] != "nearest":
        raise AscendError(f"GridSample interpolates floats, not {x.dtype}.")
    return TensorDesc((*x.shape[:2], *places.shape[1:-1]), x.dtype)


def _weights(mode: str, part: tirx.Expr) -> list[tirx.Expr]:
    """Of the taps around a place that lies `part` of the way from one pixel to the next."""

    def near(d: tirx.Expr) -> tirx.Expr:
        return (d * (_CUBIC + 2) - (_CUBIC + 3)) * d * d + 1

    def far(d: tirx.Expr) -> tirx.Expr:
        return (((d - 5) * d + 8) * d - 4) * _CUBIC

    if mode == "cubic":
        return [far(part + 1), near(part), near(1 - part), far(2 - part)]
    return [1 - part, part] if mode == "linear" else [tirx.const(1, str(part.ty))]


def _reflected(position: tirx.Expr, size: tirx.Expr, align_corners: int) -> tirx.Expr:
    """About the centres of the outer pixels, or about their outer edges."""
    period = tirx.max(2 * (size - align_corners), index(1))
    phase = tirx.floormod(position, period)
    return tirx.Select(opaque(phase < size), phase, period - phase - (1 - align_corners))


def _grid_sample(attrs: Attrs, x: Any, places: Any, y: Any, taps: Any, weights: Any) -> Body:
    mode, padding, corners = attrs["mode"], attrs["padding_mode"], int(attrs["align_corners"] != 0)
    sizes, real = [index(size) for size in list(x.shape)[2:]], str(weights.dtype)

    def locate(axis: int, given: tirx.Expr) -> list[tirx.Stmt]:
        """Finds the taps of one axis; one that lies outside, and so reads zero, becomes -1."""
        size, length = sizes[axis], sizes[axis].astype(real)
        at = (given + 1) / 2 * (length - 1) if corners else ((given + 1) * length - 1) / 2
        at = greatest(least(at, _FARTHEST), -_FARTHEST)
        whole = tirx.nearbyint(at) if mode == "nearest" else tirx.floor(at)
        first = index(whole)
        found = [store(taps, [axis, 0], first), store(weights, [axis, 0], at - whole)]
        # The first entries hold the place until, last of all, they get their own values.
        for tap, weight in reversed(list(enumerate(_weights(mode, weights[axis, 0])))):
            position = taps[axis, 0] + (tap - (mode == "cubic"))
            if padding == "zeros":
                position = tirx.Select(opaque(position < size), position, index(-1))
            elif padding == "border":
                position = _clamped(position, size)
            else:
                position = _reflected(position, size, corners)
            found += [store(taps, [axis, tap], position), store(weights, [axis, tap], weight)]
        return found

    def term(batch: tirx.Var, channel: tirx.Var, chosen: Sequence[int]) -> tirx.Expr:
        at = [taps[axis, tap] for axis, tap in enumerate(chosen)]
        inside = opaque(tirx.all(*(position >= 0 for position in at)))
        value = tirx.if_then_else(inside, x[batch, channel, *at], tirx.const(0, x.dtype))
        shares = (weights[axis, tap] for axis, tap in enumerate(chosen))
        return value if mode == "nearest" else math.prod(shares, start=value.astype(real))

    def sample(batch: tirx.Var, *at: tirx.Var) -> Body:
        def channel(c: tirx.Var) -> Body:
            every = itertools.product(range(_TAPS[mode]), repeat=len(sizes))
            first, *rest = (term(batch, c, chosen) for chosen in every)
            return store(y, (batch, c, *at), sum(rest, first))

        given = [places[batch, *at, index(i)].astype(real) for i in reversed(range(len(sizes)))]
        located = [step for axis, value in enumerate(given) for step in locate(axis, value)]
        return [*located, grid([x.shape[1]], channel)]

    fits = tirx.all(tirx.EQ(index(x.shape[0]), index(places.shape[0])), *(n > 0 for n in sizes))
    return [
        require(fits, "GridSample needs one grid for each image, and images that are not empty."),
        grid([x.shape[0], *list(y.shape)[2:]], sample),
    ]


def _tap_tables(inputs: Sequence[TensorDesc], attrs: Attrs) -> list[TensorDesc]:
    shape = (len(inputs[0].shape) - 2, _TAPS[attrs["mode"]])
    return [TensorDesc(shape, "int64"), TensorDesc(shape, max(_wide(x.dtype) for x in inputs))]


def _grid_effort(node: Node, _tallies: Sequence[int]) -> Effort:
    taps = node.output.size * _TAPS[node.attrs["mode"]] ** (len(node.output.shape) - 2)
    return Effort(2 * taps, taps)


def _refuse_grid(workload: Workload) -> str | None:
    (x, places), soc = workload.operands, workload.soc
    if len(x.shape) != 4 or workload.attrs["mode"] == "cubic":
        return "the AI Core samples in two dimensions, linearly or at the nearest pixel"
    if not {x.dtype, places.dtype} <= set(FLOAT):
        return f"the AI Core does not sample {x.dtype} at {places.dtype}"
    if not soc.converts("int32", "float32"):
        return f"{soc.name} cannot convert int32 to float32"
    if x.shape[0] != places.shape[0]:
        return "it has not one grid for each image"
    if math.prod(x.shape[2:]) > sampler.MAX_PLANE or max(x.shape[2:]) > sampler.FARTHEST:
        return "float32 cannot number the pixels of its image"
    times = (us for us, _ in sampler.ranked_tilings(workload))
    return SLOWER if loses_to_ai_cpu(workload, next(times, math.inf)) else None


def _grid_strategy(workload: Workload) -> OpStrategy:
    return OpStrategy().add_kernel(
        sampler.grid_sample,
        "grid_sample",
        condition=_refuse_grid,
        tiling=lambda workload: (tiling for _, tiling in sampler.ranked_tilings(workload)),
    )


builtin(
    schema("GridSample(X: T, grid) -> Y: T", mode="linear", padding_mode="zeros", align_corners=0),
    serial(_infer_grid_sample, _grid_sample, _tap_tables),
    strategy=_grid_strategy,
    limits=f"Two dimensions, linear or nearest, float16 or float32. {WHERE_FASTER}",
    effort=_grid_effort,
    axes=lambda node: only(node, *([0, *[None] * (len(x.shape) - 1)] for x in node.tensors[:2])),
    coordinates=1,
)


# Relay's maximum is of the interpolated samples, and ONNX's of their weighted corners.
MAX_SAMPLE = "max_sample"


def _infer_roi_align(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    x, boxes, images = inputs
    origins = ["half_pixel", "output_half_pixel"]
    _choose(
        "RoiAlign", attrs, mode=["avg", "max", MAX_SAMPLE], coordinate_transformation_mode=origins
    )
    if [len(desc.shape) for desc in inputs] != [4, 2, 1] or str(boxes.shape[1]) != "4":
        raise AscendError(f"RoiAlign cannot take {x}, boxes {boxes} and batch indices {images}.")
    shape = (boxes.shape[0], x.shape[1], attrs["output_height"], attrs["output_width"])
    return TensorDesc(shape, x.dtype)


def _roi_align(attrs: Attrs, x: Any, boxes: Any, images: Any, y: Any, held: Any) -> Body:
    real, centred = str(held.dtype), attrs["coordinate_transformation_mode"] == "half_pixel"
    sizes, bins = [index(n) for n in list(x.shape)[2:]], list(y.shape)[2:]

    def side(box: tirx.Var, axis: int) -> tuple[tirx.Expr, tirx.Expr, tirx.Expr]:
        """Where the box starts, the length of a bin, and the number of samples in one."""
        start, end = (
            boxes[box, index(i - axis)].astype(real) * attrs["spatial_scale"] - 0.5 * centred
            for i in (1, 3)
        )
        length = (end - start if centred else greatest(end - start, 1.0)) / bins[axis].astype(real)
        fixed = tirx.const(attrs["sampling_ratio"], real)
        return start, length, fixed if attrs["sampling_ratio"] > 0 else tirx.ceil(length)

    def taps(at: tirx.Expr, size: tirx.Expr) -> list[tuple[tirx.Expr, tirx.Expr]]:
        inside = opaque(tirx.all(at >= -1, at <= size.astype(real)))
        zero = tirx.const(0, real)
        at = tirx.Select(inside, least(greatest(at, zero), (size - 1).astype(real)), zero)
        part, low = at - tirx.floor(at), index(tirx.floor(at))
        shares = (tirx.Select(inside, share, zero) for share in (1 - part, part))
        return list(zip((_clamped(low, size), _clamped(low + 1, size)), shares, strict=True))

    def one_bin(box: tirx.Var, channel: tirx.Var, *cell: tirx.Var) -> Body:
        sides = [side(box, axis) for axis in range(2)]
        counts = [tirx.max(index(count), index(0)) for _, _, count in sides]

        def sample(*step: tirx.Var) -> Body:
            places = (
                start + c.astype(real) * length + (s.astype(real) + 0.5) * length / count
                for (start, length, count), c, s in zip(sides, cell, step, strict=True)
            )
            terms = [
                x[index(images[box]), channel, row, column].astype(real) * (a * b)
                for (row, a), (column, b) in itertools.product(*map(taps, places, sizes))
            ]
            value = sum(terms[1:], terms[0])
            if attrs["mode"] == "avg":
                return store(held, [0], held[0] + value)
            best = value if attrs["mode"] == MAX_SAMPLE else functools.reduce(greatest, terms)
            is_first = tirx.EQ(step[0] + step[1], index(0))
            return when(tirx.any(is_first, best > held[0]), store(held, [0], best))

        samples = tirx.max(counts[0] * counts[1], index(1)) if attrs["mode"] == "avg" else index(1)
        image = index(images[box])
        is_known = tirx.all(image >= 0, image < x.shape[0])
        return [
            require(is_known, "A RoiAlign batch index is out of range."),
            require(
                tirx.all(*(tirx.abs(count) <= _MAX_SAMPLES for _, _, count in sides)),
                f"A RoiAlign box is not finite, or has bins of more than {_MAX_SAMPLES} pixels.",
            ),
            store(held, [0], 0),
            grid(counts, sample),
            store(y, (box, channel, *cell), held[0] / samples.astype(real)),
        ]

    fits = tirx.all(tirx.EQ(index(boxes.shape[0]), index(images.shape[0])), *(n > 0 for n in sizes))
    message = "RoiAlign needs one batch index for each box, and images that are not empty."
    return [require(fits, message), grid(y.shape, one_bin)]


def _roi_effort(node: Node, _tallies: Sequence[int]) -> Effort:
    samples = max(node.attrs["sampling_ratio"], 0) or _USUAL_SAMPLES
    taps = node.output.size * (samples * _TAPS["linear"]) ** 2
    return Effort(2 * taps, taps)


def _roi_form(out: OnnxWriter, *_inputs: str) -> None:
    if out.attrs["mode"] == MAX_SAMPLE:
        raise NoForm("its maximum is of the interpolated samples")


builtin(
    schema(
        "RoiAlign(X: T, rois, batch_indices) -> Y: T",
        mode="avg",
        coordinate_transformation_mode="half_pixel",
        output_height=1,
        output_width=1,
        sampling_ratio=0,
        spatial_scale=1.0,
    ),
    serial(_infer_roi_align, _roi_align, lambda xs, attrs: [TensorDesc((1,), _wide(xs[0].dtype))]),
    effort=_roi_effort,
    onnx_form=_roi_form,
    coordinates=1,
)
