"""Sends what a test builds for "llvm" to an Ascend target."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import pytest
import tvm
from tvm import relax

from tvm_ascend.tags import TARGET_KEY

_LIBRARIES = ("tvm", "tvm_ascend", "relay_passes", "op_strategies")


def _called_by_a_test() -> bool:
    """The compiler builds for the host too, to fold constants; that must stay as it is."""
    module = str(sys._getframe(2).f_globals.get("__name__"))
    return module.partition(".")[0] not in _LIBRARIES


class Retarget:
    def __init__(self, target: tvm.target.Target) -> None:
        self.builds = 0
        self._target = target
        self._legalized: list[tuple[tvm.IRModule, tvm.IRModule]] = []

    def install(self, patch: pytest.MonkeyPatch) -> None:
        for owner, name in ((tvm, "compile"), (tvm, "build"), (relax, "build")):
            patch.setattr(owner, name, self._building(getattr(owner, name)))
        patch.setattr(relax.transform, "LegalizeOps", self._noting(relax.transform.LegalizeOps))

    def forget(self) -> None:
        self._legalized.clear()

    def instead(self, target: tvm.target.Target) -> tvm.target.Target:
        if target.kind.name != "llvm" or TARGET_KEY in target.keys:
            return target
        self.builds += 1
        return self._target

    def _building(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def build(mod: Any, target: Any = None, *args: Any, **options: Any) -> Any:
            functions = mod.functions.values() if isinstance(mod, tvm.IRModule) else ()
            has_graph = any(isinstance(function, relax.Function) for function in functions)
            if has_graph and _called_by_a_test():
                given = target or tvm.target.Target.current(allow_none=True) or "llvm"
                if (chosen := self.instead(tvm.target.Target(given))) is self._target:
                    mod, target = self._before_legalizing(mod), chosen
            return stock(mod, target, *args, **options)

        return build

    def _noting(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        """A test sees its module legalized, but that would leave the AI Core no operator."""

        @functools.wraps(stock)
        def legalize_ops(*args: Any, **options: Any) -> Any:
            legalize = stock(*args, **options)
            if args or options or not _called_by_a_test():
                return legalize

            def run(mod: tvm.IRModule, _context: Any) -> tvm.IRModule:
                result = legalize(mod)
                self._legalized.append((mod.clone(), result.clone()))
                return result

            return tvm.transform.module_pass(run, 0, "NotingLegalizeOps")

        return legalize_ops

    def _before_legalizing(self, mod: tvm.IRModule) -> tvm.IRModule:
        """The module that was legalized, if only its functions' attributes changed since."""
        now = dict(mod.functions.items())
        for before, after in reversed(self._legalized):
            then = dict(after.functions.items())
            if now.keys() == then.keys() and all(now[n].body.same_as(then[n].body) for n in now):
                for name, f in before.functions_items():
                    if isinstance(f, relax.Function):
                        attrs = now[name].attrs
                        before[name] = relax.Function(f.params, f.body, f.ret_ty, f.is_pure, attrs)
                return before
        return mod
