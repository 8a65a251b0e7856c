"""One call on padded tensors. Where it only carries the axes that have padding, it stays as it is.

Along any other axis the padding first gets a value that changes nothing, or the call is refused.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tvm import tirx

from op_strategies.prototype import Node
from op_strategies.prototype.axes import carried, of_product, summed_axes, worked_on
from tvm_ascend.frontend.entries import MAX_ENTRIES
from tvm_ascend.frontend.padded.meanings import Sliced
from tvm_ascend.frontend.padded.tensors import Axis, Padded, Padding
from tvm_ascend.frontend.ranges import show
from tvm_ascend.frontend.symbolic import Size, is_static, same, simplified
from tvm_ascend.frontend.tensor import Tensor, concat, op, unpack, where
from tvm_ascend.frontend.weights import Unsupported

Operands = list[Padded | None]
Rule = Callable[[Padding, Node, Operands], list[Padded]]
_RULES: dict[str, Rule] = {}


def _rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def padded_call(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    rule = _product if node.op.axes is of_product else _RULES.get(node.op.type, _carry)
    return list(map(p.marked, rule(p, node, list(operands))))


def _given(operands: Operands, at: int) -> Padded:
    found = operands[at]
    assert found is not None
    return found


def _carry(
    p: Padding, node: Node, operands: Operands, prepared: Sequence[tuple[int, int]] = ()
) -> list[Padded]:
    """`prepared` has the operand and the axis of each padding that the call may read."""
    axes, operands = _aligned(p, node, operands, prepared)
    tensors = [x and x.tensor.expr for x in operands]
    results = unpack(node.op(*tensors, **{k: v for k, v in node.attrs.items() if v is not None}))
    return [_result(y, desc.shape, axes) for y, desc in zip(results, node.outputs, strict=True)]


def _result(y: Tensor, shape: Sequence[Size], axes: dict[int, Axis]) -> Padded:
    return Padded(y, tuple(axes.get(at, Axis((simplified(n),))) for at, n in enumerate(shape)))


def _aligned(
    p: Padding, node: Node, operands: Operands, prepared: Sequence[tuple[int, int]]
) -> tuple[dict[int, Axis], Operands]:
    """The result's axes that have padding, and operands that all have it in the same places."""
    mapping, sources = carried(node), dict[int, list[tuple[int, int]]]()
    for at, x in enumerate(operands):
        for axis, own in enumerate(x.axes if x else ()):
            to = None if mapping is None else mapping[at][axis]
            if to is None and not own.is_fixed and (at, axis) not in prepared:
                if mapping is None:
                    raise Unsupported("It takes only fixed sizes.")
                raise Unsupported(f"It works across an axis of the size {show(own.size)}.")
            if to is not None and not same(own.size, 1):
                sources.setdefault(to, []).append((at, axis))
    found = {}
    for to, places in sources.items():
        lying = [_given(operands, at).axes[axis] for at, axis in places]
        if all(axis.is_fixed for axis in lying):
            continue
        rooms = {_given(operands, at).tensor.shape[axis] for at, axis in places}
        if len(rooms) > 1 or not all(map(lying[0].lies_as, lying)):
            for at, axis in places:
                operands[at] = p.resized(_given(operands, at), axis, node.output.shape[to])
            lying = [_given(operands, at).axes[axis] for at, axis in places]
        found[to] = replace(lying[0], is_marked=any(axis.is_marked for axis in lying))
    return found, operands


def _filling(value: float, name: str) -> Rule:
    """For a call that works along the axes of that attribute, where `value` changes nothing."""

    def rule(p: Padding, node: Node, operands: Operands) -> list[Padded]:
        axes = sorted(worked_on(node, name))
        x = p.filled(_given(operands, 0), value, axes)
        for at in axes:
            x = x if x.axes[at].is_fixed else p.resized(x, at, node.input(0).shape[at])
        return _carry(p, node, [x], [(0, at) for at in axes])

    return rule


_RULES |= {
    "ReduceSum": _filling(0, "axes"),
    "ReduceProd": _filling(1, "axes"),
    "ReduceMax": _filling(-math.inf, "axes"),
    "ReduceMin": _filling(math.inf, "axes"),
    # Of equal values the first wins, and that is no padding.
    "ArgMax": _filling(-math.inf, "axis"),
    "ArgMin": _filling(math.inf, "axis"),
    "CumSum": _filling(0, "axis"),
    "CumProd": _filling(1, "axis"),
}


@_rule("ReduceMean")
def _mean(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    x = _given(operands, 0)
    ranged = [x.axes[at] for at in worked_on(node, "axes") if not x.axes[at].is_fixed]
    if not ranged:
        return _carry(p, node, operands)
    (y,) = _filling(0, "axes")(p, node, [replace(x, tensor=x.tensor.widened())])
    count = p.table(y.tensor.dtype, (), [math.prod(axis.size for axis in ranged)])
    room = math.prod(p.ranges.capacity(axis.size) for axis in ranged)
    return [replace(y, tensor=(y.tensor * room / count).cast(x.tensor.dtype))]


@_rule("Softmax", "LogSoftmax", "DoubleLogSoftmax")
def _softmax(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    (at,), x = worked_on(node, "axis"), _given(operands, 0)
    if x.axes[at].is_fixed:
        return _carry(p, node, operands)
    x = p.resized(x, at, size := node.input(0).shape[at])
    if p.ranges.limits(size)[0]:
        hidden = op("HidePadding", x.tensor, p.length(size), axis=at, size=p.number(size))
        x = replace(x, tensor=hidden)
    else:  # fused attention needs a key
        x = p.filled(x, -math.inf, [at])
    (y,) = _carry(p, node, [x], [(0, at)])
    # A mark would stand between the weights and the product that they are fused with.
    return [y.changed(y.tensor, at, replace(y.axes[at], is_marked=True))]


def _product(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    summed = list(enumerate(summed_axes(node)))
    if any(not _given(operands, at).axes[axis].is_fixed for at, axis in summed):
        if "float" not in node.input(0).dtype and any(operands[2:]):
            raise Unsupported("It sums over a range of sizes, and has zero points.")
        size = node.input(0).shape[summed[0][1]]
        _, operands = _aligned(p, node, operands, summed)
        for at, axis in summed:
            operands[at] = p.filled(p.resized(_given(operands, at), axis, size), 0, [axis])
    return _carry(p, node, operands, summed)


@_rule("Div", "FloorDiv", "FloorMod", "TruncateMod", "IntegerPow")
def _division(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    if "float" not in node.output.dtype:
        operands[1] = p.filled(_given(operands, 1), 1)
    return _carry(p, node, operands)


@_rule("Require")
def _check(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    x, condition = _given(operands, 0), p.filled(_given(operands, 1), 1)
    return [replace(x, tensor=op("Require", x.tensor, condition.tensor, **node.attrs))]


@_rule("PackedGather")
def _packed_lookup(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    return _carry(p, node, [p.filled(_given(operands, 0), 0), *operands[1:]])


@_rule("Gather", "GatherElements")
def _lookup(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    (at,), x, indices = worked_on(node, "axis"), _given(operands, 0), _given(operands, 1)
    x, array = p.compact(x, at), indices.tensor.array
    size, room = x.axes[at].size, x.tensor.shape[at]
    if x.axes[at].is_fixed:
        if array is None or (array.size and not -room <= array.min() <= array.max() < room):
            indices = p.filled(indices, 0)
    elif array is not None and array.size <= MAX_ENTRIES and node.input(1).is_static:
        reach = max(int(array.max(initial=-1)) + 1, -int(array.min(initial=0)))
        p.ranges.require(size >= reach, f"{show(size)} to be {reach} or more")
        if array.min(initial=0) < 0:
            places = [int(n) + size if n < 0 else int(n) for n in array.flat]
            indices = replace(indices, tensor=p.table("int32", array.shape, places))
    else:
        given, length = indices.tensor, p.table(indices.tensor.dtype, (), [size])
        given = where(given < 0, given + length, given)
        # One that is out of range stays so, for the lookup to refuse.
        given = where((given >= 0) & (given < length), given, room)
        indices = p.filled(replace(indices, tensor=given), 0)
    prepared = [(0, at), (1, at)] if node.op.type == "GatherElements" else [(0, at)]
    (y,) = _carry(p, node, [x, indices], prepared)
    return [y]


@_rule("Concat")
def _join(p: Padding, node: Node, operands: Operands) -> list[Padded]:
    at = node.attrs["axis"]
    if is_static(desc.shape[at] for desc in node.tensors[:-1]):
        return _carry(p, node, operands)
    operands = [p.compact(_given(operands, number), at) for number in range(len(operands))]
    axes, operands = _aligned(p, node, operands, [(number, at) for number in range(len(operands))])
    parts = [x for x in operands if x]
    size = node.output.shape[at]
    y = _result(concat([x.tensor for x in parts], at), node.output.shape, axes)
    if all(x.axes[at].is_fixed for x in parts[:-1]):
        return [p.resized(y, at, size)]
    place = position = p.ranges.position
    end: Size = 0
    for x in parts[:-1]:
        end, gap = end + x.axes[at].size, x.tensor.shape[at] - x.axes[at].size
        place = place + tirx.Select(position >= end, tirx.IntImm("int64", 0) + gap, 0 * position)
    return [p.picked(y, at, place, size)]


def sliced(p: Padding, x: Padded, how: Sliced, count: Size) -> Padded:
    at, start, count = how.axis, simplified(how.start), simplified(count)
    x, room = p.compact(x, at), p.ranges.capacity(count)
    if isinstance(start, int) and 0 <= start + (room - 1) * how.step < x.tensor.shape[at]:
        is_same = x.axes[at].is_marked and room == x.tensor.shape[at] and how.step == 1
        y = x.tensor.slice(at, start, room, how.step)
        return p.marked(x.changed(y, at, Axis((count,), is_same)))
    return p.picked(x, at, start + p.ranges.position * how.step, count)


def expanded(p: Padding, x: Padded, shape: Sequence[Size]) -> Padded:
    axes = [Axis((simplified(size),)) for size in shape]
    for at in range(len(x.axes)):
        if not same(x.axes[at].size, 1):
            to = at + len(shape) - len(x.axes)
            x = x if same(x.axes[at].size, shape[to]) else p.resized(x, at, shape[to])
            axes[to] = x.axes[at]
    own = [1] * (len(shape) - len(x.axes)) + list(x.tensor.shape)
    rooms = [size if size != 1 else p.capacity(axis) for size, axis in zip(own, axes, strict=True)]
    return p.marked(Padded(x.tensor.expand(*rooms), tuple(axes)))


def appended(p: Padding, cache: Padded, new: Padded, at: int) -> Padded:
    """`cache` has room for both, and the two are alike along the other axes."""
    old, added = cache.axes[at].size, new.axes[at].size
    numbers = {"size": p.number(old), "added": p.number(added)}
    y = op("Append", cache.tensor, new.tensor, p.length(old), axis=at, **numbers)
    return p.marked(cache.changed(y, at, Axis((simplified(old + added),))))
