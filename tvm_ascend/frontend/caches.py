"""Finds a decoder's caches: the inputs that come out again with more behind them."""

from collections.abc import Iterator
from typing import NamedTuple

from tvm_ascend.frontend.graph import Graph

_PASSING = ("Identity", "Cast")
# Operators that append by themselves, along the third axis: by input, the output that it becomes.
_APPENDING = {
    ("com.microsoft", "GroupQueryAttention"): {3: 1, 4: 2},
    ("com.microsoft", "MultiHeadAttention"): {6: 1, 7: 2},
    ("", "Attention"): {4: 1, 5: 2},
}


class Cache(NamedTuple):
    input: str
    axis: int
    output: str


def caches_of(graph: Graph) -> list[Cache]:
    """Those whose growing axis is free."""
    shapes = {spec.name: spec.shape for spec in graph.inputs if spec.shape}
    found = (
        c for c in _appended(graph) if c.input in shapes and abs(c.axis) < len(shapes[c.input])
    )
    ranked = (c._replace(axis=c.axis % len(shapes[c.input])) for c in found)
    return [c for c in dict.fromkeys(ranked) if not isinstance(shapes[c.input][c.axis], int)]


def _appended(graph: Graph) -> Iterator[Cache]:
    makers = {name: node for node in graph.nodes for name in node.outputs}

    def source(name: str) -> str:
        while (node := makers.get(name)) and node.type in _PASSING and node.inputs:
            name = node.inputs[0]
        return name

    for spec in graph.outputs:
        if (node := makers.get(name := source(spec.name))) is None:
            continue
        position = node.outputs.index(name)
        if (
            node.key[:2] == ("", "Concat")
            and node.inputs
            and isinstance(node.attrs.get("axis"), int)
        ):
            yield Cache(source(node.inputs[0]), node.attrs["axis"], spec.name)
        for past, present in _APPENDING.get(node.key[:2], {}).items():
            if present == position and past < len(node.inputs):
                yield Cache(source(node.inputs[past]), 2, spec.name)
        for branch in node.subgraphs if node.type == "If" else ():
            inner = [value.name for value in branch.outputs[position : position + 1]]
            for cache in (cache for cache in _appended(branch) if cache.output in inner):
                yield Cache(source(cache.input), cache.axis, spec.name)
