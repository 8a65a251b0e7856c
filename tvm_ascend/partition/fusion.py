"""Groups calls into kernels: an operator, and the element-wise operators behind it."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from op_strategies.platform.soc import Soc
from op_strategies.prototype import Epilogue, Node, TensorDesc, Workload, select_implementation
from op_strategies.prototype.epilogue import FusedCall, Source

_MAX_STEPS = 16
_MAX_TERMS = 128  # of the epilogue written out as one expression, which is how TVM walks it


@dataclass(frozen=True, eq=False)
class Member:
    """A call that the AI Core takes."""

    value: Any  # its term, or its variable in a region's function; the operands are of that kind
    names: Sequence[str]  # the user's nodes that it stands for
    node: Node
    operands: Sequence[Any]


Group = Sequence[Member]


def workload_of(group: Group, soc: Soc) -> tuple[Workload, list[Any]]:
    """The workload of a group, and the expression for each of its operands."""
    first, *rest = group
    workload = Workload.of(first.node, soc)
    operands = [operand for operand in first.operands if operand is not None]
    if not rest:
        return workload, operands
    sources = {first.value: Source(0)}
    extra: dict[Any, TensorDesc] = {}
    steps = []
    for number, member in enumerate(rest, start=1):
        for operand, desc in zip(member.operands, member.node.inputs, strict=True):
            if desc is not None and operand not in sources:
                sources[operand] = Source(len(extra), is_operand=True)
                extra[operand] = desc
        arguments = tuple(sources[operand] for operand in member.operands if operand is not None)
        steps.append(
            FusedCall(member.node.op, member.node.attrs, arguments, member.node.output.dtype)
        )
        sources[member.value] = Source(number)
    epilogue = Epilogue(first.node.output.dtype, tuple(steps), tuple(extra.values()))
    return replace(workload, outputs=rest[-1].node.outputs, epilogue=epilogue), [*operands, *extra]


def fuse(members: Sequence[Member], shared: set[Any], soc: Soc) -> list[Group]:
    """Groups in order of execution. `shared` holds the values that something else reads too.

    Only a group's last value is read outside it, so it can run where its last member stood.
    """
    readers: dict[Any, list[int]] = {member.value: [] for member in members}
    for position, member in enumerate(members):
        for operand in dict.fromkeys(member.operands):
            if operand in readers:
                readers[operand].append(position)
    groups: dict[int, Group] = {}
    taken: set[int] = set()
    for position, member in enumerate(members):
        if position in taken:
            continue
        for chain in reversed(list(_chains(position, members, readers, shared, taken))):
            group = [members[index] for index in chain]
            if not isinstance(select_implementation(workload_of(group, soc)[0]), str):
                break
        else:
            chain, group = [position], [member]
        taken.update(chain)
        groups[chain[-1]] = group
    return [groups[position] for position in sorted(groups)]


def _chains(
    start: int,
    members: Sequence[Member],
    readers: Mapping[Any, Sequence[int]],
    shared: set[Any],
    taken: set[int],
) -> Iterator[list[int]]:
    """Ever longer chains from `start` in which only the last value is still needed."""
    first = members[start]
    if first.node.op.is_view or len(first.node.outputs) != 1:
        return
    chain, terms = [start], {first.value: 1}
    waiting: list[int] = []
    while len(chain) <= _MAX_STEPS and (last := members[chain[-1]].value) not in shared:
        waiting = list({*waiting, *readers[last]})
        heapq.heapify(waiting)
        if not waiting or (position := heapq.heappop(waiting)) in taken:
            return
        member = members[position]
        terms[member.value] = 1 + sum(terms.get(operand, 1) for operand in member.operands)
        if (
            member.node.op.formula is None
            or member.node.output.shape != first.node.output.shape
            or terms[member.value] > _MAX_TERMS
        ):
            return
        chain.append(position)
        if not waiting:
            yield list(chain)
