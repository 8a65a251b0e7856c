"""The estimated time of the code that we generate, beside measurements of the vendor's.

python -m benchmarks.generated_code MODELS MEASUREMENTS
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tvm_ascend
from benchmarks.models import open_model
from benchmarks.table import Figure, print_figures
from benchmarks.vendor_kernels import profile_of, vendor_rows

_FAMILIES = {
    "matmul": (("matmul",), 1.05),
    "convolution": (("conv2d", "depthwise_conv2d"), 1.05),
    "softmax": (("softmax",), 1.05),
    "sigmoid": (("sigmoid",), 1.05),
    "maximum": (("maximum",), 1.05),
    "attention": (("attention",), 1.3),
}


def _profile(folder: Path, name: str, **options: Any) -> Any:
    path, inputs = open_model(folder, name)
    shapes = {key: value.shape for key, value in inputs.items()}
    return tvm_ascend.compile(path, shapes, precision="fp16", **options).profile()


def figures(models: Path, measurements: Path) -> Iterator[Figure]:
    for family, (ops, bound) in _FAMILIES.items():
        rows = [row for row in vendor_rows(measurements) if row["op"] in ops]
        ratios = [profile_of(row).latency_us / float(row["time_us"]) for row in rows]
        detail = f"{len(rows)} rows, {min(ratios):.2f} to {max(ratios):.2f}"
        mean = statistics.geometric_mean(ratios)
        yield Figure(f"Over the vendor's library: {family}", mean, ("≤", bound), detail=detail)
        if family == "matmul":
            difference = statistics.median(abs(ratio - 1) for ratio in ratios)
            yield Figure("Median difference from it: matmul", difference, ("≤", 0.15), "{:.0%}")
    for name, most in (("resnet50", 60), ("minilm", 55)):
        profile = _profile(models, name)
        detail = f"{profile.latency_us:.0f} µs"
        yield Figure(f"Launches: {name}", len(profile.kernels), ("≤", most), "{:.0f}", detail)
    plain, fused = (_profile(models, "densenet121", opt_level=n).latency_us for n in (0, 2))
    detail = f"{plain:.0f} µs / {fused:.0f} µs"
    yield Figure("Speed-up over `opt_level=0`: densenet121", plain / fused, ("≥", 2), detail=detail)


def report(models: Path, measurements: Path) -> bool:
    return print_figures("Estimated", figures(models, measurements))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("measurements", type=Path)
    arguments = parser.parse_args()
    raise SystemExit(not report(arguments.models, arguments.measurements))
