"""A finished Eager Style graph."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from op_strategies.base.atomic import replacing
from op_strategies.base.reading import read_bytes
from op_strategies.prototype.blame import at
from relay_passes import custom
from tvm_ascend.es import graph_file
from tvm_ascend.es.steps import Replay, Result, Statement


@dataclass(frozen=True, eq=False)
class Graph:
    """Goes to `tvm_ascend.compile`, or to a graph file."""

    name: str
    _steps: tuple[Statement, ...]
    _outputs: Mapping[str, Result]

    def editable(self) -> custom.Graph:
        """The graph that custom passes work on. Each of its operators must be registered."""
        replay = Replay(self.name)
        for step in self._steps:
            replay.add(step)
        replay.graph.set_outputs({k: replay.tensor(result) for k, result in self._outputs.items()})
        return replay.graph

    def save(self, path: str | os.PathLike[str]) -> None:
        text = graph_file.encode(self.name, self._steps, self._outputs)
        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self._steps)} nodes>"


def load(path: str | os.PathLike[str]) -> Graph:
    """Read the graph file at `path`. It holds no code.

    Example:
        >>> builder = es.GraphBuilder("net")
        >>> builder.build(es.Relu(builder.input("x", (4,)))).save("net.json")
        >>> es.load("net.json")
        <Graph 'net' of 2 nodes>
    """
    data = read_bytes(path, "the graph file", graph_file.MAX_BYTES)
    with at(os.fspath(path)):
        return Graph(*graph_file.decode(data))
