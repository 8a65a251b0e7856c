"""Custom passes that say what to find and what to put in its place."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Attrs, Trait
from op_strategies.prototype.registry import facts_of_type
from relay_passes.custom.graph import Graph
from relay_passes.custom.matching import Match, Matcher, obstacle, replace
from relay_passes.custom.stages import CustomPassContext, Stage, custom_pass
from relay_passes.ir.aliases import type_name
from relay_passes.ir.identity import CONSTANT
from relay_passes.ir.terms import Declined
from relay_passes.ir.views import Node, Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ANY_VALUE = "any value"


class _Operators:
    """`op.Relu(x)` adds a node to the graph, and gives its output, or a tuple of several."""

    def __init__(self, graph: Graph, is_pattern: bool) -> None:
        self._graph, self._is_pattern = graph, is_pattern

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return functools.partial(self._call, op_type)

    def _call(self, op_type: str, *inputs: Any, outputs: int | None = None, **attrs: Any) -> Any:
        if self._is_pattern and type_name(op_type) == CONSTANT and not attrs:
            (tensor := self._graph.add_constant(0)).producer._notes[_ANY_VALUE] = True
            return tensor
        count = outputs or (1 if self._is_pattern else None)
        found = self._graph.add_node(op_type, inputs, attrs, outputs=count).outputs
        return found[0] if len(found) == 1 else found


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
            for node in graph.nodes(subgraphs=True):
                found = (match for each in matchers for match in each.at(node))
                if not node.is_removed:
                    any(_rewrites(replacement, match, context) for match in found)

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
        return Attrs(own.attrs) == {name: found.attrs.get(name) for name in own.attrs}
    wanted, value = (np.asarray(node.outputs[0].constant) for node in (own, found))
    is_alike = wanted.shape == value.shape or (wanted.ndim == 0 and value.size == 1)
    wanted = wanted.astype(value.dtype) if "float" in value.dtype.name else wanted
    return _ANY_VALUE in own._notes or (is_alike and bool(np.all(wanted == value)))


def _commutes(node: Node) -> bool:
    is_symmetric = Trait.COMMUTATIVE in facts_of_type(node.op_type).traits
    return is_symmetric and len(set(node.inputs)) == 2


def _rewrites(replacement: Callable[..., Any], match: Match, context: CustomPassContext) -> bool:
    graph = match.root.graph
    try:
        if reason := obstacle(match.nodes, match.outputs):
            raise Declined(reason)
        result = replacement(_Operators(graph, is_pattern=False), match, *match.inputs)
    except Declined as declined:
        context.decline(match.root, str(declined))
        return False
    if result is not None:
        new = [graph._tensor(each, "", ()) for each in _listed(result)]
        replace(match.nodes, match.outputs, new)
    return result is not None
