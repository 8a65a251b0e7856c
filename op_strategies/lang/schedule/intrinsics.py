"""Tile intrinsics: what a block becomes, by the memories that it reads and writes."""

import contextlib
from collections.abc import Callable, Collection, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.schedule.leaf import Leaf
from op_strategies.lang.schedule.nest import Block
from op_strategies.platform.units import Memory

Around = Callable[[KernelBuilder, Block], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Intrinsic:
    """The code for blocks that read nothing but `reads`."""

    reads: Set[Memory]
    writes: Memory
    # Returns what it leaves on the chip, which its consumers see as `held`.
    emit: Callable[[KernelBuilder, Leaf], Any]
    around: Around = lambda k, block: contextlib.nullcontext()  # encloses the whole kernel


def intrinsic_for(block: Block, table: Sequence[Intrinsic]) -> Intrinsic:
    """The closest match."""
    reads, writes = {element.memory for element in block.reads}, block.write.memory
    if matches := [entry for entry in table if entry.writes is writes and reads <= entry.reads]:
        return min(matches, key=lambda entry: len(entry.reads))
    known = "; ".join(sorted(_path(entry.reads, entry.writes) for entry in table))
    raise block.refuse(f"goes {_path(reads, writes)}, and tile intrinsics go only {known}")


def _path(reads: Collection[Memory], writes: Memory) -> str:
    return f"{' + '.join(sorted(memory.name for memory in reads))} → {writes.name}"
