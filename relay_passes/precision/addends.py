"""Additions that FuseGemm has made part of a product, and that need float32 where it does not."""

from op_strategies.prototype import get_op
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import Term, call, const, flatten
from relay_passes.precision.coordinates import sources_of_coordinates
from relay_passes.precision.kinds import TINY


def detach_addends(flow: Flow) -> None:
    """Gemm(a, b, c)  →  Gemm(a, b) + c, for a floor and for the offsets of coordinates"""
    terms = flow.terms()
    sources = sources_of_coordinates(terms)
    for term in terms:
        if term.op != "ascend.gemm" or term.dtype != "float32" or len(term.args) < 3:
            continue
        addend, beta = term.args[2], term.attrs["beta"]
        is_floor = addend.is_constant and 0 < abs(beta) * addend.peak < TINY
        is_bias = addend.is_constant and addend.array.squeeze().ndim < 2
        if is_floor or (beta and term in sources and not is_bias):
            _detach(flow, term)


def _detach(flow: Flow, gemm: Term) -> None:
    (a, b, addend), beta, nodes = gemm.args, gemm.attrs["beta"], flatten(gemm.names)
    attrs = {name: gemm.attrs[name] for name in ("alpha", "transA", "transB")}
    product = call(get_op("Gemm"), a, b, None, **attrs)
    total = product + (addend if beta == 1 else addend * const(beta, "float32"))
    # Only the last of the nodes is then listed as float32, so that naming it spares the cube.
    for term in flow.replace({gemm: total}, "its addend is apart"):
        term.names = (nodes[:-1] or nodes) if term is product else nodes[-1:]
