"""Finding a pattern, which is a small graph, in a model, and putting other nodes in its place."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Attrs
from relay_passes.custom.graph import Graph
from relay_passes.custom.ordering import producers, topological, upstream
from relay_passes.ir.identity import CONSTANT, DATA
from relay_passes.ir.views import Node, Tensor

Bound = Mapping[Tensor, Tensor]  # the model's tensor for each of the pattern's
_AXES = ("axis", "axes", "concat_dim", "dim")


@dataclass(frozen=True, eq=False)
class Match:
    """One place where a pattern was found."""

    inputs: Sequence[Tensor]  # what the pattern's inputs stand for
    outputs: Sequence[Tensor]
    nodes: Sequence[Node]  # constants too; producers first
    _bound: Bound

    @property
    def root(self) -> Node:
        """The node that makes the first output."""
        return self.outputs[0].producer


@dataclass(frozen=True)
class Matcher:
    pattern: Graph
    same: Callable[[Node, Node], bool]  # whether the pattern's node stands for the model's
    commutes: Callable[[Node], bool] = lambda node: False
    is_optional: Callable[[Node], bool] = lambda node: False  # it only hands its input on

    def __post_init__(self) -> None:
        outputs = producers(self.pattern.outputs)
        used = upstream(outputs, lambda node: producers(node.inputs))
        if not outputs or any(node.op_type in (DATA, CONSTANT) for node in outputs):
            raise AscendError(f"The outputs of the pattern {self.pattern.name!r} need operators.")
        if idle := [tensor.name for tensor in self.pattern.inputs if tensor.producer not in used]:
            raise AscendError(f"The pattern {self.pattern.name!r} does not use {idle[0]!r}.")

    def at(self, node: Node) -> Iterator[Match]:
        """The matches whose first output `node` makes."""
        for bound in self._outputs(list(filter(None, self.pattern.outputs)), [node], {}):
            pairs = {own.producer: found.producer for own, found in bound.items()}
            inner = [
                found
                for own, found in pairs.items()
                if own.op_type != DATA and not (self.is_optional(own) and not self.same(own, found))
            ]
            steps = [each for each in inner if each.op_type != CONSTANT]
            if len(set(steps)) == len(steps) and all(each.graph is node.graph for each in steps):
                yield Match(
                    [bound[tensor] for tensor in self.pattern.inputs],
                    [bound[tensor] for tensor in self.pattern.outputs if tensor],
                    _in_order(inner),
                    bound,
                )

    def lacking(self, graph: Graph, type_of: Callable[[Node], str]) -> str:
        """A clause with the pattern's types that are nowhere in the graph, if there are any."""
        needed = (n for n in self.pattern.nodes() if n.op_type != DATA and not self.is_optional(n))
        absent = sorted(set(map(type_of, needed)) - set(map(type_of, graph.nodes(subgraphs=True))))
        return f": the model has no {' and no '.join(absent)}" if absent else ""

    def _outputs(self, wanted: list[Tensor], nodes: list[Node], bound: Bound) -> Iterator[Bound]:
        for node in nodes:
            for tensor in node.outputs[wanted[0].index :][:1]:
                for more in self._tensor(wanted[0], tensor, bound, is_output=True):
                    if wanted[1:]:
                        yield from self._outputs(wanted[1:], node.graph.nodes(), more)
                    else:
                        yield more

    def _tensor(
        self, own: Tensor | None, found: Tensor | None, bound: Bound, is_output: bool = False
    ) -> Iterator[Bound]:
        if own is None or found is None or own in bound:
            if (own and bound.get(own, own)) is found:
                yield bound
            return
        node, other = own.producer, found.producer
        if node.op_type == DATA:
            yield {**bound, own: found}
        elif own.index == found.index and self.same(node, other):
            bound = {**bound, **dict(zip(node.outputs, other.outputs, strict=False))}
            yield from self._each(node.inputs, other.inputs, bound)
            if self.commutes(other):
                yield from self._each(node.inputs, other.inputs[::-1], bound)
        elif self.is_optional(node) and not is_output:
            yield from self._tensor(node.inputs[0], found, {**bound, own: found})

    def _each(
        self, own: Sequence[Tensor | None], found: Sequence[Tensor | None], bound: Bound
    ) -> Iterator[Bound]:
        if not own and not found:
            yield bound
            return
        for more in self._tensor(next(iter(own), None), next(iter(found), None), bound):
            yield from self._each(own[1:], found[1:], more)


def has_attrs(node: Node, attrs: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Floats are compared as files hold them, and axes whichever end they are counted from."""

    def plain(name: str, value: Any) -> Any:
        if name in _AXES and value is not None and (rank := _rank_of_axes(node)):
            return np.where(np.less(value, 0), np.add(value, rank), value).tolist()
        return np.float32(value) if isinstance(value, float) else value

    found = Attrs({name: plain(name, attrs.get(name)) for name in wanted})
    return found == Attrs({name: plain(name, value) for name, value in wanted.items()})


def _rank_of_axes(node: Node) -> int | None:
    """None where the result has more axes than the first input, as either may be meant."""
    x, y = (side and side[0] and side[0].desc for side in (node.inputs, node.outputs))
    return len(x.shape) if x and y and len(y.shape) <= len(x.shape) else None


def obstacle(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> str | None:
    """Why these nodes cannot give way to others that make only `outputs`, if so."""
    steps = {node: None for node in nodes if node.op_type != CONSTANT}
    for tensor in (t for node in steps for t in node.outputs if t not in outputs):
        if outside := [reader for reader, _ in tensor.consumers if reader not in steps]:
            return f"{outside[0]} also reads {tensor.name!r}, which lies inside the match"
    return cycle_through(steps) if len(outputs) > 1 else None


def cycle_through(nodes: Iterable[Node]) -> str | None:
    """Why one node in the place of all these would close a cycle, if it would."""
    inside = dict.fromkeys(nodes)
    feeding = (p for node in inside for p in producers(node.inputs) if p not in inside)
    for node in upstream(feeding, lambda each: producers(each.inputs)):
        if node in inside and node.op_type not in (DATA, CONSTANT):
            return f"a path leads from {node} out of the match and into it again"
    return None


def replace(nodes: Sequence[Node], old: Sequence[Tensor], new: Sequence[Tensor]) -> None:
    """Let the readers of each old tensor read the new one, and drop the nodes left unread."""
    if len(old) != len(new):
        raise AscendError(f"The replacement has {len(new)} outputs, and the match {len(old)}.")
    graph, inside = old[0].producer.graph, set(nodes)
    # Only as far back as the match's own inputs: what feeds the new nodes cannot read them.
    edge = {p for node in nodes for p in producers(node.inputs)} | inside
    makers = upstream(producers(new), lambda n: () if n in edge else producers(n.inputs))
    for before, after in zip(old, new, strict=True):
        for reader, port in before.consumers:
            if reader not in inside and reader not in makers:
                graph.set_input(reader, port, after)
    for node in reversed(_in_order(nodes)):
        if node.op_type != DATA and not any(tensor.consumers for tensor in node.outputs):
            graph.remove_node(node)


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    inside = dict.fromkeys(nodes)
    return topological(inside, lambda node: [p for p in producers(node.inputs) if p in inside])
