"""Custom passes that say what to find and what to put in its place."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Trait, find_op
from op_strategies.prototype.registry import facts_of_type
from relay_passes.custom.graph import Graph
from relay_passes.custom.matching import Match, Matcher, has_attrs, obstacle, replace
from relay_passes.custom.ordering import producers
from relay_passes.custom.stages import CustomPassContext, Stage, custom_pass
from relay_passes.ir.aliases import type_name
from relay_passes.ir.identity import CONSTANT
from relay_passes.ir.terms import Declined
from relay_passes.ir.views import Node, Tensor
from relay_passes.onnx.schemas import dtype_name

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ANY_VALUE = "any value"


class _Operators:
    """`op.Relu(x)` adds a node to the graph, and gives its output, or a tuple of several."""

    def __init__(self, graph: Graph, is_pattern: bool) -> None:
        self._graph, self._is_pattern = graph, is_pattern
        self._added: list[Node] = []

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return functools.partial(self._call, op_type)

    def _call(self, op_type: str, *inputs: Any, outputs: int | None = None, **attrs: Any) -> Any:
        if self._is_pattern and type_name(op_type) == CONSTANT and not attrs:
            (tensor := self._graph.add_constant(0)).producer._notes[_ANY_VALUE] = True
            return tensor
        count = outputs or (1 if self._is_pattern else None)
        self._added.append(node := self._graph.add_node(op_type, inputs, attrs, outputs=count))
        if self._is_pattern:
            _check_inputs(node)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def _undo(self) -> None:
        for node in reversed(self._added):
            before = producers(node.inputs)
            for each in (node, *(p for p in before if p.op_type == CONSTANT)):
                is_read = any(tensor.consumers for tensor in each.outputs)
                if each._first_inputs is None and not each.is_removed and not is_read:
                    self._graph.remove_node(each)


def _check_inputs(node: Node) -> None:
    op = find_op(node.op_type)
    if op and len(node.inputs) > len(op.inputs) and not any(p.is_dynamic for p in op.inputs):
        raise AscendError(
            f"The pattern {node.graph.name!r} could fit nowhere: in the graph a {op.name} has only "
            f"the inputs {', '.join(port.name for port in op.inputs)}. What else ONNX gives it is "
            "an attribute, or a node of its own."
        )


def pattern_pass(
    name: str, *patterns: Callable[..., Any], stage: Stage = Stage.BEFORE_INFER_SHAPE
) -> Callable[[_Function], _Function]:
    """Register `replacement(op, match, *inputs)` for each place that has one of the patterns.

    The replacement returns the tensors that take the place of the pattern's. It leaves the place
    as it is by returning None, or by raising `Declined` with the reason for the summary.

    Args:
        name: What errors, reports and `--disable-pass` call the pass.
        patterns: Each is `pattern(op, *inputs)`, and returns its output or several. The
            attributes and numbers that it gives have to be equal; `op.Constant()` is any constant.
        stage: Where in the pipeline it runs.

    Example:
        @pattern_pass("DoubleNegation", lambda op, x: op.Neg(op.Neg(x)))
        def double_negation(op, match, x):
            return x
    """
    if not patterns or not all(map(callable, patterns)):
        raise AscendError(f"The pattern pass {name!r} needs a function for each pattern.")

    def decorate(replacement: _Function) -> _Function:
        @custom_pass(name, stage=stage)
        @functools.wraps(replacement)
        def run(graph: Graph, context: CustomPassContext) -> None:
            matchers = [Matcher(_graph_of(each), _same, _commutes) for each in patterns]
            has_matched = False
            for node in graph.nodes(subgraphs=True):
                found = (match for each in matchers for match in each.at(node))
                if not node.is_removed:
                    for match in found:
                        has_matched = True
                        if _rewrites(replacement, match, context):
                            break
            for each in () if has_matched else matchers:
                why = each.lacking(graph, lambda node: node.op_type)
                context._hints[f"The pattern {each.pattern.name!r} fits nowhere{why}."] = None

        return replacement

    return decorate


def _graph_of(pattern: Callable[..., Any]) -> Graph:
    graph, names = Graph(pattern.__name__), list(inspect.signature(pattern).parameters)[1:]
    inputs = [graph._add_input(name, None, None) for name in names]
    graph.set_outputs(_listed(pattern(_Operators(graph, is_pattern=True), *inputs)))
    return graph


def _listed(result: Any) -> Sequence[Tensor]:
    return result if isinstance(result, list | tuple) else [result]


def _same(own: Node, found: Node) -> bool:
    if own.op_type != found.op_type:
        return False
    if own.op_type != CONSTANT:
        attrs = dict(own.attrs)
        if own.op_type == "Cast" and isinstance(attrs.get("to"), int):
            attrs["to"] = dtype_name(attrs["to"])
        return has_attrs(found, found.attrs, attrs)
    wanted, value = (np.asarray(node.outputs[0].constant) for node in (own, found))
    is_alike = wanted.shape == value.shape or (wanted.ndim == 0 and value.size == 1)
    wanted = wanted.astype(value.dtype) if "float" in value.dtype.name else wanted
    return _ANY_VALUE in own._notes or (is_alike and bool(np.all(wanted == value)))


def _commutes(node: Node) -> bool:
    is_symmetric = Trait.COMMUTATIVE in facts_of_type(node.op_type).traits
    return is_symmetric and len(set(node.inputs)) == 2


def _rewrites(replacement: Callable[..., Any], match: Match, context: CustomPassContext) -> bool:
    graph = match.root.graph
    op, result = _Operators(graph, is_pattern=False), None
    try:
        if reason := obstacle(match.nodes, match.outputs):
            raise Declined(reason)
        result = replacement(op, match, *match.inputs)
    except Declined as declined:
        context.decline(match.root, str(declined))
    if result is None:
        op._undo()
    else:
        new = [graph._tensor(each, "", ()) for each in _listed(result)]
        replace(match.nodes, match.outputs, new)
    return result is not None
