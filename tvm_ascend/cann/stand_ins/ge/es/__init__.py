"""Eager Style. Every module of operators, such as `ge.es.nn`, has them all, and users' too."""

import sys
from importlib import metadata
from types import ModuleType

from tvm_ascend.cann.es_package import PLUGIN_GROUP

from ..error import lacking
from . import all as _operators
from .graph_builder import GraphBuilder, TensorHolder

__all__ = ["GraphBuilder", "TensorHolder", "get_plugin", "list_plugins"]
__getattr__ = lacking(__name__)


def list_plugins() -> list[str]:
    installed = metadata.entry_points(group=PLUGIN_GROUP).names
    return sorted({"all", "custom", "math", "nn", *installed})


def get_plugin(plugin_name: str) -> ModuleType | None:
    return _operators if plugin_name in list_plugins() else None


for _name in list_plugins():
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = _operators
