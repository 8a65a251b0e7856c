"""A graph that a pass edits, or one that has been built."""

import enum
from typing import Any, Self

from op_strategies.base.errors import AscendError
from relay_passes import custom
from relay_passes.custom import dumps, ports
from relay_passes.custom.cann import descs
from tvm_ascend.es import cann_file

from ..error import stand_in
from .node import Node


class DumpFormat(enum.Enum):
    kOnnx = 0
    kTxt = 1
    kReadable = 2


@stand_in
class Graph:
    def __init__(self, name: str = "graph") -> None:
        self._graph = custom.Graph(name)

    @classmethod
    def _of(cls, graph: custom.Graph) -> Self:
        view = cls.__new__(cls)
        view._graph = graph
        return view

    @property
    def name(self) -> str:
        return self._graph.name

    def get_all_nodes(self) -> list[Node]:
        return list(map(Node, self._graph.nodes(subgraphs=True)))

    def get_direct_nodes(self) -> list[Node]:
        return list(map(Node, self._graph.nodes()))

    def find_node_by_name(self, name: str) -> Node:
        if (node := self._graph.find_node(name)) is None:
            raise AscendError(f"The graph has no node {name!r}.")
        return Node(node)

    def get_all_subgraphs(self) -> list["Graph"]:
        return list(map(Graph._of, self._graph.subgraphs))

    def get_subgraph(self, name: str) -> "Graph | None":
        return next((graph for graph in self.get_all_subgraphs() if graph.name == name), None)

    def get_attr(self, key: str) -> Any:
        if key not in self._graph._notes:
            raise AscendError(f"The graph has no attribute {key!r}.")
        return self._graph._notes[key]

    def set_attr(self, key: str, value: Any) -> None:
        self._graph._notes[key] = value

    def remove_node(self, node: Node) -> None:
        self._graph.remove_node(node._node)

    def add_data_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        tensor = ports.tensor_at(src_node._node, ports.OUTPUT, src_port_index)
        self._graph.add_edge(tensor, dst_node._node, dst_port_index)
        descs.adopt_formats(dst_node._node)

    def remove_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        ports.remove_edge(src_node._node, src_port_index, dst_node._node, dst_port_index)

    def add_control_edge(self, src_node: Node, dst_node: Node) -> None:
        ports.add_control_edge(src_node._node, dst_node._node)

    def dump_to_file(self, format: DumpFormat = DumpFormat.kReadable, suffix: str = "") -> None:
        dumps.dump_to_file(self._graph, DumpFormat(format).value, suffix)

    def dump_to_stream(self, format: DumpFormat = DumpFormat.kReadable) -> str:
        return dumps.dump_text(self._graph, DumpFormat(format).value)

    def save_to_air(self, file_path: str) -> None:
        """The file is one that `tvm-ascend run` takes, and not the vendor's AIR."""
        cann_file.save(self._graph, file_path)

    def load_from_air(self, file_path: str) -> None:
        self._graph = cann_file.load(file_path)

    def __str__(self) -> str:
        return self.dump_to_stream()


def unwrapped(graph: Graph) -> custom.Graph:
    if not isinstance(graph, Graph):
        raise AscendError(f"Expected a ge.graph.Graph, not {repr(graph)[:80]}.")
    return graph._graph
