"""The passes in users' files."""

import functools
import os
from pathlib import Path

from op_strategies.plugin.loading import ExportedPass, blaming_file, collecting, load_file
from op_strategies.plugin.vendors import OPERATOR_FOLDER, load_vendor_ops, vendor_files
from relay_passes.custom.cpp import declare_pass
from relay_passes.custom.stages import CustomPass, clash, register_pass, registered_passes

STAND_IN_MARK = "include/tvm_ascend/cann.h"  # tells our ASCEND_HOME_PATH from a toolkit's


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Load a file of passes, operators or kernels, for all later builds in this process.

    Args:
        path: A Python file, a `.so` built against tvm-ascend's headers, or the folder of an AI
            CPU project. It runs once, and again when it has changed.

    Example:
        load_plugin("my_passes.py")
    """
    for declared in _passes_of(Path(path)):
        register_pass(declared)


def _passes_of(path: Path) -> list[CustomPass]:
    return [_declared(p) if isinstance(p, ExportedPass) else p for p in load_file(path)]


@functools.cache  # so that a pass which is met twice is no namesake of itself
def _declared(exported: ExportedPass) -> CustomPass:
    with blaming_file(exported.library.path), collecting() as passes:
        declare_pass(*exported)
    return passes[0]


def _python_pass_files() -> list[Path]:
    """Those of ASCEND_GE_PY_PASS_PATH, unless a real toolkit is set up, whose passes they are."""
    home = os.environ.get("ASCEND_HOME_PATH")
    if not home or not Path(home, STAND_IN_MARK).is_file():
        return []
    listed = map(str.strip, os.environ.get("ASCEND_GE_PY_PASS_PATH", "").split(os.pathsep))
    files: list[Path] = []
    for path in map(Path, filter(None, listed)):
        inside = (*path.glob("[!_]*.py"), *path.glob("[!_]*/__init__.py"))
        files += sorted(inside) if path.is_dir() else [path]
    return files


def active_passes() -> list[CustomPass]:
    """The passes of the vendor folders as they now are, then those registered in this process."""
    load_vendor_ops()
    files = [*vendor_files("custom_fusion_passes"), *vendor_files(OPERATOR_FOLDER)]
    files += _python_pass_files()
    found = [declared for path in files for declared in _passes_of(path)]
    passes: dict[str, CustomPass] = {}
    for declared in (*found, *registered_passes()):
        if (first := passes.setdefault(declared.name, declared)) is not declared:
            raise clash(first, declared)
    return list(passes.values())
