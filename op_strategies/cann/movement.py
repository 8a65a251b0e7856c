"""The forms of operators that only move data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import NUMBERS, desc, dtype_numbered, like
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Cann, TensorDesc, constant, get_op
from op_strategies.prototype.cann_form import CannForm, by_name

Ints = Sequence[int]
Found = Mapping[str, Any] | None
_END = 2**63 - 1


def _ints(value: Any) -> list[int]:
    if not all(float(n).is_integer() for n in np.reshape(value, -1)):
        raise AscendError(f"it needs whole numbers, not {value}")
    return list(map(int, np.reshape(value, -1).tolist()))


def _axis(value: Any, x: Expr, added: int = 0) -> int:
    rank = len(desc(x).shape) + added
    if len(axes := _ints(value)) != 1 or not -rank <= axes[0] < rank:
        raise AscendError(f"{value} is no axis of {desc(x)}")
    return axes[0] % rank


def _reshape(x: Expr, shape: Any) -> Expr:
    """A 0 keeps the input's size, and a -1 stands for what is left."""
    own = desc(x)
    sizes = [n or dict(enumerate(own.shape)).get(at, 0) for at, n in enumerate(_ints(shape))]
    if own.is_static and sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = own.size // max(-math.prod(sizes), 1)
    if own.is_static and (min(sizes, default=0) < 0 or math.prod(sizes) != own.size):
        raise AscendError(f"{own} cannot take the shape {_ints(shape)}")
    return relax.op.reshape(x, sizes)


def _flatten(x: Expr, axis: int, end_axis: int) -> Expr:
    shape, first, end = desc(x).shape, _axis(axis, x), _axis(end_axis, x) + 1
    return relax.op.reshape(x, (*shape[:first], math.prod(shape[first:end]), *shape[end:]))


def _squeeze(x: Expr, axes: Any) -> Expr:
    return get_op("Squeeze")(x, axes=None if axes is None else _ints(axes) or None)


def _shape(x: Expr, dtype: int) -> Expr:
    if desc(x).is_static:
        return constant(np.array(desc(x).shape, numpy_dtype(dtype_numbered(dtype))))
    return relax.op.astype(relax.op.shape_to_tensor(relax.op.shape_of(x)), dtype_numbered(dtype))


def _pack(x: list[Expr], axis: int) -> Expr:
    axis = _axis(axis, x[0], added=1)
    return get_op("Concat")(*(relax.op.expand_dims(each, axis) for each in x), axis=axis)


def _parts(x: Expr, axis: int, sizes: list[int]) -> Expr:
    whole = desc(x).shape[axis]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = whole - sum(sizes) - 1
    if not sizes or min(sizes) < 0 or sum(sizes) != whole:
        raise AscendError(f"axis {axis} of {desc(x)} does not split into {sizes}")
    return get_op("Split")(x, axis=axis, split=sizes) if sizes[1:] else relax.Tuple([x])


def _split(x: Expr, axis: Any, num_split: int) -> Expr:
    axis = _axis(axis, x)
    return _parts(x, axis, [desc(x).shape[axis] // num_split for _ in range(num_split)])


def _split_v(x: Expr, size_splits: Any, axis: Any, num_split: int) -> Expr:
    if len(sizes := _ints(size_splits)) != num_split:
        raise AscendError(f"its num_split is {num_split}, and its size_splits are {sizes}")
    return _parts(x, _axis(axis, x), sizes)


def _unpack(x: Expr, num: int, axis: int) -> Expr:
    parts = _parts(x, _axis(axis, x), [1] * num)
    return relax.Tuple([relax.op.squeeze(relax.TupleGetItem(parts, n), axis) for n in range(num)])


def _read_split(attrs: Mapping[str, Any], _x: TensorDesc) -> Found:
    is_even = len(set(attrs["split"])) == 1
    return {"axis": attrs["axis"], "num_split": len(attrs["split"])} if is_even else None


def _read_split_v(attrs: Mapping[str, Any], _x: TensorDesc) -> Found:
    return {"axis": attrs["axis"], "size_splits": attrs["split"], "num_split": len(attrs["split"])}


def _slice(x: Expr, offsets: Ints, size: Ints) -> Expr:
    shape = desc(x).shape
    if not len(offsets) == len(size) == len(shape):
        raise AscendError(f"its offsets and its size do not fit {desc(x)}")
    axes = list(zip(offsets, size, shape, strict=True))
    if desc(x).is_static and any(at < 0 or n < -1 or at + max(n, 0) > end for at, n, end in axes):
        raise AscendError(f"{list(size)} elements from {list(offsets)} on lie outside {desc(x)}")
    return get_op("Slice")(x, starts=offsets, ends=[_END if n < 0 else at + n for at, n, _ in axes])


def _strided_slice(
    x: Expr,
    starts: Ints,
    ends: Ints,
    steps: Ints | None,
    begin_mask: int,
    end_mask: int,
    shrink_axis_mask: int,
    axes: Ints | None = None,
) -> Expr:
    starts, ends, steps = _ints(starts), _ints(ends), _ints(steps or [1] * np.size(starts))
    axes = [_axis(axis, x) for axis in (range(len(starts)) if axes is None else _ints(axes))]
    if not len(starts) == len(ends) == len(steps) == len(axes):
        raise AscendError("its begin, end, strides and axes differ in length")
    for at, step in enumerate(steps):
        if shrink_axis_mask >> at & 1:
            if desc(x).is_static and not -(size := desc(x).shape[axes[at]]) <= starts[at] < size:
                raise AscendError(f"axis {axes[at]} of {desc(x)} has no element {starts[at]}")
            ends[at], steps[at] = starts[at] + 1 or _END, 1
            continue
        if begin_mask >> at & 1:
            starts[at] = 0 if step > 0 else -1
        if end_mask >> at & 1:
            ends[at] = _END if step > 0 else -_END
    y = get_op("Slice")(x, starts=starts, ends=ends, axes=axes, steps=steps)
    shrunk = [axis for at, axis in enumerate(axes) if shrink_axis_mask >> at & 1]
    return relax.op.squeeze(y, shrunk) if shrunk else y


def _pad(
    x: Expr,
    paddings: Any,
    constant_values: Any = None,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Expr:
    if len(pads := _ints(paddings)) != 2 * len(desc(x).shape):
        raise AscendError(f"its paddings {pads} do not fit {desc(x)}")
    pads = pads[::2] + pads[1::2] if paddings_contiguous else pads
    value = float(given := np.reshape(constant_values or 0, ()).item())
    if isinstance(given, int) and value != given:
        raise AscendError(f"tvm-ascend pads with integers of up to 53 bits, not with {given}")
    return get_op("Pad")(x, pads=pads, mode=mode.lower(), constant_value=value)


def _read_pad(attrs: Mapping[str, Any], x: TensorDesc) -> Found:
    return {
        "paddings": attrs["pads"],
        "constant_values": np.asarray(attrs["constant_value"]).astype(numpy_dtype(x.dtype)),
        "mode": attrs["mode"],
        "paddings_contiguous": False,
    }


def _fill(dims: Any, value: Expr) -> Expr:
    return relax.op.broadcast_to(relax.op.reshape(value, ()), _ints(dims))


def _filled_like(name: str, value: int) -> CannForm:
    return CannForm(
        f"{name}(x) -> y", lambda x: relax.op.broadcast_to(like(x, value), desc(x).shape)
    )


_MASKS = dict.fromkeys(
    (f"{kind}_mask" for kind in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")), 0
)

IDENTITY = Cann(
    forms=[CannForm(f"{name}(x) -> y", lambda x: x) for name in ("Identity", "TensorMove")]
)
SHAPE = Cann(forms=[CannForm("Shape(x) -> y", _shape, dtype=NUMBERS["int32"])])
VIEWS = {
    "Reshape": Cann(
        forms=[
            CannForm(
                "Reshape(x, shape!) -> y",
                _reshape,
                lambda attrs, x: None if 0 in attrs["shape"] else attrs,
                axis=0,
                num_axes=-1,
            )
        ]
    ),
    "Flatten": Cann(
        forms=[
            CannForm("Flatten(x) -> y", axis=1),
            CannForm("FlattenV2(x) -> y", _flatten, axis=1, end_axis=-1),
        ]
    ),
    "Squeeze": Cann(
        renamed={"axis": "axes"},
        forms=[
            CannForm("Squeeze(x) -> y", _squeeze, by_name, axis=()),
            CannForm("SqueezeV3(x, axes!?) -> y", _squeeze),
        ],
    ),
    "Unsqueeze": Cann(
        renamed={"axis": "axes"},
        forms=[
            CannForm("Unsqueeze(x) -> y", axes=()),
            CannForm("UnsqueezeV3(x, axes!) -> y"),
            CannForm("ExpandDims(x, axis!) -> y"),
        ],
    ),
}
TRANSPOSE = Cann(
    ["TransposeD"],
    forms=[CannForm("Transpose(x, perm!) -> y"), CannForm("TransposeD(x) -> y", perm=list[int])],
)
CONCAT = Cann(
    ["ConcatD", "ConcatV2D"],
    {"concat_dim": "axis"},
    forms=[
        CannForm("ConcatD(x...) -> y", concat_dim=int, N=1),
        CannForm("ConcatV2D(x...) -> y", concat_dim=int, N=1),
        CannForm("Concat(concat_dim!, x...) -> y", N=1),
        CannForm("ConcatV2(x..., concat_dim!) -> y", N=1),
        CannForm("Pack(x...) -> y", _pack, axis=0, N=1),
    ],
)
SPLIT = Cann(
    renamed={"split_dim": "axis"},
    forms=[
        CannForm("Split(split_dim!, x) -> y...", _split, _read_split, num_split=int),
        CannForm(
            "SplitV(x, size_splits!, split_dim!) -> y...", _split_v, _read_split_v, num_split=int
        ),
        CannForm("SplitD(x) -> y...", _split, split_dim=int, num_split=int),
        CannForm(
            "SplitVD(x) -> y...", _split_v, size_splits=list[int], split_dim=int, num_split=int
        ),
        CannForm("Unpack(x) -> y...", _unpack, num=int, axis=0),
    ],
)
SLICE = Cann(
    renamed={"begin": "starts", "end": "ends", "strides": "steps"},
    forms=[
        CannForm(
            "StridedSliceV2(x, begin!, end!, axes!?, strides!?) -> y",
            _strided_slice,
            by_name,
            **_MASKS,
        ),
        CannForm("StridedSlice(x, begin!, end!, strides!) -> y", _strided_slice, **_MASKS),
        CannForm("Slice(x, offsets!, size!) -> y", _slice),
        CannForm("SliceD(x) -> y", _slice, offsets=list[int], size=list[int]),
    ],
)
TILE = Cann(
    ["TileD"],
    {"multiples": "repeats"},
    forms=[CannForm("Tile(x, multiples!) -> y"), CannForm("TileD(x) -> y", multiples=list[int])],
)
EXPAND = Cann(
    forms=[
        CannForm("Expand(x, shape!) -> y"),
        CannForm("BroadcastTo(x, shape!) -> y", lambda x, shape: relax.op.broadcast_to(x, shape)),
        CannForm("Fill(dims!, value) -> y", _fill),
        _filled_like("ZerosLike", 0),
        _filled_like("OnesLike", 1),
    ]
)
PAD = Cann(
    forms=[
        CannForm(
            "PadV3(x, paddings!, constant_values!?) -> y",
            _pad,
            _read_pad,
            mode="constant",
            paddings_contiguous=True,
        ),
        CannForm("Pad(x, paddings!) -> y", _pad),
        CannForm("PadV2(x, paddings!, constant_values!) -> y", _pad),
    ]
)
GATHER = Cann(
    forms=[
        CannForm("GatherV2(x, indices, axis!) -> y", batch_dims=0, negative_index_support=False),
        CannForm(
            "Gather(x, indices) -> y",
            validate_indices=True,
            batch_dims=0,
            is_preprocessed=False,
            negative_index_support=False,
        ),
    ]
)
GATHER_ELEMENTS = Cann(
    renamed={"dim": "axis"}, forms=[CannForm("GatherElements(x, index) -> y", dim=0)]
)
GATHER_ND = Cann(forms=[CannForm("GatherNd(x, indices) -> y", negative_index_support=False)])
SCATTER_ELEMENTS = Cann(
    forms=[CannForm("ScatterElements(data, indices, updates) -> y", axis=0, reduction="none")]
)
