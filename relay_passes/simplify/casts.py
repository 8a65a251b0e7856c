"""Casts and clips that cannot change a value."""

import numpy as np
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, op
from relay_passes.rewrite.rules import Match, rule
from relay_passes.simplify.rounding import is_integer

x = anything()


def _bounds(clip: Term) -> list[float] | None:
    bounds = [getattr(bound.expr, "value", None) for bound in clip.args[1:]]
    numbers = [bound for bound in bounds if isinstance(bound, int | float)]
    return numbers if len(numbers) == 2 else None


def _survives(data: Term, between: str, final: str) -> bool:
    if not data.dtype:
        return False
    narrow, wide = numpy_dtype(data.dtype), numpy_dtype(between)
    if wide.itemsize > narrow.itemsize and np.can_cast(narrow, wide):
        return True
    # The cast in between drops a fraction, as the final one must then do too.
    if data.op != "clip" or not is_integer(between) or (bounds := _bounds(data)) is None:
        return False
    fits = np.iinfo(wide).min <= min(bounds) and max(bounds) <= np.iinfo(wide).max
    return bool(fits) and (is_integer(data.dtype) or is_integer(final))


@rule(op("astype", first := op("astype", x)), shares=True)
def cast_cast(match: Match) -> Term | None:
    """cast(cast(x, a dtype that holds its values))  →  cast(x)"""
    if not _survives(match[x], match[first].dtype, match.root.dtype):
        return None
    return call(relax.op.astype, match[x], match.root.dtype)


@rule(op("clip", x, where=lambda term: is_integer(term.dtype)))
def clip_to_dtype(match: Match) -> Term | None:
    """clip(x, the range of its dtype)  →  x"""
    limits, bounds = np.iinfo(match.root.dtype), _bounds(match.root)
    return match[x] if bounds and bounds[0] <= limits.min and bounds[1] >= limits.max else None


RULES = (cast_cast, clip_to_dtype)
