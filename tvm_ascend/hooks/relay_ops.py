"""Lets TVM's operators and global variables work with Relay's expressions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Held:
    """TVM stores it as it is. A function it would wrap, and then call with its own nodes."""

    function: Callable[..., Any]


def keep_python_attributes(is_relays: Callable[[str], bool]) -> None:
    """A function that is an attribute of such an operator gets Relay's expressions, with types."""
    from tvm.ir import _ffi_api as api

    register, store, load = api.RegisterOpAttr, api.OpSetAttr, api.OpGetAttr

    def held(op_name: str, key: str, value: Any) -> Any:
        is_for_relay = is_relays(op_name) or key.startswith(("target.", "FTVM"))
        return _Held(value) if is_for_relay and callable(value) else value

    def get(op: Any, key: str) -> Any:
        return value.function if isinstance(value := load(op, key), _Held) else value

    api.RegisterOpAttr = lambda name, key, x, level: register(name, key, held(name, key, x), level)
    api.OpSetAttr = lambda op, key, x, level: store(op, key, held(op.name, key, x), level)
    api.OpGetAttr = get


def call_global_variables(relay_expr: type, relay_call: Callable[..., Any]) -> None:
    """`name(x)` is one of Relay's expressions if `x` is."""
    from tvm.ir import GlobalVar

    stock = GlobalVar.__call__

    def call(name: Any, *args: Any) -> Any:
        is_relay = any(isinstance(arg, relay_expr) for arg in args)
        return relay_call(name, args) if is_relay else stock(name, *args)

    GlobalVar.__call__ = call


def restore_names() -> None:
    """What scripts for Relay's BYOC call, and TVM has only renamed."""
    import tvm
    import tvm_ffi

    vars(tvm).setdefault("register_func", tvm.register_global_func)
    vars(tvm.ir).setdefault("structural_equal", tvm_ffi.structural_equal)
    vars(tvm.ir).setdefault("structural_hash", tvm_ffi.structural_hash)
