"""Steps that an import for a range of sizes only describes. The padding gives them their calls."""

from dataclasses import dataclass

from tvm_ascend.frontend.symbolic import Size


@dataclass(frozen=True)
class Counting:
    """0, 1, 2 and so on."""


@dataclass(frozen=True)
class Renamed:
    """Its operand, whose sizes are known to be the result's."""


@dataclass(frozen=True)
class Sliced:
    axis: int
    start: Size
    step: int
