"""The plugins in the vendor folders of `$ASCEND_OPP_PATH`."""

import functools
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.plugin.library import header_versions
from op_strategies.plugin.loading import load_file, loader_of

# No CANN installation has a folder of this name, so its own Python files are never run.
OPERATOR_FOLDER = "tvm_ascend_ops"

_state = threading.local()


def load_vendor_ops() -> None:
    """Those of the folders as they now are."""
    if getattr(_state, "is_loading", False):  # a plugin is looking for an operator
        return
    _state.is_loading = True
    try:
        for path in vendor_files(OPERATOR_FOLDER):
            load_file(path)
    finally:
        _state.is_loading = False


def vendor_files(folder: str) -> Iterator[Path]:
    """The plugins in `$ASCEND_OPP_PATH/vendors/*/folder`, vendors and files each in text order."""
    if not (root := os.environ.get("ASCEND_OPP_PATH")):
        return
    for vendor in _entries(Path(root, "vendors")):
        for path in _entries(vendor / folder):
            if loader_of(path) and not (path.is_dir() or _is_foreign(path)):
                yield path


def _is_foreign(path: Path) -> bool:
    """A CANN installation keeps its own libraries in the same folders."""
    if not (path.name.lower().endswith(".so") and path.is_file()):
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
