"""The modules in which Relay keeps its operators, made from the table."""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from tvm_ascend.relay import table
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.operators.norms import dropout


def _module(path: str, members: dict[str, Any], *aliases: str) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(f"tvm_ascend.relay.{path}", None, is_package=True)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(members, __all__=list(members))
    vars(module)["__getattr__"] = explaining(f"relay.{path}", members)
    sys.modules.update({f"tvm_ascend.relay.{name}": module for name in (path, *aliases)})
    return module


def _operators(prefix: str) -> dict[str, Any]:
    parts = ((name.rpartition("."), operator) for name, operator in table.OPERATORS.items())
    return {name: operator.public for (owner, _, name), operator in parts if owner == prefix}


PLAIN = _operators("")
nn = _module("nn", {**_operators("nn"), "dropout": dropout}, "op.nn")
image = _module("image", _operators("image"), "op.image")
qnn = _module("qnn", {**_operators("qnn"), "op": _module("qnn.op", _operators("qnn"))})
vision = _module("vision", _operators("vision"), "op.vision")
