"""An Apache TVM plugin that compiles models for a simulated Huawei Ascend NPU."""

import importlib
from typing import TYPE_CHECKING, Any

from op_strategies.base import forks
from op_strategies.base.errors import AscendError, InternalError

if TYPE_CHECKING:
    from tvm_ascend.model import Model, compile, load
    from tvm_ascend.options import target
    from tvm_ascend.pipeline import partition_for_ascend
    from tvm_ascend.runtime.dumps import dumping
    from tvm_ascend.runtime.overflow import OverflowWarning
    from tvm_ascend.tools.operators.run import run_op

__all__ = [
    "AscendError",
    "InternalError",
    "Model",
    "OverflowWarning",
    "compile",
    "dumping",
    "load",
    "partition_for_ascend",
    "run_op",
    "target",
]

# `import tvm` imports this package, so each name waits until it is asked for.
_HOMES = {
    "Model": "model",
    "OverflowWarning": "runtime.overflow",
    "compile": "model",
    "dumping": "runtime.dumps",
    "load": "model",
    "partition_for_ascend": "pipeline",
    "run_op": "tools.operators.run",
    "target": "options",
}
_SUBMODULES = ("es", "onnx_backend")


@forks.held_off()
def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module("tvm")  # which installs the hooks, unless it was told not to
    hooks = importlib.import_module(f"{__name__}.hooks")
    hooks.require_tested_tvm()
    hooks.install()
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return module if name in _SUBMODULES else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
