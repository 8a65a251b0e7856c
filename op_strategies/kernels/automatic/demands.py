"""What a schedule asks of a kernel whose tiling is otherwise automatic."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from op_strategies.base.errors import AscendError


class ScheduleRefused(AscendError):
    """The compute can run on the AI Core, but not as its schedule says."""


@dataclass(frozen=True)
class Demands:
    # Axes of the output, by their numbers, with how many elements a tile has along all of them.
    tiles: tuple[tuple[frozenset[int], int], ...] = ()
    depth: int | None = None  # the elements of a reduction that are taken at a time
    cores: int | None = None

    def sizes(self, axes: Sequence[tuple[Collection[int], int]]) -> list[int | None]:
        """A tile's sides, where they are given. Each of `axes` is its numbers and its extent."""
        sizes: list[int | None] = [None] * len(axes)
        for numbers, left in self.tiles:
            for at, (own, extent) in reversed(list(enumerate(axes))):
                if not numbers.isdisjoint(own):
                    sizes[at], left = min(left, extent), max(left // extent, 1)
        return sizes
