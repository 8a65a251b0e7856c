"""The cube's two products in attention, which take turns in the same L0 buffers."""

from op_strategies.kernels.cube import Matrix, accumulate, load
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, minimum
from op_strategies.lang.ranges import Range
from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.units import FRACTAL_ROWS, Memory, ceil_div, round_up

_SIDE = 128  # two tiles of sums this large fill L0C
_DEPTH_BYTES = 256  # and two operands this deep fill L0A and L0B


class Products:
    def __init__(self, k: KernelBuilder, dtype: str) -> None:
        self.k, self.depth = k, _DEPTH_BYTES // itemsize(dtype)
        self.left = k.tile(Memory.L0A, dtype, (_SIDE, self.depth), slots=2)
        self.right = k.tile(Memory.L0B, dtype, (self.depth, _SIDE), slots=2)
        self.total = k.tile(Memory.L0C, "float32", (_SIDE, _SIDE), slots=2)

    def multiply(
        self,
        result: Matrix,
        left: Matrix,
        right: Matrix,
        sides: tuple[Range, Range, Range],
        slot: int,
    ) -> None:
        """result = left × right, for (rows, depth, columns). `slot` is where it begins in L0."""
        k, (rows, depth, cols) = self.k, sides
        steps, bands = ceil_div(depth.capacity, self.depth), ceil_div(cols.capacity, _SIDE)
        kept = load(k, left, rows, depth) if steps == 1 else None
        with k.loop(ceil_div(cols.size, _SIDE), "band") as number:
            band = _piece(k, cols, number, _SIDE)
            total = k.acquire(self.total, number + slot).sized(rows.size, band.size)
            with k.loop(ceil_div(depth.size, self.depth), "step") as step:
                part = _piece(k, depth, step, self.depth)
                a, b = kept or load(k, left, rows, part), load(k, right, part, band)
                turn = number * steps + step + slot * (bands * steps % 2)
                into_a, into_b = k.acquire(self.left, turn), k.acquire(self.right, turn)
                a0, b0 = (
                    a.extract(k, Memory.L0A, into=into_a),
                    b.extract(k, Memory.L0B, into=into_b),
                )
                accumulate(k, total, a0, b0, step)
            target = result.tensor.matrix(
                result.offset + band.start, *total.valid, result.strides[0]
            )
            k.tstore(target, total)


def _piece(k: KernelBuilder, whole: Range, number: Index, size: int) -> Range:
    if whole.capacity <= size:
        return Range(0, whole.size, round_up(whole.capacity, FRACTAL_ROWS))
    return Range(number * size, k.let(minimum(size, whole.size - number * size), "size"), size)
