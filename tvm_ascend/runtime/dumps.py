"""Dumps of users' AI CPU kernels: a launch's logs, inputs and outputs, in NumPy's .npz format."""

import contextlib
import itertools
import os
import re
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.atomic import make_folder, replacing, write_all
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.base.reading import check_version

VERSION = 1
DUMP_MODES = ("input", "output", "all")
_VERSION_KEY = "tvm_ascend_dump"
_STREAM_ID = 0  # a model runs on one stream
_MAX_NAME = 64  # a file's name holds two, within 255 bytes
_MAX_LOG_BYTES = 2**30 + 1024

Arrays = Sequence[np.ndarray | None]


@dataclass(frozen=True)
class Dumper:
    folder: Path
    enable_dump: bool
    dump_mode: str
    exception_dump: bool
    task_ids: Iterator[int] = field(default_factory=itertools.count)

    def record(
        self, op_type: str, name: str, inputs: Arrays, outputs: Arrays | None, logs: Sequence[str]
    ) -> Path | None:
        """`outputs` is None for a launch that failed."""
        task_id = next(self.task_ids)
        if not (self.enable_dump if outputs is not None else self.exception_dump):
            return None
        mode = self.dump_mode if outputs is not None else "all"
        texts = [np.frombuffer(log.encode(), np.uint8) for log in logs]
        entries: dict[str, Any] = {
            _VERSION_KEY: VERSION,
            "op_type": op_type,
            "op_name": name,
            **_numbered("input", inputs if mode != "output" else ()),
            **_numbered("output", outputs if outputs and mode != "input" else ()),
            **_numbered("log", texts if mode == "all" else ()),
        }
        parts = (_safe(op_type), _safe(name), task_id, _STREAM_ID, time.time_ns() // 1000)
        path = self.folder / ".".join(map(str, parts))
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **entries)
        return path


def _numbered(kind: str, arrays: Arrays) -> Mapping[str, np.ndarray]:
    """NumPy has no bfloat16, and float32 holds every value of it."""
    return {
        f"{kind}_{number}": array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        for number, array in enumerate(arrays)
        if array is not None
    }


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[-_MAX_NAME:] or "_"


_DUMPER: ContextVar[Dumper | None] = ContextVar("dumper", default=None)


def current_dumper() -> Dumper | None:
    return _DUMPER.get()


@contextlib.contextmanager
def dumping(
    dump_path: str | os.PathLike[str],
    *,
    enable_dump: bool = True,
    dump_mode: str = "all",
    exception_dump: bool = False,
) -> Iterator[None]:
    """Dump each launch of a user's AI CPU kernel that this thread makes inside the block.

    Args:
        dump_path: The folder.
        enable_dump: Whether to dump the launches that succeed.
        dump_mode: What of those to dump: "input", "output", or "all", which adds the logs.
        exception_dump: Whether to dump a launch that fails, with its inputs and logs.

    Example:
        >>> with tvm_ascend.dumping("dumps", exception_dump=True):
        ...     outputs = model.run({"x": x})
    """
    if dump_mode not in DUMP_MODES:
        raise AscendError(f"dump_mode is one of {', '.join(DUMP_MODES)}, not {dump_mode!r}.")
    folder = Path(dump_path).absolute()
    if enable_dump or exception_dump:
        make_folder(folder)
    token = _DUMPER.set(Dumper(folder, enable_dump, dump_mode, exception_dump))
    try:
        yield
    finally:
        _DUMPER.reset(token)


def save_logs(dump_file: Path, folder: Path) -> list[Path]:
    """Write the log of each block to `{file}.{index}.log`."""
    logs = _read_logs(dump_file)
    if not logs:
        raise AscendError(f"{str(dump_file)!r} holds no log. Dump with dump_mode 'all'.")
    files = {folder / f"{dump_file.name}.{index}.log": log for index, log in enumerate(logs)}
    write_all(files)
    return list(files)


def _read_logs(path: Path) -> list[bytes]:
    if not path.is_file():
        raise AscendError(f"There is no file {str(path)!r}.")
    note_input(path)
    try:
        with zipfile.ZipFile(path) as archive:

            def entry(name: str) -> np.ndarray:
                if archive.getinfo(f"{name}.npy").file_size > _MAX_LOG_BYTES:
                    raise ValueError(name)
                with archive.open(f"{name}.npy") as file:
                    return np.lib.format.read_array(file)

            check_version(repr(str(path)), int(entry(_VERSION_KEY)), VERSION)
            count = sum(name.startswith("log_") for name in archive.namelist())
            return [entry(f"log_{index}").tobytes() for index in range(count)]
    except (AscendError, PermissionError):
        raise
    except Exception:  # zipfile and NumPy raise many kinds
        raise AscendError(f"{str(path)!r} is damaged, or is no dump of tvm-ascend.") from None
