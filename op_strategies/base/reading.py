"""The one reader of users' files: it limits their size, decodes their text and checks versions."""

import contextlib
import errno
import mmap
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input

MIB, GIB = 2**20, 2**30
MAX_TEXT_BYTES = 16 * MIB


def read_bytes(
    path: str | os.PathLike[str], what: str, limit: int = MAX_TEXT_BYTES, *, is_input: bool = True
) -> bytes:
    """A whole file or pipe of at most `limit` bytes. `what` names it in errors: "the header".

    A command refuses to write over an input; its own earlier output is not one.
    """
    if is_input:
        note_input(path)
    chunks, size = [], 0
    with _opened(path, what) as file:
        _check_size(os.fstat(file.fileno()).st_size, limit)
        while chunk := file.read(MIB):
            chunks.append(chunk)
            _check_size(size := size + len(chunk), limit)  # a pipe has no size, and maybe no end
    return b"".join(chunks)


def map_bytes(path: str | os.PathLike[str], what: str, limit: int) -> memoryview:
    """Like `read_bytes` for a large file, which is not copied."""
    note_input(path)
    with _opened(path, what) as file:
        _check_size(size := os.fstat(file.fileno()).st_size, limit)
        return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b"")


def read_text(path: str | os.PathLike[str], what: str, limit: int = MAX_TEXT_BYTES) -> str:
    return as_text(read_bytes(path, what, limit))


def as_text(data: bytes) -> str:
    """UTF-8, or UTF-16 with its mark. Other bytes become U+FFFD, and every line ends in "\\n"."""
    text, _ = webencodings.decode(data, "utf-8")
    return re.sub(r"\r\n?", "\n", text)


def check_version(subject: str, version: object, newest: int) -> None:
    """Accept every format version up to `newest`, and refuse what a later tvm-ascend wrote."""
    if not isinstance(version, int):
        raise AscendError(
            f"{subject} has the format version {version!r}, and needs a whole number."
        )
    if version > newest:
        raise AscendError(
            f"{subject} has format version {version}, and this tvm-ascend reads up to version "
            f"{newest}. Upgrade tvm-ascend."
        )


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str], what: str) -> Iterator[BinaryIO]:
    place = f"Cannot read {what} {os.fspath(path)!r}"
    try:
        with open(path, "rb") as file:
            yield file
    except (FileNotFoundError, ValueError):
        raise AscendError(f"{place}: there is no such file.") from None
    except OSError as error:
        raise AscendError(f"{place}: {error.strerror}.") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        most = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        raise OSError(errno.EFBIG, f"it is larger than {most}")
