"""ONNX nodes that our importer writes in other words, and that CANN's ONNX plugin keeps whole.

The importer notes each in its function's attributes, with a fingerprint of the calls that it made.
The note holds while those calls are as they were.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tvm import relax

from op_strategies.prototype import array_of

_KEY = "ascend.wholes"

Bindings = Sequence[tuple[relax.Var, relax.Expr]]


class Whole(NamedTuple):
    op_type: str  # the vendor's
    attrs: Mapping[str, Any]
    constants: Sequence[tuple[Any, str]]  # the value and dtype of each input but the first
    fingerprint: str


def fingerprint(bindings: Bindings) -> str | None:
    """Of calls that read one tensor from outside and otherwise only numbers. None for others."""
    numbers = {var: index for index, (var, _) in enumerate(bindings)}
    outside, lines = set(), []
    for var, value in bindings:
        if not isinstance(value, relax.Call):
            return None
        lines.append(f"{value.op.name} {var.ty}")
        for operand in value.args:
            if (array := array_of(operand)) is not None:
                lines.append(str(array.tolist()))
            elif operand in numbers:
                lines.append(f"%{numbers[operand]}")
            elif isinstance(operand, relax.Var):
                outside.add(operand)
                lines.append(str(operand.ty))
    return " ".join(lines) if len(outside) == 1 else None


def with_wholes(function: relax.Function, wholes: Mapping[str, Whole]) -> relax.Function:
    return function.with_attr(_KEY, json.dumps(wholes)) if wholes else function


def wholes_of(function: relax.Function) -> dict[str, Whole]:
    """By the name of the user's node."""
    noted = json.loads(str(function.attrs.get(_KEY) or "{}"))
    return {name: Whole(*fields) for name, fields in noted.items()}
