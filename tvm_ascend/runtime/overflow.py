"""The warning that float16 overflowed in a run. The native library finds that, and words it."""

from op_strategies.base.errors import OverflowWarning, warn


def warn_of_overflow(message: str) -> None:
    warn(str(message), OverflowWarning)
