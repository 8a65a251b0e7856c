"""Relax operators that have no prototype, seen as ONNX's where one does the same."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm_ffi

from op_strategies.prototype import Attrs
from relay_passes.ir.terms import Term, const

# The ONNX type, its attributes and its inputs.
View = tuple[str, Mapping[str, Any], Sequence[Term]]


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


def onnx_view(term: Term) -> View | None:
    return _VIEWS[term.op](term) if term.op in _VIEWS else None


def relax_attributes(term: Term) -> Mapping[str, Any]:
    """A call's attributes as plain values, to be looked at."""
    if (attrs := term.attrs) is None:
        return {}
    if hasattr(attrs, "items"):
        found = dict(attrs.items())
    else:
        fields = tvm_ffi.dataclasses.fields(type(attrs))
        found = {field.name: getattr(attrs, field.name) for field in fields}
    return Attrs(found)
