"""The plugins in the vendor folders of `$ASCEND_CUSTOM_OPP_PATH` and `$ASCEND_OPP_PATH`."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.plugin.ini import read_ini
from op_strategies.plugin.library import header_versions
from op_strategies.plugin.loading import load_file, loader_of
from op_strategies.plugin.project.folders import is_project
from op_strategies.prototype import OpDef, all_ops
from op_strategies.prototype.registry import GIVES_WAY, source_of

# No CANN installation has a folder of this name, so its own Python files are never run.
OPERATOR_FOLDER = "tvm_ascend_ops"

_state = threading.local()
_LOST_TO: dict[Path, set[OpDef]] = {}  # by vendor: the earlier vendors' namesakes of its operators


def load_vendor_ops() -> None:
    """Those of the folders as they now are. Of two with one name, the higher priority wins."""
    if getattr(_state, "is_loading", False):  # a plugin is looking for an operator
        return
    _state.is_loading = True
    try:
        ranked, others = _search_order()
        earlier: set[str] = set()
        postponed = []
        for vendor in (*ranked, *others):
            files = list(_plugins(vendor, OPERATOR_FOLDER))
            try:
                _load(vendor, files, earlier)
            except AscendError:
                if vendor not in ranked:
                    raise
                postponed.append((vendor, files, set(earlier)))  # it may need a later prototype
            if vendor in ranked:
                earlier.update(map(os.path.realpath, files))
        for arguments in postponed:
            _load(*arguments)
    finally:
        _state.is_loading = False


def _load(vendor: Path, files: Collection[Path], earlier: Collection[str]) -> None:
    """An operator that one of the `earlier` files has declared stays, and keeps its kernels."""
    if not files:
        return
    ahead = {op.name: op for op in all_ops() if source_of(op) in earlier} if earlier else {}
    kernels = {op: (dict(op.kernels.ai_core), op.kernels.ai_cpu) for op in ahead.values()}
    winners = _LOST_TO.setdefault(vendor, set())
    # Its files have to run again if an operator that took the place of theirs is gone.
    again = bool(winners) and not winners <= set(all_ops())
    if again:
        winners.clear()

    def gives_way(op: OpDef) -> bool:
        if op.name in ahead:
            winners.add(ahead[op.name])
        return op.name in ahead

    token = GIVES_WAY.set(gives_way)
    try:
        for path in files:
            load_file(path, again=again)
    finally:
        GIVES_WAY.reset(token)
        for op in winners & kernels.keys():
            op.kernels.ai_core, op.kernels.ai_cpu = kernels[op]


def vendor_files(folder: str) -> Iterator[Path]:
    """The plugins in each vendor's `folder`, in text order.

    For operators the vendors come by their priority. For passes they are those of
    `$ASCEND_OPP_PATH`, in text order too.
    """
    groups = _search_order() if folder == OPERATOR_FOLDER else [_installed()]
    for vendors in groups:
        for vendor in vendors:
            yield from _plugins(vendor, folder)


def _installed() -> list[Path]:
    root = os.environ.get("ASCEND_OPP_PATH")
    return _entries(Path(root, "vendors")) if root else []


def _search_order() -> tuple[list[Path], list[Path]]:
    """The vendors that have a priority, the highest first, and those that have none."""
    installed = _installed()
    named = filter(None, os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":"))
    ranked = list(map(Path, named))
    for config in (path for path in installed if path.name == "config.ini"):
        note_input(config)
        with contextlib.suppress(FileNotFoundError):
            status = config.stat()
            names = _load_priority(config, status.st_ino, status.st_size, status.st_mtime_ns)
            ranked += [config.parent / name for name in names]
    distinct: dict[str, Path] = {}  # a folder may be named twice
    for vendor in (*ranked, *installed):
        distinct.setdefault(os.path.realpath(vendor), vendor)
    vendors = list(distinct.values())
    return [v for v in vendors if v in ranked], [v for v in vendors if v not in ranked]


@functools.cache  # so that it warns once
def _load_priority(config: Path, *_stamp: int) -> list[str]:
    """A faulty file ranks no vendor, so that two operators of one name are refused."""
    try:
        sections = read_ini(config, "the vendors' order", has_sections=False).values()
        keys = {key: value for section in sections for key, value in section.items()}
        if keys and "load_priority" not in keys:
            raise AscendError(f"{config} has no load_priority.")
    except AscendError as error:
        warnings.warn(f"{error} The vendors are taken in text order.", stacklevel=1)
        return []
    names = (name.strip(" \t\"'") for name in keys.get("load_priority", "").split(","))
    return list(filter(None, names))


def _plugins(vendor: Path, folder: str) -> Iterator[Path]:
    for path in _entries(vendor / folder):
        if path.is_dir():
            if folder == OPERATOR_FOLDER and is_project(path):
                yield path
        elif loader_of(path) and not _is_foreign(path):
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
