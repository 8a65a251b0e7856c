"""Finds the inputs whose values, and not only their shapes, decide the shape of some tensor."""

from collections.abc import Collection, Iterator, Mapping

from tvm_ascend.frontend.custom import converter_for
from tvm_ascend.frontend.graph import Function, FunctionKey, Graph, Node, ValueSpec

# A vector of floats up to this length may be scales or bounds; a longer one is data.
_MAX_FLOATS = 16
# These read only the shape or dtype of their inputs, from this one on.
_READS_NO_VALUE = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
_READS_NO_VALUE |= {"RandomNormalLike": 0, "RandomUniformLike": 0}

# For a value, the inputs that it is computed from; None if data is among them.
Sources = frozenset[str] | None


def shape_inputs(
    graph: Graph, functions: Mapping[FunctionKey, Function], among: Collection[str] | None = None
) -> tuple[str, ...]:
    """A size that is computed from the model's data is left to run time, and decides nothing.

    Data is any input that is not `among` those given, or by default that is no short vector.
    """
    among = [s.name for s in graph.inputs if _may_hold_sizes(s)] if among is None else among
    sources = {s.name: frozenset({s.name}) if s.name in among else None for s in graph.inputs}
    found = set().union(*_visit(graph, sources, functions))
    return tuple(spec.name for spec in graph.inputs if spec.name in found)


def switches(graph: Graph) -> tuple[str, ...]:
    """The inputs that are the condition of an If."""
    conditions = {
        node.inputs[0] for node in graph.all_nodes() if node.key[:2] == ("", "If") and node.inputs
    }
    return tuple(spec.name for spec in graph.inputs if spec.name in conditions and spec.is_static)


def _may_hold_sizes(spec: ValueSpec) -> bool:
    if "float" not in spec.dtype:
        return spec.shape is None or len(spec.shape) <= 1
    if spec.shape is None or len(spec.shape) > 1:
        return False
    return all(isinstance(size, int) and size <= _MAX_FLOATS for size in spec.shape)


def _union(parts: list[Sources]) -> Sources:
    return None if None in parts else frozenset().union(*filter(None, parts))


def _visit(
    graph: Graph, sources: dict[str, Sources], functions: Mapping[FunctionKey, Function]
) -> Iterator[frozenset[str]]:
    """Adds the graph's values to `sources`, and yields those of each that decides a shape."""
    sources.update(dict.fromkeys((*graph.constants, ""), frozenset()))
    for node in graph.nodes:
        given = [sources[name] for name in node.inputs]
        if function := functions.get(node.key):
            inner = _bound(function.body, given)
            yield from _visit(function.body, inner, functions)
            results = (inner[spec.name] for spec in function.body.outputs)
            sources.update((k, v) for k, v in zip(node.outputs, results, strict=False) if k)
            continue
        yield from filter(None, (given[i] for i in deciding_inputs(node) if i < len(given)))
        for subgraph in node.subgraphs:
            inner = {name: sources[name] for name in subgraph.captures}
            yield from _visit(subgraph, inner | _bound(subgraph, given), functions)
        read = [sources[name] for name in node.reads][: _READS_NO_VALUE.get(node.type)]
        sources.update(dict.fromkeys(filter(None, node.outputs), _union(read)))


def _bound(graph: Graph, given: list[Sources]) -> dict[str, Sources]:
    padded = given + [frozenset()] * len(graph.inputs)
    return {spec.name: source for spec, source in zip(graph.inputs, padded, strict=False)}


def deciding_inputs(node: Node) -> tuple[int, ...]:
    if node.type == "Loop" and len(node.outputs) <= len(node.inputs) - 2:
        return ()  # without scan outputs the number of trips shapes nothing
    converter = converter_for(node.domain, node.type)
    return () if converter is None else converter.deciding
