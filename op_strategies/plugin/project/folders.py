"""Loads the project in a folder, and again only when it has changed."""

import os
from collections.abc import Iterable
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.plugin.project import aicpu
from op_strategies.plugin.project.ascendc import operators as ascendc
from op_strategies.plugin.project.sources import Loaded
from op_strategies.prototype import all_ops

_LOADED: dict[Path, tuple[Loaded, list[object]]] = {}
# By the folder that marks each kind. AI CPU kernels may be for the operators of the first.
_KINDS = {ascendc.HOST: ascendc.load, aicpu.KERNELS: aicpu.load}


def is_project(folder: Path) -> bool:
    return any((folder / mark).is_dir() for mark in _KINDS)


def load_project(folder: Path) -> None:
    if not is_project(folder):
        inner = [path.name for path in sorted(folder.iterdir()) if is_project(path)]
        raise AscendError(
            f"it is a folder, and no AI CPU project: it has no {aicpu.KERNELS}/. "
            f"Nor has it the {ascendc.HOST}/ of an Ascend C project."
            + "".join(f" Did you mean {str(folder / name)!r}?" for name in inner[:1])
        )
    folder = folder.resolve()
    if folder not in _LOADED or _has_changed(*_LOADED[folder]):
        loaded = _load(folder)
        files = {path for path in loaded.files if path.is_relative_to(folder)}
        files |= {path.parent for path in files}  # which show that there is a new file
        _LOADED[folder] = loaded._replace(files=files), _stamps(files)
    for path in sorted(_LOADED[folder][0].files):
        note_input(path)


def _load(folder: Path) -> Loaded:
    parts = [load(folder) for mark, load in _KINDS.items() if (folder / mark).is_dir()]
    return Loaded(
        {op for part in parts for op in part.ops} & set(all_ops()),
        {path for part in parts for path in part.files},
        [name for part in parts for name in part.skipped],
    )


def _has_changed(loaded: Loaded, stamps: list[object]) -> bool:
    ops = set(all_ops())
    has_gained = any(op.is_custom and op.name in loaded.skipped for op in ops)
    return has_gained or not loaded.ops <= ops or stamps != _stamps(loaded.files)


def _stamps(files: Iterable[Path]) -> list[object]:
    statuses = (os.stat(path) for path in sorted(files) if path.exists())
    return [(status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses]
