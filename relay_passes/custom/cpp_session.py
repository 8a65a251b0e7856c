"""Serves passes in C++: each call of `ge::Graph` and `ge::GNode` goes to the editable graph."""

import itertools
import warnings
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.plugin.library import Session
from op_strategies.plugin.messages import UNKNOWN_RANK, sizes_for_cpp, with_arrays
from op_strategies.prototype import find_op
from op_strategies.prototype.opdef import CUSTOM
from relay_passes.custom import ports
from relay_passes.custom.graph import Graph
from relay_passes.custom.ordering import controls
from relay_passes.custom.ports import INPUT, OUTPUT, tensor_at
from relay_passes.custom.stages import CustomPassContext
from relay_passes.ir.aliases import attribute_name, type_name
from relay_passes.ir.identity import CONSTANT
from relay_passes.ir.views import Node, Tensor

_handles = itertools.count(1)  # never used again, so that one kept from another run is refused

Desc = tuple[str, tuple[int, ...]]
Pairs = Sequence[tuple[str, Any]]


class GraphSession(Session):
    _UNBOUND = frozenset({"set_error_message", "note"})  # their first argument is no handle
    _EDITS = MappingProxyType(
        {"add_node": "AddNodeByOp", "remove_node": "RemoveNode", "add_edge": "AddDataEdge"}
        | {"remove_edge": "RemoveEdge", "set_attr": "SetAttr", "link": "SetInput"}
        | {"add_control_edge": "AddControlEdge"}
    )

    def __init__(self, context: CustomPassContext) -> None:
        super().__init__()
        self._context = context
        self._objects: dict[int, Any] = {}
        self._known: dict[Any, int] = {}
        self._refused: list[str] = []  # C++ sees only a status, and often ignores it
        self._expected: dict[tuple[Node, str, int], Desc] = {}
        self._linked: set[tuple[Node, int]] = set()  # by set_input_*; AddDataEdge may repeat it

    def _answer(self, method: str, arguments: list[Any]) -> Any:
        try:
            if method in self._UNBOUND:
                return super()._answer(method, list(with_arrays(tuple(arguments))))
            handle, *rest = with_arrays(tuple(arguments))
            return super()._answer(method, [self._object(handle), *rest])
        except AscendError as error:
            if isinstance(error, InternalError):
                self._fault = error  # C++ may ignore the status, or blame itself
            elif method in self._EDITS:
                self._refused.append(f"{self._EDITS[method]} was refused: {error}")
            raise

    def _handle(self, item: Any) -> int:
        if item not in self._known:
            self._known[item] = next(_handles)
            self._objects[self._known[item]] = item
        return self._known[item]

    def _object(self, handle: int) -> Any:
        if handle not in self._objects:
            raise AscendError("The GNode is empty, or is not of this run of the pass.")
        return self._objects[handle]

    def _finish(self, _graph: Graph) -> str | None:
        """Called when the pass has succeeded. Returns what to warn of, if anything."""
        for (node, side, index), given in self._expected.items():
            tensors = node.inputs if side == "input" else node.outputs
            tensor = tensors[index] if 0 <= index < len(tensors) and not node.is_removed else None
            if tensor is not None and tensor.desc is not None and _desc(tensor) != given:
                return (
                    f"{side} {index} of {node} was described as {given[0]}{list(given[1])}, and "
                    f"is {tensor.desc}. Types are inferred: a description changes nothing."
                )
        return None

    def set_error_message(self, message: str) -> None:
        self._context.set_error_message(message)

    def note(self, text: str) -> None:
        if text not in self._context._notes:
            warnings.warn(f"In {self._context.pass_name!r}: {text}", stacklevel=1)
        self._context._notes[text] = None

    def name(self, item: Graph | Node) -> str:
        return item.name

    def nodes(self, graph: Graph, with_subgraphs: bool) -> list[int]:
        return list(map(self._handle, graph.nodes(subgraphs=with_subgraphs)))

    def subgraphs(self, graph: Graph) -> list[int]:
        return list(map(self._handle, graph.subgraphs))

    def graph_attr(self, graph: Graph, name: str) -> Any:
        if name not in graph._notes:
            raise AscendError(f"The graph has no attribute {name!r}.")
        return graph._notes[name]

    def set_graph_attr(self, graph: Graph, name: str, value: Any) -> None:
        graph._notes[name] = value

    def bodies(self, node: Node) -> list[int]:
        return list(map(self._handle, node.subgraphs.values()))

    def parent(self, graph: Graph) -> tuple[int, int]:
        """The graph around a subgraph, and the node that holds it."""
        for node in graph.parent.nodes() if graph.parent else ():
            if graph in node.subgraphs.values():
                return self._handle(graph.parent), self._handle(node)
        return 0, 0

    def find_node(self, graph: Graph, name: str) -> int:
        return self._handle(node) if (node := graph.find_node(name)) else 0

    def add_node(self, graph: Graph, recipe: tuple[str, str, Pairs, Pairs, Pairs]) -> int:
        op_type, name, given, counted, results = recipe
        if op_type.startswith(CUSTOM):  # from a REG_OP, which may also describe a built-in one
            op_type = own.type if (own := find_op(op_type)) else op_type.removeprefix(CUSTOM)
        attrs, counts = dict(given), dict(counted)
        op = find_op(type_name(op_type))
        declared = {attr.name for attr in op.attrs} if op else set()
        attrs |= {f"{port}_num": n for port, n in counts.items() if f"{port}_num" in declared}
        outputs = self._output_count(op_type, results, counts)
        node = graph.add_node(op_type, (), attrs, name=name or None, outputs=outputs or None)
        return self._handle(node)

    def _output_count(self, op_type: str, results: Pairs, counts: dict[str, int]) -> int:
        if missing := [port for port, is_dynamic in results if is_dynamic and port not in counts]:
            raise AscendError(f"{op_type} needs create_dynamic_output_{missing[0]}(count).")
        return sum(counts[port] if is_dynamic else 1 for port, is_dynamic in results)

    def remove_node(self, graph: Graph, node: int) -> None:
        graph.remove_node(self._object(node))

    def add_edge(self, graph: Graph, source: int, output: int, target: int, port: int) -> None:
        if (output, port) == (-1, -1):
            return self.add_control_edge(graph, source, target)
        tensor, node = tensor_at(self._object(source), OUTPUT, output), self._object(target)
        if (node, port) in self._linked and node.inputs[port] is not None:
            graph.remove_edge(node, port)
        self._linked.discard((node, port))
        self._connect(tensor, node, port)

    def link(self, node: Node, name: str, member: int, source: int, output: str, at: int) -> None:
        """An edge that `set_input_*` has asked for."""
        maker, port = self._object(source), ports.index_of(node, INPUT, name, member)
        index = ports.index_of(maker, OUTPUT, output) if output else at
        self._connect(tensor_at(maker, OUTPUT, index), node, port)
        self._linked.add((node, port))

    def _connect(self, tensor: Tensor, node: Node, port: int) -> None:
        node.graph.add_edge(tensor, node, port)

    def add_control_edge(self, _graph: Graph, source: int, target: int) -> None:
        ports.add_control_edge(self._object(source), self._object(target))

    def control_nodes(self, node: Node, side: str) -> list[int]:
        return list(map(self._handle, controls(node) if side == INPUT else ports.controlled(node)))

    def index_of(self, node: Node, side: str, name: str, member: int) -> int:
        return ports.index_of(node, side, name, member)

    def places(self, node: Node, side: str, name: str) -> list[int]:
        if not (found := ports.places(node, side, name)):
            raise AscendError(f"There is no {side} named {name!r} on {node}.")
        return found

    def remove_edge(self, graph: Graph, source: int, output: int, target: int, port: int) -> None:
        ports.remove_edge(self._object(source), output, self._object(target), port)

    def op_type(self, node: Node) -> str:
        return node.op_type.removeprefix(CUSTOM)

    def input_count(self, node: Node) -> int:
        return len(node.inputs)

    def output_count(self, node: Node) -> int:
        return len(node.outputs)

    def producers(self, node: Node, index: int) -> list[tuple[int, int]]:
        tensor = tensor_at(node, "input", index)
        return [(self._handle(tensor.producer), tensor.index)]

    def consumers(self, node: Node, index: int) -> list[tuple[int, int]]:
        return [(self._handle(n), port) for n, port in tensor_at(node, "output", index).consumers]

    def input_constant(self, node: Node, index: int) -> Any:
        return tensor_at(node, "input", index).constant

    def input_desc(self, node: Node, index: int) -> tuple[Any, ...]:
        return _desc(tensor_at(node, "input", index))

    def output_desc(self, node: Node, index: int) -> tuple[Any, ...]:
        return _desc(tensor_at(node, "output", index))

    def expect_desc(self, node: Node, side: str, index: int, desc: tuple[Any, ...]) -> None:
        if desc[0]:
            self._expected[node, side, index] = desc[0], desc[1]

    def attr(self, node: Node, name: str) -> Any:
        attrs = {"value": node.outputs[0].constant} if node.op_type == CONSTANT else node.attrs
        if (value := attrs.get(attribute_name(node.op_type, name))) is None:
            raise AscendError(f"There is no attribute {name!r} on {node}.")
        return value

    def set_attr(self, node: Node, name: str, value: Any) -> None:
        node.set_attr(name, value)


def _desc(tensor: Tensor) -> Desc:
    if (desc := tensor.desc) is None:
        return "", (UNKNOWN_RANK,)
    return desc.dtype, sizes_for_cpp(desc.shape)
