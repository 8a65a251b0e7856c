"""AI CPU kernels in C++. `cpu_context.h` is the other end."""

import os
from collections.abc import Mapping
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.plugin.cpu_kernel.blocks import AI_CPU_CORES
from op_strategies.plugin.cpu_kernel.context import Array, KernelContext
from op_strategies.plugin.library import Library, Session
from op_strategies.plugin.messages import sizes_for_cpp
from op_strategies.prototype import find_op
from op_strategies.prototype.opdef import CUSTOM

BY_ELEMENTS = -1  # as a BlockDimByIndex


def declare_kernel(
    library: Library, export: int, op_type: str, axis: int | None, workspace_size: int | None
) -> None:
    if (op := find_op(CUSTOM + op_type)) is None:
        raise AscendError(
            f"it has a kernel for {op_type!r}, and no user's operator of that type is registered. "
            "Load the file that declares the prototype first."
        )
    declare = op.ai_cpu_kernel(**kernel_options(axis, workspace_size))
    declare(lambda context: run_block(library, export, context, {}))


def kernel_options(axis: int | None, workspace_size: int | None) -> dict[str, Any]:
    """The vendor's settings, as `ai_cpu_kernel` takes them."""
    log = {} if workspace_size is None else {"workspace_size": workspace_size}
    return {"split_by": "elements" if axis == BY_ELEMENTS else axis, **log}


def run_block(
    library: Library, export: int, context: KernelContext, more_attrs: Mapping[str, Any]
) -> int:
    session, outputs = _KernelSession(context), context._outputs
    status = library.run(export, session, session._launch(more_attrs))
    for port, desc, room in zip(outputs.ports, outputs.descs, outputs.rooms(), strict=True):
        if room.is_overrun():
            raise AscendError(f"it wrote past the end of its output {port.name!r}, {desc}")
    if status:
        context.log.write("ERROR", "", f"The plugin {str(library.path)!r} returned {status}.")
    elif outputs.unshaped and context.block_num == 1:
        name = outputs.ports[min(outputs.unshaped)].name
        raise AscendError(f"it did not call SetDimSizes for {name!r}")
    return status


class _KernelSession(Session):
    def __init__(self, context: KernelContext) -> None:
        super().__init__()
        self._context = context

    def _launch(self, more_attrs: Mapping[str, Any]) -> tuple[Any, ...]:
        context, outputs = self._context, self._context._outputs
        inputs = [None if array is None else _fields(array) for array in context.inputs]
        results = [
            (desc.dtype, sizes_for_cpp(desc.shape), room.address, index in outputs.open)
            for index, (desc, room) in enumerate(zip(outputs.descs, outputs.rooms(), strict=True))
        ]
        attrs = {**context.attrs, **more_attrs}
        given = [(name, value) for name, value in attrs.items() if value is not None]
        return context.op_type, inputs, results, given

    def set_output_shape(self, index: int, shape: tuple[int, ...]) -> int:
        self._context.set_output_shape(index, shape)
        return self._context._outputs.rooms()[index].address  # header version 1 reads it

    def core_count(self) -> int:
        return AI_CPU_CORES

    def log(self, level: str, file: str, line: int, text: str) -> None:
        self._context.log.write(level, f"{os.path.basename(file)}:{line}", text)


def _fields(array: Array) -> tuple[str, tuple[int, ...], int]:
    assert array.flags.c_contiguous
    return array.dtype.name, array.shape, array.ctypes.data
