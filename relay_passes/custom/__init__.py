"""Users' own graph passes, and the editable graph that they work on."""

from relay_passes.custom.graph import Graph
from relay_passes.custom.patterns import pattern_pass
from relay_passes.custom.plugins import load_plugin
from relay_passes.custom.stages import (
    CustomPassContext,
    Stage,
    Status,
    custom_pass,
    unregister_pass,
)
from relay_passes.ir.terms import Declined
from relay_passes.ir.views import Node, Tensor

__all__ = [
    "CustomPassContext",
    "Declined",
    "Graph",
    "Node",
    "Stage",
    "Status",
    "Tensor",
    "custom_pass",
    "load_plugin",
    "pattern_pass",
    "unregister_pass",
]
