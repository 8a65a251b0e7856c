"""The parts of an ONNX node that an opaque call cannot hold, on their way to an export."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

# The type of an opaque node that stands for a weight of an element type which Relax lacks.
WEIGHT = "UnreadableConstant"


@dataclass(frozen=True)
class Original:
    attributes: Sequence[onnx.AttributeProto]
    # What its subgraphs read from outside, by their names for it: the node's last inputs.
    captures: Sequence[str] = ()
    opsets: Mapping[str, int] = field(default_factory=dict)
    # For a subgraph that passes may edit: the module's function that stands for it. Its last
    # parameters are the captures.
    bodies: Mapping[str, str] = field(default_factory=dict)


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_in(*roots: Any) -> Iterator[onnx.GraphProto]:
    """These graphs or functions, each followed by its subgraphs at any depth."""
    for root in roots:
        yield root
        for node in root.node:
            yield from graphs_in(*subgraphs_of(node))


def nodes_in(root: onnx.GraphProto | onnx.FunctionProto) -> list[onnx.NodeProto]:
    return [node for graph in graphs_in(root) for node in graph.node]
