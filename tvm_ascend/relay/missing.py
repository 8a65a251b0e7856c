"""Explains a Relay name that is not offered."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from op_strategies.base.errors import AscendError

# What does the job of a name of TVM v0.19.0.
REPLACEMENTS = {
    "relay.quantize": "tvm.relay.qnn",
    "relay.transform.CombineParallelDense": "tvm.relax.transform.CombineParallelMatmul",
    "relay.transform.LambdaLift": "tvm.relax.transform.LambdaLift",
    "relay.transform.ToANormalForm": "tvm.relax.transform.Normalize",
    "relay.transform.gradient": "tvm.relax.transform.Gradient",
    "relay.build_module.BuildModule": "tvm.relay.build",
    "relay.backend.graph_executor_codegen": "tvm.relay.build",
    "relay.backend.interpreter": "tvm.relay.create_executor",
}
_MAX_LISTED = 12


class NotOffered(AscendError, AttributeError):
    """So that `hasattr` says no."""


class NotOfferedModule(AscendError, ImportError):
    pass


def explanation(module: str, name: str, offered: Sequence[str] = ()) -> str:
    message = (
        f"tvm.{module}.{name} is not among the parts of Relay that tvm-ascend offers "
        "(docs/relay.md lists them)."
    )
    if replacement := REPLACEMENTS.get(f"{module}.{name}"):
        return f"{message} The nearest thing is {replacement}."
    if 0 < len(offered) <= _MAX_LISTED:
        return f"{message} tvm.{module} has {', '.join(offered)}."
    return message


def explaining(module: str, members: Mapping[str, Any]) -> Callable[[str], Any]:
    """The `__getattr__` of a module with these globals."""

    def lookup(name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(f"module 'tvm.{module}' has no attribute {name!r}")
        raise NotOffered(explanation(module, name, members.get("__all__", ())))

    return lookup


class MissingModules:
    """The last of Python's finders: it explains a failed import from Relay."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("tvm_ascend.relay."):
            module, _, member = name.removeprefix("tvm_ascend.").rpartition(".")
            raise NotOfferedModule(explanation(module, member))
