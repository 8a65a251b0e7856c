"""FlashAttention: softmax(scale × Q Kᵀ + mask) V for each head.

An operand is (batch, heads, rows, size), or (batch, rows, width) with its heads side by side from
column `starts[i]` on, as a projection leaves them. The mask is (batch, heads, queries, keys), with
ones where it broadcasts over any of the first three. Each head of the keys and values serves
`group` heads of the queries.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.kernels.attention import coupled_tiling
from op_strategies.kernels.attention.coupled import coupled_attention
from op_strategies.kernels.attention.problem import Guard, bounds_of_keys, output_shape, tilings
from op_strategies.kernels.attention.split import split_attention
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attrs, Defined, Node, OpStrategy, TensorDesc, Workload
from op_strategies.prototype.axes import Carried, only
from op_strategies.prototype.schema import builtin, schema

_LARGEST_HEAD = 512
_HALF = np.finfo("float16")


def _infer(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    if attrs["guard"] not in tuple(Guard):
        raise AscendError(f"FlashAttention has no guard {attrs['guard']!r}.")
    if attrs["group"] < 1 or attrs["heads"] % attrs["group"]:
        raise AscendError(f"{attrs['heads']} heads do not part into groups of {attrs['group']}.")
    return TensorDesc(output_shape(inputs[0], attrs), inputs[0].dtype)


def _weights(builder: relax.BlockBuilder, scores: relax.Expr, guard: str) -> relax.Expr:
    scores = builder.emit(scores)
    weights = builder.emit(relax.op.nn.softmax(scores))
    if guard == Guard.NONE:
        return weights
    if guard == Guard.NAN:
        is_zero = relax.op.isnan(weights)
    else:
        highest = relax.op.max(scores, -1, keepdims=True)
        is_zero = relax.op.equal(highest, relax.const(-np.inf, "float32"))
    return relax.op.where(is_zero, relax.const(0, "float32"), weights)


def _legalize(builder: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    if attrs["keys"] >= 0:
        raise AscendError("Only the AI Core can leave keys out of a FlashAttention.")
    heads, dtype = attrs["heads"], str(inputs[0].ty.dtype)

    def by_head(x: relax.Expr, start: int, size: int, group: int) -> relax.Expr:
        if x.ty.ndim == 3:
            columns = relax.op.strided_slice(x, [2], [start], [start + heads // group * size])
            split = relax.op.reshape(columns, (*x.ty.shape.values[:2], heads // group, size))
            x = relax.op.permute_dims(split, (0, 2, 1, 3))
        return builder.emit(relax.op.repeat(x, group, axis=1).astype("float32"))

    groups = (1, attrs["group"], attrs["group"])
    query, key, value = map(by_head, inputs[:3], attrs["starts"], attrs["sizes"], groups)
    scores = relax.op.matmul(query, relax.op.permute_dims(key, (0, 1, 3, 2)))
    scores *= relax.const(attrs["scale"], "float32")
    if inputs[3] is not None:
        scores += inputs[3].astype("float32")
    result = relax.op.matmul(_weights(builder, scores, attrs["guard"]), value).astype(dtype)
    if not attrs["merge_heads"]:
        return result
    shape = (query.ty.shape[0], query.ty.shape[2], heads * attrs["sizes"][2])
    return relax.op.reshape(relax.op.permute_dims(result, (0, 2, 1, 3)), shape)


def _flops(node: Node) -> int:
    scores = node.output.size // node.attrs["sizes"][2] * node.input(1).shape[-2]
    return int(scores * (2 * node.attrs["sizes"][0] + 2 * node.attrs["sizes"][2] + 1))


def _axes(node: Node) -> Carried:
    heads, rows = (None, 1) if node.attrs["merge_heads"] else (1, 2)
    query = [0, heads, rows, None] if len(node.input(0).shape) == 4 else [0, rows, None]
    others = ([0, *[None] * (len(node.input(at).shape) - 1)] for at in (1, 2))
    return only(node, query, *others, [0, heads, rows, None] if node.inputs[3] else [])


def _fits(workload: Workload) -> str | None:
    if max(workload.attrs["sizes"]) > _LARGEST_HEAD:
        return f"a head is larger than {_LARGEST_HEAD}"
    return None


def _fits_coupled_cores(workload: Workload) -> str | None:
    if workload.output.dtype != "float16" or not workload.soc.saturates:
        return "on coupled cores, fused attention takes only a float16 that saturates"
    if not float(_HALF.smallest_normal) <= workload.attrs["scale"] <= float(_HALF.max):
        return "the scale is no positive float16"
    if workload.attrs["guard"] != Guard.NONE:
        return "a chip that saturates has no infinity or NaN to guard against"
    if not coupled_tiling.tilings(coupled_tiling.formats(workload)):
        return "a head is too large for the core's buffers"
    return _fits(workload)


def _strategy(workload: Workload) -> OpStrategy:
    if workload.soc.split_cores:
        return OpStrategy().add_kernel(
            split_attention, "flash_attention", tiling=tilings, condition=_fits, sums=bounds_of_keys
        )
    return OpStrategy().add_kernel(
        coupled_attention,
        "flash_attention",
        tiling=coupled_tiling.tilings,
        condition=_fits_coupled_cores,
        formats=coupled_tiling.formats,
        sums=bounds_of_keys,
    )


builtin(
    schema(
        "FlashAttention(query: T, key: T, value: T, mask?: T) -> output: T",
        FLOATS,
        heads=int,
        sizes=list[int],  # of a head of each operand
        starts=(0, 0, 0),
        scale=1.0,
        merge_heads=False,  # the output is (batch, rows, width)
        group=1,
        guard=Guard.NONE.value,
        keys=-1,  # for a range of sizes, the number of the one that says how many keys count
    ),
    Defined(_infer, _legalize),
    strategy=_strategy,
    flops=_flops,
    axes=_axes,
    slices=True,
    limits=f"Heads of at most {_LARGEST_HEAD}. Coupled cores take only float16.",
)
