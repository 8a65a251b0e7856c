"""Descriptions of tensors, and the passage between Relax constants and NumPy."""

import ctypes
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.base.sharing import start_sharing
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from op_strategies.platform.formats import ND, Format
from op_strategies.prototype.placeholders import placeholder_in, placeholder_tensor, sample_of

_SHARED_COPY = 1 << 17  # elements; below, starting a thread costs more than it saves


@dataclass(frozen=True)
class TensorDesc:
    """A logical tensor and the way it is stored.

    A symbolic dimension is a TVM expression; such a tensor never reaches a strategy.
    """

    shape: tuple[Any, ...]
    dtype: str
    format: Format = ND
    # Whether the lanes that the format adds hold zeros: a demand on a kernel's input, a promise
    # about its output.
    zero_padded: bool = False
    constant: bool = False
    scalar: int | float | None = None  # the value of a constant with one element
    data: bytes | None = field(default=None, repr=False)  # of a constant at a `value_depend` port
    # In elements, if the images of a batch lie apart, as the pieces of a concatenation do. Only an
    # implementation with `takes_pitch` sees such a tensor.
    image_pitch: int = field(default=0, repr=False)

    @property
    def value(self) -> np.ndarray | None:
        if self.data is None:
            return None
        return np.frombuffer(self.data, numpy_dtype(self.dtype)).reshape(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def size(self) -> int:
        return int(math.prod(self.shape))

    @property
    def storage_shape(self) -> tuple[int, ...]:
        return self.format.storage_shape(self.shape, self.dtype)

    @property
    def image_stride(self) -> int:
        """The elements from one index of the first axis to the next."""
        return self.image_pitch or math.prod(self.storage_shape[1:])

    @property
    def nbytes(self) -> int:
        """From its first element to its last."""
        gaps = (self.shape[0] - 1) * self._gap if self.image_pitch else 0
        return (math.prod(self.storage_shape) + gaps) * itemsize(self.dtype)

    @property
    def _gap(self) -> int:
        return self.image_pitch - math.prod(self.storage_shape[1:])

    @property
    def has_padding(self) -> bool:
        return math.prod(self.storage_shape) != self.size

    def __str__(self) -> str:
        layout = "" if self.format == ND else f" {self.format.name}"
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]{layout}"


def broadcast_shapes(op_type: str, *shapes: Sequence[Any]) -> tuple[Any, ...]:
    """NumPy's rule, for sizes that may be symbolic."""
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(s)) + tuple(s) for s in shapes), strict=True):
        known = {size for size in sizes if isinstance(size, int) and size != 1}
        if len(known) > 1:
            raise AscendError(f"{op_type}: the shapes {shapes} do not broadcast.")
        result.append(next(iter(known or [s for s in sizes if not isinstance(s, int)] or [1])))
    return tuple(result)


def differ(a: Any, b: Any) -> bool:
    """Whether two sizes are known, and not the same."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def may_be_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and not any(map(differ, first, second))


def may_broadcast(shape: Sequence[Any], whole: Sequence[Any]) -> bool:
    """Whether the last axes of `shape`, as many as `whole` has, may broadcast to it."""
    return not any(differ(a, b) and a != 1 for a, b in zip(shape[::-1], whole[::-1], strict=False))


def element_at(x: Any, at: Sequence[tirx.Expr]) -> tirx.Expr:
    """The element of a TE tensor or a buffer that broadcasts to the place `at`."""
    pairs = zip(x.shape, at[len(at) - len(x.shape) :], strict=True)
    return x[tuple(tirx.const(0, "int64") if getattr(n, "value", 0) == 1 else i for n, i in pairs)]


def describe_type(ty: tvm.ir.Type) -> TensorDesc | None:
    """None unless `ty` is a tensor type with a known dtype and rank."""
    if not isinstance(ty, relax.TensorType) or ty.dtype is None or ty.ndim < 0:
        return None
    if not isinstance(ty.shape, relax.ShapeExpr):
        return TensorDesc(tuple(tirx.Var("size", "int64") for _ in range(ty.ndim)), str(ty.dtype))
    sizes = (size.value if isinstance(size, tirx.IntImm) else size for size in ty.shape.values)
    return TensorDesc(tuple(sizes), str(ty.dtype))


def describe_all(ty: tvm.ir.Type) -> list[TensorDesc | None]:
    """Of each tensor in a tuple type, or of a lone one."""
    return list(map(describe_type, ty.fields if isinstance(ty, tvm.ir.TupleType) else [ty]))


def describe(expr: relax.Expr) -> TensorDesc | None:
    desc = describe_type(expr.ty)
    if desc is None or not isinstance(expr, tvm.ir.GenericConst):
        return desc
    scalar = expr.value.numpy().item() if desc.size == 1 else None
    if scalar == 0 and math.copysign(1, scalar) < 0:
        scalar = None  # it would compare equal to +0, and two different kernels with it
    return TensorDesc(desc.shape, desc.dtype, constant=True, scalar=scalar)


def array_of(expr: relax.Expr) -> np.ndarray | None:
    """The value of a tensor constant, read-only and mostly not copied; None for anything else."""
    if not (isinstance(expr, tvm.ir.GenericConst) and isinstance(expr.value, tvm.runtime.Tensor)):
        return None
    if (unread := placeholder_in(expr.value)) is not None:
        return unread
    numpy_knows = numpy_dtype(str(expr.value.dtype)).isbuiltin == 1
    array: np.ndarray = np.from_dlpack(expr.value) if numpy_knows else expr.value.numpy()
    array.flags.writeable = False
    return array


def constant(array: np.ndarray | np.generic, dtype: np.dtype | str | None = None) -> relax.Expr:
    """A copy, by default of the array's own dtype; `relax.const` would narrow 64-bit values."""
    dtype = np.dtype(dtype or array.dtype)
    if (sample := sample_of(array)) is not None:
        return relax.const(placeholder_tensor(array.shape, sample.astype(dtype)), dtype.name)
    if array.size < _SHARED_COPY or dtype.isbuiltin != 1:
        return relax.const(tvm.runtime.tensor(np.asarray(array, dtype, order="C")), dtype.name)
    # Copying and rounding weights is much of a compilation, so two threads take half each.
    tensor = tvm.runtime.empty(array.shape, dtype.name)
    # Before NumPy 2.2, a view through DLPack is read-only.
    memory = (ctypes.c_byte * (array.size * dtype.itemsize)).from_address(tensor.data_ptr())
    vars(memory)["owner"] = tensor  # an interrupt leaves the other thread writing
    target = np.ndarray(array.shape, dtype, memoryview(memory))
    axis = next(axis for axis, size in enumerate(array.shape) if size > 1)
    halves = zip(np.array_split(target, 2, axis), np.array_split(array, 2, axis), strict=True)
    finish = start_sharing(functools.partial(np.copyto, *half, "unsafe") for half in halves)
    finish()
    return relax.const(tensor, dtype.name)
