"""Follows symbolic sizes through a model's shape arithmetic, element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.lang.index import expression, plain
from op_strategies.prototype import array_of, read_call
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.symbolic import quotient, simplified

MAX_ENTRIES = 64
_MOVING = {"Reshape", "Concat", "Slice", "Expand", "Tile", "Transpose", "Gather"}


def gives_sizes(value: relax.Expr) -> bool:
    return (
        isinstance(value, relax.Call) and getattr(value.op, "name", "") == "relax.shape_to_tensor"
    )


def as_sizes(entries: np.ndarray) -> list[Any]:
    return [None if entry is None else simplified(plain(_wide(entry))) for entry in entries.flat]


def _wide(entry: tirx.Expr) -> tirx.Expr:
    """Models pass sizes as int32 too. A range's sizes are known to fit."""
    is_narrowed = active_ranges() and type(entry) is tirx.Cast and str(entry.ty) == "int32"
    return expression(entry.value) if is_narrowed and str(entry.value.ty) == "int64" else entry


def _objects(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def follow(
    value: relax.Expr, known: Callable[[relax.Expr], np.ndarray | None]
) -> np.ndarray | None:
    """The result of one call as an array of TIR expressions and Nones, given its operands'."""
    if gives_sizes(value):
        return _objects(list(value.args[0].values), (-1,))
    if (parsed := read_call(value)) is None:
        return None
    node, operands = parsed
    if not all(
        d.is_static and d.size <= MAX_ENTRIES and "float" not in d.dtype for d in node.tensors
    ):
        return None

    def elements(operand: relax.Expr, shape: tuple[int, ...]) -> np.ndarray:
        if (array := array_of(operand)) is not None:
            return _objects([tirx.const(n.item(), array.dtype.name) for n in array.flat], shape)
        result = known(operand)
        return np.full(shape, None) if result is None else result

    arrays = [elements(x, node.input(i).shape) for i, x in enumerate(operands) if x is not None]
    if (formula := node.op.formula) is not None:
        if node.op.type == "Cast" and node.output.dtype == "bool":
            formula = _is_true
        results = [
            None if any(item is None for item in items) else _typed(formula(node.attrs, *items))
            for items in np.broadcast(*arrays)
        ]
        return _objects(results, node.output.shape)
    if node.op.type not in _MOVING or node.op.evaluate is None:
        return None
    if node.op.type == "Gather":
        if (indices := array_of(operands[1])) is None:
            return None
        node.op.evaluate(node, [np.zeros(arrays[0].shape), indices])  # refuses one out of range
        return arrays[0].take(indices.ravel(), node.attrs["axis"]).reshape(node.output.shape)
    return np.asarray(node.op.evaluate(node, arrays))


def _is_true(_attrs: Any, entry: tirx.Expr) -> tirx.Expr:
    return tirx.NE(entry, tirx.const(0, str(entry.ty)))


def _typed(entry: tirx.Expr) -> tirx.Expr | None:
    """Simplified, and still an expression of its dtype. None if the host could not compute it."""
    ranges = active_ranges()
    is_division = ranges and type(entry) in (tirx.Div, tirx.FloorDiv) and str(entry.ty) == "int64"
    if ranges and is_division and min(ranges.limits(entry.a)[0], ranges.limits(entry.b)[0]) > 0:
        entry = expression(quotient([plain(entry.a)], [plain(entry.b)]))
    if (size := ranges.for_host(entry) if ranges else simplified(entry)) is None:
        return None
    return tirx.const(size, str(entry.ty)) if isinstance(size, int) else size
