"""Which calls stay in float32, and why."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import tvm

from op_strategies.prototype import Trait
from relay_passes.ir.terms import ITEM, PARAMETER, RETURN, Term, peak
from relay_passes.precision.coordinates import coordinates, fractions
from relay_passes.precision.excursions import excursions
from relay_passes.precision.kinds import (
    LARGEST,
    MASK,
    TINY,
    finite_constants,
    is_plain,
    unmoved,
    upstream,
)
from relay_passes.simplify.rounding import is_integer


def has_float32(term: Term) -> bool:
    """Whether the term reads or makes float32 tensors."""
    types = [t.ty for t in (term, *term.args)]
    while types:
        ty = types.pop()
        if isinstance(ty, tvm.ir.TupleType):
            types.extend(ty.fields)
        elif str(getattr(ty, "dtype", "")) == "float32":
            return True
    return False


def held_in_float32(
    terms: Sequence[Term], keep: Collection[str], wide_nodes: Collection[str]
) -> dict[Term, str]:
    """The calls among `terms`, which are in program order, that stay; each with its reason."""
    calls = [term for term in terms if not term.op.startswith("#") and has_float32(term)]
    held = dict.fromkeys(_standing_for(calls, keep), "keep_fp32 names it")
    for term in calls:
        if term not in held and (reason := _own_reason(term)):
            held[term] = reason
    unrounded = _from_inputs_alone(terms)
    for reason, found in _fragile(terms, calls, wide_nodes):
        for term in upstream(found, unrounded.__contains__):
            held.setdefault(term, reason)
    for term in _moves_between(terms, held):
        held.setdefault(term, "it lies between nodes in float32")
    for term in calls:
        if term.op == "astype" and any(reader in held for reader in term.readers):
            held.setdefault(term, "it converts for a node in float32")
    return held


def _fragile(
    terms: Sequence[Term], calls: Sequence[Term], wide_nodes: Collection[str]
) -> list[tuple[str, Iterable[Term]]]:
    """The arithmetic that float16 can break, under the reason for each kind."""
    wide = [term for term in calls if _is_wide_integer_cast(term)]
    wide += [r for term in wide for r in term.readers if r.op in ("multiply", "divide")]
    to_integer = (t for t in calls if t.op == "astype" and is_integer(t.dtype))
    periodic = (t for t in calls if t.has(Trait.PERIODIC))
    exact = (t for t in calls if t.has(Trait.COMPARISON | Trait.ROUNDS) and _counts(t))
    hidden = (t for t in _standing_for(calls, wide_nodes) if not t.has(Trait.LAYER))
    return [
        ("the values inside the node can exceed its inputs and results", hidden),
        ("float16 is too coarse for coordinates", coordinates(terms)),
        ("float16 is too coarse for a fraction of a large value", upstream(fractions(terms))),
        ("it scales integers that may be too large for float16", upstream(wide)),
        ("its result becomes an integer", upstream(to_integer)),
        ("a large angle loses its phase in float16", upstream(periodic)),
        ("it works on integers that float16 may not tell apart", upstream(exact)),
        ("it is part of arithmetic that can leave the range of float16", excursions(terms)),
        ("it tests for values that float16 would change", upstream(filter(_tests_range, calls))),
    ]


def _from_inputs_alone(terms: Sequence[Term]) -> set[Term]:
    """The plain arithmetic that no layer precedes, whose operands float16 has not rounded yet."""
    found: set[Term] = set()
    for term in filter(is_plain, terms):
        operands = (arg for arg in term.args if arg.dtype == "float32" or term.op == ITEM)
        if all(arg in found or arg.is_constant or arg.op == PARAMETER for arg in operands):
            found.add(term)
    return found


def _standing_for(calls: Iterable[Term], nodes: Collection[str]) -> list[Term]:
    return [t for t in calls if any(name in nodes for name in t.nodes)] if nodes else []


def _own_reason(term: Term) -> str | None:
    if reason := term.facts.needs_fp32:
        return reason
    if isinstance(term.ty, tvm.ir.TupleType) and any(r.op != ITEM for r in term.readers):
        return "its results are passed on as a tuple"
    if term.op in ("multiply", "divide") and _loses_factor(term):
        return "its constant factor is beyond the range of float16"
    if term.has(Trait.MOVES | Trait.ARITHMETIC) or _has_float16_kernel(term):
        return None
    return "it has no float16 kernel"


def _has_float16_kernel(term: Term) -> bool:
    if (described := term.described()) is None:
        return False
    op = described[0].op
    if op.is_custom:  # the chip is not known here, so each that is configured has to take it
        return all(s.takes("float16") for s in op.signatures.values() or [op.signature])
    dtypes = [dtype for port in op.inputs for dtype in port.dtypes]
    runs = op.strategy or op.formula or op.expand or op.is_view
    return "float16" in dtypes if dtypes else bool(runs)


def _loses_factor(scaling: Term) -> bool:
    """Whether storing a factor in float16 would change a product that float16 could hold."""
    return any(
        0 < peak(values) < TINY
        or (
            peak(values) > LARGEST
            if scaling.op == "divide"
            else ((values > LARGEST) & (values < MASK)).any()
        )
        for values in finite_constants(scaling)
    )


def _tests_range(term: Term) -> bool:
    """A comparison with a threshold beyond float16, or a test of an input for inf or NaN."""
    if term.has(Trait.COMPARISON):
        limits = [a.peak for a in term.args if a.is_constant and a.dtype == "float32"]
        if any(0 < limit < TINY or LARGEST < limit < MASK for limit in limits):
            return True
        if np.inf not in limits:
            return False
    elif not term.has(Trait.FLOAT_TEST):
        return False
    return any(unmoved(arg).op == PARAMETER for arg in term.args)


def _is_wide_integer_cast(term: Term) -> bool:
    """A cast of computed integers, such as a quantised product; masks come in as inputs."""
    source = term.args[0] if term.op == "astype" else term
    if source is term or not is_integer(source.dtype) or source.dtype.endswith("int8"):
        return False
    while source.has(Trait.MOVES) or source.op == "astype":
        source = source.args[0]
    return source.op != PARAMETER and is_integer(source.dtype)


def _counts(term: Term) -> bool:
    """Whether the term's argument is made from integers."""
    return any(is_integer(t.args[0].dtype) for t in upstream([term]) if t.op == "astype")


def _moves_between(terms: Sequence[Term], held: Collection[Term]) -> list[Term]:
    """From a held call to another, or to an output, which is float32 too."""
    after: set[Term] = set()
    for term in terms:
        if term.has(Trait.MOVES) and any(arg in held or arg in after for arg in term.args):
            after.add(term)
    ends = [*held, *(term for term in terms if term.op == RETURN)]
    return [term for term in upstream(ends, after.__contains__) if term in after]
