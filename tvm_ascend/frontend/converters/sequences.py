"""Sequences and optionals, which exist only during import: as lists, and as a value or None."""

from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.graph import Graph
from tvm_ascend.frontend.sizes import ints
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, concat, stack, tensor

_INSIDE = "only between nodes, with a length that does not depend on the data"

converter("SequenceEmpty", limits=_INSIDE)(lambda *, dtype=None: [])
converter("SequenceConstruct", limits=_INSIDE)(lambda *parts: list(parts))
converter("SequenceLength", limits=_INSIDE)(lambda parts: tensor(len(parts), "int64"))
converter("OptionalHasElement", limits=_INSIDE)(lambda value=None: tensor(value is not None))
converter("OptionalGetElement", limits=_INSIDE)(lambda value: value)
converter("Optional", limits=_INSIDE)(lambda value: value)


def _place(position: Tensor, length: int, last: int) -> int:
    (at,) = ints(position)
    if not -length <= at <= last:
        raise AscendError(f"A sequence of {length} tensors has no position {at}.")
    return at + length if at < 0 else at


@converter("SequenceAt", deciding=[1], limits=_INSIDE)
def sequence_at(parts: list[Tensor], position: Tensor) -> Tensor:
    if not position.is_constant and len({str(part) for part in parts}) == 1:
        return stack(parts).take(position.reshape())
    return parts[_place(position, len(parts), len(parts) - 1)]


@converter("SequenceInsert", deciding=[2], limits=_INSIDE)
def sequence_insert(
    parts: list[Tensor], new: Tensor, position: Tensor | None = None
) -> list[Tensor]:
    at = len(parts) if position is None else _place(position, len(parts), len(parts))
    return [*parts[:at], new, *parts[at:]]


@converter("SequenceErase", deciding=[1], limits=_INSIDE)
def sequence_erase(parts: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    at = _place(tensor(-1) if position is None else position, len(parts), len(parts) - 1)
    return [*parts[:at], *parts[at + 1 :]]


@converter("ConcatFromSequence", limits=_INSIDE)
def concat_from_sequence(parts: list[Tensor], *, axis: int, new_axis: int) -> Tensor:
    return stack(parts, axis) if new_axis else concat(parts, axis)


@converter("SplitToSequence", deciding=[1], limits=_INSIDE)
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> list[Tensor]:
    total = x.shape[x.axis(axis)]
    if split is None and not keepdims:
        return [x.at(axis, i) for i in range(total)]
    lengths = [1] if split is None else ints(split)
    if split is None or split.rank == 0:
        lengths = [min(lengths[0], total - start) for start in range(0, total, lengths[0])]
    if sum(lengths) != total:
        raise AscendError(f"Parts of sizes {lengths} do not make up axis {axis} of {x}.")
    return x.split(axis, lengths)


@converter("SequenceMap", limits=_INSIDE)
def sequence_map(*inputs: Any, site: Site, body: Graph) -> tuple[list[Tensor], ...]:
    rows = [
        site.run(body, [value[i] if isinstance(value, list) else value for value in inputs])
        for i in range(len(inputs[0]))
    ]
    return tuple([row[port] for row in rows] for port in range(len(body.outputs)))
