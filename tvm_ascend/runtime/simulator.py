"""Runs one kernel on the functional simulator."""

from collections.abc import Sequence

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from tvm_ascend.runtime.library import native_function, soc_json


def run_kernel(image: str, soc: Soc, tensors: Sequence[np.ndarray]) -> None:
    """`tensors` holds the inputs, then the outputs, which are written in place."""
    if not all(tensor.flags.c_contiguous for tensor in tensors):
        raise AscendError("A kernel takes only contiguous arrays.")
    # DLPack has no way to lend a read-only array.
    raw = [(tensor.ctypes.data, tensor.nbytes, tensor.flags.writeable) for tensor in tensors]
    native_function("run_kernel")(image, soc_json(soc), raw)


def host_simd() -> str:
    """The host's vector instructions that are in use: "avx512", "avx2" or "portable"."""
    return str(native_function("host_simd")())
