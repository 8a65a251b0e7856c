"""Shapes, and descriptions of tensors. They are plain values."""

import math
from collections.abc import Iterable
from typing import Any, Self

from op_strategies.cann.dtypes import dtype_numbered
from relay_passes.custom.cann.descs import Desc

from ..error import stand_in
from .types import DataType, Format, data_type_of, format_name


class Shape(list[int]):
    def __init__(self, dims: Iterable[int] | None = None) -> None:
        super().__init__(() if dims is None else dims)

    def is_unknown_shape(self) -> bool:
        return min(self, default=0) < 0

    def get_shape_size(self) -> int:
        """-1 if it is unknown and, as the vendor has it, 0 for a scalar."""
        return -1 if self.is_unknown_shape() else math.prod(self) if self else 0


@stand_in
class TensorDesc:
    def __init__(
        self,
        shape: Iterable[int] | None = None,
        format: Any = Format.FORMAT_ND,
        data_type: Any = DataType.DT_FLOAT,
    ) -> None:
        self.shape, self.format, self.data_type = Shape(shape), Format(format), DataType(data_type)
        self.origin_shape, self.origin_format = Shape(self.shape), self.format

    @classmethod
    def _of(cls, desc: Desc) -> Self:
        found = cls(desc.shape, Format[f"FORMAT_{desc.format}"], data_type_of(desc.dtype))
        return found.set_origin_format(Format[f"FORMAT_{desc.origin}"])

    def _desc(self) -> Desc:
        dtype = "" if self.data_type is DataType.DT_UNDEFINED else dtype_numbered(self.data_type)
        layouts = map(format_name, (self.format, self.origin_format))
        return Desc(dtype, tuple(map(int, self.shape)), *layouts)

    def get_shape(self) -> Shape:
        return Shape(self.shape)

    def get_origin_shape(self) -> Shape:
        return Shape(self.origin_shape)

    def get_format(self) -> Any:
        return self.format

    def get_origin_format(self) -> Any:
        return self.origin_format

    def get_data_type(self) -> Any:
        return self.data_type

    def set_shape(self, shape: Iterable[int]) -> Self:
        self.shape = Shape(shape)
        return self

    def set_origin_shape(self, shape: Iterable[int]) -> Self:
        self.origin_shape = Shape(shape)
        return self

    def set_format(self, format: Any) -> Self:
        self.format = Format(format)
        return self

    def set_origin_format(self, format: Any) -> Self:
        self.origin_format = Format(format)
        return self

    def set_data_type(self, data_type: Any) -> Self:
        self.data_type = DataType(data_type)
        return self

    def __repr__(self) -> str:
        return f"TensorDesc({self.shape}, {self.format.name}, {self.data_type.name})"
