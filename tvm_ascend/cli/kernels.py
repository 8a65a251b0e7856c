"""A profile, as the commands print it."""

from collections.abc import Iterable
from typing import Any

from tvm_ascend.cli.terminal import print_table, say
from tvm_ascend.emit.report.rows import Row, by_reason, rows_of, slowest
from tvm_ascend.emit.report.wording import few
from tvm_ascend.runtime.profile import Profile

_FIELDS = ("name", "nodes", "unit", "time_us", "bytes", "flops", "reason")


def profile_document(profile: Profile) -> dict[str, Any]:
    kernels = [{name: getattr(kernel, name) for name in _FIELDS} for kernel in profile.kernels]
    return {"latency_us": profile.latency_us, "kernels": kernels, "kept_fp32": profile.kept_fp32}


def print_profile(profile: Profile, top: int, *, pipes: bool = False) -> None:
    """The `top` slowest kernels, what fell to the AI CPU or stays in fp32, and the latency."""
    if shown := slowest(rows_of(profile), top):
        details = ("Bound", "Busiest", "Roofline") if pipes else ()
        headers = ("Slowest kernels", "Unit", "Time (us)", "Share", *details, "Nodes")
        print_table(headers, (_cells(row, pipes) for row in shown), headers[2:-1])
        say()
    on_cpu = [kernel for kernel in profile.kernels if kernel.unit == "aicpu"]
    _print_reasons("On the AI CPU", [(n, k.reason) for k in on_cpu for n in k.nodes or (k.name,)])
    _print_reasons("Kept in fp32", profile.kept_fp32.items())
    say(
        f"Kernels: {len(profile.kernels) - len(on_cpu)} on the AI Core, {len(on_cpu)} on the AI CPU"
    )
    say(f"Estimated latency: {profile.latency_us:,.1f} us")


def _print_reasons(title: str, reasons: Iterable[tuple[str, str]]) -> None:
    if nodes := by_reason(reasons):
        print_table((title, "Reason"), ((few(names), reason) for reason, names in nodes.items()))
        say()


def _cells(row: Row, pipes: bool) -> list[str]:
    kernel = row.kernel
    name = kernel.name + (f" x {row.launches:,}" if row.launches > 1 else "")
    cells = [name, kernel.unit, f"{row.time_us:,.1f}", f"{row.share:.1%}"]
    if pipes:
        pipe, use = max(kernel.pipe_use.items(), key=lambda item: item[1], default=("", 0.0))
        busiest = pipe and f"{pipe.removeprefix('vector_')} {use:.0%}"
        cells += [kernel.bound, busiest, pipe and f"{kernel.roofline_share:.0%}"]
    return [*cells, few(kernel.nodes)]
