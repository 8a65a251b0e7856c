"""The modules in which Relay keeps its operators, made from the table."""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from tvm_ascend.relay import operators, qnn_passes, table  # noqa: F401
from tvm_ascend.relay.missing import explaining


def _module(path: str, members: dict[str, Any], *aliases: str) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(f"tvm_ascend.relay.{path}", None, is_package=True)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(members, __all__=list(members))
    vars(module)["__getattr__"] = explaining(f"relay.{path}", members)
    sys.modules.update({f"tvm_ascend.relay.{name}": module for name in (path, *aliases)})
    return module


def _operators(prefix: str) -> dict[str, Any]:
    public = {name: operator.public for name, operator in table.OPERATORS.items()}
    parts = ((name.rpartition("."), make) for name, make in (public | table.FUNCTIONS).items())
    return {name: make for (owner, _, name), make in parts if owner == prefix}


PLAIN = _operators("")
nn = _module("nn", _operators("nn"), "op.nn")
image = _module("image", _operators("image"), "op.image")
_QNN_PARTS = {
    "op": _module("qnn.op", _operators("qnn")),
    "transform": _module("qnn.transform", {n: getattr(qnn_passes, n) for n in qnn_passes.__all__}),
}
qnn = _module("qnn", _operators("qnn") | _QNN_PARTS)
vision = _module("vision", _operators("vision"), "op.vision")
