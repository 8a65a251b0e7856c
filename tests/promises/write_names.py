"""Run by a release, from its own checkout: lists what it offers in FOLDER/names.json.

A name is offered by an `__all__`, a doc, a tutorial or a generated file. So is each member of a
class in Relay's interface. A member of another class is offered if the text that presents the class
names it: the manual, or for a class that the manual leaves out, the docstring of its module.
"""

import enum
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import tvm_ascend
from op_strategies.platform import isa
from op_strategies.platform.soc import soc_names
from op_strategies.prototype import all_ops
from relay_passes.pipeline import optional_pass_names
from tests.promises.surface import PACKAGES, command_lines, is_ours, members, parameters
from tvm_ascend.cli import atc

TREE = Path(tvm_ascend.__file__).parents[1]
# What is offered, and is in no `__all__`. None stands for all that is public.
NAMED_ELSEWHERE = {
    "relay_passes.report": ["recording", "summary"],
    "tvm_ascend.cli": ["main"],
    "tvm_ascend.es": None,
    "tvm_ascend.es.builder": ["GraphBuilder", "Several", "TensorHolder", "TensorLike", "call"],
    "tvm_ascend.tools.value_check": ["ValueCheck"],
    "tvm.relay": None,
}
# Users are only handed these: their constructors take what is private.
NEVER_CONSTRUCTED = {
    "op_strategies:KernelContext",
    "relay_passes:CustomPassContext",
    "relay_passes:Node",
    "relay_passes:Tensor",
    "tvm_ascend:Model",
    "tvm_ascend.es:Graph",
    "tvm_ascend.es:TensorHolder",
}
RELAY_OPERATORS = ("nn", "image", "qnn", "qnn.op", "annotation", "op")
RELAY_ALIASES = ("op.nn", "op.image", "op.annotation")
OLD_TVM = ("tvm.nd", "tvm.contrib.graph_executor")


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in TREE.glob(pattern))


def offered_modules():
    """Each with its names, the shortest paths first."""
    paths = [*PACKAGES, *OLD_TVM, *(f"tvm.relay.{p}" for p in RELAY_OPERATORS + RELAY_ALIASES)]
    for package in PACKAGES:
        for found in pkgutil.walk_packages([str(TREE / package)], f"{package}."):
            if not found.name.endswith("__main__"):
                paths.append(found.name.replace("tvm_ascend.relay.", "tvm.relay."))
    modules = {path: importlib.import_module(path) for path in [*paths, *NAMED_ELSEWHERE]}
    for path in sorted(modules, key=lambda path: (path.count("."), path)):
        module = modules[path]
        if names := vars(module).get("__all__") or NAMED_ELSEWHERE.get(path):
            yield path, {name: getattr(module, name) for name in sorted(names)}
        elif path in NAMED_ELSEWHERE:
            public = sorted((n, thing) for n, thing in vars(module).items() if n[0] != "_")
            yield path, {n: thing for n, thing in public if not inspect.ismodule(thing)}


def mentioned(text):
    quoted = " ".join(re.findall(r"`[^`\n]+`", text))
    return {*re.findall(r"\.(\w+)", text), *re.findall(r"\w+", quoted)}


def python_names():
    """From "module:name.member" to its parameters, or to None."""
    manual = mentioned(text_of("README.md", "docs/*.md", "tutorials/**/*.py", "tvm_*/**/*.jinja"))
    names, seen = {}, set()
    for path, things in offered_modules():
        is_in_manual = path in PACKAGES or path in NAMED_ELSEWHERE
        words = manual if is_in_manual else mentioned(importlib.import_module(path).__doc__ or "")
        for name, thing in things.items():
            names[key := f"{path}:{name}"] = None
            if not is_ours(thing) or not callable(thing) or id(thing) in seen:
                continue
            seen.add(id(thing))
            if not inspect.isclass(thing):
                names[key] = parameters(thing)
                continue
            is_enum = issubclass(thing, enum.Enum)
            if is_ours(thing.__init__) and not is_enum and key not in NEVER_CONSTRUCTED:
                names[key] = parameters(thing)
            is_whole = is_enum or path.startswith("tvm.")
            for member in sorted(members(thing) if is_whole else members(thing) & words):
                method = getattr(thing, member, None)
                is_method = inspect.isroutine(method) and getattr(method, "__name__", "") == member
                names[f"{key}.{member}"] = parameters(method) if is_method else None
    return names


def main(folder):
    sources = text_of(*(f"{p}/**/*.{end}" for p in PACKAGES for end in ("py", "cc")))
    include = next(TREE.glob("tvm_ascend/*/include"))
    lists = {
        "commands": command_lines(),
        "atc": sorted({*atc._HINTS, *atc._LACKING} - {"is_weight_clip"}),  # all take a 0
        "environment": sorted({*re.findall(r'(?:environ\.get|getenv)\("(\w+)"', sources)}),
        "chips": soc_names(),
        "operators": sorted(op.type for op in all_ops()),
        "passes": optional_pass_names(),
        "instructions": sorted({i.mnemonic.lower() for i in isa.INSTRUCTIONS.values()}),
        "headers": sorted(str(path.relative_to(include)) for path in include.rglob("*.h")),
    }
    # An entry a line.
    parts = [f'"{kind}": {json.dumps(list(names), indent=0)}' for kind, names in lists.items()]
    entries = (f"{json.dumps(name)}: {json.dumps(words)}" for name, words in python_names().items())
    parts.append('"python": {\n' + ",\n".join(entries) + "\n}")
    Path(folder, "names.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
