"""Every place where the plugin hooks into TVM.

`import tvm` ends by calling `install`, so it must be cheap, and may find `tvm_ascend` and its
siblings half imported. Each hook therefore imports what it needs when it is first used.
"""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from op_strategies.base import forks
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import DEFAULT_SOC, soc_names

# At 3, LLVM can spend minutes on a loop of unknown length around fixed ones, and gains nothing.
LLVM_OPT_LEVEL = 2
TARGET_KEY = "ascend"
TESTED_VERSIONS = {"tvm": "0.27.0.post1", "tvm_ffi": "0.1.14.post1"}

_MODULE_KINDS = ("ascend", "ascend.model", "ascend.variant", "ascend.weights")
_ALIASES = {
    "tvm.relay": "tvm_ascend.relay",
    "tvm.nd": "tvm_ascend.relay.nd",
    "tvm.contrib.graph_executor": "tvm_ascend.relay.graph_executor",
    "tvm.contrib.utils": "tvm.support.utils",
}


@functools.cache
def install() -> None:
    """Make TVM aware of the plugin. TVM calls this through the `tvm.backends` entry point."""
    import tvm
    import tvm_ffi

    # Or Ctrl-C inside a pass that is written in Python comes out as an empty RuntimeError.
    tvm_ffi.register_error("KeyboardInterrupt", KeyboardInterrupt)
    tvm_ffi.register_error("AscendInternalError", InternalError)
    if os.environ.get("TVM_ASCEND_RELAY") != "0":
        _supply_relay()
    for kind in _MODULE_KINDS:
        _register_loader(f"ffi.Module.load_from_bytes.{kind}")
    tvm.register_global_func("ascend.run_ai_cpu_kernel", _run_ai_cpu_kernel, override=True)
    tvm.register_global_func("ascend.rpc.start", _start_remote_call, override=True)
    if hasattr(tvm, "relax"):  # a runtime-only TVM can load models, and compile none
        _register_targets()
        _wrap_pipelines()
        tvm.register_global_func("relax.ext.ascend", _generate_code, override=True)
        tvm.register_global_func("ascend.lower_relay_functions", _lower_relay, override=True)


def require_tested_tvm() -> None:
    """Refuse a TVM whose C++ interface may differ from ours: the alternative is a segfault."""
    found = {name: importlib.import_module(name).__version__ for name in TESTED_VERSIONS}
    if found != TESTED_VERSIONS:
        raise AscendError(
            f"tvm-ascend is not tested with {_requirements(found)}.\n"
            f"Install the versions it needs: pip install {_requirements(TESTED_VERSIONS)}"
        )


def _requirements(versions: dict[str, str]) -> str:
    return " ".join(f"apache-{name.replace('_', '-')}=={v}" for name, v in versions.items())


@forks.held_off()
def _use(module: str) -> ModuleType:
    require_tested_tvm()
    return importlib.import_module(module)


def _register_targets() -> None:
    """Python cannot add a target kind, so "ascend" is a tag over the AI CPU's kind, LLVM."""
    from tvm.target import register_tag

    tags = {TARGET_KEY: DEFAULT_SOC} | {f"{TARGET_KEY}/{soc}": soc for soc in soc_names()}
    for tag, soc in tags.items():
        config: dict[str, Any] = {"kind": "llvm", "keys": [TARGET_KEY, "cpu"], "feature.soc": soc}
        config["opt-level"] = LLVM_OPT_LEVEL
        register_tag(tag, config, override=True)


def _wrap_pipelines() -> None:
    """TVM has no hook for one target's pipeline, and would build ours for the CPU in silence."""
    import tvm
    from tvm.relax import pipeline

    def is_ours(target: Any) -> bool:
        return target is not None and TARGET_KEY in target.keys

    def ours(target: Any) -> Any:
        return _use("tvm_ascend.pipeline").target_pipeline(target)

    def by_current_target(stock: Callable[[], Any]) -> Any:
        def dispatch(mod: Any, _context: Any) -> Any:
            target = tvm.target.Target.current(allow_none=True)
            return (ours(target) if is_ours(target) else stock())(mod)

        return tvm.transform.module_pass(dispatch, opt_level=0, name="DefaultPipeline")

    for name in ("default", "default_build"):
        stock = pipeline.PIPELINE_MAP[name]
        pipeline.PIPELINE_MAP[name] = functools.partial(by_current_target, stock)

    stock_for_target = pipeline.get_default_pipeline

    @functools.wraps(stock_for_target)
    def for_target(target: Any) -> Any:
        return ours(target) if is_ours(target) else stock_for_target(target)

    pipeline.get_default_pipeline = tvm.relax.get_default_pipeline = for_target


def _generate_code(functions: Any, options: Any, _constant_names: Any) -> Any:
    return _use("tvm_ascend.codegen.byoc").generate_code(functions, options)


def _run_ai_cpu_kernel(*arguments: Any) -> Any:
    return _use("tvm_ascend.runtime.cpu_kernels").launch(*arguments)


def _start_remote_call(*arguments: Any) -> Any:
    return _use("tvm_ascend.runtime.remote").start(*arguments)


def _lower_relay(mod: Any) -> Any:
    return _use("tvm_ascend.relay.modules").lowered(mod)


def _register_loader(name: str) -> None:
    """Stand in for a loader of the native library, which takes the name over once it is loaded."""
    import tvm

    def load(data: bytes) -> Any:
        _use("tvm_ascend.runtime.library").load_library()
        return tvm.get_global_func(name)(data)

    if tvm.get_global_func(name, allow_missing=True) is None:
        tvm.register_global_func(name, load)


def _supply_relay() -> None:
    # Behind Python's own finder, an alias would run each submodule a second time.
    sys.meta_path.insert(0, _AliasImporter())
    for package in {alias.rpartition(".")[0] for alias in _ALIASES}:
        vars(importlib.import_module(package))["__getattr__"] = functools.partial(_lookup, package)


def extend_modules(
    entering: Callable[[Any], Any],
    leaving: Callable[[Any], Any],
    astext: Callable[..., str],
    last_finder: Any,
) -> None:
    """Once Relay is imported, let an IRModule take and give its functions. Others pass as ever."""
    from tvm import IRModule

    create, add, lookup = IRModule.__init__, IRModule._add, IRModule.__getitem__
    from_expr, update = IRModule.from_expr, IRModule.update_func

    def all_entering(functions: Any) -> Any:
        is_dict = isinstance(functions, dict)
        return {name: entering(f) for name, f in functions.items()} if is_dict else functions

    def init(self: Any, functions: Any = None, *args: Any, **options: Any) -> None:
        create(self, all_entering(functions), *args, **options)

    IRModule.__init__ = init
    IRModule._add = lambda self, var, val, update=True: add(self, var, entering(val), update)
    IRModule.update_func = lambda self, var, func: update(self, var, entering(func))
    IRModule.__getitem__ = lambda self, var: leaving(lookup(self, var))
    IRModule.from_expr = staticmethod(
        lambda expr, functions=None: from_expr(entering(expr), all_entering(functions))
    )
    IRModule.astext = astext
    sys.meta_path.append(last_finder)


def _lookup(package: str, attribute: str) -> ModuleType:
    if (name := f"{package}.{attribute}") not in _ALIASES:
        raise AttributeError(f"module {package!r} has no attribute {attribute!r}")
    return importlib.import_module(name)


def _real_name(name: str) -> str | None:
    for alias, real in _ALIASES.items():
        if name == alias or name.startswith(f"{alias}."):
            return real + name.removeprefix(alias)
    return None


class _AliasImporter:
    """Imports `tvm.relay.x` as the very module `tvm_ascend.relay.x`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (real := _real_name(name)) is None:
            return None
        require_tested_tvm()
        loader: Any = self
        return ModuleSpec(name, loader, origin=real) if importlib.util.find_spec(real) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    @forks.held_off()
    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.origin)
