"""What TVM's test files of v0.19 use and today's TVM lacks, outside Relay itself."""

import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pytest
import tvm
import tvm.script
import tvm.support.nvcc
import tvm.testing

from op_strategies.base.errors import AscendError

# What TVM's one error class stood for.
_TVM_ERROR = (AscendError, RuntimeError)
# Files import these for a few of their tests, which alone should fail for want of them.
_ABSENT = {
    "tvm.autotvm": "",
    "tvm.contrib.cudnn": "",
    "tvm.topi.cuda.conv3d_winograd": "_infer_tile_size",
    "tvm.relay.backend.interpreter": "ConstructorValue RefValue",
    "tvm.relay.loops": "while_loop",
    "tvm.relay.prelude": "Prelude",
    "tvm.relay.testing.inception_v3": "get_workload",
    "tvm.relay.testing.lstm": "get_workload",
    "tvm.relay.op": "register_alter_op_layout",
    "tvm.relay.quantize._annotate": "attach_simulated_quantize QAnnotateKind",
    "tvm.relay.transform.infer_layout_utils": "InferCorrectLayoutOutput",
}


def supply(patch: pytest.MonkeyPatch, any_size: Callable[[], Any]) -> None:
    def add(owner: ModuleType, **members: Any) -> None:
        for name, value in members.items():
            if name not in vars(owner):
                patch.setitem(vars(owner), name, value)

    def alias(name: str, module: ModuleType) -> ModuleType:
        patch.setitem(sys.modules, name, module)
        package, _, member = name.rpartition(".")
        if package in sys.modules:
            add(sys.modules[package], **{member: module})
        return module

    def new(name: str, **members: Any) -> None:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        add(alias(name, importlib.util.module_from_spec(spec)), **members)

    new("tvm.testing.plugin")
    sys.modules["tvm.testing.plugin"].__doc__ = "PYTEST_DONT_REWRITE"
    new("tvm._ffi")
    new("tvm._ffi.base", TVMError=_TVM_ERROR)
    new("tvm.tir", Any=any_size, **{n: v for n, v in vars(tvm.tirx).items() if n[0] != "_"})
    alias("tvm.script.tir", tvm.script.tirx)
    alias("tvm.contrib.nvcc", tvm.support.nvcc)
    new("tvm.topi.nn.qnn", SQNN_DTYPE_TO_CODE={"disable": 0, "int8": 1, "uint8": 2, "int32": 3})
    new("tvm.relay.qnn.op.legalizations", hardswish_func=lambda x: x * np.clip(x + 3, 0, 6) / 6)
    for path, names in _ABSENT.items():
        try:
            importlib.import_module(path)
        except ImportError:
            new(path)
        add(sys.modules[path], **{name: _absent(f"{path}.{name}") for name in names.split()})
    add(tvm, TVMError=_TVM_ERROR)
    add(tvm.error, TVMError=_TVM_ERROR)
    add(tvm.te, size_var=lambda name="size", dtype="int64": tvm.te.var(name, dtype))
    add(np, product=np.prod)
    add(
        tvm.testing,
        __getattr__=_requirement,
        uses_gpu=_unmarked,
        parameters=_parameters,
        parametrize_targets=_parametrize_targets,
        exclude_targets=lambda *names: _for_llvm(pytest.mark.skip("not for llvm"), names),
        known_failing_targets=lambda *names: _for_llvm(pytest.mark.xfail, names),
    )
    device = tvm.device

    def device_or_target(name: Any, *args: Any, **options: Any) -> Any:
        return device("cpu" if str(name).startswith("llvm") else name, *args, **options)

    patch.setattr(tvm, "device", device_or_target)


def _absent(name: str) -> Callable[..., Any]:
    def refuse(*args: Any, **options: Any) -> Any:
        raise AscendError(f"{name} is not in today's TVM, and tvm-ascend does not offer it.")

    return refuse


def _unmarked(test: Any = None) -> Any:
    return _unmarked if test is None else test


def _for_llvm(mark: Any, names: Sequence[str]) -> Any:
    return mark if "llvm" in names else _unmarked


def _requirement(name: str) -> Any:
    if not name.startswith("requires_"):
        raise AttributeError(f"module 'tvm.testing' has no attribute {name!r}")
    feature = name.removeprefix("requires_")
    return _unmarked if feature == "llvm" else pytest.mark.skip(reason=f"it needs {feature}")


def _parametrize_targets(*targets: Any) -> Any:
    if len(targets) == 1 and callable(targets[0]):
        return targets[0]
    for_cpu = [target for target in targets or ["llvm"] if str(target).startswith("llvm")]
    return pytest.mark.parametrize("target", for_cpu)


def _parameters(*rows: Sequence[Any], ids: Any = None) -> list[Callable[..., Any]]:
    """One fixture for each column. They take their values from the same row."""
    caller = sys._getframe(1).f_locals
    name = f"_row_{sum(key.startswith('_row_') for key in caller)}"

    @pytest.fixture(params=rows, ids=None if ids is None else list(ids), name=name)
    def row(*_self: Any, request: pytest.FixtureRequest) -> Any:
        return request.param

    def column(index: int) -> Any:
        def value(*_self: Any, **fixtures: Any) -> Any:
            return fixtures[name][index]

        kinds = inspect.Parameter
        value.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [kinds("_self", kinds.VAR_POSITIONAL), kinds(name, kinds.KEYWORD_ONLY)]
        )
        return pytest.fixture(value)

    caller[name] = row
    return [column(index) for index in range(len(rows[0]))]
