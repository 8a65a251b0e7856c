"""How a kernel for a range of sizes leaves out its output's padding.

An axis here is the kernel's own: `count` steps, each of `stride` elements of the output. Without
bounds, all of this emits nothing.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

from tvm import tirx

from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.platform.formats import ND
from op_strategies.prototype import TensorDesc
from op_strategies.prototype.bounds import Bounds, along


def as_stored(bounds: Bounds, output: TensorDesc, image_stride: int = 0) -> Bounds:
    """In the order of the output's format, where another than ND keeps only its images apart."""
    if not bounds or (output.format == ND and not image_stride):
        return bounds
    return each_of(of_images(bounds, output), image_stride or math.prod(output.storage_shape[1:]))


def each_of(bounds: Bounds, count: int) -> Bounds:
    """The same, where each step is `count` smaller ones."""
    return tuple(bound._replace(stride=bound.stride * count) for bound in bounds)


def of_images(bounds: Bounds, output: TensorDesc) -> Bounds:
    return along(bounds, output.size // output.shape[0], output.shape[0])


def leading(k: KernelBuilder, bounds: Bounds, count: int) -> Index:
    """After so many of an axis's `count` steps, all is padding. `bounds` are those along it."""
    return next((k.size(b) * b.stride for b in bounds if b.period == count), count)


def clipped(k: KernelBuilder, bounds: Bounds, start: Index, size: Index) -> Index:
    """`size` steps from `start`, less the padding at their end; 0 or less if there is no other."""
    for bound in bounds:
        last = k.let(start + size - 1, "last") % bound.period
        size = k.let(size + minimum(k.size(bound) * bound.stride - last - 1, 0), "needed")
    return size


@contextlib.contextmanager
def part(
    k: KernelBuilder, bounds: Sequence[Bounds], starts: Sequence[Index], sizes: Sequence[Index]
) -> Iterator[list[Index]]:
    """The needed sizes of a tile, along each axis. The body runs only if it needs any."""
    found = [clipped(k, *axis) for axis in zip(bounds, starts, sizes, strict=True)]
    tests = [size > 0 for size, own in zip(found, bounds, strict=True) if own]
    with k.when(functools.reduce(tirx.all, tests) if tests else True):
        yield found


def at(k: KernelBuilder, bounds: Bounds, index: Index) -> contextlib.AbstractContextManager[object]:
    """Runs the body unless step `index` is padding."""
    return part(k, [bounds], [index], [1])


def image(k: KernelBuilder, index: Index) -> contextlib.AbstractContextManager[object]:
    """Runs the body unless that image of the output is padding."""
    return at(k, of_images(k.bounds, k.outputs[0].desc), index)
