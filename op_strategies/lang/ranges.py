"""The part of one axis that a tile covers."""

from dataclasses import dataclass

from op_strategies.lang.index import Index, piece


@dataclass(frozen=True)
class Range:
    start: Index
    size: Index
    capacity: int  # the largest that `size` can be

    @classmethod
    def whole(cls, size: int) -> "Range":
        return cls(0, size, size)

    @classmethod
    def piece(cls, index: Index, size: int, total: int) -> "Range":
        """Piece number `index` when `total` is cut into pieces of `size`."""
        return cls(index * size, piece(index, size, total), min(size, total))
