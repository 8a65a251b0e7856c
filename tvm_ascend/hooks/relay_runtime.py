"""What importing Relay adds to `tvm.runtime`: the names that Relay's scripts run models with."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def extend_runtime(
    modules: dict[str, ModuleType],
    old_device: Callable[..., Any],
    executable: type,
    machine: type,
    is_relays: Callable[[Any], bool],
) -> None:
    """`VirtualMachine(exe, ...)` gives a `machine` if `is_relays(exe)`, and else Relax's."""
    import tvm
    from tvm import runtime

    for name, module in modules.items():
        sys.modules[f"tvm.runtime.{name}"] = vars(runtime)[name] = module
    runtime.NDArray = runtime.Tensor
    runtime.Tensor.asnumpy = runtime.Tensor.numpy
    runtime.vm.Executable = executable

    def new(cls: type, *args: Any, **options: Any) -> Any:
        exe = args[0] if args else options.get("exe")
        return machine(*args, **options) if is_relays(exe) else object.__new__(cls)

    runtime.vm.VirtualMachine.__new__ = staticmethod(new)
    stock = tvm.device

    @functools.wraps(stock)
    def device(*args: Any, **options: Any) -> Any:
        try:
            return stock(*args, **options)
        except (TypeError, ValueError):  # a target, or the old keywords
            return old_device(*args, **options)

    tvm.device = device
