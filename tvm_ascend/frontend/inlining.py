"""An If or a Loop as plain nodes of the graph around it, so that a cut can go through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from op_strategies.prototype import constant
from tvm_ascend.frontend.graph import Graph, Node, ValueSpec
from tvm_ascend.frontend.sizes import known
from tvm_ascend.frontend.tensor import Tensor

MAX_NODES = 100_000


class Inlined:
    """Nodes and constants, whose values have names that nothing else has."""

    def __init__(self, node: Node) -> None:
        self.node, self.nodes, self.constants = node, list[Node](), dict[str, Any]()

    def name(self, *parts: object) -> str:
        return "/".join(map(str, (self.node.outputs, *parts)))

    def add(self, op_type: str, inputs: Sequence[str], output: str, **attrs: Any) -> None:
        if output:
            self.nodes.append(Node(self.node.name, op_type, "", tuple(inputs), (output,), attrs))

    def call(self, graph: Graph, inputs: Sequence[str], trip: int = 0) -> list[str]:
        """The names of its outputs."""
        outer = {name: name for name in (*graph.captures, "")}
        outer |= {spec.name: name for spec, name in zip(graph.inputs, inputs, strict=True)}
        graph = _renamed(graph, lambda name: outer.get(name, self.name(trip, name)))
        self.nodes += graph.nodes
        self.constants |= graph.constants
        return [spec.name for spec in graph.outputs]


def inlined_branch(node: Node, condition: bool) -> Inlined:
    result = Inlined(node)
    outputs = result.call(node.attrs["then_branch" if condition else "else_branch"], [])
    for inner, outer in zip(outputs, node.outputs, strict=False):
        result.add("Identity", [inner], outer)
    return result


def inlined_loop(node: Node, trips: int, is_true: Callable[[str], bool]) -> Inlined | None:
    """None if it may end early, or is too long. `is_true` knows the values around it."""
    body: Graph = node.attrs["body"]
    if trips <= 0 and len(node.outputs) > len(node.inputs[2:]):
        return None  # only the body says what shape the rows of a scan output have
    if trips > 0 and (not _goes_on(body, is_true) or trips * (len(body.nodes) + 1) > MAX_NODES):
        return None
    result, carried, rows = Inlined(node), list(node.inputs[2:]), []
    for trip in range(trips):
        head = {result.name(trip, port): v for port, v in enumerate((np.int64(trip), np.True_))}
        for (name, value), spec in zip(head.items(), body.inputs, strict=False):
            result.constants[name] = constant(np.reshape(value, [1] * len(spec.shape or ())))
        _, *outputs = result.call(body, [*head, *carried], trip)
        carried = outputs[: len(carried)]
        rows.append(outputs[len(carried) :])
    for inner, outer in zip(carried, node.outputs, strict=False):
        result.add("Identity", [inner], outer)
    for parts, outer in zip(zip(*rows, strict=True), node.outputs[len(carried) :], strict=False):
        result.add("SequenceConstruct", parts, sequence := result.name("rows", outer))
        result.add("ConcatFromSequence", [sequence], outer, axis=0, new_axis=1)
    return result


def _goes_on(body: Graph, is_true: Callable[[str], bool]) -> bool:
    """Whether its condition is the one that it is given, or the constant true."""
    makers, name = {out: node for node in body.nodes for out in node.outputs}, body.outputs[0].name
    while (maker := makers.get(name)) and maker.type in ("Identity", "Cast"):
        name = maker.inputs[0]
    if maker is not None:
        return maker.type == "Constant" and bool(np.all(maker.attrs.get("value", False)))
    if name in body.constants:
        return bool(np.all(known(Tensor(body.constants[name]))))
    return name == body.inputs[1].name or (name in body.captures and is_true(name))


def _renamed(graph: Graph, new: Callable[[str], str]) -> Graph:
    def node(old: Node) -> Node:
        attrs: Mapping[str, Any] = {
            name: _renamed(value, new) if isinstance(value, Graph) else value
            for name, value in old.attrs.items()
        }
        inputs, outputs = (tuple(map(new, names)) for names in (old.inputs, old.outputs))
        return replace(old, inputs=inputs, outputs=outputs, attrs=attrs)

    def specs(old: Sequence[ValueSpec]) -> tuple[ValueSpec, ...]:
        return tuple(replace(spec, name=new(spec.name)) for spec in old)

    return Graph(
        list(map(node, graph.nodes)),
        graph.unused,
        specs(graph.inputs),
        specs(graph.outputs),
        {new(name): value for name, value in graph.constants.items()},
        {spec.name: spec for spec in specs(list(graph.declared.values()))},
        tuple(map(new, graph.captures)),
    )
