"""Every place where the plugin hooks into TVM, or changes the interpreter.

`import tvm` ends by calling `install`, so it must be cheap, and may find `tvm_ascend` and its
siblings half imported. Each hook therefore imports what it needs when it is first used.
`relay`, `relay_ops`, `relay_runtime` and `strategies` hold what importing Relay changes;
`old_names` and `retarget`, what `pytest --ascend` does.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from op_strategies.base.errors import AscendError, InternalError, KernelError, OverflowWarning
from tvm_ascend.hooks.relay import RELAY, supply_relay
from tvm_ascend.hooks.versions import first_use
from tvm_ascend.tags import TARGET_KEY, target_tags

# These keep their class on the way through TVM, or are raised by native code under these names.
_ERRORS = {
    "KeyboardInterrupt": KeyboardInterrupt,
    "AscendError": AscendError,
    "AscendInternalError": InternalError,
    "AscendKernelError": KernelError,
    "AscendOverflowWarning": OverflowWarning,
}
_MODULE_KINDS = ("ascend", "ascend.model", "ascend.variant", "ascend.weights")


@functools.cache
def install() -> None:
    """Make TVM aware of the plugin. TVM calls this through the `tvm.backends` entry point."""
    import tvm
    import tvm_ffi

    for name, kind in _ERRORS.items():
        tvm_ffi.register_error(name, kind)
    if os.environ.get("TVM_ASCEND_RELAY") != "0":
        supply_relay()
    for name in _MODULE_KINDS:
        _register_loader(f"ffi.Module.load_from_bytes.{name}")
    tvm.register_global_func("ascend.run_ai_cpu_kernel", _run_ai_cpu_kernel, override=True)
    tvm.register_global_func("ascend.draw", _draw, override=True)
    tvm.register_global_func("ascend.host_function", _host_function, override=True)
    tvm.register_global_func("ascend.rpc.start", _start_remote_call, override=True)
    tvm.register_global_func("ascend.warn_of_overflow", _warn_of_overflow, override=True)
    if hasattr(tvm, "relax"):  # a runtime-only TVM can load models, and compile none
        for tag, config in target_tags().items():
            tvm.target.register_tag(tag, config, override=True)
        _wrap_pipelines()
        tvm.register_global_func("relax.ext.ascend", _generate_code, override=True)


def _wrap_pipelines() -> None:
    """TVM has no hook for one target's pipeline, and would build ours for the CPU in silence."""
    import tvm
    from tvm.relax import pipeline

    def is_ours(target: Any) -> bool:
        return target is not None and TARGET_KEY in target.keys

    def ours(target: Any) -> Any:
        with first_use():
            from tvm_ascend.pipeline import target_pipeline
        return target_pipeline(target)

    def by_current_target(stock: Callable[[], Any]) -> Any:
        def dispatch(mod: Any, _context: Any) -> Any:
            target = tvm.target.Target.current(allow_none=True)
            if target is not None and not is_ours(target) and RELAY in sys.modules:
                from tvm_ascend.options import hosting
                from tvm_ascend.prepare.relay_calls import without_relay

                mod = without_relay(mod)  # TVM's pipeline takes no local functions
                target = hosting(target, mod)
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
    with first_use():
        from tvm_ascend.codegen.byoc import generate_code
    return generate_code(functions, options)


def _run_ai_cpu_kernel(*arguments: Any) -> Any:
    with first_use():
        from tvm_ascend.runtime.cpu_kernels import launch
    return launch(*arguments)


def _draw(*arguments: Any) -> Any:
    with first_use():
        from tvm_ascend.runtime.cpu_kernels import launch_draw
    return launch_draw(*arguments)


def _host_function(root: Any) -> Any:
    with first_use():
        from tvm_ascend.runtime.dispatch import host_function
    return host_function(root)


def _start_remote_call(*arguments: Any) -> Any:
    with first_use():
        from tvm_ascend.runtime.remote import start
    return start(*arguments)


def _warn_of_overflow(message: str) -> None:
    with first_use():
        from tvm_ascend.runtime.overflow import warn_of_overflow
    warn_of_overflow(message)


def _register_loader(name: str) -> None:
    """Stand in for a loader of the native library, which takes the name over once it is loaded."""
    import tvm

    def load(data: bytes) -> Any:
        with first_use():
            from tvm_ascend.runtime.library import load_library
        load_library()
        return tvm.get_global_func(name)(data)

    if tvm.get_global_func(name, allow_missing=True) is None:
        tvm.register_global_func(name, load)
