"""Supplies `tvm.relay` and its companions, and makes the changes that importing Relay brings."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tvm_ascend.hooks.versions import first_use

RELAY = "tvm_ascend.relay"
_ALIASES = {
    "tvm.relay": RELAY,
    "tvm.parser": "tvm_ascend.relay.parser",
    "tvm.nd": "tvm_ascend.relay.nd",
    "tvm.contrib.graph_executor": "tvm_ascend.relay.graph_executor",
    "tvm.contrib.utils": "tvm.support.utils",
}


def supply_relay() -> None:
    # Behind Python's own finder, an alias would run each submodule a second time.
    sys.meta_path.insert(0, _AliasImporter())
    for package in {alias.rpartition(".")[0] for alias in _ALIASES}:
        vars(importlib.import_module(package))["__getattr__"] = functools.partial(_lookup, package)


def extend_for_relay(
    entering: Callable[..., Any],
    leaving: Callable[[Any], Any],
    astext: Callable[..., str],
    last_finder: Any,
    too_deep: type[Exception],
) -> None:
    """Importing Relay calls this. An IRModule then takes and gives Relay's functions too."""
    import tvm_ffi
    from tvm import IRModule

    create, add, lookup = IRModule.__init__, IRModule._add, IRModule.__getitem__
    from_expr, update = IRModule.from_expr, IRModule.update_func

    def all_entering(functions: Any) -> Any:
        is_dict = isinstance(functions, dict)
        return {name: entering(f) for name, f in functions.items()} if is_dict else functions

    def init(self: Any, functions: Any = None, *args: Any, **options: Any) -> None:
        create(self, all_entering(functions), *args, **options)

    IRModule.__init__ = init
    IRModule._add = lambda self, var, val, update=True: add(self, var, entering(val, self), update)
    IRModule.update_func = lambda self, var, func: update(self, var, entering(func, self))
    IRModule.__getitem__ = lambda self, var: leaving(lookup(self, var))
    IRModule.from_expr = staticmethod(
        lambda expr, functions=None: from_expr(entering(expr), all_entering(functions))
    )
    IRModule.astext = astext
    sys.meta_path.append(last_finder)
    tvm_ffi.register_error("AscendTooDeep", too_deep)
    # As in Relay: a visitor recurses once for each layer of a model.
    sys.setrecursionlimit(max(10_000, sys.getrecursionlimit()))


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
        loader: Any = self
        with first_use():
            return ModuleSpec(name, loader, origin=real) if importlib.util.find_spec(real) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        with first_use():
            sys.modules[module.__name__] = importlib.import_module(module.__spec__.origin)
