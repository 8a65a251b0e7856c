"""Resize, nearest or linear, with ONNX's coordinates. TVM's own differs from them in places.

Along each axis every result comes from one or two positions that are known at compile time, so
it is computed with Gather and element-wise operators, on the AI Core and the AI CPU alike.
Where it only repeats elements, the AI Core copies them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.kernels.copy.blocked import CHANNELS, has_zeros, keep_blocked
from op_strategies.kernels.copy.copying import copy_strategy, movable
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.ops.gather import GATHER
from op_strategies.ops.resize_modes import COORDINATES, ROUNDINGS, SAME
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import (
    Attrs,
    Defined,
    Node,
    TensorDesc,
    Trait,
    Workload,
    constant,
    describe,
)
from op_strategies.prototype.axes import Carried, broadcasting
from op_strategies.prototype.onnx_form import NoForm, OnnxWriter
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import row_major

_CHOICES = {
    "mode": ("nearest", "linear"),
    "coordinate_transformation_mode": tuple(COORDINATES),
    "nearest_mode": tuple(ROUNDINGS),
}
_DEFAULTS = {name: choices[0] for name, choices in _CHOICES.items()}


@dataclass(frozen=True)
class _Sampling:
    """Along `axis`: data[low], or data[low] + (data[high] - data[low]) × weight."""

    axis: int
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray | None


def _infer(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    (data,) = inputs
    for name, choices in _CHOICES.items():
        if attrs[name] not in choices:
            known = ", ".join(choices)
            raise AscendError(f"Resize: {name} is {attrs[name]!r}, not one of {known}.")
    ranks = {len(attrs["sizes"]), len(attrs["scales"] or data.shape)}
    pairs = list(zip(data.shape, attrs["sizes"], strict=False))
    if any(m != SAME and not isinstance(n, int) for n, m in pairs) or ranks != {len(data.shape)}:
        raise AscendError(f"Resize needs a fixed shape and a size for each axis of {data}.")
    if attrs["mode"] == "linear" and "float" not in data.dtype:
        raise AscendError(f"Resize interpolates floats, not {data.dtype}.")
    return TensorDesc(tuple(n if m == SAME else m for n, m in pairs), data.dtype)


def _samplings(shape: Sequence[int], attrs: Attrs) -> Iterator[_Sampling]:
    """One for each axis that changes. The last axis, whose rows are short, has the least data."""
    sizes = [n if m == SAME else m for n, m in zip(shape, attrs["sizes"], strict=True)]
    grows = [axis for axis in reversed(range(len(shape))) if sizes[axis] > shape[axis]]
    for axis in [*(axis for axis in range(len(shape)) if axis not in grows), *grows]:
        n, m = shape[axis], sizes[axis]
        scale = np.float32(attrs["scales"][axis] if attrs["scales"] else m / max(n, 1))
        if scale == 1 and n == m:
            continue
        # In float32, as ONNX Runtime does it: that decides the ties.
        locate = COORDINATES[attrs["coordinate_transformation_mode"]]
        x = np.clip(locate(np.arange(m, dtype=np.float32), n, m, scale), 0, n - 1)
        low = ROUNDINGS[attrs["nearest_mode"] if attrs["mode"] == "nearest" else "floor"](x)
        weight = (x - low).reshape(-1, *[1] * (len(shape) - axis - 1))
        blends = attrs["mode"] == "linear" and weight.any()
        low = low.astype(np.int32)
        yield _Sampling(axis, low, np.minimum(low + 1, n - 1), weight if blends else None)


def _compose(builder: relax.BlockBuilder, data: relax.Expr, attrs: Attrs) -> relax.Expr:
    desc = describe(data)
    assert desc is not None
    for s in _samplings(desc.shape, attrs):
        result = builder.emit(GATHER(data, constant(s.low), axis=s.axis))
        if s.weight is not None:
            high = builder.emit(GATHER(data, constant(s.high), axis=s.axis))
            weight = constant(s.weight.astype(numpy_dtype(desc.dtype)))
            rise = builder.emit(relax.op.subtract(high, result))
            result = builder.emit(relax.op.add(builder.emit(rise * weight), result))
        data = result
    return data


def _evaluate(node: Node, arrays: Sequence[Any]) -> np.ndarray:
    data: np.ndarray = arrays[0]
    for s in _samplings(data.shape, node.attrs):
        low, high = data.take(s.low, s.axis), data.take(s.high, s.axis)
        data = low if s.weight is None else low + (high - low) * s.weight
    return data.astype(arrays[0].dtype)


def _repeats(workload: Workload) -> list[int] | None:
    """How often each element comes along each axis, if that is all that happens."""
    shape, times = workload.input(0).shape, [1] * len(workload.output.shape)
    for s in _samplings(shape, workload.attrs):
        times[s.axis] = len(s.low) // shape[s.axis]
        repeated = np.arange(shape[s.axis]).repeat(times[s.axis])
        if s.weight is not None or not np.array_equal(s.low, repeated):
            return None
    return times


def _condition(workload: Workload) -> str | None:
    return movable(workload) if _repeats(workload) else "it does more than repeat elements"


def _formats(workload: Workload) -> Workload:
    data = workload.input(0)
    if data.format != NC1HWC0 or data.shape[CHANNELS] != workload.output.shape[CHANNELS]:
        return row_major(workload)
    return keep_blocked(workload, [], [has_zeros(data)])


def _moves(workload: Workload) -> list[Copy]:
    source, target = Region.of(workload.input(0)), Region.of(workload.output)
    for axis in reversed(range(len(source.shape))):
        target = target.split(axis, target.shape[axis] // source.shape[axis])
        source = source.split(axis, 1)
    return [Copy(target, source.broadcast(target.shape))]


def _axes(node: Node) -> Carried:
    shape, scales = node.input(0).shape, node.attrs["scales"]
    sized = enumerate(zip(shape, node.attrs["sizes"], scales or [1] * len(shape), strict=True))
    return broadcasting(
        node, [at for at, (n, m, scale) in sized if m not in (SAME, n) or scale != 1]
    )


def _resize_form(out: OnnxWriter, x: str) -> str:
    """The standard takes sizes or scales, and derives the other in float32."""
    attrs = dict(out.attrs)
    sizes, scales = attrs.pop("sizes"), attrs.pop("scales")
    old, new = (np.array(shape, "float32") for shape in (out.desc().shape, sizes))
    if scales is None or np.array_equal(new / old, np.array(scales, "float32")):
        return out.op("Resize", x, "", "", out.constant(sizes, "int64"), **attrs)
    if not np.array_equal(np.floor(old * np.array(scales, "float32")), new):
        raise NoForm("its sizes do not follow from its scales")
    return out.op("Resize", x, "", out.constant(scales, "float32"), **attrs)


builtin(
    schema("Resize(X: T) -> Y: T", sizes=list[int], scales=list[float] | None, **_DEFAULTS),
    Defined(_infer, lambda builder, inputs, attrs: _compose(builder, inputs[0], attrs)),
    evaluate=_evaluate,
    strategy=copy_strategy(_moves, condition=_condition, formats=_formats, takes_pitch=True),
    expand=lambda builder, workload, inputs: _compose(builder, inputs[0], workload.attrs),
    limits="Nearest and linear, without antialiasing or cropping.",
    traits=Trait.MIXES,
    axes=_axes,
    onnx_form=_resize_form,
)
