"""The editable graph."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import ParamType, constant, find_op
from relay_passes.custom import calls, ordering, to_relax
from relay_passes.custom.aliases import attribute_name, type_name
from relay_passes.custom.nodes import CONSTANT, DATA, IF, NET_OUTPUT, Node, Template, Tensor
from relay_passes.onnx import export as to_onnx
from relay_passes.onnx.schemas import schema_of

TensorLike = Tensor | np.ndarray | np.generic | float | Sequence[Any]
_MOST_PORTS = 1 << 16


@dataclass
class Shared:
    """What a model's graphs have in common."""

    root: "Graph"
    module: tvm.IRModule | None = None  # that they were read from
    functions: dict[str, "Graph"] = field(default_factory=dict)  # the module's others
    names: dict[str, Node] = field(default_factory=dict)  # removed nodes too
    counts: dict[str, int] = field(default_factory=dict)
    edited: dict[Node, None] = field(default_factory=dict)


class Graph:
    """A model as nodes and edges, or one of its subgraphs.

    Inputs are `Data` nodes, weights are `Constant` nodes, and one `NetOutput` node reads the
    outputs. An edit may be made through any graph of the model.
    """

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self._shared = Shared(self)
        self._parent: Graph | None = None  # whose tensors this graph may read
        self._nodes: dict[Node, None] = {}
        self._data: list[Node] = []
        self._result: Node | None = None
        self._function: relax.Function | None = None
        self._output_names: list[str] = []

    @staticmethod
    def from_module(module: tvm.IRModule, entry: str = "main") -> "Graph":
        """The graph of a Relax module's function `entry`. Editing it leaves the module as it is."""
        from relay_passes.custom.from_relax import read_module

        return read_module(module, entry)

    def to_module(self) -> tvm.IRModule:
        """Raises if the graph has a cycle, an unconnected input or a type conflict."""
        return to_relax.write_module(self._shared.root, "removed from the graph")

    def to_onnx(self) -> onnx.ModelProto:
        """The model in standard ONNX. Raises if a node has no such form."""
        return to_onnx.standard_model(self._shared.root)

    def nodes(self, op_type: str | None = None, *, subgraphs: bool = False) -> list[Node]:
        """Those that were read, producers first, then those that were added."""
        wanted = op_type and type_name(op_type)
        graphs = self._family() if subgraphs else [self]
        return [n for graph in graphs for n in graph._nodes if wanted in (None, n.op_type)]

    def find_node(self, name: str) -> Node | None:
        node = self._shared.names.get(name)
        return None if node is None or node.is_removed else node

    @property
    def subgraphs(self) -> list["Graph"]:
        """At any depth: branches, local functions and, for a model, the functions it calls."""
        return list(self._family())[1:]

    @property
    def parent(self) -> "Graph | None":
        """The graph around a branch or a local function."""
        return self._parent

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for node in self._data for tensor in node.outputs]

    @property
    def outputs(self) -> list[Tensor | None]:
        return list(self._result.inputs) if self._result else []

    @property
    def output_names(self) -> list[str]:
        return list(self._output_names)

    def add_input(self, name: str, shape: Sequence[Any], dtype: str = "float32") -> Tensor:
        self._check_is_model("inputs")
        if any(tensor.name == name for tensor in self.inputs):
            raise AscendError(f"The graph already has an input named {name!r}.")
        var = relax.Var(f"input{len(self._shared.names)}", relax.TensorType(shape, dtype))
        node = self._new_node(name, DATA, {})
        node._template = Template(var, var, (), ())
        node._outputs = [tensor := Tensor(node, 0, var)]
        tensor._name = name
        self._data.append(node)
        self._touch(node)
        return tensor

    def add_constant(self, value: Any, name: str | None = None) -> Tensor:
        """An array keeps its dtype; Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if array.dtype.kind not in "biufV":
            raise AscendError(f"A constant holds numbers, not {type(value).__name__}.")
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        node = self._new_node(name or CONSTANT, CONSTANT, {})
        node._outputs = [Tensor(node, 0, constant(array))]
        self._touch(node)
        return node._outputs[0]

    def add_node(
        self,
        op_type: str,
        inputs: Sequence[TensorLike | None] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        outputs: int | None = None,
        subgraphs: Mapping[str, "Graph"] | None = None,
    ) -> Node:
        """Add a node of any prototype or ONNX operator. It joins the graph of its readers.

        `outputs` is needed where the inputs and attributes do not tell their number. A name that
        is taken gets a suffix.
        """
        op_type = type_name(op_type)
        attrs = {attribute_name(op_type, key): value for key, value in (attrs or {}).items()}
        if op_type == CONSTANT:
            if attrs.keys() != {"value"}:
                raise AscendError("A Constant node takes one attribute, 'value'.")
            return self.add_constant(attrs["value"], name).producer
        if op_type == "MatMul" and attrs.keys() & {"transA", "transB"}:
            op_type, attrs = ("Gemm", attrs) if any(attrs.values()) else (op_type, {})
        calls.check_declared(op_type, attrs)
        if (subgraphs or {}).keys() != ({"then_branch", "else_branch"} if op_type == IF else set()):
            raise AscendError("An If, and no other node, takes a then_branch and an else_branch.")
        if isinstance(inputs, Tensor):
            raise AscendError(f"The inputs of {op_type} are given as a list.")
        tensors = [self._tensor(operand, op_type, inputs) for operand in inputs]
        home = ordering.innermost([self, *ordering.homes(tensors)])
        node = home._new_node(name or op_type, op_type, attrs)
        node._origin, node._subgraphs = (node.name,), dict(subgraphs or {})
        for port, tensor in enumerate(tensors):
            self.set_input(node, port, tensor)
        self._touch(node, retype=True)
        if outputs is None and op_type == IF:
            outputs = len(node._subgraphs["then_branch"].outputs)
        elif outputs is None and find_op(op_type):
            self._infer(node)
        count = len(node._outputs) or outputs or _least_outputs(op_type)
        node._outputs = node._outputs or [Tensor(node, index) for index in range(count)]
        return node

    def add_subgraph(self, name: str) -> "Graph":
        """An empty graph that may read this one's tensors, to become a branch of an If."""
        subgraph = Graph(name)
        subgraph._shared, subgraph._parent = self._shared, self
        return subgraph

    def set_input(self, node: Node, port: int, tensor: Tensor | None) -> None:
        """Connect an input, in place of any edge that it has. None leaves an optional one out."""
        self._check_member(node)
        if node.op_type in (DATA, CONSTANT) or not 0 <= port < _MOST_PORTS:
            raise AscendError(f"There is no input {port} on {node}.")
        if tensor is not None:
            self._check_tensor(tensor)
        node._inputs += [None] * (port + 1 - len(node._inputs))
        if (old := node._inputs[port]) is not None:
            del old._consumers[node, port]
        if tensor is not None:
            tensor._consumers[node, port] = None
        node._inputs[port] = tensor
        node._cut.discard(port)
        self._touch(node, retype=not _is_exchangeable(old, tensor))

    def add_edge(self, tensor: Tensor, node: Node, port: int) -> None:
        """Connect an input that has no edge."""
        if 0 <= port < len(node._inputs) and (present := node._inputs[port]) is not None:
            raise AscendError(f"Input {port} of {node} already reads {present.name!r}.")
        self.set_input(node, port, tensor)

    def remove_edge(self, node: Node, port: int) -> None:
        """Disconnect an input. It has to be connected again, unless the node is removed."""
        if not 0 <= port < len(node._inputs) or node._inputs[port] is None:
            raise AscendError(f"Input {port} of {node} has no edge.")
        self.set_input(node, port, None)
        node._cut.add(port)

    def replace_uses(self, old: Tensor, new: Tensor) -> None:
        """Let all that reads `old` read `new`, except the added nodes that `new` is made by."""
        self._check_tensor(new)
        makers = ordering.added_before(new.producer)
        for node, port in old.consumers:
            if node not in makers:
                self.set_input(node, port, new)

    def remove_node(self, node: Node) -> None:
        """Remove a node with all its edges."""
        self._check_member(node)
        if node.op_type == NET_OUTPUT:
            raise AscendError("NetOutput cannot be removed. `set_outputs` changes the outputs.")
        if node.op_type == DATA:
            node.graph._check_is_model("inputs")
            node.graph._data.remove(node)
        inner = [n for graph in node._subgraphs.values() for n in graph.nodes(subgraphs=True)]
        for gone in (*inner, node):
            edges = [edge for tensor in gone._outputs for edge in tensor.consumers]
            edges += [(gone, port) for port, tensor in enumerate(gone._inputs) if tensor]
            for reader, port in dict.fromkeys(edges):
                self.remove_edge(reader, port)
            self._touch(gone)
            del gone.graph._nodes[gone]
            gone._graph = None

    def set_outputs(self, outputs: Sequence[Tensor] | Mapping[str, Tensor]) -> None:
        """Choose other outputs, which may have other types. A mapping names them."""
        if self._result is not None and self._result._first_inputs is not None:
            self._check_is_model("outputs")
        tensors = list(outputs.values() if isinstance(outputs, Mapping) else outputs)
        for tensor in tensors:
            self._check_tensor(tensor)
        result = self._result = self._result or self._new_node(NET_OUTPUT, NET_OUTPUT, {})
        for port in range(len(result._inputs)):
            self.set_input(result, port, None)
        result._inputs, result._template = [], None
        for port, tensor in enumerate(tensors):
            self.set_input(result, port, tensor)
        named = outputs if isinstance(outputs, Mapping) else (tensor.name for tensor in tensors)
        self._output_names = list(named)

    def _family(self) -> Iterator["Graph"]:
        yield self
        for node in self._nodes:
            for subgraph in node._subgraphs.values():
                yield from subgraph._family()
        if self is self._shared.root:
            for function in self._shared.functions.values():
                yield from function._family()

    def _new_node(
        self, name: str, op_type: str, attrs: Mapping[str, Any], domain: str = ""
    ) -> Node:
        shared, unique = self._shared, name
        while unique in shared.names:
            shared.counts[name] = shared.counts.get(name, 0) + 1
            unique = f"{name}_{shared.counts[name]}"
        node = shared.names[unique] = Node(self, unique, op_type, attrs, domain)
        self._nodes[node] = None
        return node

    def _tensor(self, operand: Any, op_type: str, others: Sequence[Any]) -> Tensor | None:
        if isinstance(operand, Tensor | Node):
            self._check_tensor(operand)
        if operand is None or isinstance(operand, Tensor):
            return operand
        # In element-wise arithmetic, a bare number takes the dtype of the tensor beside it.
        dtypes = [other.dtype for other in others if isinstance(other, Tensor)]
        op = find_op(op_type)
        if type(operand) in (int, float) and op and op.formula and dtypes and dtypes[-1]:
            typed = np.asarray(operand).astype(numpy_dtype(dtypes[-1]))
            if dtypes[-1] != "bool" and (typed == operand or "float" in dtypes[-1]):
                return self.add_constant(typed)
        return self.add_constant(operand)

    def _check_member(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise AscendError(f"Expected a node, not {node!r}.")
        if node.graph._shared is not self._shared:
            raise AscendError(f"Node {node.name!r} belongs to another graph.")

    def _check_tensor(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor):
            hint = " A node's tensors are its `outputs`." if isinstance(tensor, Node) else ""
            raise AscendError(f"Expected a tensor, not {tensor!r}.{hint}")
        self._check_member(tensor.producer)

    def _check_is_model(self, what: str) -> None:
        if self is not self._shared.root:
            raise AscendError(f"The {what} of the subgraph {self.name!r} are fixed by its caller.")

    def _touch(self, node: Node, *, retype: bool = False) -> None:
        self._shared.edited[node] = None
        pending = [node] if retype else []
        while pending:
            if not (current := pending.pop())._stale:
                current._stale = True
                pending += (reader for t in current._outputs for reader, _ in t._consumers)

    def _infer(self, node: Node) -> None:
        """Bring the node's types up to date, unless the graph is in mid-edit and has none."""
        with contextlib.suppress(ordering.Fault):
            to_relax.infer_node(node)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self._nodes)} nodes>"


def _is_exchangeable(old: Tensor | None, new: Tensor | None) -> bool:
    """Whether a reader's types are sure to stay as they are."""
    if old is None or new is None:
        return False
    makers = (old.producer, new.producer)
    if any(node._stale or node.op_type == CONSTANT for node in makers):
        return False
    return calls.same_type(old._expr.ty, new._expr.ty)


def _least_outputs(op_type: str) -> int:
    if (op := find_op(op_type)) is None:
        return max(int(schema_of(op_type).min_output), 1)
    return max(sum(port.param_type is not ParamType.DYNAMIC for port in op.outputs), 1)
