"""Putting a built graph in the place of some nodes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from relay_passes.custom import matching
from relay_passes.custom.cann import fusion

from ..error import refusing, stand_in
from ..graph import Graph, Node
from ..graph.graph import unwrapped
from .patterns import MatchResult


@stand_in
class SubgraphInput:
    """The ports that read one tensor."""

    def __init__(self, node_inputs: Iterable[tuple[Node, int]] = ()) -> None:
        self._ports = [(node._node, port) for node, port in node_inputs]

    def add_input(self, node: Node, out_index: int) -> int:
        self._ports.append((node._node, out_index))
        return 0


@stand_in
class SubgraphOutput:
    def __init__(self, node: Node | None = None, out_index: int = 0) -> None:
        self._ports = [] if node is None else [(node._node, out_index)]

    def set_output(self, node: Node, out_index: int) -> int:
        self._ports = [(node._node, out_index)]
        return 0


@stand_in
class SubgraphBoundary:
    def __init__(self) -> None:
        self._inputs: dict[int, SubgraphInput] = {}
        self._outputs: dict[int, SubgraphOutput] = {}

    def add_input(self, index: int, input: SubgraphInput) -> int:
        self._inputs[index] = input
        return 0

    def add_output(self, index: int, output: SubgraphOutput) -> int:
        self._outputs[index] = output
        return 0


def _place(source: MatchResult | Node | SubgraphBoundary) -> Any:
    if not isinstance(source, SubgraphBoundary):
        return source._node if isinstance(source, Node) else source._match
    inputs = [source._inputs[index]._ports for index in sorted(source._inputs)]
    outputs = [port for index in sorted(source._outputs) for port in source._outputs[index]._ports]
    return fusion.Boundary.at(inputs, outputs)


class SubgraphRewriter:
    @staticmethod
    @refusing
    def replace(boundary: SubgraphBoundary, replacement: Graph, *, context: Any = None) -> int:
        fusion.replace(_place(boundary), unwrapped(replacement))
        return 0


@refusing
def infer_shape(replacement: Graph, source: MatchResult | Node | SubgraphBoundary) -> None:
    """Give the replacement's inputs the types of the source's. Raises on a conflict."""
    fusion.infer_shape(unwrapped(replacement), _place(source))


def create_replacement(graph: Graph) -> Graph:
    return graph


class FuseCheckResult(NamedTuple):
    ok: bool
    reason: str


def can_fuse(nodes: Iterable[Node]) -> FuseCheckResult:
    reason = matching.cycle_through(node._node for node in nodes)
    return FuseCheckResult(reason is None, reason or "")


def report_fuse(nodes_before: Iterable[Node], nodes_after: Iterable[Node], context: Any) -> None:
    """The summary of the passes counts every edit by itself."""
