"""AI CPU kernels in C++. `cpu_context.h` is the other end."""

import os
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.plugin.cpu_kernel.context import Array, KernelContext
from op_strategies.plugin.library import Library, Session
from op_strategies.prototype import find_op
from op_strategies.prototype.opdef import CUSTOM

_BY_ELEMENTS = -1  # as a BlockDimByIndex


def declare_kernel(
    library: Library, export: int, op_type: str, axis: int | None, workspace_size: int | None
) -> None:
    if (op := find_op(CUSTOM + op_type)) is None:
        raise AscendError(
            f"it has a kernel for {op_type!r}, and no user's operator of that type is registered. "
            "Load the file that declares the prototype first."
        )

    def compute(context: KernelContext) -> int:
        session = _KernelSession(context)
        if status := library.run(export, session, session._launch()):
            context.log.write("ERROR", "", f"The plugin {str(library.path)!r} returned {status}.")
        return status

    log = {} if workspace_size is None else {"workspace_size": workspace_size}
    op.ai_cpu_kernel(split_by="elements" if axis == _BY_ELEMENTS else axis, **log)(compute)


class _KernelSession(Session):
    def __init__(self, context: KernelContext) -> None:
        super().__init__()
        self._context = context
        self._arrays = context.outputs  # kept alive, though another block may replace one

    def _launch(self) -> tuple[Any, ...]:
        context = self._context
        inputs = [None if array is None else _fields(array) for array in context.inputs]
        outputs = [
            (desc.dtype, [n if isinstance(n, int) else -1 for n in desc.shape], 0)
            if array is None
            else _fields(array)
            for array, desc in zip(self._arrays, context._outputs.descs, strict=True)
        ]
        attrs = [(name, value) for name, value in context.attrs.items() if value is not None]
        return context.op_type, inputs, outputs, attrs

    def set_output_shape(self, index: int, shape: tuple[int, ...]) -> int:
        return self._context.set_output_shape(index, shape).ctypes.data

    def log(self, level: str, file: str, line: int, text: str) -> None:
        self._context.log.write(level, f"{os.path.basename(file)}:{line}", text)


def _fields(array: Array) -> tuple[str, tuple[int, ...], int]:
    assert array.flags.c_contiguous
    return array.dtype.name, array.shape, array.ctypes.data
