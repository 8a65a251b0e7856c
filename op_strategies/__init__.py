"""Operators: what they are, and how they are tiled for the AI Core.

The names here are all that a user's operator needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from op_strategies.base import deferred

if TYPE_CHECKING:
    from op_strategies.lang.builder import KernelBuilder
    from op_strategies.lang.index import minimum, piece
    from op_strategies.lang.schedule import (
        bind,
        cache_read,
        compute_at,
        cut,
        double_buffer,
        share,
        split,
        stage,
    )
    from op_strategies.platform.units import Layout, Memory, Pipe, Unit, ceil_div, round_up
    from op_strategies.plugin.cpu_kernel.context import KernelContext, KernelStatus
    from op_strategies.prototype import Attr, Node, OpDef, Port, SocConfig, TensorDesc, Trait
    from op_strategies.prototype.json_file import read_prototypes
    from op_strategies.prototype.registry import get_op, register, unregister
    from op_strategies.prototype.strategy import Workload

__all__ = [
    "Attr",
    "KernelBuilder",
    "KernelContext",
    "KernelStatus",
    "Layout",
    "Memory",
    "Node",
    "OpDef",
    "Pipe",
    "Port",
    "SocConfig",
    "TensorDesc",
    "Trait",
    "Unit",
    "Workload",
    "bind",
    "cache_read",
    "ceil_div",
    "compute_at",
    "cut",
    "double_buffer",
    "get_op",
    "minimum",
    "piece",
    "read_prototypes",
    "register",
    "round_up",
    "share",
    "split",
    "stage",
    "unregister",
]

# `import tvm` imports this package, and so does the build without TVM, so each name waits.
_HOMES = {
    **dict.fromkeys(__all__, "prototype"),
    **dict.fromkeys(("KernelContext", "KernelStatus"), "plugin.cpu_kernel.context"),
    **dict.fromkeys(("Layout", "Memory", "Pipe", "Unit", "ceil_div", "round_up"), "platform.units"),
    **dict.fromkeys(("split", "cache_read", "compute_at", "bind"), "lang.schedule"),
    **dict.fromkeys(("cut", "double_buffer", "share", "stage"), "lang.schedule"),
    "KernelBuilder": "lang.builder",
    "unregister": "prototype.registry",
    **dict.fromkeys(("minimum", "piece"), "lang.index"),
}


def _open_catalogue() -> Any:
    import op_strategies.catalogue as catalogue

    return catalogue


deferred.open_catalogue = _open_catalogue


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
