"""What one commit made of one case."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launch:
    name: str
    nodes: tuple[str, ...]
    unit: str
    reason: str  # why it runs on the AI CPU
    image: str | None  # the stored form of its kernel
    time_us: float


@dataclass(frozen=True)
class Outcome:
    launches: tuple[Launch, ...] = ()
    folded: dict = field(default_factory=dict)  # nodes with no launch, each with the reason
    outputs: dict = field(default_factory=dict)
    error: str = ""

    @property
    def latency_us(self):
        return sum(launch.time_us for launch in self.launches)
