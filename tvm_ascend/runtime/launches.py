"""The launches of one run of a model, in the form that saved models hold for their profile."""

import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import check_version
from relay_passes.report import Decline, PassReport, Rewrite

VERSION = 4
NEVER_RUNS = "it never runs"  # the reason for a folded node, if there is no other


class Extent(NamedTuple):
    """Bytes of a block of global memory. Two launches that name one block can share it in L2."""

    block: str
    offset: int
    nbytes: int


class GivenSize(NamedTuple):
    """What a launch is told of one of the run's sizes."""

    number: int
    skipped: int  # by earlier slices
    capacity: int

    def among(self, sizes: Sequence[int]) -> int:
        return min(max(sizes[self.number] - self.skipped, 0), self.capacity)


@dataclass(frozen=True)
class LaunchRecord:
    name: str
    nodes: tuple[str, ...]
    unit: str  # "cube", "vector", "mix" or "aicpu"
    flops: int
    inputs: tuple[Extent, ...]
    outputs: tuple[Extent, ...]
    workspaces: tuple[Extent, ...] = ()
    image: str | None = None  # None on the AI CPU
    implementation: str = ""
    tiling: str = ""
    reason: str = ""  # why it runs on the AI CPU
    read_bytes: tuple[int, ...] = ()  # of each input, on the AI CPU; without them, all
    reasons: tuple[str, ...] = ()  # of each node, on the AI CPU; without them, `reason` for all
    # For a range of sizes: those that the kernel takes, those of its output, and those that it
    # sums over. `flops` are for the capacities of the last two.
    sizes: tuple[GivenSize, ...] = ()
    bounds: tuple[GivenSize, ...] = ()
    summed: tuple[GivenSize, ...] = ()

    @property
    def tensors(self) -> tuple[Extent, ...]:
        """Each input is cut short to its `read_bytes`."""
        read = [x._replace(nbytes=n) for x, n in zip(self.inputs, self.read_bytes, strict=False)]
        return (*(read or self.inputs), *self.outputs, *self.workspaces)


@dataclass(frozen=True)
class LaunchList:
    soc: str
    records: tuple[LaunchRecord, ...]  # in launch order
    folded: tuple[tuple[str, str], ...] = ()  # nodes that need no launch, each with the reason
    # How the model was compiled. A stored list may lack both.
    precision: str = ""
    passes: tuple[PassReport, ...] = ()

    def at_sizes(self, sizes: Sequence[int]) -> "LaunchList":
        """As a run with these sizes makes them: without those that have only padding."""
        made = (r for r in self.records if all(bound.among(sizes) for bound in r.bounds))
        return dataclasses.replace(self, records=tuple(_at_sizes(r, sizes) for r in made))

    def to_json(self) -> str:
        images = {r.image: None for r in self.records if r.image is not None}
        numbers = {image: number for number, image in enumerate(images)}
        records = [
            {**vars(record), "image": None if record.image is None else numbers[record.image]}
            for record in self.records
        ]
        head = {"version": VERSION, "soc": self.soc, "folded": self.folded}
        head |= {"precision": self.precision, "passes": list(map(_pass_fields, self.passes))}
        return json.dumps({**head, "images": list(images), "records": records})

    @classmethod
    def from_json(cls, text: str) -> "LaunchList":
        try:
            document = json.loads(text)
            check_version("The list of launches", document["version"], VERSION)
            records = tuple(_parse(fields, document["images"]) for fields in document["records"])
            folded = tuple(map(tuple, document["folded"]))
            passes = tuple(map(_parse_pass, document.get("passes", ())))
            return cls(document["soc"], records, folded, document.get("precision", ""), passes)
        except (ValueError, LookupError, TypeError) as error:
            raise AscendError(f"The list of launches is damaged: {error!r}.") from error


def _at_sizes(record: LaunchRecord, sizes: Sequence[int]) -> LaunchRecord:
    share = math.prod(size.among(sizes) / size.capacity for size in record.bounds + record.summed)
    image = record.image
    if image and record.sizes:
        image = given_sizes(image, tuple(size.among(sizes) for size in record.sizes))
    flops = round(record.flops * share)
    return dataclasses.replace(record, image=image, flops=flops, sizes=(), bounds=(), summed=())


@functools.lru_cache(maxsize=1024)
def given_sizes(image: str, sizes: tuple[int, ...]) -> str:
    """The image of a kernel for a range of sizes, as one that is launched with these."""
    return json.dumps({**json.loads(image), "sizes": sizes})


def _parse(fields: dict[str, Any], images: list[str]) -> LaunchRecord:
    parsed = {**fields, "nodes": tuple(fields["nodes"])}
    parsed |= {name: tuple(fields.get(name, ())) for name in ("read_bytes", "reasons")}
    for role in ("sizes", "bounds", "summed"):
        parsed[role] = tuple(GivenSize(*size) for size in fields.get(role, ()))
    for role in ("inputs", "outputs", "workspaces"):
        parsed[role] = tuple(Extent(*extent) for extent in fields[role])
    parsed["image"] = None if fields["image"] is None else images[fields["image"]]
    return LaunchRecord(**parsed)


def _pass_fields(report: PassReport) -> dict[str, Any]:
    """Its notes are for whoever compiles, and are not stored."""
    return {key: value for key, value in dataclasses.asdict(report).items() if key != "notes"}


def _parse_pass(fields: dict[str, Any]) -> PassReport:
    return PassReport(
        fields["name"],
        tuple(Rewrite(r["rule"], tuple(r["nodes"])) for r in fields["rewrites"]),
        tuple(Decline(d["rule"], tuple(d["nodes"]), d["reason"]) for d in fields["declined"]),
    )
