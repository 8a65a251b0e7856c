"""The tables of patterns that compilers give to `MergeComposite`."""

from collections.abc import Callable
from typing import Any

__all__ = ["get_pattern_table", "register_pattern_table"]

_TABLES: dict[str, Callable[[], Any]] = {}


def register_pattern_table(compiler: str, table: Callable[[], Any] | None = None) -> Any:
    """`table()` gives a list of (name, pattern) or (name, pattern, check). Also a decorator."""

    def register(function: Callable[[], Any]) -> Callable[[], Any]:
        _TABLES[compiler] = function
        return function

    return register if table is None else register(table)


def get_pattern_table(compiler: str) -> Any:
    """None if the compiler has registered none."""
    return _TABLES[compiler]() if compiler in _TABLES else None
