"""Serves C++ that was built against the vendor's dialect: its nodes, builders and matches."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from types import MappingProxyType
from typing import Any

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from op_strategies.prototype.cann_form import spelling_of
from op_strategies.prototype.opdef import CUSTOM
from relay_passes.custom import dumps, matching, ports
from relay_passes.custom.cann import building, descs, fusion, nodes, support
from relay_passes.custom.cann.building import Builder
from relay_passes.custom.cann.descs import Desc
from relay_passes.custom.cann.fusion import Boundary
from relay_passes.custom.cpp_session import GraphSession, Pairs
from relay_passes.custom.graph import Graph
from relay_passes.custom.matching import Match
from relay_passes.custom.ports import INPUT, OUTPUT
from relay_passes.custom.stages import CustomPassContext
from relay_passes.ir.views import Node, Tensor

Held = tuple[int, int, int]  # the handles of a tensor and of its producer, and its index


class CannSession(GraphSession):
    _UNBOUND = GraphSession._UNBOUND | {"new_builder", "new_graph", "boundary", "can_fuse"}
    _EDITS = MappingProxyType(
        {**GraphSession._EDITS, "replace": "Replace", "infer_shape": "InferShape"}
        | {"next_match": "The pattern", "boundary": "The boundary"}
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

    def _connect(self, tensor: Tensor, node: Node, port: int) -> None:
        super()._connect(tensor, node, port)
        descs.adopt_formats(node)

    def new_graph(self, name: str) -> int:
        return self._handle(Graph(name))

    def set_outputs(self, graph: Graph, outputs: Sequence[tuple[int, int]]) -> None:
        """An index of -1 stands for all the outputs of a node."""
        tensors: list[Tensor] = []
        for handle, index in outputs:
            node = self._object(handle)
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
            return self._handle(AscendError(f"The graph could not be built. {error}"))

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
