"""Says what to use in place of a Relay name that is not offered."""

import difflib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from op_strategies.base.errors import AscendError

_NEAREST = {
    "relay.vm": "tvm.compile with tvm.relax.VirtualMachine",
    "relay.backend": "tvm.compile",
    "relay.optimize": "tvm.relax.get_pipeline",
    "relay.parse": "tvm.script.from_source",
    "relay.fromtext": "tvm.script.from_source",
    "relay.quantize": "tvm.relax.op.quantize",
    "relay.prelude": "tvm.relax.BlockBuilder",
    "relay.random": "tvm.relax.op.multinomial_from_uniform",
    "relay.transform.AlterOpLayout": "tvm.relax.transform.ConvertLayout",
    "relay.transform.MergeComposite": "tvm.relax.transform.FuseOpsByPattern",
    "relay.transform.AnnotateTarget": "tvm.relax.transform.FuseOpsByPattern",
    "relay.transform.MergeCompilerRegions": "tvm.relax.transform.MergeCompositeFunctions",
    "relay.transform.PartitionGraph": "tvm_ascend.partition_for_ascend",
    "relay.transform.ToANormalForm": "tvm.relax.transform.Normalize",
    "relay.transform.gradient": "tvm.relax.transform.Gradient",
    "relay.frontend.from_pytorch": "tvm.relax.frontend.torch.from_exported_program",
    "relay.frontend.from_tflite": "tvm.relax.frontend.tflite.from_tflite",
    "relay.frontend": "relay.frontend.from_onnx, on an export of the model",
    "relay.testing": "tvm.relax.testing",
    "contrib.graph_executor.create": 'GraphModule(lib["default"](device))',
    "contrib.graph_executor": "tvm.relax.VirtualMachine",
}
# Where today's TVM keeps what each of Relay's modules had.
_SUCCESSORS = {
    "relay": ("op", ""),
    "relay.op": ("op",),
    "relay.nn": ("op.nn", "op"),
    "relay.image": ("op.image", "op.vision"),
    "relay.qnn": ("op",),
    "relay.transform": ("transform",),
    "relay.analysis": ("analysis",),
    "relay.dataflow_pattern": ("dpl",),
}


class NotOffered(AscendError, AttributeError):
    """So that `hasattr` says no."""


class NotOfferedModule(AscendError, ImportError):
    pass


def _nearest(module: str, name: str) -> str:
    if known := _NEAREST.get(f"{module}.{name}") or _NEAREST.get(module):
        return known
    candidates: dict[str, str] = {}
    for path in reversed(_SUCCESSORS.get(module, ("",))):
        prefix = f"tvm.relax.{path}".rstrip(".")
        members = dir(pkgutil.resolve_name(prefix))
        candidates |= {each: f"{prefix}.{each}" for each in members if each[0] != "_"}
    close = difflib.get_close_matches(name, candidates, n=1)
    return candidates[close[0]] if close else prefix


def explanation(module: str, name: str, offered: Iterable[str] = ()) -> str:
    similar = difflib.get_close_matches(name, list(offered), n=1, cutoff=0.85)
    hint = f" Did you mean {similar[0]}?" if similar else ""
    return (
        f"tvm.{module}.{name} is not among the parts of Relay that tvm-ascend offers "
        f"(docs/relay.md lists them).{hint} The nearest thing in today's TVM is "
        f"{_nearest(module, name)}."
    )


def explaining(module: str, offered: Mapping[str, Any]) -> Callable[[str], Any]:
    """The `__getattr__` of a module."""

    def lookup(name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(f"module 'tvm.{module}' has no attribute {name!r}")
        raise NotOffered(explanation(module, name, offered))

    return lookup


class MissingModules:
    """The last of Python's finders: it explains a failed import from Relay."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("tvm_ascend.relay."):
            module, _, member = name.removeprefix("tvm_ascend.").rpartition(".")
            raise NotOfferedModule(explanation(module, member))
