"""Which elements of a tensor count, in a model that is compiled for a range of sizes.

Such a tensor has room for the largest size. What lies beyond the run's own is padding: it may hold
anything, and no kernel has to compute it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from op_strategies.prototype.axes import carried
from op_strategies.prototype.declaration import Node
from op_strategies.prototype.traits import Trait


class Bound(NamedTuple):
    """Element `i` in row-major order is padding if `i // stride % capacity` is the size or more.

    It names no axis, so that it holds through a reshape.
    """

    stride: int
    capacity: int
    size: int  # the number of one of the run's sizes

    @property
    def period(self) -> int:
        return self.stride * self.capacity


Bounds = tuple[Bound, ...]


def ordered(bounds: Iterable[Bound]) -> Bounds:
    """The outermost first. Of two along one axis, either will do."""
    return tuple({bound[:2]: bound for bound in sorted(bounds, reverse=True)}.values())


def recurs(bounds: Bounds, size: int) -> bool:
    """Dealt out in turn, the tasks between such padding would fall to the same few cores."""
    return any(bound.period < size for bound in bounds)


def along(bounds: Bounds, stride: int, count: int) -> Bounds:
    """Those within an axis of `count` steps of `stride` elements, counted in such steps."""
    inside = (b for b in bounds if b.stride % stride == 0 and stride * count % b.period == 0)
    return tuple(bound._replace(stride=bound.stride // stride) for bound in inside)


def along_axis(bounds: Bounds, shape: Sequence[int], axis: int) -> Bounds:
    return along(bounds, math.prod(shape[axis + 1 :]), shape[axis])


def bounds_of_result(node: Node, inputs: Sequence[Bounds], output: int = 0) -> Bounds:
    """What is computed from padding is padding. `inputs` has the bounds of each input."""
    if node.op.is_view:
        return inputs[0]
    if (mapping := carried(node)) is None:
        return ()
    shape = node.outputs[output].shape
    found = [
        bound._replace(stride=bound.stride * math.prod(shape[to + 1 :]))
        for desc, axes, bounds in zip(node.inputs, mapping, inputs, strict=True)
        for axis, to in enumerate(axes)
        if bounds and desc and to is not None and desc.shape[axis] == shape[to]
        for bound in along_axis(bounds, desc.shape, axis)
    ]
    if node.op.traits & Trait.FILLS:
        mask = node.input(1)
        filled = [
            at for at, size in enumerate(mask.shape, len(shape) - len(mask.shape)) if size > 1
        ]
        found = [b for b in found if not any(along_axis((b,), shape, axis) for axis in filled)]
    return ordered(found)
