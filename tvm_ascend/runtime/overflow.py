"""The warning that float16 overflowed in a run. The native library finds that, and words it."""

import inspect
import warnings

from op_strategies.base.errors import OverflowWarning

_NOT_THE_USERS = ("tvm_ascend", "tvm", "tvm_ffi", "contextlib")


def warn_of_overflow(message: str) -> None:
    """The warning points at the user's line, whichever way that ran the model."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(str(message), OverflowWarning, stacklevel=level)
