"""Gathering and scattering by a tensor of indices. An index out of range is an error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.cann import movement
from op_strategies.kernels.ai_cpu import Body, grid, index, require, serial, store
from op_strategies.kernels.copy import elements
from op_strategies.kernels.copy.copying import LIMITS, TILE_SIZES, movable
from op_strategies.kernels.copy.lookup import Lookup, copy_rows, copy_rows_us
from op_strategies.kernels.copy.staging import carrier
from op_strategies.kernels.forecast import SLOWER, WHERE_FASTER, copy_us, loses_to_ai_cpu
from op_strategies.lang.index import plain
from op_strategies.ops.gather import checked_indices
from op_strategies.prototype import Attrs, OpStrategy, TensorDesc, Trait, Workload, get_op
from op_strategies.prototype.axes import except_along
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.tensors import array_of, constant, may_be_equal

_Use = Callable[[Any, Any], tirx.Stmt]
_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "none": lambda old, new: new,
    "add": lambda old, new: tirx.Or(old, new) if str(old.ty) == "bool" else old + new,
    "mul": lambda old, new: tirx.And(old, new) if str(old.ty) == "bool" else old * new,
    "max": lambda old, new: tirx.Select(tirx.Or(tirx.isnan(_real(new)), new > old), new, old),
    "min": lambda old, new: tirx.Select(tirx.Or(tirx.isnan(_real(new)), new < old), new, old),
}


def _real(value: tirx.Expr) -> tirx.Expr:
    return value.astype("float32")


def _covers(op_type: str, outer: Sequence[Any], inner: Sequence[Any]) -> list[tirx.Stmt]:
    """Checks at run time those sizes that depend on the data."""
    message = f"The shapes of the inputs of {op_type} do not fit together."
    return [require(index(a) >= index(b), message) for a, b in zip(outer, inner, strict=True)]


def _without(shape: Sequence[Any], axis: int) -> list[Any]:
    return [size for i, size in enumerate(shape) if i != axis % len(shape)]


def _check_elements(op_type: str, data: TensorDesc, indices: TensorDesc, axis: int) -> None:
    rank = len(data.shape)
    if "int" not in indices.dtype or len(indices.shape) != rank or not -rank <= axis < rank:
        raise AscendError(f"{op_type}: {indices} cannot index axis {axis} of {data}.")


def _infer_gather_elements(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    data, indices = inputs
    _check_elements("GatherElements", data, indices, attrs["axis"])
    return TensorDesc(indices.shape, data.dtype)


def _each_element(op_type: str, axis: int, data: Any, indices: Any, use: _Use) -> list[tirx.Stmt]:
    """`use(place in the indices, place in the data)`."""
    axis %= len(data.shape)

    def visit(*at: tirx.Var) -> Body:
        checks, found = checked_indices(op_type, [indices[at]], [data.shape[axis]])
        return [*checks, use(at, (*at[:axis], *found, *at[axis + 1 :]))]

    fits = _covers(op_type, _without(data.shape, axis), _without(indices.shape, axis))
    return [*fits, grid(indices.shape, visit)]


def _copy(data: Any, result: Any) -> _Use:
    return lambda at, to: store(result, at, data[to])


def _gather_elements(attrs: Attrs, data: Any, indices: Any, result: Any) -> Body:
    return _each_element("GatherElements", attrs["axis"], data, indices, _copy(data, result))


def _single_elements(workload: Workload) -> Lookup:
    outer, size, _, inner = elements.sizes_of(workload)
    sizes = (1, outer * size * inner, 1, workload.output.size)
    return Lookup(*sizes, carrier(workload.output.dtype), "GatherElements", (size,), inner)


def _elements_us(workload: Workload) -> tuple[float, float]:
    """From whole slabs in UB, and with a copy for each element."""
    in_ub = (us for us, _ in elements.ranked_tilings(workload))
    return next(in_ub, math.inf), copy_rows_us(workload.soc, _single_elements(workload))


def _turning(workload: Workload) -> list[int]:
    """The order of axes that puts the gathered one last, and that undoes itself."""
    order, axis = list(range(len(workload.output.shape))), workload.attrs["axis"]
    order[axis], order[-1] = order[-1], order[axis]
    return order


def _turned_us(workload: Workload) -> float:
    """Between transposes, which make each slab one row."""
    if elements.sizes_of(workload)[-1] == 1:
        return math.inf
    data, indices, output = (
        TensorDesc(tuple(desc.shape[axis] for axis in _turning(workload)), desc.dtype)
        for desc in workload.tensors
    )
    attrs = Attrs({"axis": -1})
    turned = replace(workload, inputs=(data, indices), outputs=(output,), attrs=attrs)
    return _elements_us(turned)[0] + copy_us(workload.soc, *workload.tensors)


def _used_shape(workload: Workload) -> tuple[int, ...]:
    """Of the part of the data that has indices."""
    shape, axis = list(workload.output.shape), workload.attrs["axis"]
    shape[axis] = workload.input(0).shape[axis]
    return tuple(shape)


def _why_not_on_ai_core(workload: Workload) -> str | None:
    if reason := movable(workload):
        return reason
    if np.greater(_used_shape(workload), workload.input(0).shape).any():
        return "its indices have a larger shape than its data"
    fastest = min(*_elements_us(workload), _turned_us(workload))
    return SLOWER if loses_to_ai_cpu(workload, fastest) else None


def _refuse_elements(workload: Workload) -> str | None:
    if reason := _why_not_on_ai_core(workload):
        return reason
    if _used_shape(workload) != workload.input(0).shape:
        return "its data has not been sliced"
    is_slower = _turned_us(workload) < min(_elements_us(workload))
    return "its axis has not been turned to the end" if is_slower else None


def _refuse_slabs(workload: Workload) -> str | None:
    if reason := _refuse_elements(workload):
        return reason
    in_ub, by_copies = _elements_us(workload)
    return None if in_ub < by_copies else "a copy for each element is faster"


def _elements_strategy(workload: Workload) -> OpStrategy:
    return _copying(_single_elements, _refuse_elements).add_kernel(
        elements.pick_elements,
        "gather_elements",
        plevel=20,
        condition=_refuse_slabs,
        tiling=lambda workload: (tiling for _, tiling in elements.ranked_tilings(workload)),
    )


def _copying(
    lookup: Callable[[Workload], Lookup], condition: Callable[[Workload], str | None]
) -> OpStrategy:
    return OpStrategy().add_kernel(
        lambda k, workload, tiling: copy_rows(k, lookup(workload), tiling),
        "gather",
        condition=condition,
        **TILE_SIZES,
    )


def _expand_elements(
    _: relax.BlockBuilder, workload: Workload, inputs: Operands
) -> relax.Expr | None:
    """Slice the data to the part that has indices, or else turn the axis to the end."""
    if _why_not_on_ai_core(workload):
        return None
    (data, indices), ends, order = inputs, _used_shape(workload), _turning(workload)
    if ends != workload.input(0).shape:
        used = get_op("Slice")(data, starts=[0] * len(ends), ends=ends)
        return workload.op(used, indices, axis=workload.attrs["axis"])
    if workload.input(1).dtype == "int64":  # a bad index stays out of range
        low, high = (constant(np.int64(sign * elements.FAR)) for sign in (-1, 1))
        indices = relax.op.minimum(relax.op.maximum(indices, low), high).astype("int32")
    turned = (relax.op.permute_dims(x, order) for x in (data, indices))
    return relax.op.permute_dims(workload.op(*turned, axis=-1), order)


def _picked_shape(
    op_type: str, data: TensorDesc, indices: TensorDesc, batch: int
) -> tuple[Any, ...]:
    depth: Any = plain(indices.shape[-1]) if len(indices.shape) > batch >= 0 else None
    fits = isinstance(depth, int) and batch + depth <= len(data.shape)
    same_batch = may_be_equal(data.shape[:batch], indices.shape[:batch])
    if "int" not in indices.dtype or not fits or not same_batch:
        raise AscendError(f"{op_type}: {indices} cannot index {data}.")
    return (*indices.shape[:-1], *data.shape[batch + depth :])


def _infer_gather_nd(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    data, indices = inputs
    return TensorDesc(_picked_shape("GatherND", data, indices, attrs["batch_dims"]), data.dtype)


def _each_slice(op_type: str, batch: int, data: Any, indices: Any, use: _Use) -> list[tirx.Stmt]:
    """`use(place among the picked elements, place in the data)`."""
    *outer, depth = indices.shape
    inner = list(data.shape)[batch + int(depth) :]

    def visit(*at: tirx.Var) -> Body:
        given = [indices[*at, index(axis)] for axis in range(int(depth))]
        checks, found = checked_indices(op_type, given, list(data.shape)[batch:])
        return [*checks, grid(inner, lambda *rest: use((*at, *rest), (*at[:batch], *found, *rest)))]

    return [*_covers(op_type, list(data.shape)[:batch], outer[:batch]), grid(outer, visit)]


def _gather_nd(attrs: Attrs, data: Any, indices: Any, result: Any) -> Body:
    return _each_slice("GatherND", attrs["batch_dims"], data, indices, _copy(data, result))


def _slices(workload: Workload) -> Lookup:
    (data, indices), batch = workload.operands, workload.attrs["batch_dims"]
    end = batch + indices.shape[-1]
    size, inner = math.prod(data.shape[:end]), math.prod(data.shape[end:])
    count = math.prod(indices.shape[:-1])
    return Lookup(1, size, inner, count, carrier(data.dtype), "GatherND", data.shape[batch:end])


def _refuse_slices(workload: Workload) -> str | None:
    if workload.input(1).constant and not workload.attrs["batch_dims"]:
        return "a constant index is out of range"  # any others make it a Gather
    if reason := movable(workload):
        return reason
    is_slow = loses_to_ai_cpu(workload, copy_rows_us(workload.soc, _slices(workload)))
    return SLOWER if is_slow else None


def _as_gather(_: relax.BlockBuilder, workload: Workload, inputs: Operands) -> relax.Expr | None:
    """Constant indices number the rows of a table. PyTorch's masks take each row, in order."""
    if (indices := array_of(inputs[1])) is None or workload.attrs["batch_dims"]:
        return None
    shape, depth = workload.input(0).shape, indices.shape[-1]
    sizes, places = np.array(shape[:depth]), indices.reshape(-1, depth)
    if ((places < -sizes) | (places >= sizes)).any():
        return None  # the AI CPU reports it, if the node ever runs
    rows = np.ravel_multi_index(tuple(places.astype("int64").T), shape[:depth], mode="wrap")
    picked = inputs[0]
    if not np.array_equal(rows, np.arange(count := int(sizes.prod()))):
        table = relax.op.reshape(picked, (count, *shape[depth:]))
        picked = get_op("Gather")(table, constant(rows))
    return relax.op.reshape(picked, workload.output.shape)


def _scattered(
    op_type: str, data: TensorDesc, updates: TensorDesc, shape: Sequence[Any], attrs: Attrs
) -> TensorDesc:
    if attrs["reduction"] not in _REDUCTIONS:
        raise AscendError(f"{op_type} has no reduction {attrs['reduction']!r}.")
    if updates.dtype != data.dtype or not may_be_equal(updates.shape, shape):
        wanted = TensorDesc(tuple(shape), data.dtype)
        raise AscendError(f"{op_type} needs updates of {wanted}, not {updates}.")
    return TensorDesc(data.shape, data.dtype)


def _infer_scatter_elements(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    data, indices, updates = inputs
    _check_elements("ScatterElements", data, indices, attrs["axis"])
    return _scattered("ScatterElements", data, updates, indices.shape, attrs)


def _infer_scatter_nd(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    data, indices, updates = inputs
    shape = _picked_shape("ScatterND", data, indices, 0)
    return _scattered("ScatterND", data, updates, shape, attrs)


def _update(attrs: Attrs, updates: Any, result: Any) -> _Use:
    reduce = _REDUCTIONS[attrs["reduction"]]
    return lambda at, to: store(result, to, reduce(result[to], updates[at]))


def _scatter_elements(attrs: Attrs, data: Any, indices: Any, updates: Any, result: Any) -> Body:
    update = _update(attrs, updates, result)
    return [
        *_covers("ScatterElements", updates.shape, indices.shape),
        grid(data.shape, lambda *at: store(result, at, data[at])),
        *_each_element("ScatterElements", attrs["axis"], data, indices, update),
    ]


def _scatter_nd(attrs: Attrs, data: Any, indices: Any, updates: Any, result: Any) -> Body:
    *outer, depth = indices.shape
    return [
        *_covers("ScatterND", updates.shape, [*outer, *list(data.shape)[int(depth) :]]),
        grid(data.shape, lambda *at: store(result, at, data[at])),
        *_each_slice("ScatterND", 0, data, indices, _update(attrs, updates, result)),
    ]


builtin(
    schema("GatherElements(data: T, indices) -> output: T", axis=0),
    serial(_infer_gather_elements, _gather_elements),
    strategy=_elements_strategy,
    expand=_expand_elements,
    cann=movement.GATHER_ELEMENTS,
    axes=except_along("axis"),
    limits=f"{LIMITS} {WHERE_FASTER}",
    traits=Trait.MIXES | Trait.PICKS,
)
builtin(
    schema("ScatterElements(data: T, indices, updates: T) -> output: T", axis=0, reduction="none"),
    serial(_infer_scatter_elements, _scatter_elements),
    cann=movement.SCATTER_ELEMENTS,
    traits=Trait.MIXES | Trait.GROWS,
)
builtin(
    schema("ScatterND(data: T, indices, updates: T) -> output: T", reduction="none"),
    serial(_infer_scatter_nd, _scatter_nd),
    traits=Trait.MIXES | Trait.GROWS,
)
builtin(
    schema("GatherND(data: T, indices) -> output: T", batch_dims=0),
    serial(_infer_gather_nd, _gather_nd),
    strategy=lambda workload: _copying(_slices, _refuse_slices),
    expand=_as_gather,
    cann=movement.GATHER_ND,
    limits=f"{LIMITS} {WHERE_FASTER}",
    traits=Trait.MIXES | Trait.PICKS,
)
