"""A kernel's races and its estimated time, from a walk that computes no values."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from op_strategies.platform.soc import Soc
from tvm_ascend.runtime.library import native_function, soc_json

# Past this many instructions on all cores, a sample of each long loop stands for the rest.
ESTIMATE_BUDGET = 400_000
CHECK_BUDGET = 200_000

_PIPES_OF_BOUND = {"cube": ("M", "MTE1"), "vector": ("V",), "memory": ("MTE2", "MTE3", "FIX")}


@dataclass(frozen=True)
class Residency:
    """What L2 holds when a kernel starts."""

    shares: tuple[float, ...] = ()  # of each of the kernel's tensors
    dirty: float = 0.0  # the share of what the kernel displaces that has to be written back


@dataclass(frozen=True)
class KernelTiming:
    time_us: float
    launch_us: float  # the part of `time_us` until the last core runs
    # On an average core. Where a cube core and its vector cores both have a pipe, the vector
    # cores' is called "vector_MTE2" or "vector_S".
    busy_us: Mapping[str, float]
    moved_bytes: tuple[int, ...]  # to or from each tensor, repeats included
    memory_bytes: int  # the traffic behind L2
    cube_depth: int  # the cube does 16 × 16 × this many multiply-adds a cycle; 0 if it is unused
    extrapolated: bool

    @property
    def bound(self) -> str:
        """What takes longest: "cube", "vector", "memory" or "launch"."""
        times = {
            bound: max(self.busy_us.get(side + p, 0.0) for p in pipes for side in ("", "vector_"))
            for bound, pipes in _PIPES_OF_BOUND.items()
        }
        times["launch"] = self.launch_us
        return max(times, key=times.__getitem__)


class Event(NamedTuple):
    """The time for which an instruction keeps its pipe busy, counted from the launch."""

    core: str
    pipe: str
    instruction: str
    source: str
    start_us: float
    duration_us: float


def check_kernel(image: str, soc: Soc, *, budget: int = CHECK_BUDGET) -> None:
    """Raise `KernelError` on a race, a deadlock, a misused flag or a read of unwritten bytes.

    A `budget` of 0 walks every iteration.
    """
    if warning := native_function("check_kernel")(image, soc_json(soc), budget):
        warnings.warn(str(warning), stacklevel=2)


def estimate_kernel(
    image: str, soc: Soc, resident: Residency | None = None, *, budget: int = ESTIMATE_BUDGET
) -> KernelTiming:
    """Without `resident`, L2 starts empty. A `budget` of 0 walks every iteration."""
    return _estimate(image, soc_json(soc), resident or Residency(), budget)


def kernel_timeline(
    image: str, soc: Soc, resident: Residency | None = None, *, limit: int = 20_000
) -> Sequence[Event]:
    """The instructions on every core and pipe; of a long kernel, `limit` from its beginning."""
    resident = resident or Residency()
    walk = native_function("estimate_kernel")
    report = walk(image, soc_json(soc), resident.shares, resident.dirty, 0, limit)
    return sorted((Event(*event) for event in report["events"]), key=lambda e: e.start_us)


@functools.lru_cache(maxsize=2048)
def _estimate(image: str, soc: str, resident: Residency, budget: int) -> KernelTiming:
    walk = native_function("estimate_kernel")
    report = walk(image, soc, resident.shares, resident.dirty, budget, 0)
    busy: dict[str, float] = {}
    for unit, pipe, time_us in report["pipes"]:
        busy[f"{unit}_{pipe}" if pipe in busy else str(pipe)] = time_us
    return KernelTiming(
        time_us=report["time_us"],
        launch_us=report["launch_us"],
        busy_us=busy,
        moved_bytes=tuple(map(round, report["moved_bytes"])),
        memory_bytes=round(report["memory_bytes"]),
        cube_depth=report["cube_depth"],
        extrapolated=report["extrapolated"],
    )
