"""Serves C++ that was built against the vendor's dialect: its nodes, builders and matches."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from types import MappingProxyType
from typing import Any

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from op_strategies.prototype.cann_form import spelling_of
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import cann_forms
from relay_passes.custom import dumps, matching, ports
from relay_passes.custom.cann import building, descs, fusion, nodes, support
from relay_passes.custom.cann.building import Builder
from relay_passes.custom.cann.descs import Desc
from relay_passes.custom.cann.fusion import Boundary
from relay_passes.custom.cpp_session import GraphSession, Pairs
from relay_passes.custom.graph import Graph
from relay_passes.custom.matching import Match
from relay_passes.custom.ordering import producers
from relay_passes.custom.ports import INPUT, OUTPUT
from relay_passes.custom.stages import CustomPassContext
from relay_passes.ir.identity import CONSTANT, DATA
from relay_passes.ir.views import Node, Tensor

Held = tuple[int, int, int]  # the handles of a tensor and of its producer, and its index
_NOT_BUILT = "The graph could not be built."
# The inputs and outputs of the types that have no prototype.
_STRUCTURAL: dict[str, tuple[tuple[str, ...], ...]] = {
    **dict.fromkeys((DATA, nodes.VARIABLE), (("x",), ("y",))),
    **dict.fromkeys((nodes.CONST, CONSTANT), ((), ("y",))),
    nodes.ASSIGN: (("ref", "value"), ("ref",)),
}


class CannSession(GraphSession):
    _UNBOUND = GraphSession._UNBOUND.union(
        ("new_builder", "new_graph", "boundary", "can_fuse", "option", "ports_of")
    )
    _EDITS = MappingProxyType(
        {**GraphSession._EDITS, "replace": "Replace", "infer_shape": "InferShape"}
        | {"next_match": "The pattern", "boundary": "The boundary"}
        | {"set_inputs": "SetInputs", "set_outputs": "SetOutputs", "copy": "CopyFrom"}
    )

    def __init__(self, context: CustomPassContext) -> None:
        super().__init__(context)
        self._failures: dict[Builder, str] = {}  # the first of each, as the others follow from it

    def _object(self, handle: int) -> Any:
        if isinstance(found := super()._object(handle), AscendError):
            raise found  # in the place of a graph that could not be built
        return found

    def _answer(self, method: str, arguments: list[Any]) -> Any:
        if not hasattr(self, method):
            raise AscendError("A pass cannot run, save or load graphs.")
        try:
            return super()._answer(method, arguments)
        except AscendError as error:
            owner = self._objects.get(arguments[0]) if arguments else None
            if isinstance(owner, Builder) and not isinstance(error, InternalError):
                self._failures.setdefault(owner, str(error))
            raise

    def _finish(self, graph: Graph) -> str | None:
        return descs.settle(graph)

    def option(self, name: str) -> str | None:
        return support.option(name)

    def ports_of(self, op_type: str) -> list[tuple[bool, str, bool]]:
        """Of each port: whether it is an input, its name, and whether it is dynamic."""
        if op_type in _STRUCTURAL:
            sides = zip((True, False), _STRUCTURAL[op_type], strict=True)
            return [(is_input, name, False) for is_input, names in sides for name in names]
        if not (spelling := spelling_of(op_type if op_type in cann_forms() else CUSTOM + op_type)):
            return []
        declared = (True, spelling.declared.inputs), (False, spelling.declared.outputs)
        return [(is_input, p.name, p.is_dynamic) for is_input, side in declared for p in side]

    def op_type(self, node: Node) -> str:
        return nodes.type_of(node)

    def attr(self, node: Node, name: str) -> Any:
        return nodes.attr(node, name)

    def set_attr(self, node: Node, name: str, value: Any) -> None:
        nodes.set_attr(node, name, value)

    def input_count(self, node: Node) -> int:
        return nodes.input_count(node)

    def input_desc(self, node: Node, index: int) -> tuple[Any, ...]:
        return astuple(descs.described(node, INPUT, index))

    def output_desc(self, node: Node, index: int) -> tuple[Any, ...]:
        return astuple(descs.described(node, OUTPUT, index))

    def expect_desc(self, node: Node, side: str, index: int, desc: tuple[Any, ...]) -> None:
        descs.describe(node, side, index, Desc(*desc))

    def add_node(self, graph: Graph, recipe: tuple[str, str, Pairs, Pairs, Pairs]) -> int:
        op_type, name, given, counted, results = recipe
        attrs, counts = dict(given), dict(counted)
        spelling = spelling_of(op_type) or spelling_of(op_type.removeprefix(CUSTOM))
        declared = spelling.declared if spelling else None
        own = {attr.name for attr in declared.attrs} if declared else set()
        attrs |= {f"{port}_num": n for port, n in counts.items() if f"{port}_num" in own}
        results = results or [(p.name, p.is_dynamic) for p in getattr(declared, "outputs", ())]
        sizes = (
            counts.get(p.name, 0) if p.is_dynamic else 1 for p in getattr(declared, "inputs", ())
        )
        outputs = self._output_count(op_type, results, counts) or 1
        return self._handle(nodes.add(graph, op_type, [None] * sum(sizes), attrs, name, outputs))

    def index_of(self, node: Node, side: str, name: str, member: int) -> int:
        names = _STRUCTURAL.get(node.op_type, ((), ()))[side == OUTPUT]
        return names.index(name) if name in names else ports.index_of(node, side, name, member)

    def link(self, node: Node, name: str, member: int, source: int, output: str, at: int) -> None:
        """A later `set_input_*` takes the place of an earlier one."""
        port = self.index_of(node, INPUT, name, member)
        index = self.index_of(self._object(source), OUTPUT, output, -1) if output else at
        if (node, port) in self._linked and node.inputs[port] is not None:
            node.graph.remove_edge(node, port)
        super().link(node, "", port, source, "", index)

    def _connect(self, tensor: Tensor, node: Node, port: int) -> None:
        super()._connect(tensor, node, port)
        descs.adopt_formats(node)

    def new_graph(self, name: str) -> int:
        return self._handle(Graph(name))

    def refuse(self, _graph: Graph, cause: str) -> None:
        raise AscendError(cause)

    def invalidate(self, graph: Graph, cause: str) -> None:
        """Each later use of the graph gives the cause. A model's has other ways to fail."""
        if not building.is_being_compiled(graph):
            self._objects[self._known[graph]] = AscendError(f"{_NOT_BUILT} {cause}")

    def copy(self, graph: Graph, name: str) -> int:
        if building.is_being_compiled(graph):
            raise AscendError("The graph of a running pass cannot be copied.")
        return self._handle(_copy(graph, name or graph.name))

    def set_inputs(self, graph: Graph, handles: Sequence[int]) -> None:
        """Constants and variables may be listed too, and get no number."""
        if building.is_being_compiled(graph):
            raise AscendError("The graph of a running pass already has its inputs.")
        listed = [node for node in map(self._object, handles) if node.op_type == DATA]
        ordered = dict.fromkeys([*listed, *producers(graph.inputs)])
        for index, node in enumerate(ordered):
            nodes.set_attr(node, "index", index)
        graph._scope.params = [node._term for node in ordered]

    def set_outputs(self, graph: Graph, outputs: Sequence[tuple[int, int | str]]) -> None:
        """An index of -1, or an empty name, stands for all the outputs of a node."""
        tensors: list[Tensor] = []
        for handle, port in outputs:
            node = self._object(handle)
            index = self.index_of(node, OUTPUT, port, -1) if isinstance(port, str) else port
            tensors += node.outputs if index < 0 else [ports.tensor_at(node, OUTPUT, index)]
        building.finish(graph, tensors)

    def new_builder(self, name: str) -> int:
        return self._handle(Builder(name))

    def _held(self, tensor: Tensor) -> Held:
        return self._handle(tensor), self._handle(tensor.producer), tensor.index

    def _operand(self, given: Any) -> Any:
        if isinstance(given, tuple):
            return list(map(self._operand, given))
        if isinstance(given, int) and not given:
            raise AscendError("An EsTensorHolder is empty.")
        return self._object(given) if isinstance(given, int) else given

    def source(self, builder: Builder, op_type: str, index: int, name: str, desc: Any) -> Held:
        return self._held(builder.source(op_type, index, name, Desc(*desc)))

    def constant(self, builder: Builder, value: Any, layout: str) -> Held:
        return self._held(builder.constant(value, layout))

    def redescribe(self, _builder: Builder, tensor: int, field: str, value: Any) -> None:
        descs.redescribe(self._operand(tensor), **{field: value})

    def infer_from(self, graph: Graph, shapes: Sequence[Sequence[int]]) -> None:
        building.infer_from(graph, shapes)

    def why_not_on_ai_core(self, node: Node) -> str:
        return support.why_not_on_ai_core(node, self._context._soc or get_soc(DEFAULT_SOC))

    def dump_to_file(self, graph: Graph, kind: int, suffix: str) -> None:
        dumps.dump_to_file(graph, kind, suffix)

    def dump_text(self, graph: Graph, kind: int) -> str:
        return dumps.dump_text(graph, kind)

    def call(
        self, builder: Builder, op_type: str, inputs: Pairs, attrs: Pairs, bodies: Pairs, count: int
    ) -> list[Held]:
        operands = {port: self._operand(given) for port, given in inputs}
        given = dict(attrs) | {role: self._object(handle) for role, handle in bodies}
        return list(map(self._held, builder.call(op_type, operands, given, count)))

    def graph_of(self, builder: Builder) -> int:
        return self._handle(builder.graph)

    def set_output(self, builder: Builder, tensor: int, index: int) -> None:
        builder.set_output(self._operand(tensor), index)

    def build(self, builder: Builder) -> int:
        """After a failure the graph is there all the same, and each use of it gives the cause."""
        try:
            if builder in self._failures:
                raise AscendError(self._failures[builder])
            return self._handle(builder.build())
        except InternalError:
            raise
        except AscendError as error:
            return self._handle(AscendError(f"{_NOT_BUILT} {error}"))

    def matches(self, graph: Graph, pattern: int, values: bool, attrs: bool) -> int:
        def found() -> Iterator[Match]:
            context, own = self._context, self._object(pattern)
            yield from fusion.matches(graph, own, context, values=values, attrs=attrs)

        return self._handle(found())

    def nodes_of_types(self, graph: Graph, op_types: Sequence[str]) -> list[int]:
        return list(map(self._handle, fusion.nodes_of_types(graph, op_types, self._context)))

    def next_match(self, matches: Iterator[Match]) -> int:
        return self._handle(match) if (match := next(matches, None)) else 0

    def matched_nodes(self, match: Match) -> list[int]:
        return list(map(self._handle, match.nodes))

    def counterpart(self, match: Match, node: int, index: int) -> Held:
        return self._held(fusion.counterpart(match, self._object(node), index))

    def boundary_ports(self, match: Match) -> tuple[Any, Any]:
        def inside(tensor: Tensor) -> list[tuple[int, int]]:
            return [(self._handle(n), port) for n, port in tensor.consumers if n in match.nodes]

        return list(map(inside, match.inputs)), [self._held(t)[1:] for t in match.outputs]

    def boundary(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
        def found(listed: Sequence[tuple[int, int]]) -> list[fusion.Port]:
            return [(self._object(handle), index) for handle, index in listed]

        return self._handle(Boundary.at(list(map(found, inputs)), found(outputs)))

    def decline(self, place: Match | Node, reason: str) -> None:
        self._context.decline(place.root if isinstance(place, Match) else place, reason)

    def replace(self, place: Match | Node | Boundary, replacement: int) -> None:
        fusion.replace(place, self._object(replacement))

    def infer_shape(self, place: Match | Node | Boundary, replacement: int) -> None:
        fusion.infer_shape(self._object(replacement), place)

    def can_fuse(self, handles: Sequence[int]) -> str:
        """Why not, if so."""
        return matching.cycle_through(map(self._object, handles)) or ""


def _copy(graph: Graph, name: str) -> Graph:
    twin, tensors = Graph(name), dict[Tensor | None, Any]({None: None})
    twin._notes.update(graph._notes)
    for node in building.in_order(graph):
        inputs, attrs = [tensors[x] for x in node.inputs], nodes.attrs_of(node)
        made = nodes.add(twin, node.op_type, inputs, attrs, node.name, len(node.outputs))
        for key, told in node._notes.items():
            if isinstance(told, Desc):
                side, index = key
                descs.describe(made, side, index, told)
        made._subgraphs = {role: _copy(body, body.name) for role, body in node.subgraphs.items()}
        tensors.update(zip(node.outputs, made.outputs, strict=True))
    twin._scope.params = [tensors[x]._term for x in graph.inputs]
    if graph.outputs:
        building.finish(twin, [tensors[x] for x in graph.outputs])
    return twin
