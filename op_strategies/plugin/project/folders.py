"""Loads the project in a folder, and again only when it has changed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.plugin.project import aicpu
from op_strategies.prototype import OpDef, all_ops


class _Loaded(NamedTuple):
    files: set[Path]  # those that were read, and their folders, which show a new file
    stamps: list[object]
    ops: set[OpDef]


_LOADED: dict[Path, _Loaded] = {}


def is_project(folder: Path) -> bool:
    return (folder / aicpu.KERNELS).is_dir()


def load_project(folder: Path) -> None:
    if not is_project(folder):
        inner = [path.name for path in sorted(folder.iterdir()) if is_project(path)]
        raise AscendError(
            f"it is a folder, and no AI CPU project: it has no {aicpu.KERNELS}/."
            + "".join(f" Did you mean {str(folder / name)!r}?" for name in inner[:1])
        )
    folder = folder.resolve()
    loaded = _LOADED.get(folder)
    if not (loaded and loaded.stamps == _stamps(loaded.files) and loaded.ops <= set(all_ops())):
        ops, inputs = aicpu.load(folder)
        files = {path for path in inputs if path.is_relative_to(folder)}
        files |= {path.parent for path in files}
        loaded = _LOADED[folder] = _Loaded(files, _stamps(files), ops)
    for path in sorted(loaded.files):
        note_input(path)


def _stamps(files: Iterable[Path]) -> list[object]:
    statuses = (os.stat(path) for path in sorted(files) if path.exists())
    return [(status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses]
