"""What the modules of regions share: a pool of weights, a count of launches, their errors' form."""

from collections.abc import Sequence

import tvm

from tvm_ascend.runtime.library import native_function

_NODES_SHOWN = 17  # an operator and the longest epilogue


def weight_pool() -> tvm.runtime.Module:
    """An empty pool. Equal weights of the modules that share it are held, and saved, once."""
    return native_function("weight_pool")()


def launch_count() -> int:
    """How many AI Core kernels the models of this process have launched."""
    return int(native_function("launch_count")())


def name_nodes(nodes: Sequence[str]) -> str:
    """How an error names the user's nodes."""
    more = f" and {len(nodes) - _NODES_SHOWN} more" if len(nodes) > _NODES_SHOWN else ""
    listed = ", ".join(map(repr, nodes[:_NODES_SHOWN])) + more
    return f"Nodes {listed}" if nodes[1:] else f"Node {listed}" if nodes else "An unnamed node"
