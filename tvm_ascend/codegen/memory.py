"""Lays the tensors of a region out in one arena, reusing the space of those that have died."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from op_strategies.platform import isa
from op_strategies.platform.units import round_up
from op_strategies.prototype.bounds import Bounds
from tvm_ascend.codegen.plan import Place, Space


@dataclass(eq=False)
class Storage:
    """The bytes of one tensor."""

    nbytes: int
    space: Space = Space.ARENA
    index: int = 0
    offset: int = 0
    within: "Storage | None" = None  # if set, `offset` counts from the start of that storage
    pitch: int = 0  # if set, only its first image lies at `offset`, and the next so much further
    slices: int = 1  # if it has room for only one of so many slices at a time
    bounds: Bounds = ()

    @property
    def is_free(self) -> bool:
        """Whether it can still be put anywhere."""
        return self.space is Space.ARENA and self.within is None

    def outermost(self) -> tuple["Storage", int]:
        storage, offset = self, 0
        while storage.within is not None:
            storage, offset = storage.within, offset + storage.offset
        return storage, offset

    @property
    def room(self) -> int:
        return int(round_up(self.nbytes // self.slices, isa.MAX_BURST_BYTES))

    def place(self, number: int = 0, count: int = 1) -> Place:
        """Of one of so many slices."""
        root, offset = self.outermost()
        start = root.offset + (number * root.nbytes // count if root.slices == 1 else 0)
        nbytes = self.nbytes // count
        if not self.pitch:
            return Place(root.space, root.index, start + offset, nbytes)
        images = root.nbytes // self.pitch // count
        span = (images - 1) * self.pitch + nbytes // images
        gathered = (start + offset * images, nbytes)
        return Place(root.space, root.index, start + offset, span, gathered)


def lay_out(launches: Sequence[Sequence[Storage]]) -> int:
    """Give an offset to each storage in the arena, and return the arena's size."""
    born: dict[int, list[Storage]] = defaultdict(list)
    last_use: dict[Storage, int] = {}
    for time, storages in enumerate(launches):
        for root, _ in (storage.outermost() for storage in storages):
            if root.space is Space.ARENA:
                if root not in last_use:
                    born[time].append(root)
                last_use[root] = time
    dying: dict[int, list[Storage]] = defaultdict(list)
    for storage, time in last_use.items():
        dying[time].append(storage)
    arena = _Arena()
    for time in range(len(launches)):
        for storage in born[time]:
            storage.offset = arena.take(storage.room)
        for storage in dying[time]:
            arena.give_back(storage.offset, storage.room)
    return arena.size


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self.gaps: list[tuple[int, int]] = []  # start and end, in order, never adjacent

    def take(self, nbytes: int) -> int:
        """The smallest gap that fits; else the end, with any gap that touches it."""
        if fitting := [gap for gap in self.gaps if gap[1] - gap[0] >= nbytes]:
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
            self.gaps.remove((start, end))
            if end > start + nbytes:
                bisect.insort(self.gaps, (start + nbytes, end))
            return start
        start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.size else self.size
        self.size = start + nbytes
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        end = start + nbytes
        for gap in [gap for gap in self.gaps if gap[1] == start or gap[0] == end]:
            self.gaps.remove(gap)
            start, end = min(start, gap[0]), max(end, gap[1])
        bisect.insort(self.gaps, (start, end))
