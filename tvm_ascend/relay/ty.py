"""Relay's types."""

import numbers
from collections.abc import Iterable
from typing import Any as Unknown

import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.ir import Type

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.views import attach, node_of, stored, view_of

__all__ = ["Any", "FuncType", "IncompleteType", "TensorType", "TupleType", "Type", "scalar_type"]

_ANY = "any_dim"
# Relax wants int64 sizes, and `te.var` makes int32 ones.
_WIDENED: dict[tirx.Var, tirx.Var] = {}


def Any() -> tirx.Var:
    """A size that is known only when the program runs."""
    return tirx.Var(_ANY, "int64")


def is_any(size: Unknown) -> bool:
    return _ANY in str(size) if not isinstance(size, int | tirx.IntImm) else False


def dimension(size: Unknown) -> Unknown:
    """An int, or a simplified int64 expression."""
    if isinstance(size, numbers.Integral | tirx.IntImm):
        return int(size)
    if not tvm.ir.is_prim_expr(size):
        raise AscendError(f"A size is an integer, a te.var or relay.Any(), not {size!r}.")
    if isinstance(size, tirx.Var):
        if str(size.ty) == "int64":
            return size
        return _WIDENED.setdefault(size, tirx.Var(size.name, "int64"))
    if str(size.ty) != "int64":
        parts = dimension(size.a), dimension(size.b)
        size = type(size)(*(tirx.IntImm("int64", p) if isinstance(p, int) else p for p in parts))
    size = tvm.sym.Analyzer().simplify(size)
    return int(size) if isinstance(size, tirx.IntImm) else size


def sizes_of(ty: relax.TensorType) -> tuple[Unknown, ...]:
    if isinstance(ty.shape, relax.ShapeExpr):
        return tuple(map(dimension, ty.shape.values))
    return tuple(Any() for _ in range(ty.ndim))


class _Printed:
    def __str__(self) -> str:
        return show_type(self)

    __repr__ = __str__

    def __ne__(self, other: object) -> bool:
        return not self == other


class TensorType(_Printed, relax.TensorType):
    shape, dtype = stored("shape"), stored("dtype")

    def __init__(self, shape: Iterable[Unknown] | int, dtype: Unknown = "float32") -> None:
        sizes = [dimension(size) for size in (shape if isinstance(shape, Iterable) else [shape])]
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise AscendError(f"The shape {shape} has a negative size. A free one is relay.Any().")
        attach(self, relax.TensorType(sizes, str(dtype)))
        self.__dict__.update(shape=tuple(self.node.shape.values), dtype=str(dtype))

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        if not all(isinstance(size, tirx.IntImm) for size in self.shape):
            raise AscendError(f"The shape of {self} is not concrete.")
        return tuple(map(int, self.shape))

    def __eq__(self, other: object) -> bool:
        other = relay_type(other)
        return (
            isinstance(other, TensorType)
            and (self.dtype, len(self.shape)) == (other.dtype, len(other.shape))
            and all(
                tvm_ffi.structural_equal(a, b) or (is_any(a) and is_any(b))
                for a, b in zip(self.shape, other.shape, strict=True)
            )
        )

    def __hash__(self) -> int:
        return hash((self.dtype, len(self.shape)))


class TupleType(_Printed, tvm.ir.TupleType):
    fields = stored("fields")

    def __init__(self, fields: Iterable[Type]) -> None:
        self.__dict__["fields"] = tuple(map(relay_type, fields))
        attach(self, tvm.ir.TupleType([node_of(field) for field in self.fields]))

    def __eq__(self, other: object) -> bool:
        other = relay_type(other)
        return isinstance(other, TupleType) and self.fields == other.fields

    def __hash__(self) -> int:
        return hash(self.fields)


class FuncType(_Printed, relax.FuncType):
    def __init__(self, arg_types: Iterable[Type], ret_type: Type) -> None:
        self.arg_types, self.ret_type = tuple(map(relay_type, arg_types)), relay_type(ret_type)
        attach(self, relax.FuncType(list(map(node_of, self.arg_types)), node_of(self.ret_type)))


class IncompleteType(_Printed, relax.AnyType):
    """To be inferred from the operator that takes the variable, as a convolution's weights are."""

    def __init__(self, kind: Unknown = None) -> None:
        attach(self, relax.AnyType())


def scalar_type(dtype: str) -> TensorType:
    return TensorType((), dtype)


def relay_type(ty: Unknown) -> Unknown:
    if isinstance(ty, _Printed):
        return ty
    if isinstance(ty, relax.TensorType) and ty.ndim >= 0:
        sizes = tuple(tirx.IntImm("int64", s) if isinstance(s, int) else s for s in sizes_of(ty))
        return view_of(TensorType, ty, shape=sizes, dtype=str(ty.dtype))
    if isinstance(ty, tvm.ir.TupleType):
        return TupleType(ty.fields)
    return IncompleteType() if isinstance(ty, relax.AnyType) else ty


def show_type(ty: Unknown) -> str:
    if isinstance(ty, TensorType):
        sizes = ", ".join("?" if is_any(size) else str(dimension(size)) for size in ty.shape)
        return f"Tensor[({sizes}), {ty.dtype}]" if ty.shape else str(ty.dtype)
    if isinstance(ty, TupleType):
        return f"({', '.join(map(str, ty.fields))})"
    if isinstance(ty, FuncType):
        return f"fn ({', '.join(map(str, ty.arg_types))}) -> {ty.ret_type}"
    return "_"
