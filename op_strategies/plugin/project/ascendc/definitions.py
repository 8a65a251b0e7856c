"""The macros and switches that a CMakeLists.txt gives to kernels. The rest of it is not read."""

import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from op_strategies.base.reading import read_text

_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(([^()]*)", re.MULTILINE)
# The commands that set options, each with the position of the operator's type.
_SETTERS = {"add_ops_compile_options": 0, "npu_op_kernel_options": 1}
_AUTO_SYNC = "--cce-auto-sync"
_BLOCKS = ("if", "foreach", "while", "function", "macro")


class Definitions(NamedTuple):
    op_type: str  # or ALL
    chips: Collection[str]  # empty for all
    flags: Sequence[str]


def read_definitions(path: Path) -> list[Definitions]:
    text = re.sub(r"#[^\n]*", "", read_text(path, "the CMake file")) if path.is_file() else ""
    found, depth = [], 0
    for name, arguments in _COMMAND.findall(text):
        command, words = name.lower(), arguments.replace('"', " ").split()
        depth += (command in _BLOCKS) - (command in [f"end{block}" for block in _BLOCKS])
        flags = [word for word in words if word.startswith(("-D", _AUTO_SYNC))]
        if command not in _SETTERS or "OPTIONS" not in words or not flags:
            continue
        head = words[_SETTERS[command] : words.index("OPTIONS")]
        head = [word for word in head if word not in ("OP_NAME", "COMPUTE_UNIT")]
        if head and not depth and "$" not in "".join(head):
            plain = [flag for flag in flags if "$" not in flag]
            found.append(Definitions(head[0], [word.lower() for word in head[1:]], plain))
            flags = [flag for flag in flags if flag not in plain]
        if lost := macros_in(flags):
            warnings.warn(
                f"{path} sets {' '.join(lost)} in a way that only CMake can follow. "
                "Give that in CXXFLAGS if it applies.",
                stacklevel=1,
            )
        if not has_auto_sync(flags):
            warnings.warn(
                f"{path} turns {_AUTO_SYNC} off in a way that only CMake can follow, "
                "so it stays on.",
                stacklevel=1,
            )
    return found


def flags_for(definitions: Sequence[Definitions], op_type: str, chip: str) -> tuple[str, ...]:
    """`chip` is a name as AddConfig takes it."""
    return tuple(
        flag
        for each in definitions
        if each.op_type in ("ALL", op_type) and chip in (each.chips or [chip])
        for flag in each.flags
    )


def macros_in(flags: Sequence[str]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if flag.startswith("-D"))


def has_auto_sync(flags: Sequence[str]) -> bool:
    """It is on in a project, and the last word on it counts."""
    said = [flag for flag in flags if flag.startswith(_AUTO_SYNC) and "-log" not in flag]
    return not said or not said[-1].endswith(("=off", "=false"))
