"""Finds the files of a project, and says what was loaded from them."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from op_strategies.prototype import OpDef

SOURCES, HEADERS = (".cc", ".cpp", ".cxx"), (".h", ".hpp")


class Loaded(NamedTuple):
    ops: set[OpDef]
    files: set[Path]  # all that they depend on
    skipped: list[str]  # operators that have no prototype


def files_in(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """At any depth. Editors and archivers leave hidden files behind."""
    return sorted(
        path
        for path in folder.rglob("*")
        if (suffixes is None or path.suffix.lower() in suffixes)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def include_folders(folder: Path) -> list[Path]:
    inner = [*folder.glob("*/"), *folder.glob("third_party/*/")]
    return [folder, *sorted(path for path in inner if not path.name.startswith("."))]
