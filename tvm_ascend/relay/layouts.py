"""Relay's layout strings, such as "NHWC", and "NCHW4c" whose channels come in blocks of four."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.table import emit, shape


def axes_of(layout: str) -> list[tuple[str, int | None]]:
    """Each axis's letter, and its size if it is the inside of a block."""
    found = re.findall(r"([A-Z])|(\d+)([a-z])", layout)
    if "".join(map("".join, found)) != layout:
        raise AscendError(f"{layout!r} is not a layout")
    return [(whole, None) if whole else (inner.upper(), int(size)) for whole, size, inner in found]


def logical_sizes(sizes: Sequence[Any], layout: str) -> dict[str, Any]:
    axes = axes_of(layout)
    if len(axes) != len(sizes):
        raise AscendError(f"the layout {layout} does not fit {len(sizes)} dimensions")
    pairs = list(zip(axes, sizes, strict=True))
    return {name: math.prod(s for (n, _), s in pairs if n == name) for name, _ in axes}


def laid_out(sizes: Mapping[str, Any], layout: str) -> list[Any]:
    blocks = {name: block for name, block in axes_of(layout) if block}
    for name, block in blocks.items():
        if isinstance(sizes[name], int) and sizes[name] % block:
            raise AscendError(f"the layout {layout} cannot split {sizes[name]} into {block}s")
    outer = {name: size // blocks[name] if name in blocks else size for name, size in sizes.items()}
    return [block or outer[name] for name, block in axes_of(layout)]


def relayout(data: relax.Expr, src_layout: str, dst_layout: str) -> relax.Expr:
    if src_layout == dst_layout:
        return data
    data = emit(data)
    sizes = logical_sizes(shape(data), src_layout)
    order = [name for name, block in axes_of(dst_layout) if not block]
    if sorted(order) != sorted(sizes):
        raise AscendError(f"the layouts {src_layout} and {dst_layout} have different axes")

    def merged(layout: str) -> list[tuple[str, int | None]]:
        return sorted(axes_of(layout), key=lambda axis: (order.index(axis[0]), axis[1] or 0))

    data = _permuted(data, axes_of(src_layout), merged(src_layout))
    if merged(src_layout) != merged(dst_layout):
        size_of = dict(zip(axes_of(dst_layout), laid_out(sizes, dst_layout), strict=True))
        data = emit(relax.op.reshape(data, [size_of[axis] for axis in merged(dst_layout)]))
    return _permuted(data, merged(dst_layout), axes_of(dst_layout))


def _permuted(data: relax.Expr, source: list[Any], target: list[Any]) -> relax.Expr:
    if source == target:
        return data
    return emit(relax.op.permute_dims(data, [source.index(axis) for axis in target]))
