"""A tiling's time in closed form, to rank hundreds before the timing model walks a few."""

import math

from op_strategies.kernels.cube.matrices import STAGING_BYTES
from op_strategies.kernels.cube.problem import CubeTiling, Factor, Product, Stationary
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.units import BLOCK_BYTES, FRACTAL_ROWS, REPEAT_BYTES, ceil_div, round_up

_DEPTH_PER_CYCLE = {1: 32, 2: 16, 4: 4}  # of the cube, by the size of an element
_ARITHMETIC = ("Add", "Sub", "Mul", "Max", "Min", "Relu", "Clip", "Cast", "Gemm")
_PIECE_BYTES = 128  # global memory is read in aligned pieces, and in requests of two


class Forecast:
    def __init__(self, product: Product) -> None:
        self.p, self.size = product, itemsize(product.dtype)
        soc, epilogue = product.soc, product.epilogue
        self.rates = rates = soc.timing
        self.k = round_up(product.k, c0(product.dtype))
        units = 1 + soc.subcores if soc.split_cores and not epilogue.is_direct else 1
        self.launch_per_core = rates["launch_us_per_core"] * soc.clock_mhz * units
        self.shared_rate = rates["l2_read_rate"] * soc.cube_cores
        self.memory_rate = rates["memory_read_gb_s"] * 1e3 / soc.clock_mhz
        # Over a tile, by the vector unit: for the epilogue, and to bring L0C's blocks into rows.
        self.passes = sum(
            3 if s.op.type in _ARITHMETIC else 30 for s in epilogue.finishing.rest.steps
        )
        self.passes += (
            0 if epilogue.in_blocks or (soc.split_cores and not epilogue.is_blocked) else 8
        )
        self.epilogue_bytes = sum(desc.nbytes for desc in epilogue.finishing.rest.operands)
        self.left_rate = rates["l1_to_l0a_rate"]
        if patches := product.left.patches:
            self.left_rate = patches.expansion_rate(self.left_rate)

    def rough_cycles(self, m: int, n: int) -> float:
        """For a shape of tile, before the rest is chosen."""
        p = self.p
        tiles = p.batch * math.prod(p.grid(m, n))
        rounds = ceil_div(tiles, p.soc.cube_cores)
        cores = ceil_div(tiles, rounds)
        loads = self._load(p.left, m, p.k, cores) + self._load(p.right, n, p.k, cores)
        stages = (loads, max(self._work(m, n)), *self._epilogue(m, n))
        return cores * self.launch_per_core + rounds * max(stages) + (sum(stages) - max(stages)) / 2

    def cycles(self, t: CubeTiling) -> float:
        """The busiest pipe, and what must come before and after it."""
        p, rates = self.p, self.rates
        down, across = p.grid(t.m, t.n, t.stationary, t.run)
        tiles = ceil_div(p.batch * round_up(down, t.swizzle) * across, t.cores) * t.run
        left_k, right_k = p.held(t)
        left = self._load(p.left, t.m, left_k, t.cores)
        right = self._load(p.right, t.n, right_k, t.cores)
        streamed = min(left_k, right_k)
        in_step = t.stationary != Stationary.NONE or left_k == right_k  # then one flag follows both
        loads = ceil_div(p.k, streamed) * (1 if in_step else 1.5) * rates["read_latency"]
        loads += left * p.k / left_k / (t.run if t.stationary == Stationary.LEFT else 1)
        loads += right * p.k / right_k / (t.run if t.stationary == Stationary.RIGHT else 1)

        steps = ceil_div(p.k, t.k)
        cube, moves = self._work(t.m, t.n)
        cube, moves = cube + steps * rates["cube_latency"], moves + steps * rates["mte1_latency"]
        work, (fix, finish) = max(cube, moves), self._epilogue(t.m, t.n)
        stalled = work + (fix if t.total_slots == 1 else 0)
        if t.stationary != Stationary.NONE and t.stationary_slots == 1:
            stalled += (left if t.stationary == Stationary.LEFT else right) * (
                1 / t.run - 1 / tiles
            )
        streams = (
            f
            for side, f in ((Stationary.LEFT, p.left), (Stationary.RIGHT, p.right))
            if side != t.stationary
        )
        if not p.soc.has_nd_to_nz and any(factor.pitch for factor in streams):
            loads += finish  # on their way from UB they queue behind the store of the last result
        first = left + right + rates["read_latency"] + rates["miss_latency"]
        last = work * streamed / p.k
        passes = ceil_div(down, t.swizzle) if t.swizzle > 1 else 1
        memory = (p.left.nbytes + p.right.nbytes * passes + self.epilogue_bytes) / self.memory_rate
        paths = (
            tiles * loads + last,
            first + (tiles - 1) * stalled + work,
            first + work + (tiles - 1) * max(fix, finish),
        )
        from_memory = memory + rates["read_latency"] + last
        longest = (_longest(*paths) + _longest(*paths, from_memory)) / 2  # L2 warm, and empty
        fill = min(cube, moves) / steps
        stall = (
            0 if t.stationary == Stationary.NONE else first / 4 + longest / 50
        )  # while a stationary tile arrives
        return t.cores * self.launch_per_core + longest + stall + fill + fix + finish

    def _load(self, factor: Factor, lines: int, k: int, cores: int) -> float:
        rates, nbytes = self.rates, self.p.l1_bytes(factor, lines, k)
        rate = rates["gm_to_l1_rate"]
        if factor.pitch:
            lines = min(lines, self.p.m if factor is self.p.left else self.p.n)
            count, length = (lines, k) if factor.along_k else (k, lines)
            nbytes = count * _requested(length * self.size, factor.pitch * self.size)
            rate = rates["gm_to_nz_rate"]
            if not self.p.soc.has_nd_to_nz:  # there is a wait for each piece that passes UB
                piece = min(nbytes, STAGING_BYTES)
                rate = piece / (piece / rates["gm_to_ub_rate"] + rates["read_latency"])
        return float(nbytes / min(rate, self.shared_rate / cores))

    def _work(self, m: int, n: int) -> tuple[float, float]:
        """For one tile: the cube's cycles, and those that feed it."""
        cube = m * n * self.k / (FRACTAL_ROWS**2 * _DEPTH_PER_CYCLE[self.size])
        per_byte = m / self.left_rate + n / self.rates["l1_to_l0b_rate"]
        return cube, self.k * self.size * per_byte

    def _epilogue(self, m: int, n: int) -> tuple[float, float]:
        """For one tile: the cycles for which it stays in L0C, and the vector unit's."""
        p, rates, epilogue = self.p, self.rates, self.p.epilogue
        row_bytes = n * itemsize(epilogue.dtype)
        pitch = p.n * itemsize(epilogue.dtype)
        requested = row_bytes if epilogue.is_blocked else _requested(row_bytes, pitch)
        nbytes = min(m, p.m) * requested
        reading = m * n * itemsize(epilogue.finishing.total)
        if not (epilogue.is_direct or p.soc.split_cores):
            fix = reading / rates["l0c_to_ub_rate"]
        else:
            writing = nbytes / rates["l0c_to_gm_rate"]
            fix = max(reading / rates["l0c_read_rate"], writing) + rates["write_latency"]
        if epilogue.is_direct:
            return fix, 0
        repeats = self.passes * m * row_bytes / REPEAT_BYTES
        busy = nbytes / rates["ub_to_gm_rate"] + repeats
        if not epilogue.is_blocked and pitch % BLOCK_BYTES:
            busy += m * rates["ragged_row_cycles"]
        return fix, busy / p.soc.subcores + rates["read_latency"] + rates["write_latency"]


def _longest(*paths: float) -> float:
    """Paths of nearly the same length hold each other up."""
    return float(2 * max(paths) + sum(path**4 for path in paths) ** 0.25) / 3


def _requested(length: int, pitch: int) -> int:
    """The bytes that a row of a tile costs."""
    is_aligned = pitch % _PIECE_BYTES == 0 and (length % _PIECE_BYTES == 0 or length >= pitch)
    return max(length if is_aligned else length + min(length, 4 * _PIECE_BYTES), 2 * _PIECE_BYTES)
