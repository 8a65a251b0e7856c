"""Refuses a model that cannot be compiled without the values of a tensor that is not read."""

from collections.abc import Mapping, Sequence

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.deciding import _READS_NO_VALUE, deciding_inputs
from tvm_ascend.frontend.graph import Function, FunctionKey, Graph, Node

_CHOOSING = {"If": (0,), "Loop": (0, 1)}
_Origin = str | None  # of a value: the absent tensor among its constants, or one of these
_CONSTANT, _DATA = "", None


def refuse_deciding_tensors(graph: Graph, functions: Mapping[FunctionKey, Function]) -> None:
    """What the model's data decides as well is left to a run, and refused there."""
    _visit(graph, [_DATA] * len(graph.inputs), {}, functions)


def _visit(
    graph: Graph,
    given: Sequence[_Origin],
    outer: Mapping[str, _Origin],
    functions: Mapping[FunctionKey, Function],
) -> list[_Origin]:
    origins = {**outer, **{name: name * (name in graph.absent) for name in graph.constants}}
    origins.update(zip((spec.name for spec in graph.inputs), given, strict=False))
    for node in graph.nodes:
        inputs = [origins.get(name, _CONSTANT) for name in node.inputs]
        if function := functions.get(node.key):
            results = _visit(function.body, inputs, {}, functions)
            origins.update((k, v) for k, v in zip(node.outputs, results, strict=False) if k)
            continue
        _check(node, inputs)
        read = inputs[: _READS_NO_VALUE.get(node.type)]
        for subgraph in node.subgraphs:
            read += _visit(subgraph, inputs, origins, functions)
        origin = _DATA if _DATA in read else next(filter(None, read), _CONSTANT)
        origins.update((y, y if y in graph.absent else origin) for y in node.outputs if y)
    return [origins.get(spec.name, _CONSTANT) for spec in graph.outputs]


def _check(node: Node, inputs: Sequence[_Origin]) -> None:
    choosing = () if node.domain else _CHOOSING.get(node.type, ())
    sizing = (0,) if node.type == "NonZero" else (1,) if node.type == "Compress" else ()
    for at in (*choosing, *sizing, *deciding_inputs(node)):
        if at < len(inputs) and inputs[at]:
            what = "what runs in" if at in choosing else "a shape at"
            raise AscendError(
                f"The values of tensor {inputs[at]!r} decide {what} node {node.name!r}, and "
                "--no-weights reads no external data. Save the model with that tensor inside it, "
                "as onnx.save does with those below its size_threshold."
            )
