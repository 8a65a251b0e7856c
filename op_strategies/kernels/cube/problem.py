"""A product on the cube, and the ways to cut it into tiles."""

from dataclasses import dataclass

from op_strategies.kernels.cube.drain import Drain
from op_strategies.kernels.cube.matrices import square_side
from op_strategies.kernels.cube.patches import Patches
from op_strategies.platform import isa
from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import ceil_div, round_up

_BIAS_BYTES = 2048  # of L1
_MOST_ROWS = isa.INSTRUCTIONS["LOAD_NZ"].maxima["r"]


class Kept:
    """The operand that stays in L1 for a run of tiles."""

    NONE, LEFT, RIGHT = "none", "left", "right"


@dataclass(frozen=True)
class CubeTiling:
    rows: int  # rows × cols × depth is one Mmad
    cols: int
    depth: int
    left_depth: int  # of one load to L1; `depth` divides both, and one divides the other
    right_depth: int
    total_slots: int
    cores: int
    kept: str = Kept.NONE
    run: int = 1
    kept_slots: int = 1
    band: int = 1  # tasks go down a band of so many before they move to the next columns


@dataclass(frozen=True)
class Factor:
    """How an operand lies in global memory. Its lines are the product's rows or columns."""

    nbytes: int
    pitch: int = 0  # of a matrix in ND; 0 if it is already in the order of L1
    along_depth: bool = True  # whether the elements of a line are side by side
    patches: Patches | None = None


@dataclass(frozen=True)
class Product:
    """`batch` products of rows × depth by depth × cols."""

    soc: Soc
    dtype: str
    batch: int
    rows: int
    cols: int
    depth: int
    left: Factor
    right: Factor
    drain: Drain

    def l1_bytes(self, factor: Factor, lines: int, depth: int) -> int:
        depth, size = min(depth, self.depth), itemsize(self.dtype)
        if factor.patches:
            return factor.patches.window_pixels(lines) * (depth // factor.patches.taps) * size
        side = square_side(self.dtype)
        return round_up(lines, side) * round_up(depth, side) * size

    def held(self, t: CubeTiling) -> tuple[int, int]:
        """The depths of the left and right tiles in L1."""
        return (
            self.depth if t.kept == Kept.LEFT else min(t.left_depth, self.depth),
            self.depth if t.kept == Kept.RIGHT else min(t.right_depth, self.depth),
        )

    def fits(self, t: CubeTiling) -> bool:
        left_depth, right_depth = self.held(t)
        left = self.l1_bytes(self.left, t.rows, left_depth)
        right = self.l1_bytes(self.right, t.cols, right_depth)
        left *= t.kept_slots if t.kept == Kept.LEFT else 2
        right *= t.kept_slots if t.kept == Kept.RIGHT else 2
        pairs = ((self.left, left_depth), (self.right, right_depth))
        is_loadable = all(factor.along_depth or depth <= _MOST_ROWS for factor, depth in pairs)
        return is_loadable and left + right <= self.soc.l1_bytes - _BIAS_BYTES

    def grid(self, rows: int, cols: int, kept: str = Kept.NONE, run: int = 1) -> tuple[int, int]:
        """The tasks down and across one product."""
        down = ceil_div(self.rows, rows * (run if kept == Kept.RIGHT else 1))
        return down, ceil_div(self.cols, cols * (run if kept == Kept.LEFT else 1))
