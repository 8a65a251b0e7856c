"""Computing each value once."""

from collections.abc import Hashable

import tvm
import tvm_ffi

from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import ITEM, LEAF, Term
from relay_passes.rewrite.rules import Log
from relay_passes.simplify.constants import is_computation

# Constants of up to this many elements are compared by value; weights are only by identity.
_COMPARED = 1024


class _Structure:
    """A key that compares TVM objects by content."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return int(tvm_ffi.structural_hash(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Structure) and tvm_ffi.structural_equal(self.value, other.value)


def _argument_key(term: Term) -> Hashable:
    if term.is_constant and (term.size or 0) <= _COMPARED:
        return term.dtype, term.shape, term.array.tobytes()
    if term.op == LEAF and not isinstance(term.expr, tvm.ir.GlobalVar):
        return _Structure(term.expr)
    return term


def merge_duplicates(flow: Flow, log: Log, _mod: tvm.IRModule) -> None:
    seen: dict[Hashable, Term] = {}
    for term in flow.terms():
        if term.scope is None or not is_computation(term):
            continue
        details = term.value.index if term.op == ITEM else _Structure([term.attrs, term.ty])
        key = (term.scope, term.op, details, term.nesting, *map(_argument_key, term.args))
        if (first := seen.setdefault(key, term)) is not term:
            log.rewrote("duplicate", first, term)
            first.names = (first.names, term.names)
            flow.replace({term: first}, "another node computes the same")
