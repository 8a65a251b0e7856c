"""A project's kernel and tiling function, as an implementation of their operator."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError, KernelError, reworded
from op_strategies.platform.dtypes import itemsize
from op_strategies.plugin.project.ascendc.calls import Host, Slot, slots_of
from op_strategies.plugin.project.ascendc.definitions import (
    Definitions,
    flags_for,
    has_auto_sync,
    macros_in,
)
from op_strategies.plugin.project.ascendc.entry import write_entry
from op_strategies.plugin.project.ascendc.enumerators import dtype_numbered
from op_strategies.plugin.project.ascendc.kernel_files import CORES, KernelFile, find_kernel
from op_strategies.plugin.project.ascendc.launch import (
    SYSTEM_WORKSPACE_BYTES,
    Argument,
    Launch,
    Source,
    Tensor,
)
from op_strategies.plugin.project.ascendc.records import Config, Param
from op_strategies.plugin.project.ascendc.templates import instance_for
from op_strategies.prototype import Workload
from op_strategies.prototype.blame import at

_INTEGERS = (f"{sign}int{bits}" for bits in (64, 32, 16, 8) for sign in ("u", ""))
_SCALAR_TYPES = (*_INTEGERS, "float32", "float16")  # ops::ScalarType


@dataclass(frozen=True)
class Tiling:
    """What the profile and tuning records show of the tiling function's results."""

    block_dim: int
    tiling_key: int
    workspace_bytes: int  # the user's part


@dataclass(frozen=True)
class ProjectKernel:
    host: Host
    folder: Path  # op_kernel/
    kernels: list[KernelFile]
    definitions: Sequence[Definitions]

    def condition(self, workload: Workload) -> str | None:
        kernel = self._kernel(workload)
        return kernel if isinstance(kernel, str) else None

    def tiling(self, workload: Workload) -> Tiling:
        tiled = self.host.tile(workload)
        workspace_bytes = max(tiled.workspace_bytes - SYSTEM_WORKSPACE_BYTES, 0)
        if workspace_bytes > workload.soc.memory_bytes:
            raise AscendError(
                f"The tiling function of {workload.op.name} asks for a workspace of "
                f"{tiled.workspace_bytes} bytes, which is more than {workload.soc.name} has."
            )
        return Tiling(tiled.blocks, tiled.key, workspace_bytes)

    def program(self, workload: Workload, tiling: Tiling) -> Any:
        from op_strategies.plugin.project.ascendc import recording

        source, launch = self.prepare(workload, tiling)
        try:
            return recording.record(source, launch)
        except KernelError as error:
            notes = [
                self._origin(output)
                for output in launch.outputs
                if f"past the end of {output.name}:" in str(error)
            ]
            raise reworded(error, "\n".join([str(error), *notes])) from None

    def _origin(self, output: Tensor) -> str:
        """A project that is only called through aclnn never has its inference run."""
        if self.host.record.infers_shapes:
            return f"{output.name} is {output.desc}, as the InferShape function says."
        return f"{output.name} is {output.desc}, as an input is. SetInferShape may give another."

    def prepare(self, workload: Workload, tiling: Tiling) -> tuple[Source, Launch]:
        record, tiled, kernel = self.host.record, self.host.tile(workload), self._kernel(workload)
        assert not isinstance(kernel, str)
        inputs, outputs = slots = slots_of(workload)
        with at(record.type):
            instance = instance_for(tiled.template, tiled.key)
            filled = zip(outputs, self._config(workload).outputs, strict=True)
            results = tuple(each for slot, param in filled for each in _tensors(slot, param))
        soc = workload.soc
        flags = flags_for(self.definitions, record.type, soc.series or soc.family)
        source = Source(
            write_entry(record, kernel, slots, tiled.key, instance),
            tuple(dict.fromkeys([kernel.path.parent, self.folder])),
            (f"-iquote{kernel.path.parent}", *macros_in(flags)),
            has_auto_sync(flags),
        )
        # As in the vendor's wrapper, the kernel's workspace is the part behind the system's.
        size = np.uint64(len(tiled.data)).tobytes()
        launch = Launch(
            kernel.function,
            soc,
            tiling.block_dim,
            tuple(each for slot in inputs for each in _tensors(slot)),
            results,
            (*_tensor_arguments([*inputs, *outputs]), tiled.data, size),
            tiling.workspace_bytes,
            tiling.tiling_key,
            CORES[kernel.keyword],
        )
        return source, launch

    def _config(self, workload: Workload) -> Config:
        soc = workload.soc
        return self.host.record.config_for((soc.name, soc.series, soc.family))

    def _kernel(self, workload: Workload) -> KernelFile | str:
        return find_kernel(self.kernels, workload.op.kernel_name, self._config(workload).settings)


def _tensor_arguments(slots: Sequence[Slot]) -> Iterator[Argument]:
    """One for each port, and then the workspace."""
    counter = itertools.count()
    for slot in slots:
        numbers = tuple(next(counter) for _ in slot.tensors)
        yield numbers if slot.port.is_dynamic and numbers else next(iter(numbers), None)
    yield next(counter)


def _tensors(slot: Slot, output: Param | None = None) -> Iterator[Tensor]:
    for number, desc in enumerate(slot.tensors):
        name = f"{slot.port.name}[{number}]" if slot.port.is_dynamic else slot.port.name
        yield Tensor(name, desc, _fill(output, desc.dtype) if output and output.initial else b"")


def _fill(output: Param, dtype: str) -> bytes:
    """The element of InitValue. A list has one for each of the output's dtypes."""
    dtypes = list(map(dtype_numbered, output.dtypes or output.dtype_list))
    if len(output.initial) not in (1, len(dtypes)):
        raise AscendError(f"InitValue of {output.name!r} needs a value for each of its dtypes.")
    kind, value = output.initial[dtypes.index(dtype) if len(output.initial) > 1 else 0]
    if value == 0:
        return bytes(itemsize(dtype))
    if _SCALAR_TYPES[kind] != dtype:
        raise AscendError(
            f"InitValue of {output.name!r} is the {_SCALAR_TYPES[kind]} {value}, and the output is "
            f"{dtype}. Only 0 may be of another type."
        )
    return np.array(value).astype(dtype).tobytes()
