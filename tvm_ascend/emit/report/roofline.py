"""The geometry of the roofline plot: flops a second over flops a byte, both logarithmic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from op_strategies.platform.soc import Soc
from tvm_ascend.emit.report.rows import Row
from tvm_ascend.runtime.profile import l2_rate, memory_rate, peak_flops

WIDTH, HEIGHT = 560, 380
LEFT, RIGHT, TOP, BOTTOM = 58, 548, 10, 338


@dataclass(frozen=True)
class Scale:
    low: int  # powers of ten
    high: int
    start: float  # where they are drawn
    end: float

    def __call__(self, value: float) -> float:
        along = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + along * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / 8)
        return [10.0**power for power in range(self.low, self.high + 1, step)]


@dataclass(frozen=True)
class Roof:
    name: str
    rate: float
    start: tuple[float, float]
    end: tuple[float, float]

    @property
    def degrees(self) -> float:
        run, rise = (end - start for start, end in zip(self.start, self.end, strict=True))
        return round(math.degrees(math.atan2(rise, run)), 1)


@dataclass(frozen=True)
class Dot:
    row: Row
    x: float
    y: float
    radius: float  # the area grows with the time


@dataclass(frozen=True)
class Roofline:
    x: Scale
    y: Scale
    peaks: list[Roof]
    bandwidths: list[Roof]
    dots: list[Dot]  # the largest first, so that none is hidden


def roofline(soc: Soc, rows: Sequence[Row]) -> Roofline | None:
    """None if no AI Core kernel computes anything."""
    rows = [r for r in rows if r.kernel.peak_flops and r.kernel.flops and r.kernel.bytes]
    if not rows:
        return None
    rows.sort(key=lambda row: -row.time_us)
    points = [
        (r.kernel.flops / r.kernel.bytes, 1e6 * r.kernel.flops / r.kernel.time_us) for r in rows
    ]
    vector = peak_flops(soc, 0)
    peaks = sorted({vector, *(row.kernel.peak_flops for row in rows)})
    bandwidths = {"L2": l2_rate(soc), "memory": memory_rate(soc)}
    top, fastest = peaks[-1], max(bandwidths.values())
    ridges = [vector / fastest / 30, 3 * top / min(bandwidths.values())]
    # Leave room for the names, to the left of the roofs.
    x = _scale([*ridges, *(intensity for intensity, _ in points)], LEFT, RIGHT)
    y = _scale([2 * top, vector / 10, *(rate for _, rate in points)], BOTTOM, TOP)

    def slope(name: str, rate: float) -> Roof:
        first = max(10.0**x.low, 10.0**y.low / rate)
        return Roof(name, rate, (x(first), y(first * rate)), (x(top / rate), y(top)))

    def level(rate: float) -> Roof:
        name = "vector" if rate == vector else "cube"
        return Roof(name, rate, (x(rate / fastest), y(rate)), (RIGHT, y(rate)))

    dots = [
        Dot(row, x(intensity), y(rate), round(2 + 7 * math.sqrt(row.share / rows[0].share), 1))
        for row, (intensity, rate) in zip(rows, points, strict=True)
    ]
    return Roofline(x, y, list(map(level, peaks)), [slope(*b) for b in bandwidths.items()], dots)


def _scale(values: Sequence[float], start: float, end: float) -> Scale:
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    return Scale(low, high, start, end)
