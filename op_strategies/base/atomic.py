"""Writing files so that a failure or an interruption leaves the earlier ones as they were."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_output, refuse_input


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path with the same suffix to write to. It becomes `path` when the block succeeds."""
    destination = Path(os.path.realpath(path))
    is_device = os.path.exists(path) and not os.path.isfile(path)  # such as /dev/null
    with writing(path):
        _require_place(Path(path))
        refuse_input(path)
        beside = None if is_device else destination.parent
        with tempfile.TemporaryDirectory(prefix=".tvm-ascend-", dir=beside) as folder:
            draft = Path(folder, f"draft{Path(path).suffix}")
            yield draft
            with draft.open("rb") as written:
                if is_device:
                    with open(path, "wb") as device:
                        shutil.copyfileobj(written, device)
                else:
                    os.fsync(written.fileno())
                    keep_permissions(destination, draft)
                    draft.replace(destination)


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """An error of the system becomes one of ours, which names `path`."""
    try:
        yield
    except OSError as error:
        raise AscendError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None


def keep_permissions(earlier: Path, draft: Path) -> None:
    """Give `draft` the mode of what it is to replace, and the group and owner where allowed."""
    try:
        status = earlier.stat()
    except FileNotFoundError:
        return
    with contextlib.suppress(OSError):
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    if draft.stat().st_mode != status.st_mode:  # some file systems have one mode, and refuse chmod
        draft.chmod(stat.S_IMODE(status.st_mode))


def write_all(files: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None takes its place until all are on the disk."""
    new_folders = {up for path in files for up in path.parents if not os.path.lexists(up)}
    try:
        with contextlib.ExitStack() as drafts:
            for path, content in files.items():
                make_folder(path.parent)
                with drafts.enter_context(replacing(path)).open("wb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft.fileno())
    except BaseException:
        for folder in sorted(new_folders, reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AscendError(f"Cannot make the folder {str(folder)!r}: {error.strerror}.") from None


def require_writable(path: Path) -> None:
    """Refuse a hopeless destination before the long work, and one that the command reads."""
    _require_place(path)
    note_output(path)


def _require_place(path: Path) -> None:
    if path.is_dir():
        raise AscendError(f"Cannot write {str(path)!r}: it is a folder.")
    if not path.parent.is_dir():
        raise AscendError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}.")
