"""Tensors with values, and how those and other values cross between `ge` and the graph."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import GIB, read_bytes
from op_strategies.cann.dtypes import dtype_numbered
from op_strategies.platform.dtypes import numpy_dtype

from ..error import stand_in
from .tensor_desc import Shape, TensorDesc
from .types import DataType, Format, Placement, data_type_of


@stand_in
class Tensor:
    """Its data is a flat or nested list, an array, or a file of raw bytes."""

    def __init__(
        self,
        data: Any = None,
        file_path: str | None = None,
        data_type: Any = DataType.DT_FLOAT,
        format: Any = Format.FORMAT_ND,
        shape: Sequence[int] | None = None,
        placement: Placement = Placement.PLACEMENT_HOST,
    ) -> None:
        dtype = numpy_dtype(dtype_numbered(data_type))
        if file_path is not None:
            if data is not None:
                raise AscendError("A Tensor takes data or a file_path, not both.")
            raw = read_bytes(file_path, "the tensor's file", 64 * GIB)
            if len(raw) % dtype.itemsize:
                raise AscendError(f"The {len(raw)} bytes of {file_path!r} are no {dtype.name}s.")
            data = np.frombuffer(raw, dtype)
        array = np.zeros(shape or 0, dtype) if data is None else np.array(data).astype(dtype)
        if shape is not None and (math.prod(shape) != array.size or min(shape, default=0) < 0):
            raise AscendError(f"{array.size} values do not make a tensor of shape {list(shape)}.")
        self._array = array if shape is None else array.reshape(shape)
        self.format, self.placement = Format(format), placement

    @classmethod
    def _of(cls, array: np.ndarray) -> Self:
        return cls(array, data_type=data_type_of(array.dtype.name))

    @property
    def data(self) -> Any:
        return self._array.tolist()

    @property
    def data_type(self) -> Any:
        return data_type_of(self._array.dtype.name)

    @property
    def shape(self) -> Shape:
        return Shape(self._array.shape)

    def get_data(self) -> Any:
        return self.data

    def get_data_type(self) -> Any:
        return self.data_type

    def get_shape(self) -> Shape:
        return self.shape

    def get_format(self) -> Any:
        return self.format

    def get_placement(self) -> Placement:
        return self.placement

    def get_tensor_desc(self) -> TensorDesc:
        return TensorDesc(self.shape, self.format, self.data_type)

    def set_format(self, format: Any) -> Self:
        self.format = Format(format)
        return self

    def set_data_type(self, data_type: Any) -> Self:
        """The bytes stay, as the vendor has it."""
        dtype = numpy_dtype(dtype_numbered(data_type))
        if dtype.itemsize != self._array.itemsize:
            raise AscendError(f"The bytes of {self._array.dtype} values do not make {dtype} ones.")
        self._array = self._array.view(dtype)
        return self

    def to_host(self) -> Self:
        self.placement = Placement.PLACEMENT_HOST
        return self

    def to_device(self) -> Self:
        self.placement = Placement.PLACEMENT_DEVICE
        return self

    def __str__(self) -> str:
        kind = f"{self.data_type.name}, {self.format.name}, shape {self.shape}"
        return f"Tensor({kind}, data {self.data})"


def array_in(tensor: Tensor) -> np.ndarray:
    if not isinstance(tensor, Tensor):
        raise AscendError(f"Expected a ge.graph.Tensor, not a {type(tensor).__name__}.")
    return tensor._array


def inward(value: Any) -> Any:
    """An attribute's value, as a node holds it."""
    if isinstance(value, list | tuple):
        return tuple(map(inward, value))
    if isinstance(value, DataType):
        return int(value)
    return array_in(value) if isinstance(value, Tensor) else value


def outward(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(outward, value))
    return Tensor._of(value) if isinstance(value, np.ndarray) else value
