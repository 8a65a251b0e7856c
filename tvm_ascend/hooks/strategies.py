"""What importing Relay adds to `tvm.te`, `tvm.topi`, `tvm.target` and `tvm.ir` for strategies."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any


def extend_for_strategies(
    target: Mapping[str, Any],
    schedule: Mapping[str, Any],
    generic_schedule: Callable[..., Any],
    add_type_rel: Callable[..., None],
) -> None:
    """`target` is for `tvm.target`, and `schedule` for `tvm.te` and `tvm.te.schedule`."""
    import tvm
    import tvm.topi

    def generic(name: str) -> Any:
        if name == "default_schedule" or name.startswith("schedule_"):
            return generic_schedule
        raise AttributeError(f"module 'tvm.topi.generic' has no attribute {name!r}")

    vars(tvm.target).update(target)
    vars(tvm.te).update(schedule)
    _add_module("tvm.te.schedule", schedule)
    _add_module("tvm.topi.generic", {"__getattr__": generic})
    for family in ("default", "extern", "injective", "nn"):
        _add_module(f"tvm.topi.generic.{family}", {"__getattr__": generic})
    tvm.ir.Op.add_type_rel = add_type_rel
    make_node, set_key = tvm.ir.make_node, tvm.ir.Op.set_attrs_type_key

    def renamed(type_key: str) -> str:
        return "ir.DictAttrs" if type_key == "DictAttrs" else type_key

    tvm.ir.make_node = lambda type_key, **fields: make_node(renamed(type_key), **fields)
    # Relay's classes of attributes are gone, and every call keeps its own in a dictionary.
    tvm.ir.Op.set_attrs_type_key = lambda op, key: set_key(
        op, "ir.DictAttrs" if key.startswith("relay.attrs.") else renamed(key)
    )


def _add_module(name: str, members: Mapping[str, Any]) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(members)
    package, _, member = name.rpartition(".")
    setattr(sys.modules[package], member, module)
