"""MergeComposite: each match of a table's patterns becomes a function with the pattern's name."""

from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.dataflow_pattern.patterns import DFPattern
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.transform.passes import expression_pass

__all__ = ["MergeComposite"]


def MergeComposite(pattern_table: Iterable[Sequence[Any]]) -> Pass:
    """Each row is `(name, pattern)` or `(name, pattern, check)`, and earlier rows go first.

    `check` is given the last expression of a match, with its types, and says whether to take it.
    """
    rows = [_checked_row(index, row) for index, row in enumerate(pattern_table)]

    def merge(function: Function, _mod: tvm.IRModule) -> Function:
        for name, pattern, *check in rows:
            function = pattern.partition(function, {"Composite": name}, *check)
        return function

    return expression_pass("MergeComposite", 0, merge)


def _checked_row(index: int, row: Any) -> Sequence[Any]:
    match row:
        case (str(), DFPattern(), *check) if len(check) <= 1 and all(map(callable, check)):
            return tuple(row)
    raise AscendError(
        f"Row {index} of the pattern table is not (name, pattern) or (name, pattern, check)."
    )
