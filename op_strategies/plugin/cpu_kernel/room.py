"""The memory behind an output of a kernel in C++, which writes through a bare pointer."""

import math
import mmap
import os

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import MIB
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import TensorDesc

_FENCE = bytes(range(0xA1, 0xE1))
_WIDEST = 8  # bytes of an element, in case the kernel takes the output for another dtype


class Room:
    """Address space, of which only the pages that are written cost memory.

    An open output gets as much as the machine could fill, so it never moves when its shape is set.
    Any other has a fence behind it, and slack in which an overrun does no harm.
    """

    def __init__(self, desc: TensorDesc, is_open: bool) -> None:
        self._dtype = numpy_dtype(desc.dtype)
        count = desc.size if desc.is_static else 0
        self._end = count * self._dtype.itemsize
        wanted = count * _WIDEST + 16 * MIB
        if is_open:
            wanted = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2
        self._memory = _reserved(wanted, self._end + len(_FENCE))
        self._fence = b"" if is_open else _FENCE
        self._memory[self._end : self._end + len(self._fence)] = self._fence
        self.address: int = np.frombuffer(self._memory, "uint8").ctypes.data

    def array(self, shape: tuple[int, ...]) -> np.ndarray:
        if math.prod(shape) * self._dtype.itemsize > len(self._memory):
            raise AscendError(f"There is not enough memory for an output of shape {shape}.")
        return np.frombuffer(self._memory, self._dtype, math.prod(shape)).reshape(shape)

    def is_overrun(self) -> bool:
        return self._memory[self._end : self._end + len(self._fence)] != self._fence


def _reserved(wanted: int, needed: int) -> mmap.mmap:
    """A process may have a limit on its address space."""
    while True:
        try:
            return mmap.mmap(-1, max(wanted, needed), flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            if wanted <= needed:
                raise AscendError(f"there is no memory for an output of {needed} bytes") from None
            wanted //= 4
