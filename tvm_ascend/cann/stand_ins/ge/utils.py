"""Questions about a graph."""

from collections.abc import Sequence

from relay_passes.custom.cann import building, support

from .error import lacking, refusing
from .graph import Graph, Node
from .passes.base import current_soc

__getattr__ = lacking(__name__)


class GeUtils:
    @staticmethod
    @refusing
    def infer_shape(graph: Graph, input_shapes: Sequence[Sequence[int]]) -> None:
        building.infer_from(graph._graph, input_shapes)

    @staticmethod
    @refusing
    def check_node_support_on_aicore(node: Node) -> tuple[bool, str]:
        reason = support.why_not_on_ai_core(node._node, current_soc())
        return not reason, reason
