"""An ONNX model that another framework's exporter has left in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from op_strategies.base.errors import AscendError
from tvm_ascend.runtime.dimensions import Dim

Limits = Mapping[tuple[str, int], Dim]  # by input and axis: the sizes that the graph holds for


@dataclass(frozen=True)
class Exported:
    proto: onnx.ModelProto
    # The bytes that its large initializers lack, by position. Protobuf holds only 2 GiB.
    weights: Mapping[int, memoryview]
    limits: Limits = field(default_factory=dict)


def as_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view("uint8").data


def check_limits(limits: Limits, shapes: Mapping[str, Sequence[object]]) -> None:
    """The exporter took each branch on a size as these sizes take it, and left no check behind."""
    seen: dict[str, int] = {}
    for (name, axis), dim in limits.items():
        if name not in shapes or not isinstance(size := shapes[name][axis], int):
            continue
        place = f"The dimension {dim.name!r} is {size} in input {name!r}"
        if not dim.low <= size <= dim.high:
            bound = f"at least {dim.low}" if size < dim.low else f"at most {dim.high}"
            raise AscendError(
                f"{place}, and the program was exported for {bound}. Export it for a wider range."
            )
        if seen.setdefault(dim.name, size) != size:
            raise AscendError(f"{place}, and {seen[dim.name]} before it.")


def within_limits(
    limits: Limits, shapes: Mapping[str, Sequence[int | Dim]]
) -> dict[str, list[int | Dim]]:
    """With each range cut to what the graph holds for."""
    check_limits(limits, shapes)
    cut: dict[int | Dim, Dim] = {}
    for (name, axis), limit in limits.items():
        if name in shapes and isinstance(dim := shapes[name][axis], Dim):
            _, low, high = cut.get(dim, dim)
            cut[dim] = Dim(dim.name, max(low, limit.low), min(high, limit.high))
            if cut[dim].low > cut[dim].high:
                raise AscendError(f"The program was exported for {limit}.")
    return {name: [cut.get(size, size) for size in shape] for name, shape in shapes.items()}
