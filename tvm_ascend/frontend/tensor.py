"""The values that converters work with. Each operation on one emits a call at once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax, te, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from op_strategies.prototype import array_of, constant, get_op
from op_strategies.prototype.tensors import describe_type
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.padded.meanings import Counting, Renamed, Sliced
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.symbolic import (
    Shape,
    Size,
    common_shape,
    is_static,
    normal_axis,
    product,
    quotient,
    same,
    same_shape,
    simplified,
)
from tvm_ascend.frontend.weights import Unsupported


@dataclass(frozen=True)
class Untyped:
    """The result of an opaque call whose type nobody knows."""

    expr: relax.Expr


def _operator(op_type: str, swapped: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return elementwise(op_type, *((other, self) if swapped else (self, other)))

    return apply


class Tensor:
    """A variable or constant of known dtype and rank."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, expr: relax.Expr) -> None:
        desc = describe_type(expr.ty)
        if desc is None or not isinstance(expr.ty.shape, relax.ShapeExpr):
            raise Unsupported("It needs fixed sizes.")
        if active_ranges() and not desc.is_static:
            desc = replace(desc, shape=tuple(map(simplified, desc.shape)))
        self.expr, self.desc = expr, desc
        self.shape: Shape = desc.shape
        self.dtype = desc.dtype

    def __repr__(self) -> str:
        return str(self.desc)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return is_static(self.shape)

    @property
    def is_bounded(self) -> bool:
        """Whether it has, or the padding will give it, a fixed shape."""
        return self.is_static or active_ranges() is not None

    @property
    def is_empty(self) -> bool:
        return any(same(size, 0) for size in self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def array(self) -> np.ndarray | None:
        return array_of(self.expr)

    @property
    def is_constant(self) -> bool:
        """Whether it can be computed without the model's inputs."""
        step = current().step_of(self.expr)
        return isinstance(self.expr, tvm.ir.GenericConst) if step is None else step.is_constant

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")
    equals = _operator("Equal")

    def __neg__(self) -> "Tensor":
        return op("Neg", self)

    def __invert__(self) -> "Tensor":
        return op("Not", self)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return op("MatMul", self, other)

    def axis(self, axis: int) -> int:
        return normal_axis(axis, self.rank)

    def require_shape(self, role: str, *shape: Size) -> None:
        """Refuse another rank, or other sizes as far as they are known. None is any size."""
        pairs = zip(self.shape, shape, strict=False)
        if self.rank != len(shape) or any(is_static((a, b)) and a != b for a, b in pairs):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise AscendError(f"Its {role} must have the shape [{wanted}], not that of {self}.")

    def cast(self, dtype: str) -> "Tensor":
        return self if dtype == self.dtype else op("Cast", self, to=dtype)

    def widened(self, *, for_range: bool = True) -> "Tensor":
        """As float32 if it is a narrower float, for a computation of several steps.

        `for_range`: a step can overflow where the inputs and results do not, so the node's
        arithmetic stays in float32 under `precision="fp16"` as well.
        """
        if for_range and self.is_float:
            current().wide.update(current().nodes[-1:])
        return self.cast("float32") if self.is_float and itemsize(self.dtype) < 4 else self

    def reshape(self, *shape: Size) -> "Tensor":
        """One size may be -1."""
        rest = [size for size in shape if not same(size, -1)]
        if same(product(rest), 0) and any(same(size, -1) for size in shape):
            raise AscendError(f"The -1 in {list(shape)} could be any size.")
        shape = tuple(quotient(self.shape, rest) if same(n, -1) else n for n in shape)
        if same_shape(shape, self.shape):
            return self
        if is_static((*self.shape, *shape)) and (min((0, *shape)) or product(shape) != self.size):
            raise AscendError(f"{self} cannot take the shape {list(shape)}.")
        if same(product(shape), 0):  # TVM would read the 0 as "keep this size"
            return full(shape, 0, self.dtype)
        return self._reshaped(shape, [self.size], [product(shape)])

    def assume(self, shape: Sequence[Size]) -> "Tensor":
        """The same tensor, checked at run time to have `shape`.

        A MatchCast would do, but CanonicalizeBindings drops one between two symbolic sizes.
        """
        if ranges := active_ranges():
            pairs = [pair for pair in zip(self.shape, shape, strict=True) if not same(*pair)]
            for pair in pairs:
                ranges.require_equal(*pair)
            # TVM's inference has to see the same names, also for sizes that were tied before.
            is_named_so = tvm_ffi.structural_equal(
                self.expr.ty, relax.TensorType(shape, self.dtype)
            )
            return self if is_named_so else _described(Renamed(), shape, self.dtype, self)
        return self if same_shape(shape, self.shape) else self._reshaped(shape, self.shape, shape)

    def _reshaped(
        self, shape: Sequence[Size], own: Sequence[Size], new: Sequence[Size]
    ) -> "Tensor":
        checked = self
        if not same_shape(own, new) and not active_ranges():  # where the padding checks it
            node = (current().nodes or ("",))[-1]
            message = f"At node {node!r}, sizes that depend on the data do not fit together."
            checked = op("Require", self, from_sizes(own).equals(from_sizes(new)), message=message)
        return call(relax.op.reshape, checked, relax.ShapeExpr(shape))

    def unsqueeze(self, axis: int) -> "Tensor":
        axis = normal_axis(axis, self.rank + 1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def along(self, axis: int, rank: int) -> "Tensor":
        """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
        return self.reshape(self.size, *[1] * (rank - 1 - normal_axis(axis, rank)))

    def transpose(self, *order: int) -> "Tensor":
        if list(order) == list(range(self.rank)):
            return self
        if sorted(map(self.axis, order)) != list(range(self.rank)):
            raise AscendError(f"{list(order)} is no order of the axes of {self}.")
        return call(relax.op.permute_dims, self, list(order))

    def move_axis(self, source: int, target: int) -> "Tensor":
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self.transpose(*order)

    def expand(self, *shape: Size) -> "Tensor":
        if same_shape(shape, self.shape):
            return self
        pairs = zip(self.shape[::-1], shape[::-1], strict=False)
        if self.rank > len(shape) or any(is_static((a, b)) and a not in (1, b) for a, b in pairs):
            raise AscendError(f"{self} does not broadcast to {list(shape)}.")
        return call(relax.op.broadcast_to, self, relax.ShapeExpr(shape))

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        return op("Gather", self, tensor(indices, "int64"), axis=self.axis(axis))

    def slice(self, axis: int, start: Size, count: Size, step: int = 1) -> "Tensor":
        """`count` elements from `start`, all of which must exist."""
        axis = self.axis(axis)
        shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        if same(count, 0):
            return full(shape, 0, self.dtype)
        if step == 1 and same(count, self.shape[axis]):
            return self
        if not is_static((start, count, self.shape[axis])):
            if active_ranges():
                return _described(Sliced(axis, start, step), shape, self.dtype, self)
            return self.take(from_sizes(start) + arange(count) * step, axis)
        end = start + (count - 1) * step + (1 if step > 0 else -1)
        end = end if end >= 0 else -self.shape[axis] - 1
        return call(relax.op.strided_slice, self, [axis], [start], [end], [step])

    def at(self, axis: int, index: int) -> "Tensor":
        axis = self.axis(axis)
        return self.slice(axis, index, 1).reshape(*self.shape[:axis], *self.shape[axis + 1 :])

    def flip(self, axis: int) -> "Tensor":
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def split(self, axis: int, sizes: Sequence[Size]) -> list["Tensor"]:
        axis = self.axis(axis)
        if len(sizes) > 1 and is_static(sizes) and min(sizes) > 0 and self.is_static:
            return several("Split", self, axis=axis, split=sizes)
        return [self.slice(axis, simplified(sum(sizes[:i])), n) for i, n in enumerate(sizes)]


class Widened(Tensor):
    """A constant of 2 or 4 bits, with a byte for each element."""


def typed(expr: relax.Expr) -> Tensor | Untyped:
    known = describe_type(expr.ty) is not None and isinstance(expr.ty.shape, relax.ShapeExpr)
    return Tensor(expr) if known else Untyped(expr)


def tensor(value: Any, dtype: str | None = None) -> Tensor:
    """`value` if it is a tensor already, else a constant."""
    if isinstance(value, Tensor):
        return value
    with np.errstate(over="ignore"):
        return Tensor(constant(np.asarray(value, numpy_dtype(dtype) if dtype else None)))


def full(shape: Sequence[Size], value: Any, dtype: str) -> Tensor:
    return tensor(value, dtype).reshape().expand(*shape)


def arange(count: Size) -> Tensor:
    if isinstance(count, int):
        current().check_size((count,), "int64")
        return tensor(np.arange(count, dtype="int64"))

    if active_ranges():
        return _described(Counting(), (count,), "int64")

    def indices(length: tirx.Expr) -> te.Tensor:
        return te.compute((length,), lambda index: index.astype("int64"))

    return emit(current().module.call_te(indices, count))


def _described(meaning: object, shape: Sequence[Size], dtype: str, *operands: Tensor) -> Tensor:
    return Tensor(
        current().describe(meaning, relax.TensorType(shape, dtype), *map(_expr, operands))
    )


def from_sizes(sizes: Size | Sequence[Size]) -> Tensor:
    """One size as a scalar, or several as a vector."""
    listed = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    shape = (len(listed),) if isinstance(sizes, Sequence) else ()
    if is_static(listed):
        return tensor(listed, "int64").reshape(*shape)
    result = call(relax.op.shape_to_tensor, relax.ShapeExpr(listed))
    return result.reshape(*shape)


def _expr(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_expr, value))
    return value.expr if isinstance(value, Tensor) else value


def emit(expr: relax.Expr) -> Tensor:
    return Tensor(current().emit(expr))


def fields(value: relax.Expr) -> list[relax.Expr]:
    """The parts of an emitted tuple, or the one tensor."""
    if isinstance(value, relax.Tuple):
        return list(value.fields)
    if not isinstance(value.ty, tvm.ir.TupleType):
        return [value]
    return [current().emit(relax.TupleGetItem(value, i)) for i in range(len(value.ty.fields))]


def unpack(expr: relax.Expr) -> list[Tensor]:
    """Emit a call with any number of results."""
    return list(map(Tensor, fields(current().emit(expr))))


def call(make: Callable[..., relax.Expr], *arguments: Any, **options: Any) -> Tensor:
    """Emit a stock Relax operator."""
    return emit(make(*map(_expr, arguments), **options))


def op(op_type: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
    """Emit an operator of the table."""
    return call(get_op(op_type), *inputs, **attrs)


def several(op_type: str, *inputs: Any, **attrs: Any) -> list[Tensor]:
    """As `op`, with any number of results."""
    return unpack(get_op(op_type)(*map(_expr, inputs), **attrs))


def conformed(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`x` with its sizes named as in `shape`, to which it broadcasts."""
    pairs = zip(x.shape, shape[len(shape) - x.rank :], strict=True)
    wanted = [own if isinstance(own, int) else full for own, full in pairs]
    current().guesses += not same_shape(wanted, x.shape)  # either may turn out to be 1
    return x.assume(wanted)


def _broadcast(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    shape = common_shape(*(x.shape for x in tensors))
    return [x if x.is_static else conformed(x, shape) for x in tensors]


def _alike(values: Sequence[Any]) -> list[Tensor]:
    dtypes = {value.dtype for value in values if isinstance(value, Tensor)}
    if len(dtypes) > 1:
        raise AscendError(f"Its inputs differ in type: {' and '.join(sorted(dtypes))}.")
    return [tensor(value, *dtypes) for value in values]


def elementwise(op_type: str, *values: Any) -> Tensor:
    """Numbers take the dtype of the tensors among `values`."""
    return op(op_type, *_broadcast(_alike(values)))


maximum = functools.partial(elementwise, "Max")
minimum = functools.partial(elementwise, "Min")


def where(condition: Tensor, chosen: Any, other: Any) -> Tensor:
    return op("Where", *_broadcast([condition, *_alike([chosen, other])]))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    kept = [part for part in _alike(parts) if not same(part.shape[axis], 0)] or [parts[0]]
    if len(kept) == 1:
        return kept[0]
    if not all(part.is_static for part in kept):
        shape = common_shape(*((*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in kept))
        kept = [conformed(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in kept]
    return call(relax.op.concat, kept, axis)


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([part.unsqueeze(axis) for part in parts], axis)
