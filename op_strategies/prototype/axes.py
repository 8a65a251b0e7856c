"""Where the axes of a call's inputs go, for `OpDef.axes`.

An axis is carried if each position along it in the results depends on that position alone. Such an
axis can be cut into slices, or padded with anything. Each function gives, for each input and each
of its axes, the axis of the results that it becomes, or None if it is not carried.
"""

from collections.abc import Callable, Collection, Sequence

from op_strategies.prototype.declaration import Node
from op_strategies.prototype.tensors import TensorDesc

Carried = Sequence[Sequence[int | None]]
Axes = Callable[[Node], Carried]


def rank_of(desc: TensorDesc | None) -> int:
    return 0 if desc is None else len(desc.shape)


def only(node: Node, *first: Sequence[int | None]) -> Carried:
    """Those of the first inputs; the others carry none."""
    return [*first, *([None] * rank_of(desc) for desc in node.inputs[len(first) :])]


def broadcasting(node: Node, but: Collection[int] = ()) -> Carried:
    """By NumPy's rule, except for some axes of the result."""
    rank = len(node.output.shape)
    aligned = (range(rank - rank_of(desc), rank) for desc in node.inputs)
    return [[None if axis in but else axis for axis in axes] for axes in aligned]


def carried(node: Node) -> Carried | None:
    """None if the operator does not say. One with a formula need not."""
    axes = node.op.axes or (broadcasting if node.op.formula else None)
    return axes(node) if axes else None


def batch_only(node: Node) -> Carried:
    return only(node, [0, *[None] * (len(node.input(0).shape) - 1)])


def worked_on(node: Node, name: str) -> set[int]:
    """The axes of the first input that an attribute names; by default, all."""
    given, rank = node.attrs[name], len(node.input(0).shape)
    return {axis % rank for axis in ([given] if isinstance(given, int) else given or range(rank))}


def except_along(name: str) -> Axes:
    """For an operator that keeps the rank, and works along the axes of that attribute."""
    return lambda node: broadcasting(node, worked_on(node, name))


def except_from(name: str) -> Axes:
    """For one that works on all axes from that of the attribute on."""
    return lambda node: broadcasting(
        node, range(min(worked_on(node, name)), len(node.output.shape))
    )


def reducing(name: str) -> Axes:
    def axes(node: Node) -> Carried:
        gone, rank = worked_on(node, name), len(node.input(0).shape)
        kept = [axis for axis in range(rank) if node.attrs["keepdims"] or axis not in gone]
        return only(node, [None if axis in gone else kept.index(axis) for axis in range(rank)])

    return axes


def summed_axes(node: Node) -> tuple[int, int]:
    """Of the two factors of a matrix product."""
    a, b = (len(node.input(at).shape) for at in (0, 1))
    return max(a - 1 - node.attrs.get("transA", 0), 0), max(b - 2 + node.attrs.get("transB", 0), 0)


def of_product(node: Node) -> Carried:
    ranks = [len(node.input(at).shape) for at in (0, 1)]
    batch = len(node.output.shape) - sum(rank > 1 for rank in ranks)
    lines = (batch, len(node.output.shape) - 1)
    factors = [
        [
            None if axis == summed else line if axis >= rank - 2 else batch - (rank - 2) + axis
            for axis in range(rank)
        ]
        for rank, summed, line in zip(ranks, summed_axes(node), lines, strict=True)
    ]
    # A Gemm's third input is an addend. Those of an integer product are zero points.
    addends = broadcasting(node)[2:] if "beta" in node.attrs else []
    return only(node, *factors, *addends)


def of_lookup(node: Node) -> Carried:
    """Of data, and indices along the attribute `axis`."""
    (axis,), (data, indices) = worked_on(node, "axis"), map(rank_of, node.inputs)
    return [
        [*range(axis), None, *range(axis + indices, data + indices - 1)],
        range(axis, axis + indices),
    ]


def leading(count: int) -> Axes:
    """For an operator whose first input's axes, but for so many last ones, begin the result."""

    def axes(node: Node) -> Carried:
        return only(node, [*range(len(node.input(0).shape) - count), *[None] * count])

    return axes
