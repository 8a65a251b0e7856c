"""Reading a small text file that a user wrote, in whichever way their editor saved it."""

import codecs
import os

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_up_to

MAX_BYTES = 16 << 20


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """UTF-8, or UTF-16 with its mark. Every line ends in "\\n". `what` names the file in errors."""
    place = f"{what} {os.fspath(path)!r}"
    if not os.path.isfile(path):
        raise AscendError(f"Cannot read {place}: there is no such file.")
    try:
        data = read_up_to(path, MAX_BYTES)
    except OSError as error:
        raise AscendError(f"Cannot read {place}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise AscendError(f"Cannot read {place}: it is larger than {MAX_BYTES >> 20} MiB.")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise AscendError(f"Cannot read {place}: it is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
