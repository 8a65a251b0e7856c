"""Patterns, and the places where they are found."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from op_strategies.base.errors import AscendError
from relay_passes.custom.cann import fusion
from relay_passes.custom.matching import Match

from ..error import refusing, stand_in
from ..es import GraphBuilder, TensorHolder
from ..graph import Graph, Node
from ..graph.graph import unwrapped

_Method = TypeVar("_Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class NodeIo:
    node: Node
    index: int = 0


@stand_in
class Pattern:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._captures = unwrapped(graph), list[NodeIo]()

    def capture_tensor(
        self, source: TensorHolder | Node | NodeIo, index: int | None = None
    ) -> Self:
        """A match numbers these as they were given."""
        if isinstance(source, TensorHolder):
            source = NodeIo(source._get_node_snapshot(), source._tensor.index)
        self._captures.append(NodeIo(source, index or 0) if isinstance(source, Node) else source)
        return self

    def get_captured_tensors(self) -> list[NodeIo]:
        return list(self._captures)

    def is_valid(self) -> bool:
        return True


create_pattern = Pattern


@stand_in
@dataclass(frozen=True)
class PatternMatcherConfig:
    _values: bool = False
    _attrs: bool = False

    def is_enable_const_value_match(self) -> bool:
        return self._values

    def is_enable_ir_attr_match(self) -> bool:
        return self._attrs


@stand_in
class PatternMatcherConfigBuilder:
    def __init__(self) -> None:
        self._config = PatternMatcherConfig()

    def enable_const_value_match(self) -> Self:
        self._config = replace(self._config, _values=True)
        return self

    def enable_ir_attr_match(self) -> Self:
        self._config = replace(self._config, _attrs=True)
        return self

    def build(self) -> PatternMatcherConfig:
        return self._config


@stand_in
@dataclass(frozen=True)
class MatchResult:
    _pattern: Pattern
    _match: Match

    def get_matched_nodes(self) -> list[Node]:
        return list(map(Node, self._match.nodes))

    def get_captured_tensor(self, capture_index: int) -> NodeIo:
        if not 0 <= capture_index < len(captures := self._pattern._captures):
            raise AscendError(f"The pattern has no captured tensor {capture_index}.")
        own = captures[capture_index]
        tensor = fusion.counterpart(self._match, own.node._node, own.index)
        return NodeIo(Node(tensor.producer), tensor.index)

    def get_pattern_graph_name(self) -> str:
        return self._pattern._graph.name

    def __str__(self) -> str:
        return ", ".join(node.name for node in self._match.nodes)


def pattern(method: _Method) -> _Method:
    """Marks `method(self, inputs)`, which gives a pattern. Its inputs and outputs are captured."""
    method._is_pattern = True  # type: ignore[attr-defined]
    return method


class Inputs:
    """The inputs of a pattern or a replacement, each made when it is first asked for."""

    def __init__(self, name: str) -> None:
        self._builder, self._made = GraphBuilder(name), list[TensorHolder]()

    def __getitem__(self, index: int | slice) -> Any:
        last = index if isinstance(index, int) else -1 if index.stop is None else index.stop - 1
        if last < 0:
            raise ValueError("Take inputs by a number from 0 on, or as inputs[:count].")
        self._made += map(self._builder.create_input, range(len(self._made), last + 1))
        return self._made[index]

    def __iter__(self) -> Any:
        raise TypeError("The number of inputs is not known. Take them as inputs[:count].")

    @refusing
    def _graph(self, result: Any) -> Graph:
        if isinstance(result, Graph):
            return result
        return self._builder.build_and_reset(_listed(result))

    def _pattern(self, result: Any) -> Pattern:
        if isinstance(result, Graph | Pattern):
            return result if isinstance(result, Pattern) else Pattern(result)
        found = Pattern(self._graph(result))
        for tensor in (*self._made, *_listed(result)):
            found.capture_tensor(tensor)
        return found


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) and result else [result]
