"""One launch of an Ascend C kernel: all that is known of it when compiling."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from op_strategies.platform.soc import Soc
from op_strategies.prototype import TensorDesc

SYSTEM_WORKSPACE_BYTES = 16 * 2**20  # GetLibApiWorkSpaceSize(); the user's part follows it


@dataclass(frozen=True)
class Source:
    # C++ that includes the user's file, and defines `void tvm_ascend::kernel::Run(uint8_t** a)`
    # to call its function with the launch's arguments.
    entry: str
    include_folders: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()  # for the compiler, such as "-DDTYPE_X=half"
    has_auto_sync: bool = True  # the vendor compiler's --cce-auto-sync


@dataclass(frozen=True)
class Tensor:
    name: str
    desc: TensorDesc
    fill: bytes = b""  # of an output: the element that it is filled with before the launch


# A tensor's number among the inputs, the outputs and then the workspace; the numbers of a dynamic
# port's tensors; bytes that the kernel may read itself, as tiling data; or a null pointer.
Argument = int | Sequence[int] | bytes | None


@dataclass(frozen=True)
class Launch:
    name: str
    soc: Soc
    blocks: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    arguments: tuple[Argument, ...]
    workspace_bytes: int = 0  # the user's part
    tiling_key: int = 0
    cores: str = ""  # "vector", "cube" or "mix"; otherwise the kernel's own calls decide
