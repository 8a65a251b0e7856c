"""What the code generator makes of a region: launches, and the place of each tensor."""

import enum
from dataclasses import dataclass

import numpy as np

from op_strategies.lang.program import Kernel
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Implementation, Workload
from op_strategies.prototype.bounds import Bounds
from op_strategies.prototype.strategy import Tiling
from tvm_ascend.runtime.launches import GivenSize


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    workload: Workload
    chosen: Implementation
    tiling: Tiling
    program: Kernel
    image: str

    @property
    def implementation(self) -> str:
        return self.chosen.name


class Space(enum.Enum):
    ARGUMENT = "argument"  # the region's inputs, then its outputs, as TVM passes them
    WEIGHT = "weight"
    ARENA = "arena"  # one block of global memory for all else, reused as tensors die


@dataclass(frozen=True)
class Place:
    space: Space
    index: int  # of the argument or weight
    offset: int  # in bytes
    nbytes: int
    # For a tensor whose images lie apart, the offset and size that it would have if those of each
    # piece of the whole were side by side. The profile keeps account of L2 in such extents.
    gathered: tuple[int, int] | None = None

    @property
    def counted(self) -> tuple[int, int]:
        return self.gathered or (self.offset, self.nbytes)


@dataclass(frozen=True)
class Launch:
    kernel: CompiledKernel
    places: tuple[Place, ...]  # one for each of the kernel's tensors, workspaces included
    nodes: tuple[str, ...]
    flops: int
    slice: tuple[int, int] = (0, 1)  # which part of the batch it computes, and of how many
    sizes: tuple[GivenSize, ...] = ()  # for a range of sizes, one for each that the kernel takes
    bounds: tuple[GivenSize, ...] = ()  # and those of its output: if one is 0, it is not launched


@dataclass(frozen=True)
class Padding:
    """Of a region's result."""

    argument: int
    bounds: Bounds
    is_read: bool  # by the AI CPU, which computes all of a tensor


@dataclass(frozen=True, eq=False)
class RegionPlan:
    symbol: str
    soc: Soc
    launches: tuple[Launch, ...]
    weights: tuple[np.ndarray, ...]  # packed, contiguous
    arena_bytes: int
    elided: tuple[tuple[str, str], ...]  # nodes that need no launch, each with the reason
    paddings: tuple[Padding, ...] = ()
