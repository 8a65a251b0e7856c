"""Finds an operator's kernel among the sources in `op_kernel/`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from op_strategies.base.errors import suggestion
from op_strategies.base.reading import read_text
from op_strategies.plugin.project.sources import SOURCES, files_in

KERNELS = "op_kernel"
_COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DEFINITION = re.compile(r"\b__global__\b[^;{}]{0,200}?\bvoid\s+(\w+)\s*\([^;{}]*\{")


class KernelFile(NamedTuple):
    path: Path
    function: str
    line: int


def kernels_in(folder: Path) -> list[KernelFile]:
    found = []
    for path in files_in(folder, (*SOURCES, ".asc")):
        text = read_text(path, "the kernel")
        code = _COMMENT_OR_TEXT.sub(lambda match: " " + "\n" * match[0].count("\n"), text)
        for match in _DEFINITION.finditer(code):
            found.append(KernelFile(path, match[1], code.count("\n", 0, match.start(1)) + 1))
    return found


def find_kernel(
    kernels: Sequence[KernelFile], usual_name: str, settings: Mapping[str, str]
) -> KernelFile | str:
    """The kernel, or why there is none. Its file's name counts only if several files have it."""
    function = settings.get("opInterface.value", usual_name)
    found = {each.path: each for each in reversed(kernels) if each.function == function}
    named = [path for path in found if path.stem == settings.get("opFile.value", usual_name)]
    paths = sorted(named or found)
    if not paths:
        hint = suggestion(function, [each.function for each in kernels])
        lack = f"no source in {KERNELS}/ defines a __global__ function {function}"
        return f"{lack}.{hint}" if hint else lack
    if len(paths) > 1:
        return f"both {str(paths[0])!r} and {str(paths[1])!r} define {function}"
    if not paths[0].name.isprintable() or '"' in paths[0].name:
        return f"C++ cannot include a file of the name {paths[0].name!r}"
    return found[paths[0]]
