"""Pad, with constant amounts. A negative amount removes elements."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.cann import movement
from op_strategies.kernels.copy.blocked import CHANNELS, has_zeros, keep_blocked
from op_strategies.kernels.copy.copying import LIMITS, copy_strategy, movable
from op_strategies.kernels.copy.regions import Copy, Fill, Region
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import Node, Stock, Trait, Workload
from op_strategies.prototype.axes import broadcasting
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import row_major

_TVM_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_ONNX_MODES = {theirs: ours for ours, theirs in _TVM_MODES.items()}
_MAX_PIECES = 256  # each is a loop of the kernel

_Run = tuple[int, int, int, int]  # start in the output, start in the input, count, step


def _amounts(pads: Sequence[int]) -> list[tuple[int, int]]:
    """(before, after) for each axis; ONNX lists all that go before first."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def _make(data: relax.Expr, pads: Sequence[int], mode: str, constant_value: float) -> relax.Expr:
    if mode not in _TVM_MODES:
        raise AscendError(f"Pad has no mode {mode!r}. The modes are {', '.join(_TVM_MODES)}.")
    widths = [amount for pair in _amounts(pads) for amount in pair]
    return relax.op.nn.pad(data, widths, _TVM_MODES[mode], float(constant_value))


def _read(call: relax.Call) -> Mapping[str, Any] | None:
    widths, mode = list(call.attrs.pad_width), _ONNX_MODES.get(call.attrs.pad_mode)
    if mode is None:
        return None
    pads = widths[::2] + widths[1::2]
    return {"pads": pads, "mode": mode, "constant_value": call.attrs.pad_value}


def _evaluate(node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
    data, amounts, mode = arrays[0], _amounts(node.attrs["pads"]), node.attrs["mode"]
    kept = tuple(
        slice(max(-before, 0), size - max(-after, 0))
        for size, (before, after) in zip(data.shape, amounts, strict=True)
    )
    value = {"constant_values": node.attrs["constant_value"]} if mode == "constant" else {}
    return np.pad(data[kept], np.maximum(amounts, 0), mode, **value)


def _runs(size: int, before: int, after: int, mode: str) -> Iterator[_Run]:
    """The stretches of one axis of the output that come from the input."""
    first, size = max(-before, 0), size - max(-before, 0) - max(-after, 0)
    before, after = max(before, 0), max(after, 0)
    if size <= 0:
        return
    yield before, first, size, 1
    for start, stop in ((-before, 0), (size, size + after)) if mode != "constant" else ():
        while start < stop:
            if mode == "edge" or size == 1:
                index, count, step = min(max(start, 0), size - 1), stop - start, 0
            elif mode == "wrap":
                index, count, step = start % size, size - start % size, 1
            elif (phase := start % (2 * size - 2)) < size - 1:
                index, count, step = phase, size - 1 - phase, 1
            else:
                index = 2 * size - 2 - phase
                count, step = index, -1
            count = min(count, stop - start)
            yield before + start, first + index, count, step
            start += count


def _all_runs(workload: Workload) -> list[list[_Run]]:
    """For each stored axis. An axis with too many is cut short."""
    data, mode = workload.input(0), workload.attrs["mode"]
    amounts = itertools.chain(_amounts(workload.attrs["pads"]), [(0, 0)])
    axes = zip(data.storage_shape, amounts, strict=False)
    return [list(itertools.islice(_runs(n, *pair, mode), _MAX_PIECES + 1)) for n, pair in axes]


def _condition(workload: Workload) -> str | None:
    pieces = math.prod(map(len, _all_runs(row_major(workload))))
    if workload.attrs["mode"] != "constant" and not 0 < pieces <= _MAX_PIECES:
        return f"the result is not made of 1 to {_MAX_PIECES} pieces of the input"
    return movable(workload)


def _formats(workload: Workload) -> Workload:
    data, attrs = workload.input(0), workload.attrs
    if data.format != NC1HWC0 or any(_amounts(attrs["pads"])[CHANNELS]):
        return row_major(workload)
    adds_zeros = attrs["mode"] != "constant" or attrs["constant_value"] == 0
    return keep_blocked(workload, [], [has_zeros(data) and adds_zeros])


def _moves(workload: Workload) -> list[Copy | Fill]:
    runs, whole = _all_runs(workload), Region.of(workload.output)
    moves: list[Copy | Fill] = []
    for piece in itertools.product(*runs):
        target, source = whole, Region.of(workload.input(0))
        for axis, (start, index, count, step) in enumerate(piece):
            target, source = target.take(axis, start, count), source.take(axis, index, count, step)
        moves.append(Copy(target, source))
    if workload.attrs["mode"] != "constant":
        return moves
    value = workload.attrs["constant_value"]
    if not moves:
        return [Fill(whole, value)]
    (inside,) = moves
    assert isinstance(inside, Copy)
    for axis, ((start, _, count, _),) in enumerate(runs):
        end, stride = start + count, whole.strides[axis]
        after = whole.shape[axis] - end
        is_run = all(
            a.shape[axis + 1 :] == inside.target.shape[axis + 1 :]
            for a in (whole, Region.of(workload.input(0)))
        )
        if axis > 0 and is_run and (start or after):  # the copy's runs end here
            moves[0] = replace(inside, margins=(start * stride, after * stride), value=value)
        else:
            moves += (
                Fill(whole.take(axis, 0, start), value),
                Fill(whole.take(axis, end, after), value),
            )
        whole = whole.take(axis, start, count)
    return moves


builtin(
    schema("Pad(data: T) -> output: T", pads=list[int], mode="constant", constant_value=0.0),
    Stock("relax.nn.pad", _make, _read),
    evaluate=_evaluate,
    strategy=copy_strategy(_moves, condition=_condition, formats=_formats, takes_pitch=True),
    limits=f"{LIMITS} Constant amounts. At most {_MAX_PIECES} mirrored or repeated pieces.",
    axes=lambda node: broadcasting(node, np.reshape(node.attrs["pads"], (2, -1)).nonzero()[1]),
    slices=True,
    traits=Trait.MOVES,
    cann=movement.PAD,
)
