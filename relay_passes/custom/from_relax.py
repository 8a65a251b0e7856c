"""Reading a Relax module as an editable graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from relay_passes.custom import nodes
from relay_passes.custom.calls import WAITING, leaf_types
from relay_passes.custom.graph import Graph
from relay_passes.custom.nodes import Node, Template, Tensor
from relay_passes.custom.stock import onnx_view, relax_attributes
from relay_passes.ir import terms
from relay_passes.ir.conversion import read
from relay_passes.ir.names import input_names, output_names
from relay_passes.ir.opaque import read_opaque
from relay_passes.ir.terms import Scope, Term, flatten
from relay_passes.rewrite.rules import open_functions

# A term's value: a tensor, an expression that is none, or a tuple of such.
_Value = Any
_STRUCTURAL = {
    terms.IF: nodes.IF,
    terms.FUNCTION: nodes.FUNCTION,
    terms.CALL: nodes.CALL,
    terms.MATCH_CAST: "MatchCast",
    terms.BIND: "Identity",
    terms.RETURN: nodes.NET_OUTPUT,
}


def entry_of(module: tvm.IRModule) -> str:
    """The function that stands for the model: "main", or else the first public one."""
    functions = {name.name_hint: function for name, function in open_functions(module)}
    public = sorted(name for name, f in functions.items() if "global_symbol" in f.attrs)
    return "main" if "main" in functions else next(iter(public or functions), "main")


def read_module(module: tvm.IRModule, entry: str) -> Graph:
    functions = {name.name_hint: function for name, function in open_functions(module)}
    if entry not in functions:
        raise AscendError(f"The module has no Relax function named {entry!r}.")
    root = Graph(entry)
    root._shared.module = module
    flows = {name: read(functions[name]) for name in sorted(functions, key=lambda n: n != entry)}
    reader = _Reader([term for flow in flows.values() for term in flow.terms()])
    for name, flow in flows.items():
        graph = root if name == entry else Graph(name)
        if graph is not root:
            graph._shared = root._shared
            root._shared.functions[name] = graph
        graph._function = flow.function
        reader.scope(flow.body, graph, input_names(flow.function))
        if len(names := output_names(flow.function)) == len(graph.outputs):
            graph._output_names = names
        flow.close()
    root._shared.edited.clear()
    return root


class _Reader:
    def __init__(self, everything: Sequence[Term]) -> None:
        self._values: dict[Term, _Value] = {}
        self._carriers = Counter(name for term in everything for name in flatten(term.names))

    def scope(self, scope: Scope, graph: Graph, names: Sequence[str] = ()) -> None:
        for index, param in enumerate(scope.params):
            name = names[index] if names else param.label
            node = self._node(graph, name, nodes.DATA, {})
            node._template = Template(param.expr, param.expr, (), ())
            self._give_outputs(node, param)
            if len(node._outputs) == 1:
                node._outputs[0]._name = name
            graph._data.append(node)
        for term in scope:
            if term.op == terms.ITEM:
                self._values[term] = self._values[term.args[0]][term.value.index]
            else:
                self._term(term, graph)
        graph._result = self._term(scope.result, graph)
        graph._output_names = [f"output{index}" for index in range(len(graph.outputs))]

    def _node(
        self, graph: Graph, name: str, op_type: str, attrs: Any, domain: str = "", own: bool = False
    ) -> Node:
        """Only the node that a name of the user's belongs to gets it bare."""
        taken = name in self._carriers and (name in graph._shared.names or not own)
        node = graph._new_node(f"{name}/{op_type}" if taken else name, op_type, attrs, domain)
        node._first_inputs = ()
        return node

    def _value(self, term: Term, graph: Graph, reader: str) -> _Value:
        if term.is_constant and term not in self._values:
            node = self._node(graph, reader, nodes.CONSTANT, {})
            node._outputs = [Tensor(node, 0, term.expr)]
            self._values[term] = node._outputs[0]
        return self._values.get(term, term.expr)

    def _term(self, term: Term, graph: Graph) -> Node:
        origin = flatten(term.names)
        free = (name for name in origin if name not in graph._shared.names)
        # The name that the fewest calls stand for says most about this one.
        name = min(free, key=self._carriers.__getitem__, default=origin[0] if origin else "")
        op_type, domain, attrs, listed = _identify(term)
        name = name or op_type
        values = [self._value(arg, graph, f"{name}.{i}") for i, arg in enumerate(term.args)]
        inputs: list[Tensor | None] = []
        if listed is not None and not any(isinstance(value, tuple) for value in values):
            ports = {}
            for port, operand in enumerate(listed):
                value: Any = operand and self._value(operand, graph, f"{name}.{port}")
                inputs.append(value)
                spare = (i for i, arg in enumerate(term.args) if arg is operand and i not in ports)
                if (position := next(spare, None)) is not None:
                    ports[position] = port
            flat = [ports.get(i, arg.expr) for i, arg in enumerate(term.args)]
            # An input that the prototype leaves out would be an edge that no one sees.
            hidden = (v for i, v in enumerate(values) if i not in ports and isinstance(v, Tensor))
            if any(value.producer.op_type != nodes.CONSTANT for value in hidden):
                op_type, domain, attrs, listed = _as_relax(term)
        if listed is None or any(isinstance(value, tuple) for value in values):
            inputs, listed = [], None
            flat = [_spread(value, inputs) for value in values]
        node = self._node(graph, name, op_type, attrs, domain, own=bool(origin))
        node._origin = origin
        for port, tensor in enumerate(inputs):
            graph.set_input(node, port, tensor)
        node._first_inputs, node._stale = tuple(inputs), False
        node._template = Template(
            term.expr,
            term.expr if term.op == terms.RETURN else term.value,
            tuple(_nest(part, flat) for part in term.nesting or range(len(flat))),
            tuple(None if tensor is None else tensor._expr.ty for tensor in inputs),
            is_dataflow=term.is_dataflow,
            has_effect=term.pinned,
            is_callee_first=term.op == terms.CALL,
            rebuilds=listed is not None,
        )
        if term.op == "ascend.opaque" and (parsed := read_opaque(term.value)) is not None:
            node._opaque, node._template = None if parsed[0].domain == WAITING else parsed[0], None
        if term.op != terms.RETURN:
            self._give_outputs(node, term)
        roles = ("then_branch", "else_branch") if term.op == terms.IF else ("body",)
        for role, scope in zip(roles, term.scopes, strict=False):
            node._subgraphs[role] = graph.add_subgraph(f"{node.name}/{role}")
            self.scope(scope, node._subgraphs[role])
        return node

    def _give_outputs(self, node: Node, term: Term) -> None:
        is_tuple = isinstance(term.ty, tvm.ir.TupleType)
        for index, ty in enumerate(leaf_types(term.ty)):
            tensor = Tensor(node, index, relax.Var("lv", ty) if is_tuple else term.expr)
            tensor._name = term.tensors[index] if index < len(term.tensors) else ""
            node._outputs.append(tensor)
        self._values[term] = _shaped_like(term.ty, iter(node._outputs))


_Identity = tuple[str, str, Any, Sequence[Term | None] | None]


def _identify(term: Term) -> _Identity:
    """The type, domain and attributes, and the inputs if they are in a declared order."""
    if term.op in _STRUCTURAL:
        callee = term.args[0].expr if term.op == terms.CALL else None
        attrs = {"function": callee.name_hint} if isinstance(callee, tvm.ir.GlobalVar) else {}
        standard = term.op in (terms.IF, terms.BIND, terms.RETURN)
        return _STRUCTURAL[term.op], "" if standard else nodes.RELAX_DOMAIN, attrs, None
    if term.op == "ascend.opaque" and (parsed := read_opaque(term.value)) is not None:
        opaque, operands = parsed
        present = iter(term.args)
        inputs = [None if operand is None else next(present) for operand in operands]
        return opaque.type, "" if opaque.domain == WAITING else opaque.domain, opaque.attrs, inputs
    if (described := term.described()) is not None:
        node, inputs = described
        return node.op.type, "", node.attrs, inputs
    if (view := onnx_view(term)) is not None:
        return view[0], "", view[1], view[2]
    return _as_relax(term)


def _as_relax(term: Term) -> _Identity:
    return f"relax.{term.op}", nodes.RELAX_DOMAIN, relax_attributes(term), None


def _spread(value: _Value, inputs: list[Tensor | None]) -> Any:
    """The slot for `value`, whose tensors are appended to `inputs`."""
    if isinstance(value, tuple):
        return tuple(_spread(part, inputs) for part in value)
    if not isinstance(value, Tensor):
        return value
    inputs.append(value)
    return len(inputs) - 1


def _nest(part: Any, flat: Sequence[Any]) -> Any:
    return flat[part] if isinstance(part, int) else tuple(_nest(inner, flat) for inner in part)


def _shaped_like(ty: tvm.ir.Type, tensors: Iterator[Tensor]) -> _Value:
    if isinstance(ty, tvm.ir.TupleType):
        return tuple(_shaped_like(field, tensors) for field in ty.fields)
    return next(tensors)
