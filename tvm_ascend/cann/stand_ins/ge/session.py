"""Running graphs on the simulator."""

from collections.abc import Mapping, Sequence

from tvm_ascend.cann import engine

from .error import lacking, stand_in
from .graph import Graph, Tensor
from .graph.graph import unwrapped
from .graph.tensor import array_in

__getattr__ = lacking(__name__)


@stand_in
class Session:
    def __init__(self, options: Mapping[str, str] | None = None) -> None:
        self._session = engine.Session(options or {})

    def add_graph(
        self, graph_id: int, add_graph: Graph, options: Mapping[str, str] | None = None
    ) -> int:
        self._session.add(graph_id, unwrapped(add_graph), options or {})
        return 0

    def remove_graph(self, graph_id: int) -> int:
        self._session.remove(graph_id)
        return 0

    def run_graph_with_stream_async(
        self, graph_id: int, stream: object, inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """There is one stream, and the results are ready at once."""
        return self.run_graph(graph_id, inputs)

    def run_graph(self, graph_id: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        return list(map(Tensor._of, self._session.run(graph_id, list(map(array_in, inputs)))))
