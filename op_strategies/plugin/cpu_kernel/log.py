"""The log of one block of an AI CPU kernel, in a workspace of fixed size."""

import os
import sys


class KernelLog:
    """Each method takes a message, and values for its `%` fields."""

    def __init__(self, workspace_size: int) -> None:
        self._size = workspace_size
        self._data = bytearray()
        self._written = 0
        self.lost_error = ""  # the last error that did not fit

    def debug(self, message: object, *values: object) -> None:
        self.from_caller("DEBUG", message, values)

    def info(self, message: object, *values: object) -> None:
        self.from_caller("INFO", message, values)

    def warning(self, message: object, *values: object) -> None:
        self.from_caller("WARNING", message, values)

    def error(self, message: object, *values: object) -> None:
        self.from_caller("ERROR", message, values)

    def from_caller(self, level: str, message: object, values: tuple[object, ...]) -> None:
        frame = sys._getframe(2)
        place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        self.write(level, place, str(message) % values if values else str(message))

    def write(self, level: str, place: str, text: str) -> None:
        line = " ".join(filter(None, (f"[{level}]", place, text))) + "\n"
        encoded = line.encode(errors="backslashreplace")
        self._data += encoded[: self._size - len(self._data)]
        self._written += len(encoded)
        if level == "ERROR" and self._written > self._size - len(self._overflow_mark()):
            self.lost_error = line

    def _overflow_mark(self) -> str:
        return (
            f"[OVERFLOW] {self._written} bytes were logged, and workspace_size is {self._size}.\n"
        )

    @property
    def text(self) -> str:
        """What fits. If that is not all, the last line says so."""
        if self._written <= self._size:
            return self._data.decode()
        mark = self._overflow_mark()
        kept = self._data[: max(self._size - len(mark) - 1, 0)].decode(errors="ignore")
        return (kept.removesuffix("\n") + "\n" if kept else "") + mark
