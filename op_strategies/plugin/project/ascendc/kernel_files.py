"""Finds an operator's kernel among the sources in `op_kernel/`."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from op_strategies.base.errors import suggestion
from op_strategies.base.reading import read_text
from op_strategies.plugin.project.sources import SOURCES, files_in

KERNELS = "op_kernel"
_COMMENT_OR_TEXT = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'\\?[{}"]'""", re.DOTALL)
_BRACE_OR_LAUNCH = re.compile(r"(\)\s*)?\{|\}|<<<")
_KEYWORD = re.compile(r"\b__(?:vector__|cube__|mix__\s*\([^)]*\))")
CORES = {
    "": "",
    **dict.fromkeys(("__vector__", "__mix__(0,1)"), "vector"),
    **dict.fromkeys(("__cube__", "__mix__(1,0)"), "cube"),
    "__mix__(1,2)": "mix",
}
_DEFINITION = re.compile(r"\b__global__\b[^;{}]{0,200}?\bvoid\s+(\w+)\s*\([^;{}]*\{")


class KernelFile(NamedTuple):
    path: Path
    function: str
    line: int
    keyword: str  # the one that names its cores, if any


def sources_in(folder: Path, suffixes: Collection[str] = SOURCES) -> list[Path]:
    """Those in arch35/ replace the others on the 950, which is not simulated."""
    return [p for p in files_in(folder, suffixes) if "arch35" not in p.relative_to(folder).parts]


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _code(text: str) -> str:
    return _COMMENT_OR_TEXT.sub(lambda match: _blank(match[0]), text)


def without_launchers(text: str) -> str:
    """Empties each function that launches a kernel with <<<…>>>, which is no C++.

    Many kernels' files have one for running them outside of their project. Lines stay in place.
    """
    code, depth = _code(text), 0
    body: tuple[int, int] | None = None  # the start and the depth of the outermost function's
    launches = False
    for match in _BRACE_OR_LAUNCH.finditer(code):
        depth += match[0].endswith("{") - (match[0] == "}")
        if body is None:
            body, launches = (match.end(), depth) if match[1] else None, False
        elif depth >= body[1]:
            launches |= match[0] == "<<<"
        else:
            start, end, body = body[0], match.start(), None
            if launches:  # a directive may have its other half outside of the function
                kept = re.sub(r"(?m)^(?![ \t]*#).+", lambda m: _blank(m[0]), code[start:end])
                text = text[:start] + kept + text[end:]
    return text


def kernels_in(folder: Path) -> list[KernelFile]:
    found = []
    for path in sources_in(folder, (*SOURCES, ".asc")):
        code = _code(read_text(path, "the kernel"))
        for match in _DEFINITION.finditer(code):
            start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
            keyword = "".join("".join(_KEYWORD.findall(code, start, match.start(1))).split())
            line = code.count("\n", 0, match.start(1)) + 1
            found.append(KernelFile(path, match[1], line, keyword))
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
    kernel = found[paths[0]]
    return kernel if kernel.keyword in CORES else f"{kernel.keyword} is not supported"
