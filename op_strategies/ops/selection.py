"""Operators that sort or select.

One whose number of results depends on the data is declared in a padded form: it has room for the
most that there can be, and a last output, `count`, that says how many there are.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.cann.reductions import TOP_K
from op_strategies.kernels import ai_cpu
from op_strategies.kernels.ai_cpu import Body, grid, index, loop, require, serial, store, when
from op_strategies.kernels.forecast import SLOWER, WHERE_FASTER, copy_us, loses_to_ai_cpu
from op_strategies.kernels.opaque import greatest, least, opaque
from op_strategies.kernels.vector.top_k import MAX_KEYS, Selection, ranked_tilings, top_k
from op_strategies.platform.isa import FLOAT
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import ceil_div
from op_strategies.prototype import (
    Attrs,
    Node,
    OpStrategy,
    TensorDesc,
    Trait,
    Workload,
    constant,
    get_op,
)
from op_strategies.prototype.axes import except_along
from op_strategies.prototype.declaration import Effort, Operands
from op_strategies.prototype.schema import builtin, schema

_COUNT = TensorDesc((1,), "int64")
_MAX_MERGES = 40  # each doubles the length of the sorted runs
_OVERLAP_FLOPS = 16  # to find the intersection over union of two boxes, and to test it


def _levels(length: int) -> int:
    """How often each of so many values is compared in sorting them."""
    return max(length - 1, 1).bit_length()


def _sorting_space(count: Any) -> list[TensorDesc]:
    """The order, its copy during a merge, and a cursor."""
    return [TensorDesc((count,), "int64"), TensorDesc((count,), "int64"), _COUNT]


def _sort(count: Any, precedes: Callable[[Any, Any], tirx.Expr], *space: Any) -> tirx.Stmt:
    """A stable merge sort of the first `count` entries of the order in `space`."""
    order, merged, cursor = space
    count = index(count)

    def merge(start: tirx.Expr, width: tirx.Expr) -> Body:
        middle, end = (opaque(tirx.min(opaque(start + n * width), count)) for n in (1, 2))

        def place(offset: tirx.Var) -> Body:
            left = cursor[0]
            right = middle + start + offset - left
            both = opaque(tirx.all(left < middle, right < end))
            is_right = tirx.if_then_else(both, precedes(order[right], order[left]), left >= middle)
            take_left = [store(merged, [start + offset], order[left]), store(cursor, [0], left + 1)]
            take_right = store(merged, [start + offset], order[right])
            return when(is_right, take_right, take_left)

        return [store(cursor, [0], start), loop(end - start, place)]

    def double(level: tirx.Var) -> Body:
        width = opaque(index(1) << level)
        pairs = loop(tirx.ceildiv(count, 2 * width), lambda pair: merge(pair * 2 * width, width))
        return when(width < count, [pairs, loop(count, lambda at: store(order, [at], merged[at]))])

    return loop(_MAX_MERGES, double)


def _less(a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
    """With NaN as the largest value."""
    if "float" not in str(a.ty):
        return a.astype("uint8") < b.astype("uint8") if str(a.ty) == "bool" else a < b
    a_is_nan, b_is_nan = (tirx.isnan(x.astype("float32")) for x in (a, b))
    return tirx.any(a < b, tirx.all(b_is_nan, tirx.Not(a_is_nan)))


def _infer_top_k(inputs: Sequence[TensorDesc], attrs: Attrs) -> list[TensorDesc]:
    shape, axis, k = list(inputs[0].shape), attrs["axis"], attrs["k"]
    if not -len(shape) <= axis < len(shape):
        raise AscendError(f"TopK: {inputs[0]} has no axis {axis}.")
    if k is not None:
        if k < 0 or not isinstance(shape[axis], int) or k > shape[axis]:
            raise AscendError(f"TopK cannot take {k} elements from axis {axis} of {inputs[0]}.")
        shape[axis] = k
    return [TensorDesc(tuple(shape), inputs[0].dtype), TensorDesc(tuple(shape), "int64")]


def _top_k(attrs: Attrs, x: Any, values: Any, indices: Any, *space: Any) -> Body:
    axis, order = attrs["axis"] % len(x.shape), space[0]

    def line(at: Any, length: Any) -> Body:
        def precedes(a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
            return _less(x[at(b)], x[at(a)]) if attrs["largest"] else _less(x[at(a)], x[at(b)])

        def take(i: tirx.Var) -> Body:
            return [store(indices, at(i), order[i]), store(values, at(i), x[at(order[i])])]

        numbered = loop(length, lambda i: store(order, [i], i))
        return [numbered, _sort(length, precedes, *space), loop(values.shape[axis], take)]

    return ai_cpu.lines(x.shape, axis, line)


def _splits(s: Selection) -> Iterator[int]:
    """The numbers of parts worth trying for a row: the fewest for each tile, and a divisor."""
    for width in (MAX_KEYS >> shift for shift in range(5)):
        if width < s.length and (width == MAX_KEYS or width >= 4 * s.k):
            fewest = ceil_div(s.length, width)
            even = next((n for n in range(fewest, 2 * fewest) if s.length % n == 0), fewest)
            yield from (parts for parts in {fewest, even} if 3 * parts * s.k <= 2 * s.length)


@functools.lru_cache(maxsize=4096)
def _fastest(soc: Soc, s: Selection) -> tuple[float, int]:
    """The time in µs along the last axis, and into how many parts a row is split for it."""

    def whole(selection: Selection) -> float:
        return next((us for us, _ in ranked_tilings(soc, selection)), math.inf)

    def in_parts(parts: int) -> float:
        first = replace(s, rows=s.rows * parts, length=ceil_div(s.length, parts))
        padded = [TensorDesc((s.rows, s.length), s.dtype)] * (s.length % parts > 0)
        found, kept = (TensorDesc((s.rows, n * s.k), "int64") for n in (parts, 1))
        others = copy_us(soc, *padded, found, kept, kept)
        return whole(first) + _fastest(soc, replace(s, length=parts * s.k))[0] + others

    return min([(whole(s), 1), *((in_parts(parts), parts) for parts in _splits(s))])


def _is_along_rows(workload: Workload) -> bool:
    shape = workload.input(0).shape
    return bool(math.prod(shape[workload.attrs["axis"] % len(shape) + 1 :]) == 1)


def _why_not_on_ai_core(workload: Workload) -> str | None:
    x, soc, selection = workload.input(0), workload.soc, Selection.of(workload)
    if x.dtype not in FLOAT:
        return f"the AI Core does not sort {x.dtype}"
    if not soc.converts("int32", "float32"):
        return f"{soc.name} cannot convert int32 to float32"
    if math.isinf(us := _fastest(soc, selection)[0]):
        return f"the AI Core does not keep {selection.k:,} of {selection.length:,} values in order"
    turning = 0 if _is_along_rows(workload) else copy_us(soc, *workload.tensors, *workload.outputs)
    return SLOWER if loses_to_ai_cpu(workload, us + turning) else None


def _refuse_top_k(workload: Workload) -> str | None:
    if reason := _why_not_on_ai_core(workload):
        return reason
    is_whole = _fastest(workload.soc, Selection.of(workload))[1] == 1
    fits = is_whole and _is_along_rows(workload)
    return None if fits else "its rows have not been turned or split for the kernel"


def _top_k_strategy(workload: Workload) -> OpStrategy:
    return OpStrategy().add_kernel(
        top_k,
        "bitonic",
        condition=_refuse_top_k,
        tiling=lambda w: (tiling for _, tiling in ranked_tilings(w.soc, Selection.of(w))),
        timed=1,
    )


def _expand_top_k(
    builder: relax.BlockBuilder, workload: Workload, inputs: Operands
) -> relax.Expr | None:
    """Turn the axis to the end. Of a long row, take the best of each part, and the best of those.

    Equal values stay in their order through both, so a tie still goes to the lower index.
    """
    if _why_not_on_ai_core(workload):
        return None
    s, shape, axis = Selection.of(workload), workload.input(0).shape, workload.attrs["axis"]

    def best(x: relax.Expr) -> tuple[relax.Expr, relax.Expr]:
        found = builder.emit(workload.op(x, k=s.k, largest=workload.attrs["largest"]))
        return found[0], found[1]

    def turned(x: relax.Expr) -> relax.Expr:
        order = list(range(len(shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return relax.op.permute_dims(x, order)

    if not _is_along_rows(workload):
        values, indices = best(turned(inputs[0]))
        # The vector unit transposes no elements of eight bytes.
        return relax.Tuple([turned(values), turned(indices.astype("int32")).astype("int64")])
    parts, x = _fastest(workload.soc, s)[1], relax.op.reshape(inputs[0], (s.rows, s.length))
    length = ceil_div(s.length, parts)
    if missing := parts * length - s.length:
        highest = np.inf if workload.soc.saturates else np.nan
        worst = np.full((s.rows, missing), -np.inf if workload.attrs["largest"] else highest)
        x = relax.op.concat([x, constant(worst.astype(s.dtype))], axis=1)
    found = best(relax.op.reshape(x, (s.rows * parts, length)))
    candidates, places = (relax.op.reshape(y, (s.rows, parts * s.k)) for y in found)
    starts = np.arange(parts, dtype="int32").repeat(s.k) * length
    values, chosen = best(candidates)
    indices = get_op("GatherElements")(places.astype("int32") + constant(starts), chosen, axis=1)
    results = values, indices.astype("int64")
    return relax.Tuple([relax.op.reshape(y, workload.output.shape) for y in results])


# Without `k` it sorts the whole axis.
builtin(
    schema("TopK(X: T) -> Values: T, Indices", k=int | None, axis=-1, largest=1),
    serial(_infer_top_k, _top_k, lambda xs, attrs: _sorting_space(xs[0].shape[attrs["axis"]])),
    strategy=_top_k_strategy,
    expand=_expand_top_k,
    cann=TOP_K,
    axes=except_along("axis"),
    limits=f"Float16 or float32. {WHERE_FASTER}",
    # A heap of the k best is enough.
    flops=lambda node: node.input(0).size * _levels(node.output.shape[node.attrs["axis"]]),
    traits=Trait.RANKS,
)


def _infer_non_zero(inputs: Sequence[TensorDesc], attrs: Attrs) -> list[TensorDesc]:
    shape = inputs[0].shape
    return [TensorDesc((len(shape), math.prod(shape, start=index(1))), "int64"), _COUNT]


def _non_zero(attrs: Attrs, x: Any, places: Any, count: Any) -> Body:
    def visit(*at: tirx.Var) -> Body:
        found = [store(places, [axis, count[0]], i) for axis, i in enumerate(at)]
        is_zero = opaque(tirx.EQ(x[at].astype("float64"), tirx.const(0, "float64")))
        return when(tirx.Not(is_zero), [*found, store(count, [0], count[0] + 1)])

    clear = grid(places.shape, lambda *at: store(places, at, 0))
    return [clear, store(count, [0], 0), grid(x.shape, visit)]


builtin(
    schema("PaddedNonZero(X) -> Y, count"), serial(_infer_non_zero, _non_zero), traits=Trait.PADDED
)


def _infer_unique(inputs: Sequence[TensorDesc], attrs: Attrs) -> list[TensorDesc]:
    if len(inputs[0].shape) != 2:
        raise AscendError(f"PaddedUnique compares the rows of a matrix, not {inputs[0]}.")
    return [*[TensorDesc(inputs[0].shape[:1], "int64")] * 3, _COUNT]


def _unique(
    attrs: Attrs, rows: Any, first: Any, inverse: Any, counts: Any, count: Any, *space: Any
) -> Body:
    """Sorts by one column after another, the last first, and then counts runs of equal rows."""
    (order, _, is_new), (length, width) = space, rows.shape

    def by_column(back: tirx.Var) -> Body:
        column = width - 1 - back
        return _sort(length, lambda a, b: _less(rows[a, column], rows[b, column]), *space)

    def visit(at: tirx.Var) -> Body:
        row, prior, last = order[at], order[tirx.max(at - 1, 0)], count[0] - 1
        return [
            store(is_new, [0], tirx.EQ(at, index(0))),
            loop(width, lambda j: when(_less(rows[prior, j], rows[row, j]), store(is_new, [0], 1))),
            when(is_new[0] > 0, [store(first, [count[0]], row), store(count, [0], count[0] + 1)]),
            store(inverse, [row], last),
            store(counts, [last], counts[last] + 1),
        ]

    return [
        loop(length, lambda i: [store(order, [i], i), store(first, [i], 0), store(counts, [i], 0)]),
        loop(width, by_column),
        store(count, [0], 0),
        loop(length, visit),
    ]


# The distinct rows in ascending order, as ONNX's Unique describes them.
builtin(
    schema("PaddedUnique(X) -> indices, inverse_indices, counts, count"),
    serial(_infer_unique, _unique, lambda inputs, attrs: _sorting_space(inputs[0].shape[0])),
    flops=lambda node: node.input(0).size * _levels(node.input(0).shape[0]),
    traits=Trait.PADDED,
)


def _infer_suppression(inputs: Sequence[TensorDesc], attrs: Attrs) -> list[TensorDesc]:
    boxes, scores, *limits = inputs
    if len(boxes.shape) != 3 or len(scores.shape) != 3 or any(x.shape for x in limits):
        raise AscendError(f"NonMaxSuppression cannot take boxes {boxes} and scores {scores}.")
    return [TensorDesc((math.prod(scores.shape, start=index(1)), 3), "int64"), _COUNT]


def _overlap(boxes: Any, batch: Any, first: Any, second: Any, centred: int) -> tirx.Expr:
    """Intersection over union."""

    def extent(box: tirx.Expr, axis: int) -> tuple[tirx.Expr, tirx.Expr]:
        a, b = (boxes[batch, box, index(i)].astype("float32") for i in (axis, axis + 2))
        return (a - b / 2, a + b / 2) if centred else (least(a, b), greatest(a, b))

    shared = one = other = tirx.const(1, "float32")
    for axis in range(2):
        (low, high), (other_low, other_high) = extent(first, axis), extent(second, axis)
        shared *= greatest(least(high, other_high) - greatest(low, other_low), 0.0)
        one, other = one * (high - low), other * (other_high - other_low)
    return shared / (one + other - shared)  # NaN for two empty boxes, which exceeds no limit


def _suppress(attrs: Attrs, *buffers: Any) -> Body:
    boxes, scores, most, iou_limit, least_score, chosen, count, tally, *space = buffers
    order, (batches, classes, length) = space[0], scores.shape
    candidates, start, is_kept = tally[0], tally[1], tally[2]

    def one_class(batch: tirx.Var, label: tirx.Var) -> Body:
        def admit(box: tirx.Var) -> Body:
            listed = [store(order, [candidates], box), store(tally, [0], candidates + 1)]
            return when(scores[batch, label, box] > least_score[()], listed)

        def consider(rank: tirx.Var) -> Body:
            box = order[rank]

            def compare(earlier: tirx.Var) -> Body:
                other = chosen[start + earlier, index(2)]
                overlap = _overlap(boxes, batch, box, other, attrs["center_point_box"])
                return when(is_kept > 0, when(overlap > iou_limit[()], store(tally, [2], 0)))

            row = [store(chosen, [count[0], j], n) for j, n in enumerate((batch, label, box))]
            keep = when(is_kept > 0, [*row, store(count, [0], count[0] + 1)])
            steps = [store(tally, [2], 1), loop(count[0] - start, compare), keep]
            return when(count[0] - start < most[()], steps)

        return [
            store(tally, [0], 0),
            store(tally, [1], count[0]),
            loop(length, admit),
            _sort(
                candidates, lambda a, b: scores[batch, label, a] > scores[batch, label, b], *space
            ),
            loop(candidates, consider),
        ]

    fits = [(boxes.shape[0], batches), (boxes.shape[1], length), (boxes.shape[2], 4)]
    message = "NonMaxSuppression needs four coordinates for each box that has scores."
    return [
        require(tirx.all(*(tirx.EQ(index(a), index(b)) for a, b in fits)), message),
        grid(chosen.shape, lambda *at: store(chosen, at, 0)),
        store(count, [0], 0),
        grid((batches, classes), one_class),
    ]


def _tally_candidates(builder: relax.BlockBuilder, inputs: Sequence[Any]) -> relax.Expr:
    """The scores above the threshold: in all, and in the class that has most."""
    scores, least_score = (relax.op.astype(inputs[i], "float32") for i in (1, 4))
    by_class = builder.emit(relax.op.sum(relax.op.astype(scores > least_score, "int64"), axis=2))
    counts = [relax.op.reshape(over(by_class), (1,)) for over in (relax.op.sum, relax.op.max)]
    # With no class at all, the maximum is negative.
    return builder.emit(relax.op.maximum(relax.op.concat(counts), constant(np.int64(0))))


def _suppression_effort(node: Node, tallies: Sequence[int]) -> Effort:
    """It tests each score and sorts the candidates. A kept box meets half of those of its class."""
    scores, kept = node.input(1), node.output.shape[0]
    candidates, in_one_class = tallies or (scores.size, scores.shape[2])
    sorting, overlaps = candidates * _levels(in_one_class), kept * in_one_class // 2
    return Effort(scores.size + sorting + _OVERLAP_FLOPS * overlaps, 4 * candidates)


builtin(
    schema(
        "PaddedNonMaxSuppression(boxes, scores, max_output_boxes_per_class, iou_threshold, "
        "score_threshold) -> selected_indices, count",
        center_point_box=0,
    ),
    serial(
        _infer_suppression,
        _suppress,
        lambda inputs, attrs: [TensorDesc((3,), "int64"), *_sorting_space(inputs[1].shape[2])],
    ),
    effort=_suppression_effort,
    tallies=("candidates", "in_one_class"),
    tally=_tally_candidates,
    traits=Trait.PADDED,
    coordinates=0,
)
