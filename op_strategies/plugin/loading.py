"""Loading the files that hold users' operators, kernels and passes."""

import contextlib
import hashlib
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from op_strategies.base import forks
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.base.file_use import note_input
from op_strategies.plugin.cpu_kernel.cpp import declare_kernel
from op_strategies.plugin.library import Library
from op_strategies.plugin.project.folders import load_project
from op_strategies.prototype import OpDef, all_ops

# Operators are registered as their file runs. Passes, which a layer above knows, are put here.
COLLECTOR: ContextVar[list[Any] | None] = ContextVar("collector", default=None)

_LOADED: dict[tuple[Path, bytes], tuple[list[Any], set[OpDef]]] = {}
_LOADING = forks.Lock()


class ExportedPass(NamedTuple):
    library: Library
    export: int
    name: str
    stage: int
    is_cann: bool = False  # it was built for the vendor's dialect


@contextlib.contextmanager
def collecting() -> Iterator[list[Any]]:
    """Gather the passes that are declared meanwhile, instead of registering them."""
    collected: list[Any] = []
    token = COLLECTOR.set(collected)
    try:
        yield collected
    finally:
        COLLECTOR.reset(token)


def _run_python(path: Path) -> list[Any]:
    # Not through the import system, which would leave a cache folder among the plugins.
    name = "ascend_plugin_" + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    if path.name == "__init__.py":  # so that it can import its modules
        module.__package__, module.__path__ = name, [str(path.parent)]
    with collecting() as passes:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), module.__dict__)
    return passes


def _run_library(path: Path) -> list[Any]:
    library, passes = Library(path), []
    for export, (kind, *settings) in enumerate(library.exports):
        if kind == "pass":
            passes.append(ExportedPass(library, export, *settings))
        elif kind == "kernel":
            declare_kernel(library, export, *settings)
        else:
            raise AscendError("it holds a project's prototypes. Load the project's folder.")
    return passes


_LOADERS = {".py": _run_python, ".so": _run_library}


def loader_of(path: Path) -> Callable[[Path], list[Any]] | None:
    return next((load for end, load in _LOADERS.items() if path.name.lower().endswith(end)), None)


def load_file(path: Path, *, again: bool = False) -> list[Any]:
    """The passes of a file or of a project's folder.

    Unless `again` is set, it runs again only once it has changed, or has lost an operator.
    """
    note_input(path)
    with blaming_file(path):
        if path.is_dir():
            with _LOADING:
                load_project(path)
            return []
        if (loader := loader_of(path)) is None:
            ends = " or ".join(_LOADERS)
            raise AscendError(f"it is no folder, and its name does not end in {ends}.")
        if not path.is_file():
            raise AscendError("there is no such file.")
        key = path.resolve(), hashlib.sha256(path.read_bytes()).digest()
        with _LOADING:
            before = set(all_ops())
            if again or key not in _LOADED or not _LOADED[key][1] <= before:
                _LOADED[key] = loader(path), set(all_ops()) - before
            return _LOADED[key][0]


@contextlib.contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except InternalError:
        raise
    except (Exception, SystemExit) as error:
        cause = describe_failure(error, str(path))
        raise AscendError(f"The plugin {str(path)!r} failed to load: {cause}") from error


def describe_failure(error: BaseException, file: str) -> str:
    """An exception in a line, with the last place in the user's `file` that it passed."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    kind = "" if isinstance(error, AscendError) else f"{type(error).__name__}: "
    return f"{kind}{error}" + (f" ({file}, line {lines[-1]})" if lines else "")
