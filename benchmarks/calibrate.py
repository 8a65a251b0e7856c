"""Fits the timing model's constants to published measurements, and reports its error.

    python -m benchmarks.calibrate FOLDER [--fit] [--hold-out] [--plot FILE.svg]

FOLDER holds kernels.csv and transfers.csv. The errors are those of the SoC files' constants, or
with --fit of new ones. --hold-out adds each family's error under constants fitted without it.
"""

import argparse
import dataclasses
import functools
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import known_tilings, microbenchmarks
from benchmarks.known_tilings import Row, read_table
from op_strategies.platform.soc import Soc, get_soc
from op_strategies.platform.units import BLOCK_BYTES
from tvm_ascend.runtime.timing import ESTIMATE_BUDGET, KernelTiming, Residency, estimate_kernel

Constants = Mapping[str, float]

# Where every fit starts, and where a constant stays that the rows say nothing about. None is
# measured: a rate is that of hicann/runtime's Ascend910B2.ini, and a time is a power of ten.
_FROM_L2, _TO_L2, _MEMORY = 110, 86, 32  # bytes per cycle and core
PRIORS: Constants = {
    **dict.fromkeys(("l2_read_rate", "gm_to_l1_rate", "gm_to_nz_rate", "gm_to_ub_rate"), _FROM_L2),
    **dict.fromkeys(("ub_to_gm_rate", "l0c_to_gm_rate"), _TO_L2),
    **dict.fromkeys(("cube_miss_rate", "vector_miss_rate"), _MEMORY),
    **dict.fromkeys(("memory_read_gb_s", "memory_write_gb_s"), _MEMORY * 24 * 1.8),  # cores, GHz
    "memory_burst_bytes": BLOCK_BYTES,
    "l2_usable_share": 1,
    **dict.fromkeys(("issue_cycles", "arithmetic_cycles"), 1),
    **dict.fromkeys(("copy_cycles", "mte1_latency", "vector_latency"), 10),
    **dict.fromkeys(("read_latency", "miss_latency", "write_latency"), 100),
}
FAMILIES = {
    "matmul": "matmul",
    "matmul_gelu": "matmul",
    "add": "element-wise",
    "gelu": "element-wise",
    "nd_to_nz": "layout change",
    "copy_gm_to_ub": "copy to UB",
    "copy_gm_to_l1_nd2nz": "copy to L1",
}
_LAUNCH_FAMILIES = {"matmul": "matmul", "sigmoid": "element-wise", "maximum": "element-wise"}

# The textbook constants: from a median size to a standard deviation, and from that to the width at
# which Cauchy's loss is 95% efficient.
_MEDIAN_TO_DEVIATION, _CAUCHY_WIDTH = 1.4826, 2.3849
_STEP = 0.08  # of the finite differences, in log value
_MAX_ROUNDS, _FIT_BUDGET = 10, 30_000
_SETTLED = 0.01  # a round that gains less of the loss is the last
_SHORT_US = 8  # vendor kernels this short are mostly launch


@dataclass(frozen=True, eq=False)
class Case:
    family: str
    label: str
    soc: Soc
    image: str | None  # None: it cannot be rebuilt, and counts as a miss
    time_us: float
    busy_us: Mapping[str, float] = dataclasses.field(default_factory=dict)
    resident: Residency = dataclasses.field(default_factory=Residency)
    faithful: bool = True  # False: it lacks a feature of the measured kernel, and is not fitted
    repeats: int = 0  # for a microbenchmark, whose time is that of one instruction

    def timing(self, constants: Constants, budget: int = ESTIMATE_BUDGET) -> KernelTiming:
        assert self.image is not None
        soc = dataclasses.replace(self.soc, timing={**self.soc.timing, **constants})
        return estimate_kernel(self.image, soc, self.resident, budget=budget)

    def estimate_us(self, timing: KernelTiming) -> float:
        return (
            (timing.time_us - timing.launch_us) / self.repeats if self.repeats else timing.time_us
        )

    def error(self, constants: Constants) -> float:
        if self.image is None:
            return math.inf
        return self.estimate_us(self.timing(constants)) / self.time_us - 1

    @property
    def fitted_pipes(self) -> list[str]:
        """MTE1 slows while MTE2 writes to L1, which is not modelled and no part of its latency."""
        alone = "one base block" in self.label
        return [pipe for pipe in self.busy_us if pipe != "MTE1" or alone]


@functools.cache
def _soc(name: str) -> Soc:
    """An A3 die with 24 cores runs at the 910B1's clock. The vendor's kernels use all of UB."""
    soc = get_soc("910b1" if name.startswith("A3") else name.rstrip("?"))
    return dataclasses.replace(soc, ub_reserved_bytes=0)


def _busy_times(row: Row) -> dict[str, float]:
    busy = {pipe: float(us) for pipe, us in re.findall(r"(\w+)=([\d.]+)", row["pipe_busy_us"])}
    for pipe, share in re.findall(r"(\w+) ([\d.]+)%", row["attrs"]):
        busy[pipe] = float(share) / 100 * float(row["time_us"])
    if "Matmul API" in row["implementation"]:
        del busy["S"]  # the library's own bookkeeping
    return busy


def kernel_cases(rows: Sequence[Row]) -> Iterator[Case]:
    for row in rows:
        if row["group"] == "known_tiling":
            soc, label = _soc(row["soc"]), f"{row['op']} {row['shapes']} {row['tiling']}"
            image = known_tilings.rebuild(row, soc)
            yield Case(
                FAMILIES[row["op"]],
                label,
                soc,
                image,
                float(row["time_us"]),
                _busy_times(row),
                faithful=known_tilings.is_faithful(row),
            )


def micro_cases(rows: Sequence[Row]) -> Iterator[Case]:
    for row in rows:
        soc = _soc(row["soc"])
        if image := microbenchmarks.rebuild(row, soc):
            family = row["what"] if row["kind"] == "move" else row["kind"]
            share = float(microbenchmarks.hits_l2(row))
            time_us = microbenchmarks.measured_us(row, soc)
            resident, repeats = Residency((share, 1.0)), microbenchmarks.REPEATS
            yield Case(family, row["size"], soc, image, time_us, resident=resident, repeats=repeats)


def fit_launch(rows: Sequence[Row], constants: Constants) -> dict[str, float]:
    """What the vendor's shortest kernels take beyond a plain kernel's work, on one core and all."""
    spare = defaultdict(list)
    for row in rows:
        plain = row["op"] in _LAUNCH_FAMILIES and row["dtype"] in ("fp16", "fp32")
        if row["group"] == "vendor" and plain and float(row["time_us"]) < _SHORT_US:
            soc = _soc(row["soc"])
            cores, tiling = soc.vector_cores, ""
            if row["op"] == "matmul":
                (m, depth), (_, n) = known_tilings.shapes_of(row)
                cores, tiling = 1, f"cores=1 base={m}x{n}x{depth}"
            image = known_tilings.rebuild({**row, "tiling": tiling, "out_dtype": row["dtype"]}, soc)
            timing = Case("", "", soc, image, 0).timing(constants)
            spare[cores].append(float(row["time_us"]) - timing.time_us + timing.launch_us)
    medians = [statistics.median(us) for us in spare.values()]
    slope, base = np.polyfit(list(spare), medians, 1) if len(spare) > 1 else (0, medians[0])
    return {"launch_us": float(base), "launch_us_per_core": float(slope)}


def _residuals(case: Case, constants: Constants) -> np.ndarray:
    """The logarithm of estimated over measured: of the time, then of each pipe's."""
    timing = case.timing(constants, _FIT_BUDGET)
    pipes = [timing.busy_us[pipe] / case.busy_us[pipe] for pipe in case.fitted_pipes]
    return np.log([case.estimate_us(timing) / case.time_us, *pipes])


def _weights(cases: Sequence[Case]) -> np.ndarray:
    """The kernels' times, their pipes' times and the microbenchmarks weigh the same in all."""
    kinds = [
        kind
        for case in cases
        for kind in ("micro" if case.repeats else "kernel", *("pipe" for _ in case.fitted_pipes))
    ]
    counts = Counter(kinds)
    return np.array([counts["kernel"] / counts[kind] for kind in kinds])


def fit(cases: Sequence[Case], rows: Sequence[Row]) -> dict[str, float]:
    """Every fitted constant, from `PRIORS`, the cases, and the vendor's short kernels in `rows`.

    Gauss-Newton on the logarithms of times and constants, with Cauchy's loss at the scale of the
    residuals themselves. A prior counts as one measurement that is good to a factor of e.
    """
    cases = [case for case in cases if case.image is not None and case.faithful]
    weights, launch = _weights(cases), fit_launch(rows, PRIORS)
    priors, unit = np.log(list(PRIORS.values())), np.eye(len(PRIORS))
    share = list(PRIORS).index("l2_usable_share")

    def constants(logs: np.ndarray) -> dict[str, float]:
        return dict(zip(PRIORS, np.exp(logs).tolist(), strict=True))

    def residuals(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([_residuals(case, constants(logs) | launch) for case in cases])

    def loss(logs: np.ndarray, width: float) -> float:
        data = _CAUCHY_WIDTH**2 * weights @ np.log1p((residuals(logs) / width) ** 2)
        return float(data + np.sum((logs - priors) ** 2))

    logs = priors
    for _ in range(_MAX_ROUNDS):
        now, move = residuals(logs), np.zeros_like(logs)
        slopes = np.stack([now - residuals(logs - _STEP * axis) for axis in unit], 1) / _STEP
        deviation = _MEDIAN_TO_DEVIATION * max(np.median(np.abs(now)), 1e-3)  # few rows fit exactly
        width = _CAUCHY_WIDTH * deviation
        for _ in range(20):  # reweighting, on the linear model
            doubt = deviation**2 * (1 + ((now + slopes @ move) / width) ** 2)
            trusted = slopes.T * weights / doubt
            move = -np.linalg.solve(trusted @ slopes + unit, trusted @ now + logs - priors)
        move[share] = min(move[share], -logs[share])
        before, trials = loss(logs, width), (logs + move / 2**n for n in range(4))
        logs = next((trial for trial in trials if loss(trial, width) < before), logs)
        if loss(logs, width) > (1 - _SETTLED) * before:
            break
    return constants(logs) | fit_launch(rows, constants(logs))


def held_out(
    kernels: Sequence[Case], micro: Sequence[Case], rows: Sequence[Row]
) -> dict[Case, float]:
    """Each kernel's error under constants that no kernel of its family had a part in."""
    errors = {}
    for family in dict.fromkeys(case.family for case in kernels):
        others = [case for case in kernels if case.family != family]
        launches = [row for row in rows if _LAUNCH_FAMILIES.get(row["op"]) != family]
        constants = fit([*others, *micro], launches)
        print(f"Without {family}:", *_lines(constants), sep="\n  ", flush=True)
        errors |= {case: case.error(constants) for case in kernels if case.family == family}
    return errors


def _lines(constants: Constants) -> list[str]:
    return [f"{name} = {value:.4g}" for name, value in constants.items()]


def _median(errors: Sequence[float]) -> str:
    return f"{statistics.median(map(abs, errors)):.1%}"


def _by_family(title: str, cases: Sequence[Case], *columns: Mapping[Case, float]) -> None:
    print(f"\n{title}")
    for family in [*dict.fromkeys(case.family for case in cases), "all"]:
        chosen = [case for case in cases if family in (case.family, "all")]
        medians = (f"{_median([errors[case] for case in chosen]):>8}" for errors in columns)
        print(f"  {family:16}{len(chosen):4} rows", *medians)


def _report_pipes(cases: Sequence[Case], constants: Constants) -> None:
    errors = defaultdict(list)
    for case in cases:
        for pipe, busy in case.busy_us.items() if case.image else ():
            errors[pipe].append(case.timing(constants).busy_us[pipe] / busy - 1)
    print("\nMedian error of each pipe's busy time")
    for pipe, values in errors.items():
        print(f"  {pipe:16}{len(values):4} rows {_median(values):>8}")


def plot(path: Path, errors: Mapping[Case, float], title: str) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": ""})
    from matplotlib import pyplot

    figure, (times, ratios) = pyplot.subplots(2, sharex=True, figsize=(7, 7), height_ratios=(2, 1))
    for family, marker in zip(dict.fromkeys(FAMILIES.values()), "osD^v", strict=True):
        cases = [case for case in errors if case.family == family and case.image]
        measured = np.array([case.time_us for case in cases])
        ratio = np.array([1 + errors[case] for case in cases])
        times.loglog(measured, measured * ratio, marker, alpha=0.7, label=family)
        ratios.semilogx(measured, ratio, marker, alpha=0.7)
    times.axline((100, 100), (1000, 1000), color="grey", linewidth=0.8)
    times.set(ylabel="estimated, µs", title=title)
    times.legend()
    ratios.axhspan(0.9, 1.1, color="grey", alpha=0.2, linewidth=0, label="within 10%")
    ratios.set(xlabel="measured, µs", ylabel="estimated / measured")
    ratios.legend(loc="lower right")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true", help="takes about a minute")
    parser.add_argument("--hold-out", action="store_true", help="takes about four minutes")
    parser.add_argument("--plot", type=Path, help="needs matplotlib")
    arguments = parser.parse_args()
    rows = read_table(arguments.folder / "kernels.csv")
    kernels = list(kernel_cases(rows))
    micro = list(micro_cases(read_table(arguments.folder / "transfers.csv")))

    constants = fit([*kernels, *micro], rows) if arguments.fit else {}
    if arguments.fit:
        print("[timing]", *_lines(constants), sep="\n", flush=True)
    columns = [{case: case.error(constants) for case in kernels}]
    if arguments.hold_out:
        columns.append(held_out(kernels, micro, rows))

    print("\nMeasured µs, the error, and with --hold-out the error without the row's family")
    for case in kernels:
        errors = (f"{column[case]:+8.1%}" for column in columns)
        print(f"{case.time_us:10.1f}", *errors, case.label[:110])
    _by_family("Median error of the kernels", kernels, *columns)
    _by_family("Median error of the microbenchmarks", micro, {c: c.error(constants) for c in micro})
    _report_pipes(kernels, constants)
    if arguments.plot:
        which = "Each family left out of" if arguments.hold_out else "All families in"
        plot(arguments.plot, columns[-1], f"{which} the fit")


if __name__ == "__main__":
    main()
