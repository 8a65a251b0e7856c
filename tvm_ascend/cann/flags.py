"""The flags for a compiler. The built-in operators' headers are written when first asked for."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.compiling import cache_folder
from tvm_ascend.runtime.library import library_path

_HERE = Path(__file__).resolve().parent
CMAKE_FOLDER = _HERE / "cmake"


def cflags() -> list[str]:
    """They suit C and C++ alike."""
    return [f"-I{_HERE / 'include'}", f"-I{_builtin_folder()}", f"-idirafter{_HERE / 'fallback'}"]


def ldflags() -> list[str]:
    """Only Eager Style programs need them. A plugin that is given them does not use them."""
    folder = library_path().resolve().parent
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltvm_ascend_es"]


def _builtin_folder() -> Path:
    """In the user's cache, and named after what it holds, so that it is never out of date."""
    from tvm_ascend.cann import eager_code, op_classes
    from tvm_ascend.es.python_code import builtin_ops

    files = dict(eager_code.headers(builtin_ops(), "es_all_ops"))
    files["all_ops.h"] = op_classes.builtin_header()
    digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    folder = cache_folder() / f"include-{digest}"
    if all((folder / name).is_file() for name in files):
        return folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Parallel builds all ask at once, so each file appears whole.
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            for name, text in files.items():
                Path(drafts, name).write_text(text, encoding="ascii")
                shutil.move(Path(drafts, name), folder / name)
    except OSError as error:
        raise AscendError(
            f"Cannot write the built-in operators' headers to {str(folder)!r}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from None
    return folder
