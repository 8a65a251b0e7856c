"""Checking a graph that a user has edited, and making it one that the passes can go on with."""

from collections.abc import Iterable

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype.tensors import describe_type
from relay_passes.custom import drafts
from relay_passes.custom.inference import blaming, infer_node, is_outgrown, operands_of
from relay_passes.custom.ordering import (
    added_before,
    bound_terms,
    in_order,
    producers,
    settle,
    upstream,
)
from relay_passes.ir import terms
from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow, connect, move
from relay_passes.ir.identity import DATA, IF, NET_OUTPUT
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import with_names
from relay_passes.ir.terms import Term, infer, same_type
from relay_passes.ir.views import GraphView, Model, Node, Tensor


def committed(model: Model, removal: str) -> ModuleGraph:
    """A copy in which every term is Relax again. `removal` is the reason for the nodes removed."""
    root = model.root
    if not model.edited and root._result is not None:
        return model.module.copy()
    settle(root)
    _pass_on_names(root)
    for graph in (root, *model.functions.values()):
        _arrange(graph)
    module = model.module.copy()
    for flow in module.open_flows.values():
        for term in flow.terms():
            if term.op == terms.DRAFT:
                _build(flow, term)
        flow.remove_dead()
        flow.changed = True
    flow = next(copy for name, copy in module.open_flows.items() if name not in model.functions)
    removed = (n for n in model.names.values() if n.is_removed and n._first_inputs is not None)
    flow.lost.append((tuple(node.source_nodes for node in removed), removal))
    if root._result._first_types is None or any(node.op_type == DATA for node in model.edited):
        old, params = flow.function, [param.expr for param in flow.body.params]
        inputs = [
            model.nodes[p].outputs[0]._name or model.nodes[p].name for p in root._scope.params
        ]
        function = relax.Function(params, old.body, old.ret_ty, old.is_pure, old.attrs, old.span)
        flow.function = with_names(function, inputs, root.output_names)
    for flow in module.open_flows.values():
        flow.record_folded()
    return module


def _build(flow: Flow, draft: Term) -> None:
    with blaming(node := draft.value):
        operands = [arg.expr for arg in draft.args]
        decompose(flow, draft, lambda _: drafts.expression(node, operands))


def _pass_on_names(root: GraphView) -> None:
    """An added node stands for the user's nodes whose place it takes, and names their tensor."""
    ends = [node for node in root.nodes(subgraphs=True) if node._term.pinned]
    alive = upstream(ends, lambda node: producers(node.inputs))

    def gone(tensors: Iterable[Tensor | None]) -> list[Node]:
        return [producer for producer in producers(tensors) if producer not in alive]

    exchanges = {
        (old, new): None
        for node in root._model.edited
        if node in alive
        for old, new in zip(node._first_inputs or (), node.inputs, strict=False)
        if old is not None and new is not None and old.producer not in alive
    }
    for old, new in exchanges:
        replaced = upstream([old.producer], lambda node: gone(node._first_inputs or ()))
        names = tuple(node.source_nodes for node in reversed(replaced))
        for heir in added_before(new.producer):
            if heir._term.value is not None:  # neither a constant nor an input
                heir._term.names = (heir._term.names, names)
                if heir is new.producer:
                    tensors = (t._name or (old._name if t is new else "") for t in heir.outputs)
                    heir._term.tensors = tuple(tensors)


def _arrange(graph: GraphView) -> None:
    """Check the nodes, and put their terms in order."""
    for node in in_order(graph):
        for subgraph in node._subgraphs.values():
            _arrange(subgraph)
        with blaming(node):
            if node.op_type == NET_OUTPUT:
                graph._scope.ty = _returned(node)
                continue
            if node.op_type == IF:
                _check_branches(node)
            infer_node(node)
            if is_outgrown(node):
                node._draft()
        for term in bound_terms(node):
            move(term, graph._scope.result)


def _check_branches(node: Node) -> None:
    condition, *more = operands_of(node) or [None]
    desc = condition is not None and describe_type(condition.ty)
    if condition is None or more or (desc and (desc.dtype != "bool" or desc.size != 1)):
        raise AscendError("it takes one input, a single bool")
    first, second = (scope.ty for scope in node._term.scopes)
    if node._first_types is None and not same_type(first, second):
        raise AscendError(f"its branches give {first} and {second}")


def _returned(result: Node) -> tvm.ir.Type:
    """The type of a graph's result. An output whose type was known has to keep it."""
    operands, term = operands_of(result), result._term
    for port, operand in enumerate(operands):
        if operand is None:
            raise AscendError(f"its input {port} is unconnected")
    if result._first_types is None:
        connect(term, term.args if len(operands) == 1 else [tuple(term.args)])
        return infer(term.operands()[0]).ty
    *types, whole = result._first_types
    if len(operands) != len(types):
        raise AscendError("the number of outputs has changed; `set_outputs` does that")
    for name, tensor, ty in zip(result.graph.output_names, result._operands, types, strict=True):
        if tensor is not None and not same_type(tensor.ty, ty):
            whole, old, new = None, describe_type(ty), describe_type(tensor.ty)
            if (
                old
                and new
                and (old.dtype != new.dtype or (old.is_static and old.shape != new.shape))
            ):
                raise AscendError(f"the output {name!r} was {old} and would be {new}")
    return term.operands()[0].ty if whole is None else whole
