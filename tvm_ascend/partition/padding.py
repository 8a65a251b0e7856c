"""Follows the padding through a model for a range of sizes, so that kernels can leave it out.

The model is right whatever its padding holds. So no result depends on what is computed from
padding, however the passes have rewritten the graph since it was marked.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from tvm import relax

from op_strategies.prototype import Trait
from op_strategies.prototype.bounds import Bound, Bounds, bounds_of_result, ordered
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import ITEM, Term

_BOUNDS = "ascend.bounds"
READ_BY_AI_CPU = "ascend.read_by_ai_cpu"  # of a region, the positions of such results


def take_marks(flow: Flow) -> dict[Term, Bounds]:
    """The bounds of each term that has any. The marks leave the graph."""
    if not (marks := [term for term in flow.terms() if term.has(Trait.MARKS)]):
        return {}
    found: dict[Term, Bounds] = {}
    for term in flow.terms():
        call, output = (term.args[0], term.value.index) if term.op == ITEM else (term, 0)
        if term.dtype and (read := call.described()):
            inputs = [found.get(operand, ()) if operand else () for operand in read[1]]
            found[term] = bounds_of_result(read[0], inputs, output)
        if term.has(Trait.MARKS):
            shape, axis = term.shape, term.attrs["axis"]
            own = Bound(math.prod(shape[axis + 1 :]), shape[axis], term.attrs["size"])  # type: ignore[arg-type]
            found[term] = ordered([*found[term], own])
    for mark in reversed(marks):
        if len((source := mark.args[0]).readers) == 1 and not source.is_constant:
            found[source] = found[mark]
        flow.replace({mark: source}, "it only marks padding")
    return {term: bounds for term, bounds in found.items() if bounds}


def as_attribute(
    terms: Iterable[Term], found: Mapping[Term, Bounds]
) -> dict[str, Sequence[object]]:
    """For a function, of some of its tensors."""
    listed = [[list(bound) for bound in found.get(term, ())] for term in terms]
    return {_BOUNDS: listed} if any(listed) else {}


def bounds_in(function: relax.Function, position: int) -> Bounds:
    listed = function.attrs.get(_BOUNDS)
    return tuple(Bound(*map(int, bound)) for bound in listed[position]) if listed else ()
