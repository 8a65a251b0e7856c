"""Finding and loading the files that hold users' passes, operators and kernels."""

import functools
import hashlib
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from op_strategies.base import forks
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.base.file_use import note_input
from op_strategies.plugin.cpu_kernel.cpp import declare_kernel
from op_strategies.plugin.library import Library, header_versions
from relay_passes.custom.cpp import declare_pass
from relay_passes.custom.stages import (
    CustomPass,
    clash,
    collecting,
    describe_failure,
    register_pass,
    registered_passes,
)


def _run_python(path: Path) -> None:
    # Not through the import system, which would leave a cache folder among the plugins.
    name = "ascend_plugin_" + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), module.__dict__)


def _run_library(path: Path) -> None:
    library = Library(path)
    for export, (kind, *settings) in enumerate(library.exports):
        declare: Callable[..., None] = declare_pass if kind == "pass" else declare_kernel
        declare(library, export, *settings)


# How a file is loaded, by the end of its name. Loading registers what the file declares.
LOADERS: dict[str, Callable[[Path], None]] = {".py": _run_python, ".so": _run_library}

_LOADED: dict[tuple[Path, bytes], list[CustomPass]] = {}
_LOADING = forks.Lock()


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Load a file of passes or operators, for all later builds in this process."""
    for declared in _load(Path(path)):
        register_pass(declared)


def _load(path: Path) -> list[CustomPass]:
    """The passes of a file. It runs once, and again only when it has changed."""
    loader = _loader_of(path)
    note_input(path)
    try:
        if loader is None:
            raise AscendError(f"its name does not end in {' or '.join(LOADERS)}.")
        if not path.is_file():
            raise AscendError("there is no such file.")
        key = path.resolve(), hashlib.sha256(path.read_bytes()).digest()
        with _LOADING:
            if key not in _LOADED:
                with collecting() as passes:
                    loader(path)
                _LOADED[key] = passes
            return _LOADED[key]
    except InternalError:
        raise
    except (Exception, SystemExit) as error:
        cause = describe_failure(error, str(path))
        raise AscendError(f"The plugin {str(path)!r} failed to load: {cause}") from error


def _loader_of(path: Path) -> Callable[[Path], None] | None:
    return next((load for end, load in LOADERS.items() if path.name.lower().endswith(end)), None)


def vendor_files(folder: str) -> Iterator[Path]:
    """The plugins in `$ASCEND_OPP_PATH/vendors/*/folder`, vendors and files each in text order."""
    if not (root := os.environ.get("ASCEND_OPP_PATH")):
        return
    for vendor in _entries(Path(root, "vendors")):
        for path in _entries(vendor / folder):
            if _loader_of(path) and not (path.is_dir() or _is_foreign(path)):
                yield path


def _is_foreign(path: Path) -> bool:
    """A CANN installation keeps its own libraries in the same folders."""
    if not (_loader_of(path) is _run_library and path.is_file()):
        return False
    status = path.stat()
    return _skips(path, status.st_ino, status.st_size, status.st_mtime_ns)


@functools.cache  # so that it warns once, and a large library is read once
def _skips(path: Path, *_stamp: int) -> bool:
    try:
        if header_versions(path.read_bytes()):
            return False
        why = "it was not built against tvm-ascend's headers"
    except OSError as error:
        why = f"it cannot be read: {error.strerror}"
    warnings.warn(f"The library {str(path)!r} is skipped, as {why}.", stacklevel=1)
    return True


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise AscendError(
            f"Cannot look for plugins in {str(folder)!r}: {error.strerror}."
        ) from error


def active_passes() -> list[CustomPass]:
    """The passes of the vendor folders as they now are, then those registered in this process."""
    found = [declared for path in vendor_files("custom_fusion_passes") for declared in _load(path)]
    passes: dict[str, CustomPass] = {}
    for declared in (*found, *registered_passes()):
        if (first := passes.setdefault(declared.name, declared)) is not declared:
            raise clash(first, declared)
    return list(passes.values())
