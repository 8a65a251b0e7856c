"""The graph that users edit."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import ParamType, find_op
from relay_passes.custom import drafts, inference, ordering
from relay_passes.custom.commit import committed
from relay_passes.ir import terms
from relay_passes.ir.aliases import attribute_name, type_name
from relay_passes.ir.flow import connect, link, remove, set_arg
from relay_passes.ir.identity import CONSTANT, DATA, IF, NET_OUTPUT, Identity, identify
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.opaque import unknown_type
from relay_passes.ir.terms import Scope, Term, const, same_type
from relay_passes.ir.views import GraphView, Model, Node, Tensor
from relay_passes.onnx.export import standard_model
from relay_passes.onnx.schemas import schema_of

TensorLike = Tensor | np.ndarray | np.generic | float | Sequence[Any]
_MAX_PORTS = 1 << 16
_BRANCHES = ("then_branch", "else_branch")


class Graph(GraphView):
    """A model as nodes and edges, or one of its subgraphs.

    Inputs are `Data` nodes, weights are `Constant` nodes, and one `NetOutput` node reads the
    outputs. An edit may be made through any graph of the model.

        graph = Graph()
        x = graph.add_input("x", (2, 4))
        graph.set_outputs({"y": graph.add_node("Relu", [x]).outputs[0]})
    """

    def __init__(self, name: str = "main") -> None:
        empty = relax.Function([], relax.Tuple([])).with_attr("global_symbol", name)
        module = ModuleGraph(tvm.IRModule({name: empty}))
        module.flows[name].changed = True
        super().__init__(name, Model(module, self), module.flows[name].body, None)

    @staticmethod
    def from_module(module: tvm.IRModule, entry: str = "main") -> "Graph":
        """The graph of a Relax module's function `entry`. Editing it leaves the module as it is."""
        return Graph._of(ModuleGraph(module), entry)

    def to_module(self) -> tvm.IRModule:
        """Raises if the graph has a cycle, an unconnected input or a type conflict."""
        with contextlib.closing(committed(self._model, "removed from the graph")) as graph:
            return graph.module()

    def to_onnx(self) -> onnx.ModelProto:
        """The model in standard ONNX. Raises if a node has no such form."""
        graph = committed(self._model, "removed from the graph")
        return standard_model(Graph._of(graph, self._model.root.name))

    def add_input(self, name: str, shape: Sequence[Any], dtype: str = "float32") -> Tensor:
        """Add an input of the model, behind those that it has."""
        return self._add_input(name, shape, dtype)

    def _add_input(self, name: str, shape: Any, dtype: Any) -> Tensor:
        """The shape and the dtype may be None, in a pattern or a graph that is still built."""
        self._check_is_model("inputs")
        if any(tensor.name == name for tensor in self.inputs):
            raise AscendError(f"The graph already has an input named {name!r}.")
        var = relax.Var(f"input{len(self._model.names)}", relax.TensorType(shape, dtype))
        self._scope.params.append(term := Term(terms.PARAMETER, var))
        term.scope, term.tensors, term.label = self._scope, (name,), var.name
        return self._add_source(name, term)

    def _retype_input(self, node: Node, shape: Any, dtype: str | None) -> None:
        node._term.retype(relax.TensorType(shape, dtype))
        for reader, _ in node.outputs[0].consumers:
            reader._touch(retype=True)

    def add_constant(self, value: Any, name: str | None = None) -> Tensor:
        """An array keeps its dtype; Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if array.dtype.kind not in "biufV":
            raise AscendError(f"A constant holds numbers, not {type(value).__name__}.")
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        return self._add_source(name or CONSTANT, const(array))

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
        drafts.check_declared(op_type, attrs)
        if (subgraphs or {}).keys() != set(_BRANCHES if op_type == IF else ()):
            raise AscendError("An If, and no other node, takes a then_branch and an else_branch.")
        if isinstance(inputs, Tensor):
            raise AscendError(f"The inputs of {op_type} are given as a list.")
        tensors = [self._tensor(operand, op_type, inputs) for operand in inputs]
        node = self._add_draft(Identity(op_type, "", attrs), tensors, name or op_type)
        if subgraphs:
            node._subgraphs = dict(subgraphs)
            node._term.scopes = tuple(subgraphs[role]._scope for role in _BRANCHES)
            outputs = outputs or len(subgraphs["then_branch"].outputs)
        elif outputs is None and find_op(op_type):
            self._infer(node)
        if not node._outputs:
            inference.give_types(node, [unknown_type()] * (outputs or _least_outputs(op_type)))
            node._stale = True
        return node

    def add_subgraph(self, name: str) -> "Graph":
        """An empty graph that may read this one's tensors, to become a branch of an If."""
        return self._over(name, self._model, Scope(unknown_type(), (), None), self)

    def set_input(self, node: Node, port: int, tensor: Tensor | None) -> None:
        """Connect an input, in place of any edge that it has. None leaves an optional one out."""
        self._check_member(node)
        if node.op_type in (DATA, CONSTANT) or not 0 <= port < _MAX_PORTS:
            raise AscendError(f"There is no input {port} on {node}.")
        if tensor is not None:
            self._check_tensor(tensor)
        self._connect(node, port, tensor._term if tensor else Term(terms.ABSENT, None))

    def add_edge(self, tensor: Tensor, node: Node, port: int) -> None:
        """Connect an input that has no edge."""
        if (present := self._input(node, port)) is not None:
            raise AscendError(f"Input {port} of {node} already reads {present.name!r}.")
        self.set_input(node, port, tensor)

    def remove_edge(self, node: Node, port: int) -> None:
        """Disconnect an input. It has to be connected again, unless the node is removed."""
        if self._input(node, port) is None:
            raise AscendError(f"Input {port} of {node} has no edge.")
        self._connect(node, port, Term(terms.CUT, None))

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
            node.graph._scope.params.remove(node._term)
        inner = [n for graph in node._subgraphs.values() for n in graph.nodes(subgraphs=True)]
        for gone in (*inner, node):
            edges = [edge for tensor in gone._outputs for edge in tensor.consumers]
            edges += [(gone, port) for port, tensor in enumerate(gone.inputs) if tensor]
            for reader, port in dict.fromkeys(edges):
                self.remove_edge(reader, port)
            gone._touch()
            del gone.graph._nodes[gone]
            gone._graph, gone._ports = None, [None] * len(gone.inputs)
            for term in ordering.bound_terms(gone):
                remove(term)

    def set_outputs(self, outputs: Sequence[Tensor] | Mapping[str, Tensor]) -> None:
        """Choose other outputs, which may have other types. A mapping names them."""
        if self._result is not None and self._result._first_inputs is not None:
            self._check_is_model("outputs")
        tensors = list(outputs.values() if isinstance(outputs, Mapping) else outputs)
        for tensor in tensors:
            self._check_tensor(tensor)
        term = self._scope.result
        result = self._result or Node(self, NET_OUTPUT, term, identify(term))
        connect(term, [tensor._term for tensor in tensors])
        result._ports = result._first_types = None
        result._touch()
        named = outputs if isinstance(outputs, Mapping) else (tensor.name for tensor in tensors)
        self._output_names = list(named)

    def _add_draft(self, identity: Identity, inputs: Sequence[Tensor | None], name: str) -> Node:
        """A node that has no outputs yet."""
        home = ordering.innermost([self, *ordering.homes(inputs)])
        is_if = (identity.op_type, identity.domain) == (IF, "")
        term = Term(terms.IF if is_if else terms.DRAFT, relax.Var("lv", unknown_type()))
        connect(term, [tensor._term if tensor else Term(terms.ABSENT, None) for tensor in inputs])
        link(term, home._scope.result, is_dataflow=not is_if)
        identity = identity._replace(inputs=None if is_if else term.args)
        term.value = node = Node(home, name, term, identity)
        term.names, term.label = (node.name,), node.name
        node._touch(retype=True)
        return node

    def _add_source(self, name: str, term: Term) -> Tensor:
        node = Node(self, name, term, identify(term))
        node._give_outputs()
        node._touch()
        return node.outputs[0]

    def _input(self, node: Node, port: int) -> Tensor | None:
        self._check_member(node)
        operands = node._operands
        return self._model.tensors.get(operands[port]) if 0 <= port < len(operands) else None

    def _connect(self, node: Node, port: int, operand: Term) -> None:
        old, term = self._input(node, port), node._term
        for _ in range(port + 1 - len(node._operands)):
            if node._ports is not None:
                node._ports.append(len(term.args))
            term.args.append(absent := Term(terms.ABSENT, None))
            absent.readers[term] = {len(term.args) - 1}
        place = port if node._ports is None else node._ports[port]
        if isinstance(place, int):
            set_arg(term, place, operand)
        elif place is not None or operand.op != terms.ABSENT:  # the Relax call has no such argument
            node._draft()
            set_arg(term, port, operand)
        node._touch(retype=not _is_exchangeable(old, self._model.tensors.get(operand)))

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
        if node.graph._model is not self._model:
            raise AscendError(f"Node {node.name!r} belongs to another graph.")

    def _check_tensor(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor):
            hint = " A node's tensors are its `outputs`." if isinstance(tensor, Node) else ""
            raise AscendError(f"Expected a tensor, not {tensor!r}.{hint}")
        self._check_member(tensor.producer)

    def _check_is_model(self, what: str) -> None:
        if self is not self._model.root:
            raise AscendError(f"The {what} of the subgraph {self.name!r} are fixed by its caller.")

    def _infer(self, node: Node) -> None:
        with contextlib.suppress(ordering.Fault):
            inference.infer_node(node)


def _is_exchangeable(old: Tensor | None, new: Tensor | None) -> bool:
    """Whether a reader's types are sure to stay as they are."""
    if old is None or new is None:
        return False
    makers = (old.producer, new.producer)
    if any(node._stale or node.op_type == CONSTANT for node in makers):
        return False
    return same_type(old._term.ty, new._term.ty)


def _least_outputs(op_type: str) -> int:
    if (op := find_op(op_type)) is None:
        return max(int(schema_of(op_type).min_output), 1)
    return max(sum(port.param_type is not ParamType.DYNAMIC for port in op.outputs), 1)
