"""Where the elements of a broadcast operand lie, seen from the tensor that it broadcasts to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from op_strategies.kernels.vector.trace import Span
from op_strategies.lang.index import Index

Shape = tuple[int, ...]


def aligned(shape: Sequence[int], rank: int) -> Shape:
    """`shape` with the leading ones that NumPy's rule supplies."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def merge(whole: Sequence[int], *parts: Sequence[int]) -> list[Shape]:
    """The same shapes with as few dimensions as leave the broadcasting as it is, one at least."""
    merged: list[tuple[int, ...]] = []
    for sizes in zip(whole, *(aligned(part, len(whole)) for part in parts), strict=True):
        if sizes[0] == 1:
            continue
        if merged and all((a == 1) == (b == 1) for a, b in zip(merged[-1], sizes, strict=True)):
            sizes = tuple(a * b for a, b in zip(merged.pop(), sizes, strict=True))
        merged.append(sizes)
    return list(zip(*merged, strict=True)) or [(1,)] * (1 + len(parts))


def span_of(along_rows: bool, along_cols: bool) -> Span:
    return Span(along_rows * Span.ROW.value + along_cols * Span.COLUMN.value)


@dataclass(frozen=True)
class Placement:
    """An operand against a batch of matrices. Within one, it has each side whole or not at all."""

    span: Span
    batches: Shape  # the dimensions of the batch, and those that the operand has of them
    own_batches: Shape
    rows: int  # its own
    cols: int

    @classmethod
    def of(
        cls, shape: Sequence[int], whole: Sequence[int], rows: int, cols: int
    ) -> "Placement | None":
        """None if the operand varies along only a part of the rows or columns."""
        outer, own = map(list, merge(whole, shape))
        sides = []
        for size in (cols, rows):
            if size > 1 and outer[-1] % size:
                return None
            sides.append(size if size > 1 and own[-1] > 1 else 1)
            outer[-1], own[-1] = outer[-1] // size, own[-1] // sides[-1]
            if outer[-1] == 1 and len(outer) > 1:
                del outer[-1], own[-1]
        own_cols, own_rows = sides
        is_whole = (own_rows, own_cols) == (rows, cols)
        span = Span.TILE if is_whole else span_of(own_rows > 1, own_cols > 1)
        return cls(span, tuple(outer), tuple(own), own_rows, own_cols)

    def offset(self, batch: Index, row: Index, col: Index) -> Index:
        total = (row * self.cols if self.rows > 1 else 0) + (col if self.cols > 1 else 0)
        for axis, size in enumerate(self.own_batches):
            if size > 1:
                index = batch // math.prod(self.batches[axis + 1 :])
                stride = math.prod(self.own_batches[axis + 1 :]) * self.rows * self.cols
                total += (index % size if axis else index) * stride
        return total
