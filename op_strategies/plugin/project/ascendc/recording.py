"""Turns an Ascend C kernel into a tile program, by running it once for each block.

The kernel is linked with the library of `tvm_ascend/cann/recorder`, which lists its instructions.
"""

import re
import struct
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from op_strategies.base import deferred
from op_strategies.base.errors import AscendError, KernelError
from op_strategies.lang.program import Kernel
from op_strategies.plugin.project.ascendc.chips import kernel_macros, recorder_figures
from op_strategies.plugin.project.ascendc.launch import Argument, Launch, Source, Tensor
from op_strategies.plugin.project.ascendc.processes import ask
from op_strategies.plugin.project.ascendc.program import Recording, as_kernel
from op_strategies.plugin.project.compiling import build_program, generated_source
from op_strategies.prototype import TensorDesc

_MAIN = """
extern "C" char __data_start[], _end[];

int main(int, char** words) {
  return tvm_ascend::kernel::Main(words, tvm_ascend::kernel::RunBlock, __data_start, _end);
}
"""
_FOLLOWING_VALUES = ("-std=c++20", "-DTVM_ASCEND_FOLLOWS_VALUES=1")
_FLOAT_HINT = (
    "It calls GetValue, so its `float` is a class here, which becomes an integer only through a "
    "cast and cannot be in a union."
)
_CORES = ("vector", "cube", "mix", "core")  # kernel::Cores
_ASSUMED, _GIVEN = 0, 6  # kernel::Basis
# The kernel's pointers lead to where no process has memory.
_FIRST_ADDRESS, _ADDRESS_STEP, _MAX_TENSORS = 1 << 40, 1 << 36, 1000
_UNKNOWN_NAME = re.compile(
    r"[‘'](\w+)[’'] (?:is not a member of [‘']AscendC|in namespace [‘']AscendC)"
    r"|no (?:member|template|type) named '(\w+)' in (?:namespace )?'AscendC"
    r"|[‘']class AscendC::.*[’'] has no member named [‘'](\w+)"
    r"|[‘']([A-Z]\w+)[’'] was not declared in this scope"
)


def record(source: Source, launch: Launch) -> Kernel:
    """Raises KernelError, with the user's file and line, for a fault that shows on the way."""
    soc = launch.soc
    if len(launch.inputs) + len(launch.outputs) > _MAX_TENSORS:
        raise AscendError(f"{launch.name} has more than {_MAX_TENSORS} tensors.")
    workspaces = (
        Tensor("workspace", TensorDesc((launch.workspace_bytes,), "uint8")),
        Tensor("matmul_results", TensorDesc((soc.vector_cores * soc.ub_bytes,), "uint8")),
    )
    request, what = _request(source, launch, workspaces), f"The kernel {launch.name}"
    given = launch.cores if soc.split_cores else "core"
    cores, basis = _CORES.index(given or "vector"), _GIVEN if given else _ASSUMED
    program, follows_values = _build(source, launch), False
    while (reply := ask(program, (*request, cores, basis, False), what))[0] != "kernel":
        if reply[0] == "fault":
            raise KernelError(f"{what} is refused:\n{reply[1]}")
        if reply[0] == "cores":
            cores, basis = reply[1:]
        else:
            program, follows_values = _build(source, launch, *_FOLLOWING_VALUES), True
    if follows_values and ask(program, (*request, cores, basis, True), what) != reply:
        raise KernelError(
            f"{what} is refused: what it does depends on the bits of a value from GetValue."
        )
    recording = Recording(*reply[1:])
    for warning in recording.warnings:
        warnings.warn(warning, stacklevel=2)
    return as_kernel(recording, launch, workspaces, _CORES[cores])


def _build(source: Source, launch: Launch, *flags: str) -> Path:
    try:
        return build_program(
            [generated_source("kernel.cc", source.entry + _MAIN)],
            source.include_folders,
            ("-O1", "-Wno-narrowing", *kernel_macros(launch.soc), *flags, *source.flags),
            [deferred.recorder_library()],
        ).path
    except AscendError as error:
        said = str(error).replace("kernel.cc does not compile", "it does not compile", 1)
        names = dict.fromkeys("".join(match) for match in _UNKNOWN_NAME.findall(said))
        hints = [f"tvm-ascend's Ascend C has no {', '.join(names)}."] * bool(names)
        hints += [_FLOAT_HINT] * bool(flags)
        raise KernelError("\n".join([f"The kernel {launch.name}: {said}", *hints])) from None


def _request(source: Source, launch: Launch, workspaces: Sequence[Tensor]) -> tuple[Any, ...]:
    roles = {"input": launch.inputs, "output": launch.outputs, "workspace": workspaces}
    listed = [(role, tensor) for role, tensors in roles.items() for tensor in tensors]
    tensors = [
        (
            tensor.name,
            _address(number),
            tensor.desc.nbytes,
            role,
            bool(tensor.fill),
            tensor.desc.data,
        )
        for number, (role, tensor) in enumerate(listed)
    ]
    shapes = [tensor.desc.shape for _, tensor in listed]
    arguments = [_argument(argument, shapes) for argument in launch.arguments]
    (key,) = struct.unpack("q", struct.pack("Q", launch.tiling_key))
    return (
        recorder_figures(launch.soc),
        launch.blocks,
        key,
        tensors,
        arguments,
        source.has_auto_sync,
    )


def _address(number: int) -> int:
    return _FIRST_ADDRESS + number * _ADDRESS_STEP


def _argument(argument: Argument, shapes: Sequence[Sequence[int]]) -> int | bytes:
    """A dynamic port is a table, as ListTensorDesc reads it."""
    if argument is None or isinstance(argument, bytes):
        return argument if argument is not None else 0
    if isinstance(argument, int):
        return _address(argument)
    heads = [word for n in argument for word in (len(shapes[n]) | len(argument) << 32, *shapes[n])]
    words = [8 * (1 + len(heads)), *heads, *map(_address, argument)]
    return struct.pack(f"{len(words)}Q", *words)
