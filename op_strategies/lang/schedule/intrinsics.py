"""The table of tile intrinsics: what a block becomes, by the memories that it reads and writes."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.schedule.leaf import Leaf
from op_strategies.lang.schedule.nest import Block
from op_strategies.platform.units import Memory

Emit = Callable[[KernelBuilder, Leaf], Any]
Around = Callable[[KernelBuilder, Block], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Intrinsic:
    reads: frozenset[Memory]
    writes: Memory
    emit: Emit  # returns what it leaves on the chip, which its consumers see as `held`
    around: Around  # encloses the whole kernel


_TABLE: list[Intrinsic] = []


def intrinsic(
    *,
    reads: Collection[Memory],
    writes: Memory,
    around: Around = lambda k, block: contextlib.nullcontext(),
) -> Callable[[Emit], Emit]:
    """Declare the code for blocks that read nothing but `reads`. The closest match is taken."""

    def declare(emit: Emit) -> Emit:
        _TABLE.append(Intrinsic(frozenset(reads), writes, emit, around))
        return emit

    return declare


def intrinsic_for(block: Block) -> Intrinsic:
    _load_table()
    reads, writes = {element.memory for element in block.reads}, block.write.memory
    if matches := [entry for entry in _TABLE if entry.writes is writes and reads <= entry.reads]:
        return min(matches, key=lambda entry: len(entry.reads))
    known = "; ".join(sorted(_path(entry.reads, entry.writes) for entry in _TABLE))
    raise block.refuse(f"goes {_path(reads, writes)}, and tile intrinsics go only {known}")


def _path(reads: Collection[Memory], writes: Memory) -> str:
    return f"{' + '.join(sorted(memory.name for memory in reads))} → {writes.name}"


@functools.cache
def _load_table() -> None:
    for unit in ("cube", "vector"):
        importlib.import_module(f"op_strategies.kernels.{unit}.intrinsics")
