"""The runtime module that Relay's builds give."""

import os
from typing import Any

import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.views import node_of, view_of
from tvm_ascend.runtime import saved


class Library(tvm.runtime.Module):
    """A model's root module, which exports itself as a saved model."""

    def export_library(
        self,
        file_name: str | os.PathLike[str],
        fcompile: Any = None,
        addons: Any = None,
        **options: Any,
    ) -> None:
        """Write a ".so" or a ".tar", which `tvm.runtime.load_module` reads."""
        saved.export(node_of(self), file_name, fcompile=fcompile or None, addons=addons, **options)


def as_library(root: tvm.runtime.Module) -> Library:
    library: Library = view_of(Library, node_of(root))
    return library


def is_library(module: Any) -> bool:
    if not isinstance(module, tvm.runtime.Module):
        return False
    try:
        module["default"], module["describe_model"]
    except (AttributeError, RuntimeError):
        return False
    return True


def require_library(module: Any, maker: str) -> tvm.runtime.Module:
    if not is_library(module):
        raise AscendError(
            f"A library from tvm-ascend's {maker} is needed, and this {type(module).__name__} is "
            "not one. If an earlier TVM built it, build the model again."
        )
    return module
