"""What each pass rewrote, and what it declined and why."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

KEPT_FP32 = "float16"  # the rule whose declines are the calls that stay in float32


@dataclass(frozen=True)
class Rewrite:
    rule: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Decline:
    rule: str
    nodes: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class PassReport:
    name: str
    rewrites: tuple[Rewrite, ...] = ()
    declined: tuple[Decline, ...] = ()
    notes: tuple[str, ...] = ()


_RECORDINGS: ContextVar[tuple[list[PassReport], ...]] = ContextVar("recordings", default=())


@contextlib.contextmanager
def recording(*, alone: bool = False) -> Iterator[list[PassReport]]:
    """Collect a report from each pass that runs; `alone` hides them from outer recordings.

    Example:
        with recording() as reports:
            tvm_ascend.compile("net.onnx")
        print(summary(reports))
    """
    reports: list[PassReport] = []
    token = _RECORDINGS.set((reports,) if alone else (*_RECORDINGS.get(), reports))
    try:
        yield reports
    finally:
        _RECORDINGS.reset(token)


def publish(report: PassReport) -> None:
    for reports in _RECORDINGS.get():
        reports.append(report)


def kept_fp32(reports: Iterable[PassReport]) -> dict[str, str]:
    """The nodes that stay in float32 under `precision="fp16"`, each with the reason."""
    kept: dict[str, str] = {}
    for decline in (d for report in reports for d in report.declined if d.rule == KEPT_FP32):
        for node in decline.nodes:
            kept.setdefault(node, decline.reason)
    return kept


def summary(reports: Iterable[PassReport], examples: int = 3) -> str:
    """A line for each pass, then one for each rule and reason, with up to `examples` nodes."""
    lines = []
    for report in reports:
        lines.append(
            f"{report.name}: {len(report.rewrites)} rewritten, {len(report.declined)} declined"
        )
        for rule, count in Counter(rewrite.rule for rewrite in report.rewrites).items():
            lines.append(f"  {count} × {rule}")
        places: dict[tuple[str, str], list[str]] = {}
        for decline in report.declined:
            places.setdefault((decline.rule, decline.reason), []).extend(decline.nodes[-1:])
        for (rule, reason), nodes in places.items():
            more = f" and {len(nodes) - examples} more" if len(nodes) > examples else ""
            shown = ", ".join(map(repr, nodes[:examples]))
            lines.append(f"  declined {rule} at {shown}{more}: {reason}")
        lines += (f"  {note}" for note in report.notes)
    return "\n".join(lines)
