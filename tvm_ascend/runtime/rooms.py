"""Tensors with room for the largest sizes of a range, and caches that grow within theirs."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
import tvm_ffi

from op_strategies.base import forks
from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.runtime.library import native_function

_ALIGNMENT = 64  # what TVM's code expects
_CLAIMING = forks.Lock()
_SMALL_BYTES = 1 << 14  # a copy of this takes less time than finding its room
_JOINED = weakref.WeakValueDictionary[int, np.ndarray]()  # by `id`


def corner(shape: Sequence[int]) -> tuple[Any, ...]:
    return (*(slice(size) for size in shape), ...)


def _allocated(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """The system supplies only the pages that are used."""
    nbytes = math.prod(shape) * dtype.itemsize
    memory = np.zeros(nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + nbytes].view(dtype).reshape(shape)


class Room:
    """An array in the corner of a larger one, which the simulator reads where it lies."""

    def __init__(self, array: np.ndarray, shape: Sequence[int], dtype: str) -> None:
        self.whole = _allocated(shape, numpy_dtype(dtype))
        if native_function("poison_mode")():
            self.whole[...] = np.iinfo(dtype).max if "int" in dtype else np.nan
        self.put(array, corner(array.shape))
        # NumPy cannot hand over bfloat16 by itself.
        bits = tvm_ffi.from_dlpack(self.whole.reshape(-1).view(np.uint8))
        self.tensor: tvm.runtime.Tensor = bits._create_view(tuple(shape), dtype)

    def put(self, array: np.ndarray, place: tuple[Any, ...]) -> None:
        with np.errstate(over="ignore"):
            self.whole[place] = array


class CacheRoom:
    """A cache from one run to the next. Its owner sees the part that is filled, as an array.

    Appending changes no element that such an array shows. So the newest can be appended to where it
    lies, and an older one is copied first.
    """

    def __init__(self, array: np.ndarray, shape: Sequence[int], dtype: str) -> None:
        self.device = Room(array, shape, dtype)
        self._host, self._copied = self.device.whole, None
        if self._host.dtype != array.dtype:
            # The device holds float16. What it was rounded from shows if the owner changes that.
            self._host, self._copied = (_allocated(shape, array.dtype) for _ in range(2))
            self._host[corner(array.shape)] = self._copied[corner(array.shape)] = array
        self._filled: tuple[int, ...] | None = None  # None while a run appends to it
        self.__array_interface__ = self._host.reshape(-1).view(np.uint8).__array_interface__

    @classmethod
    def holding(cls, array: np.ndarray, shape: Sequence[int], dtype: str) -> "CacheRoom":
        """The room in which `array` is the newest state, or else a new one. It is the caller's."""
        if isinstance(room := _owner(array), cls) and room._claim(array, tuple(shape), dtype):
            return room
        return cls(array, shape, dtype)

    def _claim(self, array: np.ndarray, shape: tuple[int, ...], dtype: str) -> bool:
        host, whole = self._host, self.device.whole
        layouts = ((a.ctypes.data, a.strides, a.dtype) for a in (array, host))
        if (whole.shape, whole.dtype.name) != (shape, dtype) or len(set(layouts)) > 1:
            return False
        with _CLAIMING:
            if self._filled != array.shape:
                return False
            self._filled = None
        if self._copied is None:
            return True
        bits = f"u{array.itemsize}"
        return np.array_equal(array.view(bits), self._copied[corner(array.shape)].view(bits))

    def appended(self, array: np.ndarray, new: np.ndarray, axis: int) -> np.ndarray:
        """The array for the owner, once `new` lies behind the one that the room holds."""
        old = array.shape
        shape = (*old[:axis], old[axis] + new.shape[axis], *old[axis + 1 :])
        place = (*corner(old)[:axis], slice(old[axis], shape[axis]), *corner(old)[axis + 1 :])
        self.device.put(new, place)  # the program has not, if it has no use for the whole cache
        if self._copied is not None:
            self._host[place] = self._copied[place] = new
        self._filled = shape
        return np.asarray(self).view(self._host.dtype).reshape(self._host.shape)[corner(shape)]


def is_lasting(array: np.ndarray) -> bool:
    """Whether it is worth a `CacheRoom`, whose arrays share memory: it is large, and fed back."""
    is_fed_back = _JOINED.get(id(array)) is array or isinstance(_owner(array), CacheRoom)
    return is_fed_back and array.nbytes > _SMALL_BYTES


def joined(array: np.ndarray, new: np.ndarray, axis: int) -> np.ndarray:
    """A plain array, which `is_lasting` will know again."""
    result = np.ascontiguousarray(np.concatenate([array, new], axis, dtype=array.dtype))
    _JOINED[id(result)] = result
    return result


def _owner(array: Any) -> object:
    while isinstance(array, np.ndarray):
        array = array.base
    return array
