"""The older way to make a `PassContext`."""

from collections.abc import Iterable
from typing import Any

from tvm.ir.transform import PassContext

__all__ = ["build_config"]


def build_config(
    opt_level: int = 2,
    required_pass: Iterable[str] | None = None,
    disabled_pass: Iterable[str] | None = None,
    trace: Any = None,
) -> PassContext:
    """A `PassContext`, whose instruments are `trace`."""
    return PassContext(opt_level, list(required_pass or ()), list(disabled_pass or ()), trace)
