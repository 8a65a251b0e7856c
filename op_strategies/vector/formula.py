"""The earlier path of `op_strategies.kernels.vector.formula`."""

from typing import Any

from op_strategies.kernels.vector import formula
from op_strategies.kernels.vector.formula import (
    Inexpressible,
    Scratch,
    Span,
    extent,
    tile_bytes,
    tile_dtype,
)
from op_strategies.platform.soc import DEFAULT_SOC, get_soc

__all__ = ["Formula", "Inexpressible", "Scratch", "Span", "extent", "tile_bytes", "tile_dtype"]


class Formula(formula.Formula):
    """Takes no chip, and uses the default one's conversions. Another chip may refuse them."""

    def __init__(self, expr: Any, spans: Any, held: Any = None, result: str | None = None) -> None:
        super().__init__(get_soc(DEFAULT_SOC), expr, spans, held, result)
