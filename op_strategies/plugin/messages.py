"""The values that pass between a plugin and Python. `tvm_ascend/message.h` is the other end.

A value is a letter and eight bytes: a number, or the length of the bytes or values that follow.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype

_HEAD, _REAL = struct.Struct("=cq"), struct.Struct("=cd")
UNKNOWN_SIZE, UNKNOWN_RANK = -1, -2  # in a shape; the second stands alone


def sizes_for_cpp(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else UNKNOWN_SIZE for size in shape)


def encode(value: Any) -> bytes:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return _HEAD.pack(b"n", 0)
    if isinstance(value, int):
        return _HEAD.pack(b"b" if isinstance(value, bool) else b"i", value)
    if isinstance(value, float):
        return _REAL.pack(b"f", value)
    if isinstance(value, str):
        data = value.encode(errors="backslashreplace")
        return _HEAD.pack(b"s", len(data)) + data
    if isinstance(value, bytes):
        return _HEAD.pack(b"y", len(value)) + value
    if isinstance(value, np.ndarray):
        return _several(b"a", (value.dtype.name, value.shape, value.tobytes()))
    if isinstance(value, Sequence):
        return _several(b"l", value)
    raise AscendError(f"A {type(value).__name__} cannot be handed to C++.")


def _several(tag: bytes, items: Sequence[Any]) -> bytes:
    return b"".join([_HEAD.pack(tag, len(items)), *map(encode, items)])


def decode(data: bytes) -> Any:
    """Lists become tuples."""
    return _read(data, 0)[0]


def _read(data: bytes, start: int) -> tuple[Any, int]:
    (tag, word), at = _HEAD.unpack_from(data, start), start + _HEAD.size
    if tag in b"sy":
        part = data[at : at + word]
        return part if tag == b"y" else part.decode(errors="backslashreplace"), at + word
    if tag in b"la":
        items = []
        for _ in range(word):
            item, at = _read(data, at)
            items.append(item)
        return RawArray(*items) if tag == b"a" else tuple(items), at
    if tag == b"f":
        return _REAL.unpack_from(data, start)[1], at
    return {b"n": None, b"b": bool(word), b"i": word}[tag], at


class RawArray(NamedTuple):
    """A tensor as a plugin has put it together."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    def checked(self) -> np.ndarray:
        dtype, shape, data = self
        is_typed = dtype in np.sctypeDict and min(shape, default=0) >= 0
        if not is_typed or len(data) != math.prod(shape) * numpy_dtype(dtype).itemsize:
            raise AscendError(f"{len(data)} bytes do not make a tensor {dtype}{list(shape)}.")
        return np.frombuffer(data, numpy_dtype(dtype)).reshape(shape)


def with_arrays(value: Any) -> Any:
    if isinstance(value, RawArray):
        return value.checked()
    return tuple(map(with_arrays, value)) if isinstance(value, tuple) else value
