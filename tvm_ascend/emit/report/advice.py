"""The changes that would help most. Each is weighed by the time that its cause takes today."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from relay_passes.report import KEPT_FP32
from tvm_ascend.runtime.profile import KernelProfile, Profile, memory_rate

MAX_ADVICE = 5
MIN_SHARE = 0.02

_ONLY_MOVE = frozenset({"concat", "expand", "pad", "slice", "split", "tile", "transpose"})
_Costs = Iterable[tuple[KernelProfile, float]]


@dataclass(frozen=True)
class Advice:
    title: str
    detail: str
    at_stake_us: float  # not a promised saving; the figures of two pieces of advice may overlap
    nodes: tuple[str, ...]  # the costliest first


def advise(profile: Profile) -> list[Advice]:
    min_us = MIN_SHARE * profile.latency_us
    found = [advice for advice in _causes(profile) if advice.at_stake_us > min_us]
    return sorted(found, key=lambda advice: -advice.at_stake_us)[:MAX_ADVICE]


def _advice(title: str, detail: str, costs: _Costs) -> Advice:
    ranked = sorted(((k, cost) for k, cost in costs if cost > 0), key=lambda pair: -pair[1])
    nodes = dict.fromkeys(node for kernel, _ in ranked for node in kernel.nodes)
    return Advice(title, detail, sum(cost for _, cost in ranked), tuple(nodes))


def _working_us(kernel: KernelProfile) -> float:
    return kernel.time_us - kernel.launch_us


def _causes(profile: Profile) -> Iterator[Advice]:
    kernels = profile.kernels
    on_cpu = [kernel for kernel in kernels if kernel.unit == "aicpu"]
    for reason in dict.fromkeys(kernel.reason for kernel in on_cpu):
        yield _advice(
            "Move work off the AI CPU",
            f"The AI Core declined it: {reason.rstrip('.')}. Change the model, replace the nodes "
            "in a custom pass, or give them a kernel as a custom operator.",
            ((kernel, kernel.time_us) for kernel in on_cpu if kernel.reason == reason),
        )

    if profile.launches.precision == "origin":
        # A kernel for fp16 also has fp32 tiles, for its sums.
        images = (record.image or "" for record in profile.launches.records)
        is_wide = ('"dtype":"float32"' in i and 'float16"' not in i for i in images)
        yield _advice(
            "Compile with --precision fp16",
            "Kernels work in fp32. fp16 halves their bytes and raises the peak rates. "
            "tvm-ascend compare shows what it does to the values.",
            ((k, _working_us(k) / 2) for k, wide in zip(kernels, is_wide, strict=True) if wide),
        )

    on_core = [kernel for kernel in kernels if kernel.unit != "aicpu"]
    short = [kernel for kernel in on_core if kernel.bound == "launch"]
    yield _advice(
        "Run a larger batch",
        f"In {len(short):,} of {len(on_core):,} AI Core launches, starting the cores takes longer "
        "than any pipe works. A batch shares that cost: it raises throughput, not the speed of "
        "one run.",
        ((kernel, kernel.launch_us) for kernel in short),
    )

    yield _advice(
        "Convert formats less often",
        "trans_data kernels change a tensor's format or dtype: at the model's inputs and outputs, "
        "around the AI CPU, and between convolutions and operators that need plain rows. "
        "Keep convolutions next to each other, and give inputs in the dtype that is computed in.",
        ((kernel, kernel.time_us) for kernel in kernels if kernel.name == "trans_data"),
    )

    yield _advice(
        "Rearrange less data",
        "These kernels only copy. Produce each tensor in the order in which it is read, or "
        "rearrange the weights in its place.",
        ((kernel, kernel.time_us) for kernel in kernels if kernel.name in _ONLY_MOVE),
    )

    if profile.warm:
        bytes_per_us = memory_rate(profile.chip) / 1e6
        yield _advice(
            "Fit more of the model in L2",
            "Even in repeated runs, kernels wait for the memory behind L2. Smaller weights "
            "help, as does a chip with more L2 (--soc all); if activations outweigh them, a "
            "smaller batch.",
            (
                (kernel, min(kernel.memory_bytes / bytes_per_us, _working_us(kernel)))
                for kernel in kernels
                if kernel.bound == "memory"
            ),
        )

    yield _advice(
        "Search for tilings with tvm-ascend tune",
        "For this long, even the busiest pipe of an average core waits. Another tiling may overlap "
        "the pipes better or share the work more evenly. Expect to recover a small part of it.",
        (
            (kernel, _working_us(kernel) - max(kernel.pipe_use.values()) * kernel.time_us)
            for kernel in kernels
            if kernel.tiling and kernel.pipe_use and kernel.bound != "launch"
        ),
    )

    places: dict[tuple[str, str], set[str]] = {}
    for report in profile.launches.passes:
        for decline in (each for each in report.declined if each.rule != KEPT_FP32):
            places.setdefault((report.name, decline.reason), set()).update(decline.nodes)
    alone = [kernel for kernel in kernels if kernel.unit == "vector" and kernel.nodes]
    for (name, reason), nodes in places.items():
        yield _advice(
            f"Let {name} apply",
            f"It declined, as {reason.rstrip('.')}. So these nodes have kernels of their own.",
            ((kernel, kernel.time_us) for kernel in alone if nodes.issuperset(kernel.nodes)),
        )
