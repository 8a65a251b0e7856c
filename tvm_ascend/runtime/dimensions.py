"""What the host must know of a variant for a range of sizes, to pad its inputs and cut its outputs.

The variant's program has fixed shapes, with room for the largest sizes. It takes the model's
inputs, and then the tables.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.runtime.formulas import Formula, evaluate
from tvm_ascend.runtime.signature import Input, show_shape

# In the message of a run that has found its inputs to be other than the padded program assumes.
ASSUMPTION = "which a model for a range of sizes assumes"


class Dim(NamedTuple):
    """A dimension, with the least and the most that it may be."""

    name: str
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.name}={self.low}~{self.high}"


class Condition(NamedTuple):
    """What the graph needs of the dimensions."""

    formula: Formula
    text: str


class Table(NamedTuple):
    """A small tensor that depends on the sizes alone, as a vendor's tiling data does."""

    dtype: str
    shape: Sequence[int]
    # One for each element, or one for all, in which the variable after the last dimension counts.
    formulas: Sequence[Formula]

    def at(self, dims: Sequence[int]) -> np.ndarray:
        count = math.prod(self.shape)
        values = [evaluate(formula, [*dims, np.arange(count)]) for formula in self.formulas]
        flat = np.broadcast_to(values[0] if len(values) == 1 else values, (count,))
        return flat.astype(numpy_dtype(self.dtype)).reshape(self.shape)


class Cache(NamedTuple):
    """An output that is an input with more behind it. The program gives only what is new."""

    input: int
    output: int
    axis: int


@dataclass(frozen=True)
class Dimensions:
    dims: Sequence[Dim]
    # A size that is no number is the name of one of `dims`. One with no shape is never read.
    inputs: Sequence[Input]
    conditions: Sequence[Condition]
    sizes: Sequence[Formula]  # that the launches are given
    tables: Sequence[Table]
    outputs: Sequence[Sequence[Formula]]  # the shape of each, as the program gives it
    caches: Sequence[Cache]

    def read(self, shapes: Mapping[str, Sequence[int]]) -> list[int] | str:
        """The value of each dimension, or why the variant does not serve these shapes."""
        found: dict[str, tuple[int, str]] = {}
        for spec in self.inputs:
            if not spec.fits(shape := shapes[spec.name]):
                wanted = show_shape(spec.shape or ())
                return f"input {spec.name!r} has the shape {show_shape(shape)}, and not {wanted}"
            for name, size in zip(spec.shape or (), shape, strict=False):
                if isinstance(name, str) and found.setdefault(name, (size, spec.name))[0] != size:
                    first, where = found[name]
                    return f"{name!r} is {size} in input {spec.name!r}, and {first} in {where!r}"
        values = [found[dim.name][0] if dim.name in found else dim.low for dim in self.dims]
        for (name, low, high), size in zip(self.dims, values, strict=True):
            if not low <= size <= high:
                return f"{name!r} is {size} in input {found[name][1]!r}, outside {low}~{high}"
        for formula, text in self.conditions:
            if not evaluate(formula, values):
                given = ", ".join(f"{name!r} is {size}" for name, (size, _) in found.items())
                return f"the graph needs {text}, and {given}"
        return values

    def launch_sizes(self, dims: Sequence[int]) -> list[int]:
        return [int(evaluate(formula, dims)) for formula in self.sizes]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "inputs": list(map(dataclasses.asdict, self.inputs))}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Dimensions":
        return cls(
            [Dim(*dim) for dim in fields["dims"]],
            list(map(Input.from_json, fields["inputs"])),
            [Condition(*condition) for condition in fields["conditions"]],
            fields["sizes"],
            [Table(*table) for table in fields["tables"]],
            fields["outputs"],
            [Cache(*cache) for cache in fields["caches"]],
        )
