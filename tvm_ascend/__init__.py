"""An Apache TVM plugin that compiles models for a simulated Huawei Ascend NPU."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from op_strategies.base import deferred
from op_strategies.base.errors import AscendError, InternalError, OverflowWarning

if TYPE_CHECKING:
    from tvm_ascend.model import Model, compile, load
    from tvm_ascend.options import target
    from tvm_ascend.pipeline import partition_for_ascend
    from tvm_ascend.runtime.dumps import dumping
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
    "compile": "model",
    "dumping": "runtime.dumps",
    "load": "model",
    "partition_for_ascend": "pipeline",
    "run_op": "tools.operators.run",
    "target": "options",
}
_SUBMODULES = ("es", "onnx_backend", "torch_backend")


def _recorder_library() -> Any:
    from tvm_ascend.runtime.library import library_path

    return library_path().resolve().with_name("libtvm_ascend_recorder.so")


deferred.headers_home = os.path.join(os.path.dirname(__file__), "cann")
deferred.recorder_library = _recorder_library


def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tvm_ascend.hooks import install
    from tvm_ascend.hooks.versions import first_use

    with first_use():
        install()  # `import tvm` has done so, unless it was told not to
        module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return module if name in _SUBMODULES else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
