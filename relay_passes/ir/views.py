"""The graph as users and the exporter see it: nodes in ONNX's words, with ports and names.

Edges and types are the terms' own. Names with a leading underscore are for this package's modules.
"""

import abc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import TensorDesc, describe, find_op, spread
from op_strategies.prototype.cann_form import Declaration, spelling_of
from relay_passes.ir import terms
from relay_passes.ir.aliases import attribute_name, type_name
from relay_passes.ir.flow import connect, unpack
from relay_passes.ir.identity import Identity, identify
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import input_names, output_names
from relay_passes.ir.opaque import CANN
from relay_passes.ir.terms import Scope, Term, flatten, leaves


@dataclass
class Model:
    """What a model's graphs have in common."""

    module: ModuleGraph
    root: Any
    identify: Callable[[Term], Identity] = identify  # in whose words the nodes are
    functions: dict[str, Any] = field(default_factory=dict)  # the graphs of the module's others
    names: dict[str, "Node"] = field(default_factory=dict)  # removed nodes too
    nodes: dict[Term, "Node"] = field(default_factory=dict)
    tensors: dict[Term | None, "Tensor"] = field(default_factory=dict)
    suffixes: Counter[str] = field(default_factory=Counter)
    edited: dict["Node", None] = field(default_factory=dict)


class Tensor:
    """One output of a node."""

    def __init__(self, producer: "Node", index: int, term: Term) -> None:
        self.producer = producer
        self.index = index
        self._term = term

    @property
    def _name(self) -> str:
        return "".join(self.producer._term.tensors[self.index :][:1])

    @property
    def name(self) -> str:
        return self._name or f"{self.producer.name}:{self.index}"

    @property
    def consumers(self) -> list[tuple["Node", int]]:
        """Each node that reads the tensor, with its port. A graph's output is read by NetOutput."""
        nodes = map(self.producer._model.nodes.__getitem__, self._term.readers)
        return [(node, port) for node in nodes for port in node._ports_of(self._term)]

    @property
    def desc(self) -> TensorDesc | None:
        """The shape and the dtype; None while they are unknown."""
        if self.producer._stale and self.producer._graph is not None:
            self.producer._graph._infer(self.producer)
        return None if self.producer._stale else describe(self._term.expr)

    @property
    def shape(self) -> tuple[Any, ...] | None:
        return desc.shape if (desc := self.desc) else None

    @property
    def dtype(self) -> str | None:
        return desc.dtype if (desc := self.desc) else None

    @property
    def constant(self) -> np.ndarray | None:
        """The read-only value, if a Constant node makes the tensor."""
        return self._term.array if self._term.is_constant else None

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.desc or 'of unknown type'}>"


class Node:
    """One operator in a graph. Make one with `Graph.add_node`."""

    def __init__(self, graph: "GraphView", name: str, term: Term, identity: Identity) -> None:
        model, self._name = graph._model, name
        while self._name in model.names:
            model.suffixes[name] += 1
            self._name = f"{name}_{model.suffixes[name]}"
        model.names[self._name] = model.nodes[term] = self
        graph._nodes[self] = None
        self._graph: Any = graph
        self._model, self._term, self._identity = model, term, identity
        self._attrs = dict(identity.attrs)
        self._ports = _ports(term, identity.inputs)
        self._outputs: list[Tensor] = []
        self._subgraphs: dict[str, Any] = {}
        self._stale = False  # the outputs' types have to be inferred again
        self._has_new_attrs = False
        # What the vendor's interfaces were told of it and the compiler ignores: attributes by
        # name, and descriptions by (side, port). They last as long as this view.
        self._notes: dict[Any, Any] = {}
        # As it was read. An added node has no first inputs.
        self._first_inputs: tuple[Tensor | None, ...] | None = None
        self._first_types: list[Any] | None = None  # of those inputs, then its own

    @property
    def name(self) -> str:
        """Unique in the model; the user's own wherever the node has one."""
        return self._name

    @property
    def op_type(self) -> str:
        return self._identity.op_type

    @property
    def domain(self) -> str:
        return self._identity.domain

    @property
    def graph(self) -> Any:
        """The `Graph` that holds the node."""
        if self._graph is None:
            raise AscendError(f"Node {self.name!r} has been removed from its graph.")
        return self._graph

    @property
    def is_removed(self) -> bool:
        return self._graph is None

    @property
    def inputs(self) -> tuple[Tensor | None, ...]:
        """None stands for an optional input that is absent, or for a removed edge."""
        return tuple(map(self._model.tensors.get, self._operands))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self._outputs)

    @property
    def input_ports(self) -> list[str]:
        """The prototype's name for each input."""
        op = self._declaration
        return _port_names(op.inputs if op else (), len(self._operands), "x")

    @property
    def output_ports(self) -> list[str]:
        op = self._declaration
        return _port_names(op.outputs if op else (), len(self._outputs), "y")

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Read-only; `set_attr` changes one."""
        return MappingProxyType(self._attrs)

    @property
    def subgraphs(self) -> Mapping[str, Any]:
        """Each `Graph` inside the node, by its role."""
        return MappingProxyType(self._subgraphs)

    @property
    def source_nodes(self) -> tuple[str, ...]:
        """The nodes of the user's model that this one computes, wholly or in part."""
        return flatten(self._term.names)

    def set_attr(self, name: str, value: Any) -> None:
        """Change the attribute `name`, as in `node.set_attr("keepdims", 1)`."""
        if self._identity.inputs is None:
            raise AscendError(f"The attributes of {self} cannot be changed. Replace the node.")
        self._touch(retype=True)
        self._attrs[name if self.domain == CANN else attribute_name(self.op_type, name)] = value
        self._has_new_attrs = True
        self._draft()

    @property
    def _declaration(self) -> Declaration | None:
        if self.domain != CANN:
            return find_op(self.op_type)
        return spelling.declared if (spelling := spelling_of(self.op_type)) else None

    @property
    def _operands(self) -> Sequence[Term | None]:
        args = self._term.args
        return (
            args
            if self._ports is None
            else [args[p] if isinstance(p, int) else p for p in self._ports]
        )

    def _ports_of(self, operand: Term) -> list[int]:
        if self._ports is None:
            return sorted(operand.readers[self._term])
        return [port for port, each in enumerate(self._operands) if each is operand]

    def _give_outputs(self) -> None:
        for index, term in enumerate(leaves(unpack(self._term))):
            self._outputs.append(tensor := Tensor(self, index, term))
            self._model.tensors[term] = tensor

    def _draft(self) -> None:
        """Give up the Relax call. A new one is built from the type, attributes and inputs."""
        connect(self._term, [operand or Term(terms.ABSENT, None) for operand in self._operands])
        self._term.op, self._term.value, self._ports = terms.DRAFT, self, None

    def _touch(self, *, retype: bool = False) -> None:
        self.graph._model.edited[self] = None
        pending = [self] if retype else []
        while pending:
            if not (node := pending.pop())._stale:
                node._stale = True
                pending += (reader for tensor in node._outputs for reader, _ in tensor.consumers)

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"

    def __repr__(self) -> str:
        return f"<Node {self.name!r} {self.op_type}>"


def _ports(term: Term, inputs: Sequence[Term | None] | None) -> list[int | Term | None] | None:
    """Each input's place among the arguments, or the input itself if it has none there.

    None if the inputs are just the arguments.
    """
    if inputs is None:
        inputs = [arg for arg in term.args if arg.op != terms.LEAF]
    if list(inputs) == term.args:
        return None
    free = dict(enumerate(term.args))
    ports: list[int | Term | None] = []
    for operand in inputs:
        place = next((at for at, arg in free.items() if arg is operand), None)
        ports.append(operand if place is None else place)
        if place is not None:
            del free[place]
        elif operand is not None:
            operand.readers.setdefault(term, set())
    return ports


def _port_names(ports: Sequence[Any], count: int, stem: str) -> list[str]:
    names = [port.name for port in spread(ports, count)]
    return names + [f"{stem}{index}" for index in range(len(names), count)]


class GraphView(abc.ABC):
    """The part of `Graph` that only reads."""

    def __init__(self, name: str, model: Model, scope: Scope, parent: Self | None) -> None:
        self.name = name
        self._model, self._scope, self._parent = model, scope, parent
        self._nodes: dict[Node, None] = {}
        self._output_names: list[str] = []
        self._notes: dict[str, Any] = {}  # attributes from the vendor's interfaces, all ignored

    @classmethod
    def _of(
        cls,
        module: ModuleGraph,
        entry: str | None = None,
        identify: Callable[[Term], Identity] = identify,
    ) -> Self:
        """`entry` is by default "main", or else the first public function."""
        flows = module.open_flows
        public = sorted(name for name, f in flows.items() if "global_symbol" in f.function.attrs)
        entry = entry or ("main" if "main" in flows else next(iter(public or flows), "main"))
        if entry not in flows:
            raise AscendError(f"The module has no Relax function named {entry!r}.")
        model = Model(module, None, identify)
        bearers = Counter(name for term in module.terms() for name in term.nodes)
        for name in sorted(flows, key=lambda name: name != entry):
            graph = model.functions[name] = cls._over(name, model, flows[name].body, None)
            graph._show(bearers, input_names(flows[name].function))
            if len(names := output_names(flows[name].function)) == len(graph.outputs):
                graph._output_names = names
        model.root = model.functions.pop(entry)
        return model.root

    @classmethod
    def _over(cls, name: str, model: Model, scope: Scope, parent: Self | None) -> Self:
        graph = cls.__new__(cls)
        GraphView.__init__(graph, name, model, scope, parent)
        return graph

    def nodes(self, op_type: str | None = None, *, subgraphs: bool = False) -> list[Node]:
        """Those that were read, producers first, then those that were added."""
        wanted = op_type and type_name(op_type)
        graphs = self._family() if subgraphs else [self]
        return [n for graph in graphs for n in graph._nodes if wanted in (None, n.op_type)]

    def find_node(self, name: str) -> Node | None:
        """The node of this name in any of the model's graphs."""
        node = self._model.names.get(name)
        return None if node is None or node.is_removed else node

    @property
    def subgraphs(self) -> list[Self]:
        """At any depth: branches, local functions and, for a model, the functions it calls."""
        return list(self._family())[1:]

    @property
    def parent(self) -> Self | None:
        """The graph around a branch or a local function."""
        return self._parent

    @property
    def inputs(self) -> list[Tensor]:
        return [t for param in self._scope.params for t in self._model.nodes[param].outputs]

    @property
    def outputs(self) -> list[Tensor | None]:
        return list(self._result.inputs) if self._result else []

    @property
    def output_names(self) -> list[str]:
        return list(self._output_names)

    @property
    def _result(self) -> Node | None:
        return self._model.nodes.get(self._scope.result)

    def _family(self) -> Iterator[Self]:
        yield self
        for node in self._nodes:
            for subgraph in node._subgraphs.values():
                yield from subgraph._family()
        if self is self._model.root:
            for function in self._model.functions.values():
                yield from function._family()

    @abc.abstractmethod
    def _infer(self, node: Node) -> None:
        """Bring the node's types up to date, unless the graph is in mid-edit and has none."""

    def _show(self, bearers: Counter[str], inputs: Sequence[str] = ()) -> None:
        """Give each term its node. `bearers` counts the terms that bear each name."""
        for index, param in enumerate(self._scope.params):
            name = inputs[index] if inputs else param.label
            param.tensors = (name,) * (not hasattr(param.ty, "fields"))
            self._show_term(param, bearers, name)
        for term in self._scope:
            if term.op != terms.ITEM:
                self._show_term(term, bearers)
        self._show_term(self._scope.result, bearers)
        self._output_names = [f"output{index}" for index in range(len(self.outputs))]

    def _show_term(self, term: Term, bearers: Counter[str], name: str = "") -> None:
        identity, origin, model = self._model.identify(term), term.nodes, self._model
        # The name that the fewest calls stand for says most about this one.
        free = (each for each in origin if each not in model.names)
        name = min(free, key=bearers.__getitem__, default=(*origin, name)[0]) or identity.op_type
        for port, operand in (*enumerate(term.args), *enumerate(identity.inputs or ())):
            if operand is not None and operand.is_constant and operand not in model.nodes:
                self._show_term(operand, bearers, f"{name}.{port}")
        # Only the node that a name of the user's belongs to gets it bare.
        is_taken = name in bearers and (name in model.names or not origin)
        node = Node(self, f"{name}/{identity.op_type}" if is_taken else name, term, identity)
        node._first_inputs = node.inputs
        node._first_types = [each and each.ty for each in (*node._operands, term)]
        if term.op != terms.RETURN:
            node._give_outputs()
        roles = ("then_branch", "else_branch") if term.op == terms.IF else ("body",)
        for role, scope in zip(roles, term.scopes, strict=False):
            node._subgraphs[role] = self._over(f"{node.name}/{role}", model, scope, self)
            node._subgraphs[role]._show(bearers)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self._nodes)} nodes>"
