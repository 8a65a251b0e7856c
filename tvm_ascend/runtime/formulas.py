"""Sizes as formulas in a model's dimensions, which the host works out before a run.

    formula    integer | ["var", number] | [operator, formula, ...]

The operators are those of a kernel image's indices. Division and remainder round down.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Formula = Any

_OPERATORS: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "gt", "ge")},
    **{"eq": operator.eq, "ne": operator.ne, "and": np.logical_and, "or": np.logical_or},
    **{"div": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum},
    "select": np.where,
}


def evaluate(formula: Formula, variables: Sequence[Any]) -> Any:
    """A variable may be an array. What is divided by zero gives zero."""
    if isinstance(formula, int):
        return formula
    name, *operands = formula
    if name == "var":
        return variables[operands[0]]
    values = [evaluate(operand, variables) for operand in operands]
    if name not in ("div", "mod"):
        return _OPERATORS[name](*values)
    with np.errstate(divide="ignore"):
        return _OPERATORS[name](*values)
