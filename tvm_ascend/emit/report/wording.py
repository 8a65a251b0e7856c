"""How reports spell quantities, lists of names and the chip's parts."""

from collections.abc import Sequence

# In the order in which data passes through them.
PIPE_ROLES = {
    "S": "scalar unit",
    "MTE2": "loads from global memory",
    "MTE1": "moves from L1 to L0",
    "M": "cube",
    "FIX": "drains L0C",
    "V": "vector unit",
    "MTE3": "stores from UB",
}
BOUND_NAMES = {name: name for name in ("cube", "vector", "memory", "launch")} | {"aicpu": "AI CPU"}


def metric(value: float, unit: str = "") -> str:
    """Three digits and a decimal prefix: 1.41 TB/s."""
    for prefix in ("", "k", "M", "G", "T", "P"):
        if value < 999.5 or prefix == "P":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}" if unit else f"{value:.3g}{prefix}"


def size(nbytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if nbytes < 1024 or unit == "GiB":
            break
        nbytes /= 1024
    return f"{nbytes:,.0f} {unit}" if nbytes >= 100 else f"{nbytes:.3g} {unit}"


def few(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
