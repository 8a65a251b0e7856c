"""Checking an editable graph and writing it as a Relax module."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error
from op_strategies.prototype.tensors import describe_type
from relay_passes.custom import calls
from relay_passes.custom.nodes import CONSTANT, DATA, FUNCTION, IF, NET_OUTPUT, Node, Tensor
from relay_passes.custom.ordering import (
    Fault,
    added_before,
    in_order,
    producers,
    settle,
    topological,
    upstream,
)
from relay_passes.ir.conversion import read, typed, write
from relay_passes.ir.names import Origin, span_of, with_names
from relay_passes.ir.terms import infer
from relay_passes.rewrite.rules import with_functions

if TYPE_CHECKING:
    from relay_passes.custom.graph import Graph


def write_module(root: "Graph", removal: str) -> tvm.IRModule:
    """`removal` is recorded for the user's nodes that were removed and not replaced."""
    shared = root._shared
    if shared.module is not None and not shared.edited:
        return shared.module
    settle(root)
    writer = _Writer(_inherited_names(root))
    removed = tuple(node._origin for node in shared.names.values() if _was_removed(node))
    functions = {}
    for graph in (root, *shared.functions.values()):
        flow = read(writer.function(graph))
        flow.remove_dead()
        flow.changed = True
        flow.folded.append((removed if graph is root else (), removal))
        functions[graph.name] = write(flow)
        flow.close()
    if shared.module is None:
        return tvm.IRModule({root.name: functions[root.name].with_attr("global_symbol", root.name)})
    module = shared.module
    variables = {name: module.get_global_var(name) for name in functions}
    if not calls.same_type(functions[root.name].ty, module[root.name].ty):
        # A global variable carries its function's type, and the old module keeps the old one.
        others = {name: f for name, f in module.functions_items() if name.name_hint != root.name}
        module = tvm.IRModule(others, module.attrs, module.global_infos)
        variables[root.name] = typed(tvm.ir.GlobalVar(root.name), functions[root.name].ty)
    return with_functions(module, {variables[name]: f for name, f in functions.items()})


def _was_removed(node: Node) -> bool:
    return node.is_removed and node._first_inputs is not None


def infer_node(node: Node) -> None:
    """Infer the types of a stale node and of the stale nodes before it."""

    def stale(each: Node) -> list[Node]:
        results = [graph._result for graph in each._subgraphs.values() if graph._result]
        before = producers(t for source in (each, *results) for t in source._inputs)
        return [producer for producer in before if producer._stale and producer is not each]

    for each in topological([node], stale):
        if each.op_type != IF:
            with _blaming(each):
                calls.bindings_for(each, calls.expression(each))
            continue
        if each._template is None:
            results = each._subgraphs["then_branch"].outputs
            for tensor, result in zip(each._outputs, results, strict=False):
                tensor._expr = result and relax.Var("lv", result._expr.ty)
        each._stale = False


@contextlib.contextmanager
def _blaming(node: Node) -> Iterator[None]:
    """TVM tells of a conflict by `ValueError` or `TypeError`. Only an edit can cause one."""
    is_edited = node._stale or node in node.graph._shared.edited
    conflicts = (AscendError, ValueError, TypeError, OverflowError) if is_edited else (AscendError,)
    try:
        yield
    except (Fault, InternalError, MemoryError):
        raise
    except Exception as error:
        if not isinstance(error, conflicts):
            raise internal_error(f"Inferring the types of {node}", error) from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        if cause.endswith("unconnected"):
            raise Fault(f"At {node}, {cause}.") from None
        shown = ", ".join(str(tensor.desc or "unknown") for tensor in node._inputs if tensor)
        raise Fault(f"There is a type conflict at {node}, with inputs {shown}: {cause}.") from error


def _inherited_names(root: "Graph") -> dict[Node, tuple[str, ...]]:
    """For each added node, the user's nodes whose place it takes. Passes on tensors' names too."""
    nodes = root.nodes(subgraphs=True)
    ends = [n for n in nodes if n.op_type == NET_OUTPUT or (n._template and n._template.has_effect)]
    alive = upstream(ends, lambda node: producers(node._inputs))
    inherited: dict[Node, dict[str, None]] = {}

    def gone(tensors: Iterable[Tensor | None]) -> list[Node]:
        return [producer for producer in producers(tensors) if producer not in alive]

    exchanges = {
        (old, new): None
        for node in root._shared.edited
        if node in alive
        for old, new in zip(node._first_inputs or (), node._inputs, strict=False)
        if old is not None and new is not None and old.producer not in alive
    }
    for old, new in exchanges:
        replaced = upstream([old.producer], lambda node: gone(node._first_inputs or ()))
        names = dict.fromkeys(name for node in reversed(replaced) for name in node._origin)
        for heir in added_before(new.producer):
            inherited.setdefault(heir, {}).update(names)
        if new.producer._first_inputs is None and new.producer.op_type != DATA:
            new._name = new._name or old._name
    return {node: tuple(names) for node, names in inherited.items()}


class _Writer:
    def __init__(self, inherited: dict[Node, tuple[str, ...]]) -> None:
        self._inherited = inherited

    def function(self, graph: "Graph") -> relax.Function:
        body, source = self._body(graph), graph._function
        params = [node._template.var for node in graph._data if node._template]
        is_pure = not relax.analysis.contains_impure_call(body)
        if source is None:
            function = relax.Function(params, body, body.ty, is_pure)
        else:
            ret_ty = source.ret_ty if calls.same_type(body.ty, source.body.ty) else body.ty
            is_pure = source.is_pure and (is_pure or "relax.force_pure" in source.attrs)
            function = relax.Function(params, body, ret_ty, is_pure, source.attrs, source.span)
        assert graph._result is not None
        if graph._result._template is not None and all(n._first_inputs == () for n in graph._data):
            return function
        inputs = [node._outputs[0]._name or node.name for node in graph._data]
        return with_names(function, inputs, graph._output_names)

    def _body(self, graph: "Graph") -> relax.SeqExpr:
        *nodes, result = in_order(graph)
        runs = []
        for node in nodes:
            if node.op_type != CONSTANT:
                with _blaming(node):
                    bindings = self._bindings(node)
                runs += [(_is_dataflow(node, binding), binding) for binding in bindings]
        blocks = [
            (relax.DataflowBlock if is_dataflow else relax.BindingBlock)([b for _, b in run])
            for is_dataflow, run in itertools.groupby(runs, lambda pair: pair[0])
        ]
        with _blaming(result):
            value, ty = _returned(result)
        return typed(relax.SeqExpr(blocks, value), ty)

    def _bindings(self, node: Node) -> list[relax.Binding]:
        sources = tuple(dict.fromkeys((*node._origin, *self._inherited.get(node, ()))))
        template = node._template
        if node.op_type == DATA:
            value = None
        elif node.op_type == IF:
            value = self._branches(node, sources)
        elif node.op_type == FUNCTION and template is not None:
            source, body = template.value, self._body(node._subgraphs["body"])
            value = relax.Function(source.params, body, source.ret_ty, source.is_pure, source.attrs)
        else:
            value = calls.expression(node)
        return calls.bindings_for(node, value, sources)

    def _branches(self, node: Node, sources: tuple[str, ...]) -> relax.If:
        condition, *more = calls.operands_of(node) or [None]
        desc = condition is not None and describe_type(condition.ty)
        if condition is None or more or (desc and (desc.dtype != "bool" or desc.size != 1)):
            raise AscendError("it takes one input, a single bool")
        first, second = (
            self._body(node._subgraphs[role]) for role in ("then_branch", "else_branch")
        )
        if node._template is not None:
            ty = node._template.value.ty
        elif not calls.same_type(ty := first.ty, second.ty):
            raise AscendError(f"its branches give {first.ty} and {second.ty}")
        span = span_of(Origin(sources, tuple(tensor._name for tensor in node._outputs)))
        return typed(relax.If(condition, first, second, span), ty)


def _is_dataflow(node: Node, binding: relax.Binding) -> bool:
    if isinstance(binding.value, relax.TupleGetItem):
        return True
    if node._template is not None:
        return node._template.is_dataflow
    return node.op_type != IF and not relax.analysis.contains_impure_call(binding.value)


def _returned(result: Node) -> tuple[relax.Expr, tvm.ir.Type]:
    """A graph's result and its type. An output whose type was known has to keep it."""
    operands: list[Any] = calls.operands_of(result)
    template = result._template
    for port, operand in enumerate(operands):
        if operand is None:
            raise AscendError(f"its input {port} is unconnected")
    if template is None:
        value = operands[0] if len(operands) == 1 else infer(relax.Tuple(operands))
        return value, value.ty
    if len(operands) != len(template.input_types):
        raise AscendError("the number of outputs has changed; `set_outputs` does that")
    is_same = True
    for name, operand, ty in zip(
        result.graph.output_names, operands, template.input_types, strict=True
    ):
        if not calls.same_type(operand.ty, ty):
            is_same, old, new = False, describe_type(ty), describe_type(operand.ty)
            if (
                old
                and new
                and (old.dtype != new.dtype or (old.is_static and old.shape != new.shape))
            ):
                raise AscendError(f"the output {name!r} was {old} and would be {new}")
    value = calls.fill(template.slots[0], operands)
    return value, template.value.ty if is_same else value.ty
