"""What a term is in ONNX's words: its type, its attributes and its inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tvm

from op_strategies.prototype import Attrs
from relay_passes.ir import terms
from relay_passes.ir.opaque import WAITING, Opaque, read_opaque
from relay_passes.ir.terms import Term, const

DATA, CONSTANT, NET_OUTPUT = "Data", "Constant", "NetOutput"
IF, FUNCTION, CALL = "If", "Function", "Call"
_RELAX_DOMAIN = "tvm"  # of nodes that have no ONNX type
_STRUCTURAL = {
    terms.PARAMETER: (DATA, ""),
    terms.CONSTANT: (CONSTANT, ""),
    terms.RETURN: (NET_OUTPUT, ""),
    terms.IF: (IF, ""),
    terms.BIND: ("Identity", ""),
    terms.FUNCTION: (FUNCTION, _RELAX_DOMAIN),
    terms.CALL: (CALL, _RELAX_DOMAIN),
    terms.MATCH_CAST: ("MatchCast", _RELAX_DOMAIN),
}


class Identity(NamedTuple):
    op_type: str
    domain: str
    attrs: Mapping[str, Any]
    # In their declared order, if the type and the attributes say all that the term does.
    inputs: Sequence[Term | None] | None = None
    opaque: Opaque | None = None


def identify(term: Term) -> Identity:
    if term.op in _STRUCTURAL:
        callee = term.args[0].expr if term.op == terms.CALL else None
        attrs = {"function": callee.name_hint} if isinstance(callee, tvm.ir.GlobalVar) else {}
        return Identity(*_STRUCTURAL[term.op], attrs)
    if term.op == terms.OPAQUE and (parsed := read_opaque(term.value)) is not None:
        (opaque, operands), present = parsed, iter(term.args)
        inputs = [None if operand is None else next(present) for operand in operands]
        if opaque.domain == WAITING:
            return Identity(opaque.type, "", opaque.attrs, inputs)
        return Identity(opaque.type, opaque.domain, opaque.attrs, inputs, opaque)
    if (described := term.described()) is not None:
        view: View | None = described[0].op.type, described[0].attrs, described[1]
    else:
        view = _VIEWS[term.op](term) if term.op in _VIEWS else None
    # An input that the prototype leaves out would be an edge that no one sees.
    if view and all(arg.scope is None for arg in set(term.args) - {*view[2]}):
        return Identity(view[0], "", view[1], view[2])
    return Identity(f"relax.{term.op}", _RELAX_DOMAIN, _relax_attributes(term))


# The ONNX type, its attributes and its inputs.
View = tuple[str, Mapping[str, Any], Sequence[Term | None]]


def _batch_norm(term: Term) -> View | None:
    attrs = term.attrs
    if attrs.training or attrs.axis != 1 or not (attrs.center and attrs.scale):
        return None
    return "BatchNormalization", {"epsilon": attrs.epsilon}, term.args


def _reshape(term: Term) -> View | None:
    """One symbolic size can be left for ONNX to work out."""
    if term.ndim < 0 or term.shape.count(None) != 1 or 0 in term.shape:
        return None
    return "Reshape", {"shape": tuple(size or -1 for size in term.shape)}, term.args[:1]


def _filled_like(value: int) -> Callable[[Term], View | None]:
    def view(term: Term) -> View | None:
        if term.size is None or not term.dtype:
            return None
        return "Expand", {"shape": term.shape}, [const(value, term.dtype)]

    return view


# Relax operators that have no prototype, where one of ONNX's does the same.
_VIEWS: Mapping[str, Callable[[Term], View | None]] = {
    "nn.batch_norm": _batch_norm,
    "nn.dropout": lambda term: ("Dropout", {}, term.args),
    "reshape": _reshape,
    "zeros": _filled_like(0),
    "ones": _filled_like(1),
    "shape_of": lambda term: ("Shape", {}, term.args),
    "shape_to_tensor": lambda term: ("Identity", {}, term.args) if term.args[0].value else None,
    "einsum": lambda term: ("Einsum", {"equation": str(term.attrs.subscripts)}, term.args),
}


def _relax_attributes(term: Term) -> Mapping[str, Any]:
    """A call's attributes as plain values, to be looked at."""
    if (attrs := term.attrs) is None:
        return {}
    if hasattr(attrs, "items"):
        found = dict(attrs.items())
    else:
        fields = type(attrs).__tvm_ffi_type_info__.fields
        found = {field.name: getattr(attrs, field.name) for field in fields}
    return Attrs(found)
