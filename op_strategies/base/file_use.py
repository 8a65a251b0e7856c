"""Which files a command reads and is to write, so that it never writes over one that it reads.

Every reader of a user's file calls `note_input`, and every writer `refuse_input`. Outside
`tracking` they do nothing: a program may well load a model and save it under the same name.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from op_strategies.base.errors import AscendError

_Inode = tuple[int, int]


@dataclass
class _Use:
    inputs: dict[_Inode, Path] = field(default_factory=dict)
    outputs: list[Path] = field(default_factory=list)


_USE: ContextVar[_Use | None] = ContextVar("file use", default=None)


@contextlib.contextmanager
def tracking() -> Iterator[None]:
    """Starts afresh, also inside another such block."""
    token = _USE.set(_Use())
    try:
        yield
    finally:
        _USE.reset(token)


def note_input(path: str | os.PathLike[str]) -> None:
    if (use := _USE.get()) and (inode := _inode(path)) and inode not in use.inputs:
        use.inputs[inode] = Path(path)
        for output in use.outputs:
            refuse_input(output)


def note_output(path: str | os.PathLike[str]) -> None:
    """So that `path` is refused as soon as it is read, and not after the long work."""
    refuse_input(path)
    if use := _USE.get():
        use.outputs.append(Path(path))


def refuse_input(path: str | os.PathLike[str]) -> None:
    """Raise if `path` is a file that has been read, under any name."""
    if (use := _USE.get()) and (inode := _inode(path)) and (read := use.inputs.get(inode)):
        alias = "" if read == Path(path) else f", {str(read)!r}"
        raise AscendError(
            f"Writing {os.fspath(path)!r} would replace an input{alias}. Choose another name."
        )


def inputs_so_far() -> list[Path]:
    """In the order in which they were first read."""
    return list(use.inputs.values()) if (use := _USE.get()) else []


def _inode(path: str | os.PathLike[str]) -> _Inode | None:
    """None for what is not there, and for a device or a pipe, which has nothing to lose."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
