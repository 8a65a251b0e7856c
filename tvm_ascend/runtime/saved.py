"""A saved model: a TVM shared library, followed by a trailer that the system's loader ignores.

The trailer holds the library's SHA-256 and length, the format version, and a mark. A later format
may change all but the last two fields.
"""

import hashlib
import os
import reprlib
import shutil
import stat
import struct
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np
import tvm
import tvm_ffi
from tvm.support import cc, tar

from op_strategies.base import forks
from op_strategies.base.atomic import replacing
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.base.reading import check_version

VERSION = 2
_MARK = b"tvm-ascend model"
_TRAILER = struct.Struct(f"<32sQI{len(_MARK)}s")
_CHUNK_BYTES = 1 << 20
_SLACK = 1 << 15  # for the headers and tables of an object file
_ASSEMBLY = """
.section .rodata
.balign 64
.globl __tvm_ffi__library_bin
__tvm_ffi__library_bin: .incbin "{}"
.section .note.GNU-stack, "", %progbits
"""


@forks.held_off()
def export(root: tvm.runtime.Module, path: str | os.PathLike[str], **options: Any) -> None:
    """`options` are those of TVM's `export_library`. A ".tar" holds objects, not yet linked."""
    is_archive = Path(_file_name(path)).suffix.lower() == ".tar"
    is_embedded = sys.platform == "linux" and not (is_archive or any(options.values()))
    if is_embedded:
        options["fpack_imports"] = _embedded
    if not options.get("fcompile"):
        if not shutil.which(os.environ.get("CXX") or cc.get_cc() or ""):
            raise AscendError("Saving a model needs a C++ compiler. Install g++, or set CXX.")
        # Told the host's triple, TVM packs the weights as an object file and not as C source.
        archiver = cc.cross_compiler(
            _archive, output_format="tar", get_target_triple=cc.create_shared.get_target_triple
        )
        options["fcompile"] = archiver if is_archive else cc.create_shared
    with replacing(path) as draft:
        try:
            options["workspace_dir"] = options.get("workspace_dir") or str(draft.parent)
            _require_room(root, options["workspace_dir"], 0 if is_embedded else _pack(root).size)
            root.export_library(str(draft), **options)
        except RuntimeError as error:
            raise AscendError(f"Cannot write {os.fspath(path)!r}: {error}") from None
        if not is_archive:
            with draft.open("r+b") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
                file.write(_TRAILER.pack(digest, file.seek(0, os.SEEK_END), VERSION, _MARK))


def _pack(root: tvm.runtime.Module) -> np.ndarray:
    return np.from_dlpack(tvm.get_global_func("runtime.ModulePackImportsToTensor")(root))


def _embedded(root: tvm.runtime.Module, _is_system_lib: bool, _prefix: str, folder: str) -> str:
    """The assembler reads the modules' bytes from a file. LLVM would hold two more copies."""
    data, source = Path(folder, "modules.bin").absolute(), Path(folder, "modules.s")
    data.write_bytes(_pack(root).data)
    source.write_text(_ASSEMBLY.format("".join(f"\\{byte:03o}" for byte in os.fsencode(data))))
    return str(source)


def _require_room(root: tvm.runtime.Module, folder: str, packed_bytes: int) -> None:
    """LLVM ends the process when it cannot write an object file, so try the space out first."""
    code = (module for module in root._collect_dso_modules() if module.kind == "llvm")
    # An object file is smaller than its source in LLVM's own text.
    needed = packed_bytes + _SLACK + sum(len(m.inspect_source("ll")) + _SLACK for m in code)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(trial.fileno(), 0, needed)
        else:
            trial.writelines(bytes(_CHUNK_BYTES) for _ in range(0, needed, _CHUNK_BYTES))


def _archive(output: str, files: list[str], options: Any = None) -> None:
    tar.tar(output, files)


def is_library(path: str | os.PathLike[str]) -> bool:
    """Whether `path` begins as a saved model does."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
    except OSError:
        return False


class SavedLibrary:
    """A private copy of a saved model, checked and loaded.

    The system's loader kills the process over a truncated library, and for a path that it has
    open hands back the old one.
    """

    @forks.held_off()
    def __init__(self, path: str | os.PathLike[str]) -> None:
        name = _file_name(path)
        note_input(name)
        try:
            with tempfile.TemporaryDirectory(prefix="tvm-ascend-") as folder:
                copy = Path(folder, "model.so")
                self._file = copy.open("w+b")  # outlives its name
                weakref.finalize(self, self._file.close)
                _copy_checked(name, self._file)
                self.root = tvm_ffi.load_module(copy, keep_module_alive=False)
        except OSError as error:
            raise AscendError(f"Cannot load {name!r}: {error.strerror or error}.") from None
        except RuntimeError as error:
            raise AscendError(f"Cannot load {name!r} on this machine: {error}") from None

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        with replacing(_file_name(path)) as draft, draft.open("wb") as copy:
            # Not `read`: other threads and forked processes share the file's position.
            while chunk := os.pread(self._file.fileno(), _CHUNK_BYTES, copy.tell()):
                copy.write(chunk)


def _file_name(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise AscendError(f"A saved model is named by its path, not by {reprlib.repr(path)}.")
    return os.fsdecode(path)


def _copy_checked(name: str, copy: IO[bytes]) -> None:
    if not stat.S_ISREG(os.stat(name).st_mode):
        raise AscendError(f"Cannot load {name!r}: it is not a file.")
    with open(name, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _TRAILER.size, 0))
        trailer = file.read().rjust(_TRAILER.size)
        digest, length, version, mark = _TRAILER.unpack(trailer)
        if mark != _MARK:
            raise AscendError(
                f"{name!r} is truncated, or is a library that Model.save did not write."
                if size == 0 or is_library(name)
                else f"{name!r} is not a saved model, or is truncated. "
                "To start from an ONNX file, compile it."
            )
        check_version(repr(name), version, VERSION)
        if length != size - _TRAILER.size:
            raise AscendError(
                f"{name!r} is truncated or damaged: it has {size} bytes, "
                f"and was saved with {length + _TRAILER.size}."
            )
        file.seek(0)
        checksum = hashlib.sha256()
        while chunk := file.read(min(_CHUNK_BYTES, length - file.tell())):
            checksum.update(chunk)
            copy.write(chunk)
    if checksum.digest() != digest:
        raise AscendError(f"{name!r} is damaged: its checksum does not match.")
    copy.write(trailer)
    copy.flush()
