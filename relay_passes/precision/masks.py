"""Attention masks, whose lowest float32 has to become the lowest float16 and not -inf.

As -inf it would make NaN of a row that is masked whole.
"""

from collections.abc import Collection, Sequence

from tvm import relax

from op_strategies.prototype import Trait
from relay_passes.ir.terms import PARAMETER, Term, call, const
from relay_passes.precision.kinds import LARGEST, MASK, finite_constants, is_plain


def float32_masks(terms: Sequence[Term], held: Collection[Term]) -> set[Term]:
    """The inputs that are masks, and the `held` calls that a masking constant reaches."""
    found: set[Term] = set()
    for term in terms:
        if is_plain(term) and (term in held or term.has(Trait.MOVES)):
            fills = finite_constants(term) if term.op in ("add", "multiply", "where") else ()
            if found.intersection(term.args) or any((fill < -MASK).any() for fill in fills):
                found.add(term)
    return found | _mask_inputs(terms)


def clamping(mask: Term) -> list[Term]:
    """New calls, of which the last is the mask with its finite values within float16."""
    lifted = call(relax.op.maximum, mask, const(-LARGEST, "float32"))
    is_infinite = call(relax.op.equal, mask, const(-float("inf"), "float32"))
    return [lifted, is_infinite, call(relax.op.where, is_infinite, mask, lifted)]


def _mask_inputs(terms: Sequence[Term]) -> set[Term]:
    """The parameters that are only ever added to the scores of a softmax."""
    pending = [term for term in terms if term.op == "nn.softmax"]
    reads: dict[Term, set[Term]] = {}
    while pending:
        term = pending.pop()
        for arg in term.args[2:] if term.op == "ascend.gemm" else term.args:
            if arg not in reads and (arg.op in ("add", "ascend.gemm") or arg.has(Trait.MOVES)):
                pending.append(arg)
            reads.setdefault(arg, set()).add(term)
    return {
        term
        for term, readers in reads.items()
        if term.op == PARAMETER
        and all(r in readers or r.op == "equal" for r in term.readers)
        and all(reader.op != "nn.softmax" for reader in readers)
    }
