"""The kernels of a profile, with the repeated launches of a loop taken together."""

from collections.abc import Iterable
from dataclasses import dataclass

from tvm_ascend.emit.report.wording import BOUND_NAMES
from tvm_ascend.runtime.launches import LaunchRecord
from tvm_ascend.runtime.profile import KernelProfile, Profile


@dataclass(frozen=True)
class Row:
    number: int  # of its first launch, from 1
    kernel: KernelProfile  # its last launch, which in a loop is the steady state
    record: LaunchRecord
    launches: int
    time_us: float  # of all its launches
    share: float  # of the latency


def rows_of(profile: Profile) -> list[Row]:
    """In the order of their first launches."""
    positions: dict[LaunchRecord, list[int]] = {}
    for position, record in enumerate(profile.launches.records):
        positions.setdefault(record, []).append(position)
    rows, latency_us = [], profile.latency_us
    for record, own in positions.items():
        time_us = sum(profile.kernels[position].time_us for position in own)
        last = profile.kernels[own[-1]]
        rows.append(Row(own[0] + 1, last, record, len(own), time_us, time_us / latency_us))
    return rows


def slowest(rows: list[Row], count: int) -> list[Row]:
    return sorted(rows, key=lambda row: -row.time_us)[:count]


def time_by_bound(profile: Profile) -> dict[str, float]:
    times = {b: sum(k.time_us for k in profile.kernels if k.bound == b) for b in BOUND_NAMES}
    return {bound: time_us for bound, time_us in times.items() if time_us}


def by_reason(reasons: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The nodes under each reason, from pairs of a node and its reason."""
    nodes: dict[str, list[str]] = {}
    for node, reason in dict.fromkeys(reasons):
        nodes.setdefault(reason, []).append(node)
    return nodes
