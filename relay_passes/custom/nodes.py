"""The nodes and tensors of the editable graph.

Attributes with a leading underscore are shared among the modules of this package.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import TensorDesc, array_of, describe, find_op
from op_strategies.prototype.opdef import spread
from relay_passes.custom.aliases import attribute_name
from relay_passes.ir.opaque import Opaque

if TYPE_CHECKING:
    from relay_passes.custom.graph import Graph

DATA, CONSTANT, NET_OUTPUT = "Data", "Constant", "NetOutput"
IF, FUNCTION, CALL = "If", "Function", "Call"
RELAX_DOMAIN = "tvm"  # of nodes that have no ONNX type


@dataclass(frozen=True)
class Template:
    """The Relax that a node was read from. It is used for as long as it still fits the node."""

    var: relax.Var
    value: Any  # an expression, or a match_cast
    # The arguments: an input's index, an expression that is no input, or a tuple of such.
    slots: tuple[Any, ...]
    input_types: tuple[tvm.ir.Type | None, ...]
    is_dataflow: bool = True
    has_effect: bool = False
    is_callee_first: bool = False
    rebuilds: bool = False  # whether the node's type and attributes say all that it does


class Tensor:
    """One output of a node."""

    def __init__(self, producer: "Node", index: int, expr: relax.Expr = None) -> None:
        self.producer = producer
        self.index = index
        self._expr = expr  # a variable of the tensor's type, or the constant; None if unknown
        self._name = ""
        self._consumers: dict[tuple[Node, int], None] = {}

    @property
    def name(self) -> str:
        return self._name or f"{self.producer.name}:{self.index}"

    @property
    def consumers(self) -> list[tuple["Node", int]]:
        """Each node that reads the tensor, with its port. A graph's output is read by NetOutput."""
        return list(self._consumers)

    @property
    def desc(self) -> TensorDesc | None:
        """The shape and the dtype; None while they are unknown."""
        if self.producer._stale and self.producer._graph is not None:
            self.producer._graph._infer(self.producer)
        return None if self.producer._stale or self._expr is None else describe(self._expr)

    @property
    def shape(self) -> tuple[Any, ...] | None:
        return desc.shape if (desc := self.desc) else None

    @property
    def dtype(self) -> str | None:
        return desc.dtype if (desc := self.desc) else None

    @property
    def constant(self) -> np.ndarray | None:
        """The read-only value, if a Constant node makes the tensor."""
        return array_of(self._expr) if self.producer.op_type == CONSTANT else None

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.desc or 'of unknown type'}>"


class Node:
    """One operator in a graph. Make one with `Graph.add_node`."""

    def __init__(
        self, graph: "Graph", name: str, op_type: str, attrs: Mapping[str, Any], domain: str = ""
    ) -> None:
        self._graph: Graph | None = graph
        self._name = name
        self._op_type = op_type
        self._domain = domain
        self._attrs = dict(attrs)
        self._inputs: list[Tensor | None] = []
        self._outputs: list[Tensor] = []
        self._subgraphs: dict[str, Graph] = {}
        self._cut: set[int] = set()  # ports whose edge was removed
        self._stale = False  # the outputs' types have to be inferred again
        self._has_new_attrs = False
        self._template: Template | None = None
        self._opaque: Opaque | None = None
        self._origin: tuple[str, ...] = ()
        # None for a node that was added; else its inputs when the graph was read.
        self._first_inputs: tuple[Tensor | None, ...] | None = None

    @property
    def name(self) -> str:
        """Unique in the model; the user's own wherever the node has one."""
        return self._name

    @property
    def op_type(self) -> str:
        return self._op_type

    @property
    def domain(self) -> str:
        return self._domain

    @property
    def graph(self) -> "Graph":
        if self._graph is None:
            raise AscendError(f"Node {self.name!r} has been removed from its graph.")
        return self._graph

    @property
    def is_removed(self) -> bool:
        return self._graph is None

    @property
    def inputs(self) -> tuple[Tensor | None, ...]:
        """None stands for an optional input that is absent, or for a removed edge."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self._outputs)

    @property
    def input_ports(self) -> list[str]:
        """The prototype's name for each input."""
        op = find_op(self.op_type)
        return _port_names(op.inputs if op else (), len(self._inputs), "x")

    @property
    def output_ports(self) -> list[str]:
        op = find_op(self.op_type)
        return _port_names(op.outputs if op else (), len(self._outputs), "y")

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Read-only; `set_attr` changes one."""
        return MappingProxyType(self._attrs)

    @property
    def subgraphs(self) -> Mapping[str, "Graph"]:
        return MappingProxyType(self._subgraphs)

    @property
    def source_nodes(self) -> tuple[str, ...]:
        """The nodes of the user's model that this one computes, wholly or in part."""
        return self._origin

    def set_attr(self, name: str, value: Any) -> None:
        if self.op_type in (DATA, CONSTANT, NET_OUTPUT) or not (
            self._template is None or self._template.rebuilds
        ):
            raise AscendError(f"The attributes of {self} cannot be changed. Replace the node.")
        self._attrs[attribute_name(self.op_type, name)] = value
        self._template, self._has_new_attrs = None, True
        self.graph._touch(self, retype=True)

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"

    def __repr__(self) -> str:
        return f"<Node {self.name!r} {self.op_type}>"


def _port_names(ports: Sequence[Any], count: int, stem: str) -> list[str]:
    names = [port.name for port in spread(ports, count)]
    return names + [f"{stem}{index}" for index in range(len(names), count)]
