"""The errors that the project raises, and the wording that they share."""

import contextlib
import difflib
import inspect
import traceback
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

_PACKAGES = [
    Path(__file__).parents[2] / name for name in ("op_strategies", "relay_passes", "tvm_ascend")
]
_NOT_THE_USERS = ("op_strategies", "tvm_ascend", "tvm", "tvm_ffi", "contextlib")
_HOOKS = ("enter_pass_ctx", "exit_pass_ctx", "should_run", "run_before_pass", "run_after_pass")


class AscendError(Exception):
    """The base of every error raised by tvm-ascend. The message names the cause."""


class InternalError(AscendError):
    """A fault of tvm-ascend, or of TVM under it. Nothing that the user gave is to blame."""


class KernelError(AscendError):
    """A kernel breaks a rule of the chip."""


class CapacityError(KernelError):
    """A kernel needs more buffer space or flags than a core has; a smaller tiling may fit."""


class OverflowWarning(RuntimeWarning):
    """A run left the range of float16, where float32 would have held the value."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """The warning points at the user's line, whichever way that led here."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def reworded(error: BaseException, message: str) -> AscendError:
    """A new error that is as much our fault, or a kernel's, as `error` was."""
    kinds = (InternalError, CapacityError, KernelError)
    return next((kind for kind in kinds if isinstance(error, kind)), AscendError)(message)


def internal_error(place: str, error: BaseException) -> InternalError:
    """`error`, which no check of ours raised, as our fault. `place` says what was being done."""
    if isinstance(error, InternalError):
        return error
    gist = next(iter(str(error).strip().splitlines()), "")[:300]
    return InternalError(
        f"{place}: {type(error).__name__}: {gist}\nThis is a fault of tvm-ascend, not of its input."
    )


@contextlib.contextmanager
def owning_faults(place: str) -> Iterator[None]:
    """Whatever is raised here, but for our own errors and the host's, becomes `InternalError`."""
    try:
        yield
    except (AscendError, MemoryError, OSError, Warning):
        raise
    except Exception as error:
        if _is_from_users_instrument(error):
            raise
        raise internal_error(place, error) from error


def _is_from_users_instrument(error: Exception) -> bool:
    """TVM calls a `PassInstrument` in the middle of our passes. What it raises is its author's."""
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    files = (Path(code.co_filename) for code in codes if code.co_name in _HOOKS)
    return any(not any(map(file.is_relative_to, _PACKAGES)) for file in files)


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, with the known name that is most alike; or nothing."""
    close = difflib.get_close_matches(name, known, n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""
