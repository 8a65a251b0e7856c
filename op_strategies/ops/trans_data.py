"""TransData: the same tensor in another format or float dtype, or with its padding cleared.

It is never part of a graph. The code generator puts it between kernels that disagree.
"""

import math
from collections.abc import Iterator, Sequence

from op_strategies.kernels.copy.copying import LIMITS, add_copy, movable
from op_strategies.kernels.copy.regions import Copy, Region
from op_strategies.kernels.copy.space_to_depth import SPACE_TO_DEPTH
from op_strategies.platform.dtypes import FLOATS, c0
from op_strategies.platform.formats import NC1HWC0, ND
from op_strategies.prototype import Defined, OpStrategy, TensorDesc, Workload
from op_strategies.prototype.axes import batch_only
from op_strategies.prototype.schema import builtin, schema


def _condition(workload: Workload) -> str | None:
    source, target = workload.input(0), workload.output
    if not {source.format, target.format} <= {ND, NC1HWC0}:
        return f"no kernel turns {source.format.name} into {target.format.name}"
    if source.dtype != target.dtype and not {source.dtype, target.dtype} <= set(FLOATS):
        return f"TransData does not turn {source.dtype} into {target.dtype}"
    if source.format == target.format == NC1HWC0 and _sizes(source) != _sizes(target):
        return f"no kernel turns {source} into {target}"
    return movable(workload)


def _sizes(desc: TensorDesc) -> tuple[int, int, int]:
    return desc.shape[0], desc.shape[1], math.prod(desc.shape[2:])


def _lanes(desc: TensorDesc) -> int:
    """The channels in a block. Row-major order has blocks of one."""
    return c0(desc.dtype) if desc.format == NC1HWC0 else 1


def _channels(
    desc: TensorDesc,
    sizes: tuple[int, int, int],
    start: int,
    counts: Sequence[int],
    coarse: int,
    fine: int,
) -> Region:
    """Channels start + (i × coarse + j × fine + l), as (batch, pixels, i, j, l).

    `sizes` are those of whichever tensor is in NC1HWC0; the other may have another shape.
    """
    (batch, channels, pixels), lanes = sizes, _lanes(desc)

    def offset(channel: int) -> int:
        return channel // lanes * pixels * lanes + channel % lanes

    image = desc.image_stride if desc.format == NC1HWC0 else channels * pixels
    strides = (image, lanes, offset(coarse), offset(fine), 1)
    return Region(0, (batch, pixels, *counts), strides, offset(start))


def _moves(workload: Workload) -> list[Copy]:
    source, target = workload.input(0), workload.output
    if source.format == target.format == ND:
        return [Copy(Region.dense([target.size]), Region.dense([source.size]))]
    sizes = _sizes(target if target.format == NC1HWC0 else source)
    fine, coarse = sorted(map(_lanes, (source, target)))

    def pieces(channels: int) -> Iterator[tuple[int, tuple[int, int, int]]]:
        blocks, rest = divmod(channels, coarse)
        yield 0, (blocks, coarse // fine, fine)
        yield channels - rest, (1, rest // fine, fine)
        yield channels - rest % fine, (1, 1, rest % fine)

    moves = []
    for start, counts in pieces(sizes[1]):
        to, of = (_channels(d, sizes, start, counts, coarse, fine) for d in (target, source))
        is_last = start + math.prod(counts) == sizes[1]
        moves.append(Copy(to, of, -sizes[1] % _lanes(target) if is_last else 0))
    return moves


builtin(
    schema("TransData(src) -> dst"),
    Defined(lambda inputs, attrs: inputs[0], lambda builder, inputs, attrs: inputs[0]),
    strategy=lambda workload: add_copy(
        OpStrategy(SPACE_TO_DEPTH),
        workload.op.kernel_name,
        _moves,
        condition=_condition,
        formats=lambda given: given,
        takes_pitch=True,
    ),
    axes=batch_only,
    slices=True,
    limits=f"{LIMITS} ND and NC1HWC0; the dtype may change between float types.",
)
