"""Casts and clips that cannot change a value."""

from collections.abc import Sequence

import numpy as np
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, op
from relay_passes.rewrite.rules import Match, rule
from relay_passes.simplify.product_dtypes import NARROW
from relay_passes.simplify.rounding import is_float, is_integer

x = anything()


def _bounds(clip: Term) -> list[float] | None:
    bounds = [getattr(bound.expr, "value", None) for bound in clip.args[1:]]
    numbers = [bound for bound in bounds if isinstance(bound, int | float)]
    return numbers if len(numbers) == 2 else None


def _holds(dtype: str, bounds: Sequence[float]) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= min(bounds) and max(bounds) <= limits.max)


def _survives(data: Term, between: str, final: str) -> bool:
    """Where a value is out of an integer dtype's range, an integer wraps and a float saturates."""
    if not data.dtype:
        return False
    narrow, wide = numpy_dtype(data.dtype), numpy_dtype(between)
    if wide.itemsize > narrow.itemsize and np.can_cast(narrow, wide):
        saturates = is_integer(data.dtype) and is_float(between) and is_integer(final)
        return not saturates or np.can_cast(narrow, final)
    if data.op != "clip" or not is_integer(between) or (bounds := _bounds(data)) is None:
        return False
    # The cast in between drops a fraction, as the final one must then do too.
    same = is_integer(data.dtype) or (is_integer(final) and _holds(final, bounds))
    return same and _holds(between, bounds)


@rule(op("astype", first := op("astype", x)), shares=True)
def cast_cast(match: Match) -> Term | None:
    """cast(cast(x, a dtype that holds its values))  →  cast(x)"""
    between, final = match[first].dtype, match.root.dtype
    # `NarrowProducts` needs the second cast, to see that the cube can take a product's factor.
    if not match.as_relay and any(between in dtypes for dtypes in NARROW.get(final, ())):
        return None
    return call(relax.op.astype, match[x], final) if _survives(match[x], between, final) else None


@rule(op("clip", x, where=lambda term: is_integer(term.dtype)))
def clip_to_dtype(match: Match) -> Term | None:
    """clip(x, the range of its dtype)  →  x"""
    limits, bounds = np.iinfo(match.root.dtype), _bounds(match.root)
    return match[x] if bounds and bounds[0] <= limits.min and bounds[1] >= limits.max else None


RULES = (cast_cast, clip_to_dtype)
