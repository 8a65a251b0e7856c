"""The vendor's Eager Style builder. Its graph may lack types until it is run or spliced in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype.cann_form import spelling_of
from relay_passes.custom.cann import descs, nodes
from relay_passes.custom.cann.descs import Desc
from relay_passes.custom.graph import Graph
from relay_passes.custom.inference import infer_node
from relay_passes.custom.ordering import controls, producers, topological, upstream
from relay_passes.custom.ports import OUTPUT
from relay_passes.ir.identity import CONSTANT, DATA, NET_OUTPUT
from relay_passes.ir.views import Node, Tensor

MAX_OUTPUTS = 1 << 16
Operand = Tensor | np.ndarray | None


class Builder:
    def __init__(self, name: str) -> None:
        self._graph: Graph | None = Graph(name)
        self._outputs: dict[int, Tensor] = {}

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            raise AscendError("The graph builder has built its graph, and can add no more to it.")
        return self._graph

    def source(self, op_type: str, index: int, name: str, desc: Desc) -> Tensor:
        """An input or a variable."""
        name = name or f"{'input' if op_type == DATA else 'variable'}_{index}"
        node = nodes.add(self.graph, op_type, (), {"index": index}, name, 1)
        descs.describe(node, OUTPUT, 0, desc)
        return node.outputs[0]

    def constant(self, value: np.ndarray | None, layout: str = descs.ND) -> Tensor:
        """Without a value it stands, in a pattern, for any constant."""
        attrs = {} if value is None else {"value": value}
        node = nodes.add(self.graph, nodes.CONST, (), attrs, "", 1)
        if value is not None and layout != descs.ND:
            descs.describe(node, OUTPUT, 0, Desc(value.dtype.name, value.shape, layout))
        return node.outputs[0]

    def call(
        self,
        op_type: str,
        inputs: Mapping[str, Operand | Sequence[Tensor]],
        attrs: Mapping[str, Any],
        outputs: int,
    ) -> Sequence[Tensor]:
        """The inputs are in their declared order. An attribute that is a graph is a body."""
        if not 0 < outputs <= MAX_OUTPUTS:
            raise AscendError(f"{op_type} cannot have {outputs} outputs.")
        spelling, attrs = spelling_of(op_type), dict(attrs)
        declared = {attr.name for attr in spelling.declared.attrs} if spelling else set()
        tensors: list[Tensor | None] = []
        for port, given in inputs.items():
            members = given if isinstance(given, Sequence) else [given]
            tensors += (self.constant(x) if isinstance(x, np.ndarray) else x for x in members)
            if f"{port}_num" in declared:
                attrs[f"{port}_num"] = len(members)
        if any(x is not None and x.producer._model is not self.graph._model for x in tensors):
            raise AscendError(f"The inputs of {op_type} are tensors of two graph builders.")
        bodies = {role: attrs.pop(role, None) for role in nodes.BODIES.get(op_type, ())}
        if not all(isinstance(body, Graph) for body in bodies.values()):
            raise AscendError(f"{op_type} takes the graphs {' and '.join(bodies)}.")
        node = nodes.add(self.graph, op_type, tensors, attrs, "", outputs)
        node._subgraphs = bodies
        return node.outputs

    def set_output(self, tensor: Tensor, index: int) -> None:
        self.graph._check_tensor(tensor)
        if self._outputs.setdefault(index, tensor) is not tensor:
            raise AscendError(f"The graph already has an output {index}.")

    def build(self) -> Graph:
        graph = self.graph
        finish(graph, _numbered(self._outputs.items(), f"outputs of {graph.name!r}"))
        self._graph = None
        return graph


def finish(graph: Graph, outputs: Sequence[Tensor]) -> None:
    """Put the inputs in the order of their `index`. With no outputs, all unread tensors are."""
    numbered = [(nodes.attr(t.producer, "index"), t._term) for t in graph.inputs]
    graph._scope.params = _numbered(numbered, f"inputs of {graph.name!r}")
    steps = (node for node in graph.nodes() if node.op_type not in (DATA, CONSTANT, NET_OUTPUT))
    ends = (node for node in steps if not any(tensor.consumers for tensor in node.outputs))
    tensors = outputs or [tensor for node in ends for tensor in node.outputs]
    graph.set_outputs({f"output{index}": tensor for index, tensor in enumerate(tensors)})


def _numbered(pairs: Any, what: str) -> list[Any]:
    ordered = sorted(pairs, key=lambda pair: pair[0])
    if (numbers := [number for number, _ in ordered]) != list(range(len(ordered))):
        raise AscendError(f"The {what} are numbered {numbers}, and not from 0 on without a gap.")
    return [item for _, item in ordered]


def in_order(graph: Graph) -> list[Node]:
    """Its nodes but for NetOutput, producers first."""
    steps = [node for node in graph.nodes() if node.op_type != NET_OUTPUT]
    return topological(steps, lambda node: producers(node.inputs))


def is_being_compiled(graph: Graph) -> bool:
    """Whether it is that of a running pass, and not one that was built."""
    steps = (node for node in graph._model.root.nodes() if node.op_type != NET_OUTPUT)
    return any(node._first_inputs is not None for node in steps)


def needed(node: Node) -> list[Node]:
    return [*producers(node.inputs), *controls(node)]


def splice(graph: Graph, part: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add to `graph` the nodes of `part`, reading `inputs`, and return its outputs there."""
    if len(inputs) != len(part.inputs):
        raise AscendError(
            f"The replacement {part.name!r} has {len(part.inputs)} inputs, "
            f"and what it is to replace has {len(inputs)}."
        )
    copies: dict[Tensor | None, Any] = {None: None, **dict(zip(part.inputs, inputs, strict=True))}
    used = upstream(producers(part.outputs), lambda node: producers(node.inputs))
    for node in topological(used, lambda node: producers(node.inputs)):
        if node.subgraphs or node.op_type in (nodes.VARIABLE, nodes.ASSIGN):
            raise AscendError(f"tvm-ascend cannot put {node} of a replacement into a model.")
        if nodes.NO_VALUE in node._notes:
            raise AscendError(f"In the replacement {part.name!r}, {node} has no value.")
        if node.op_type != DATA:
            descs.adopt_formats(node)
            operands, attrs = [copies[x] for x in node.inputs], nodes.attrs_of(node)
            copy = nodes.add(graph, node.op_type, operands, attrs, node.name, len(node.outputs))
            descs.adopt_formats(copy)
            copies.update(zip(node.outputs, copy.outputs, strict=True))
    return [copies[tensor] for tensor in part.outputs]


def infer_from(graph: Graph, shapes: Sequence[Sequence[int]]) -> None:
    """Give the inputs of a built graph these shapes. Raises on a conflict."""
    if len(shapes) != len(graph.inputs):
        raise AscendError(f"{graph.name!r} has {len(graph.inputs)} inputs, not {len(shapes)}.")
    for tensor, shape in zip(graph.inputs, shapes, strict=True):
        descs.redescribe(tensor, shape=tuple(shape))
    for node in producers(graph.outputs):
        infer_node(node)
