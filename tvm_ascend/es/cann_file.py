"""The file of a graph that was built with the vendor's interfaces. It is JSON, and not AIR.

    file    {format, version, graph}
    graph   {name, nodes: [node], outputs: [edge]}
    node    {type, name, inputs: [edge | null], outputs: their number, attrs,
             descs: [[side, port, dtype, shape, format, origin format]], bodies: {role: graph}}
    edge    [the number of an earlier node, its output]

An array among the attributes is written as in `graph_file`.
"""

import dataclasses
import json
import os
from typing import Any

from op_strategies.base.atomic import replacing
from op_strategies.base.errors import AscendError
from op_strategies.base.reading import as_text, check_version, read_bytes
from op_strategies.prototype.blame import at
from op_strategies.prototype.spellings import dtype_named
from relay_passes.custom import Graph, Node, Tensor
from relay_passes.custom.cann import building, descs, nodes
from tvm_ascend.es import graph_file
from tvm_ascend.es.graph_file import field

FORMAT, VERSION = "tvm-ascend CANN graph", 1


def is_one(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return f'"{FORMAT}"' in as_text(file.read(256))


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    document = {"format": FORMAT, "version": VERSION, "graph": _encoded(graph)}
    text = json.dumps(document, default=graph_file.fields_of)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _encoded(graph: Graph) -> dict[str, Any]:
    if building.is_being_compiled(graph):
        raise AscendError("The graph of a running pass cannot be saved. DumpToFile shows it.")
    numbers = {node: at for at, node in enumerate(building.in_order(graph))}

    def edge(tensor: Tensor | None) -> tuple[int, int] | None:
        return None if tensor is None else (numbers[tensor.producer], tensor.index)

    def encoded(node: Node) -> dict[str, Any]:
        told = (item for item in node._notes.items() if isinstance(item[1], descs.Desc))
        return {
            "type": node.op_type,
            "name": node.name,
            "inputs": list(map(edge, node.inputs)),
            "outputs": len(node.outputs),
            "attrs": nodes.attrs_of(node),
            "descs": [(*port, *dataclasses.astuple(desc)) for port, desc in told],
            "bodies": {role: _encoded(body) for role, body in node.subgraphs.items()},
        }

    listed, outputs = list(map(encoded, numbers)), list(map(edge, graph.outputs))
    return {"name": graph.name, "nodes": listed, "outputs": outputs}


def load(path: str | os.PathLike[str]) -> Graph:
    data = read_bytes(path, "the graph file", graph_file.MAX_BYTES)
    with at(os.fspath(path)):
        try:
            if field(document := json.loads(data), "format", str) != FORMAT:
                raise AscendError(f"it is not a {FORMAT}.")
            check_version("it", document.get("version"), VERSION)
            return _decoded(field(document, "graph", dict))
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise AscendError(f"it is not a {FORMAT}, or is damaged: {error}.") from None


def _decoded(fields: dict[str, Any]) -> Graph:
    graph, made = Graph(field(fields, "name", str)), dict[tuple[int, ...], Tensor]()
    for number, each in enumerate(field(fields, "nodes", list)):
        inputs = [edge and made[tuple(edge)] for edge in field(each, "inputs", list)]
        attrs = {name: graph_file.attribute(x) for name, x in field(each, "attrs", dict).items()}
        op_type, name = field(each, "type", str), field(each, "name", str)
        if not 0 < (outputs := field(each, "outputs", int)) <= building.MAX_OUTPUTS:
            raise AscendError(f"node {name!r} cannot have {outputs} outputs.")
        node = nodes.add(graph, op_type, inputs, attrs, name, outputs)
        for side, port, dtype, shape, *formats in field(each, "descs", list):
            told = descs.Desc(dtype and dtype_named(dtype), tuple(map(int, shape)), *formats)
            descs.describe(node, side, port, told)
        bodies = field(each, "bodies", dict)
        node._subgraphs = {role: _decoded(bodies[role]) for role in nodes.BODIES.get(op_type, ())}
        made |= {(number, tensor.index): tensor for tensor in node.outputs}
    building.finish(graph, [made[tuple(edge)] for edge in field(fields, "outputs", list)])
    return graph
