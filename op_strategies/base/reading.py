"""The one reader of users' files: it limits their size, decodes their text and checks versions."""

import os
import re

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
    place = f"{what} {os.fspath(path)!r}"
    if is_input:
        note_input(path)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe, which may have no end
            chunks = [file.read(size)] if size <= limit else []
            while size <= limit and (chunk := file.read(MIB)):
                chunks.append(chunk)
                size += len(chunk)
    except (FileNotFoundError, ValueError):
        raise AscendError(f"Cannot read {place}: there is no such file.") from None
    except OSError as error:
        raise AscendError(f"Cannot read {place}: {error.strerror}.") from None
    if size > limit:
        most = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        raise AscendError(f"Cannot read {place}: it is larger than {most}.")
    return b"".join(chunks)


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
