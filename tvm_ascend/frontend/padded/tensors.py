"""A tensor of symbolic sizes as it lies within one of fixed sizes."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tvm import relax, tirx

from op_strategies.lang.index import expression
from tvm_ascend.frontend.converters.shapes import padded
from tvm_ascend.frontend.ranges import Ranges, show
from tvm_ascend.frontend.symbolic import Size, is_static, product, same, simplified
from tvm_ascend.frontend.tensor import Tensor, op
from tvm_ascend.frontend.weights import Unsupported
from tvm_ascend.runtime.dimensions import Table
from tvm_ascend.runtime.formulas import Formula, evaluate


@dataclass(frozen=True, eq=False)
class Axis:
    """Each factor has room for its largest size, with the padding at its end.

    A reshape that joins axes leaves several, and then padding lies between the valid positions.
    """

    factors: tuple[Size, ...]
    is_marked: bool = False  # the partition will find out that it has padding

    @property
    def size(self) -> Size:
        return product(self.factors)

    @property
    def is_fixed(self) -> bool:
        return is_static(self.factors)

    @property
    def is_compact(self) -> bool:
        """Whether the valid positions come first."""
        return is_static(self.factors[1:])

    def lies_as(self, other: "Axis") -> bool:
        if self.is_compact and other.is_compact:
            return same(self.size, other.size)
        mine, theirs = self.factors, other.factors
        return len(mine) == len(theirs) and all(map(same, mine, theirs))


@dataclass(frozen=True, eq=False)
class Padded:
    tensor: Tensor
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, tensor: Tensor, shape: Sequence[Size]) -> "Padded":
        return cls(tensor, tuple(Axis((simplified(size),)) for size in shape))

    def changed(self, tensor: Tensor, at: int, axis: Axis) -> "Padded":
        return Padded(tensor, (*self.axes[:at], axis, *self.axes[at + 1 :]))


class Padding:
    """Emits the steps that depend on a run's sizes, and collects what the host has to give them."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.sizes: list[Formula] = []
        self.tables: dict[str, tuple[Table, Tensor]] = {}

    def capacity(self, axis: Axis) -> int:
        return math.prod(map(self.ranges.capacity, axis.factors))

    def number(self, size: Size) -> int:
        """By which a launch is given it."""
        if (formula := self.ranges.formula(size)) not in self.sizes:
            self.sizes.append(formula)
        return self.sizes.index(formula)

    def table(self, dtype: str, shape: Sequence[int], entries: Sequence[Size]) -> Tensor:
        table = Table(dtype, tuple(shape), list(map(self.ranges.formula, entries)))
        if (key := json.dumps(table)) not in self.tables:
            param = relax.Var(f"ascend.sizes.{len(self.tables)}", relax.TensorType(shape, dtype))
            self.tables[key] = table, Tensor(param)
        return self.tables[key][1]

    def length(self, size: Size) -> Tensor:
        return self.table("int32", (), [size])

    def marked(self, x: Padded) -> Padded:
        """With a mark on each padding that the partition could not find by itself."""
        for at, axis in enumerate(x.axes):
            # A bound names no axis, so one with room for one position could be any axis's.
            is_idle = axis.is_fixed or axis.is_marked or x.tensor.shape[at] == 1
            if axis.is_compact and not (is_idle or x.tensor.is_constant):
                tensor = op("MarkPadding", x.tensor, axis=at, size=self.number(axis.size))
                x = x.changed(tensor, at, replace(axis, is_marked=True))
        return x

    def picked(self, x: Padded, at: int, place: Size, count: Size) -> Padded:
        """`count` positions of an axis. `place` says where each lies, by `ranges.position`."""
        last = expression(x.tensor.shape[at] - 1)
        inside = tirx.max(tirx.min(expression(place), last), expression(0))
        places = self.table("int32", (self.ranges.capacity(count),), [inside])
        return self.marked(x.changed(x.tensor.take(places, at), at, Axis((count,))))

    def compact(self, x: Padded, at: int) -> Padded:
        if (axis := x.axes[at]).is_compact:
            return x
        rest, place, stride = self.ranges.position, 0, 1
        for factor in reversed(axis.factors):
            place, rest = place + rest % factor * stride, rest // factor
            stride *= self.ranges.capacity(factor)
        return self.picked(x, at, place, axis.size)

    def resized(self, x: Padded, at: int, size: Size) -> Padded:
        """Compact along an axis, and with the room of `size`, which is its size by another name."""
        x, tensor = (x := self.compact(x, at)), x.tensor
        if not same(x.axes[at].size, size):
            self.ranges.require_equal(x.axes[at].size, size)
        if (more := self.ranges.capacity(size) - tensor.shape[at]) < 0:
            tensor = tensor.slice(at, 0, tensor.shape[at] + more)
        elif more:
            tensor = padded(tensor, [(0, more * (a == at)) for a in range(tensor.rank)], 0)
        return x.changed(tensor, at, Axis((simplified(size),), x.axes[at].is_marked and not more))

    def filled(self, x: Padded, value: float, axes: Sequence[int] | None = None) -> Padded:
        """With `value` in the padding of these axes; by default, of all."""
        for at in range(len(x.axes)) if axes is None else axes:
            if not x.axes[at].is_fixed:
                x = self.compact(x, at)
                length = self.length(size := x.axes[at].size)
                tensor = op("FillPadding", x.tensor, length, axis=at, value=float(value))
                x = x.changed(tensor, at, Axis((size,)))
        return x

    def reshaped(self, x: Padded, shape: Sequence[Size]) -> Padded:
        """The same elements in the same places, with the factors dealt out anew."""
        is_marked = all(axis.is_marked or axis.is_fixed for axis in x.axes)
        waiting = _merged([simplified(factor) for axis in x.axes for factor in axis.factors])
        axes = []
        for size in map(simplified, shape):
            taken = self._take(waiting, self.ranges.capacity(size))
            if taken is None or not self._may_equal(product(taken), size):
                sizes = (", ".join(map(show, each)) for each in ([a.size for a in x.axes], shape))
                raise Unsupported(
                    "It cannot give ({}) the shape ({}) for all sizes.".format(*sizes)
                )
            axes.append(Axis(tuple(taken) or (1,), is_marked))
        return Padded(x.tensor.reshape(*map(self.capacity, axes)), tuple(axes))

    def _take(self, waiting: list[Size], room: int) -> list[Size] | None:
        """The first factors, as far as they fill that room. The last may be split."""
        taken = []
        while room > 1 and waiting:
            own = self.ranges.capacity(factor := waiting.pop(0))
            if own > room and own % room == 0:
                inner = own // room
                if not isinstance(factor, int):
                    self.ranges.require(factor % inner == 0, f"{show(factor)} to divide by {inner}")
                factor, own = simplified(factor // inner), room
                waiting[:] = _merged([inner, *waiting])
            if room % own:
                return None
            taken.append(factor)
            room //= own
        # A size of 0 or 1 needs no room.
        while waiting and not isinstance(waiting[0], int) and self.ranges.capacity(waiting[0]) == 1:
            taken.append(waiting.pop(0))
        return taken if room == 1 else None

    def _may_equal(self, a: Size, b: Size) -> bool:
        """Where that cannot be proved, it is tried on some sizes, and the host checks each run."""
        if same(a, b):
            return True
        dims, random = self.ranges.dims, np.random.default_rng(0)
        tried = [random.integers(dim.low, dim.high, 64, endpoint=True) for dim in dims]
        if np.mean(evaluate(self.ranges.formula(a - b), tried) == 0) < 0.5:
            return False
        self.ranges.require_equal(a, b)
        return True


def _merged(factors: Sequence[Size]) -> list[Size]:
    """With each run of fixed sizes as one, and no ones."""
    merged: list[Size] = []
    for factor in factors:
        if isinstance(factor, int) and merged and isinstance(merged[-1], int):
            merged[-1] *= factor
        elif not (isinstance(factor, int) and factor == 1):
            merged.append(factor)
    return merged
