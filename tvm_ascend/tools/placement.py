"""Where each node of a model will run, found without building a kernel."""

import dataclasses
import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Trait
from op_strategies.prototype.declared import runs_on_ai_cpu
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import folded_nodes
from relay_passes.ir.opaque import read_opaque
from relay_passes.ir.passes import sequence
from relay_passes.ir.terms import Term
from tvm_ascend.aicpu.lowering import is_operator, is_static_view
from tvm_ascend.options import Options
from tvm_ascend.partition.regions import refusal, why_on_ai_cpu
from tvm_ascend.runtime.launches import NEVER_RUNS
from tvm_ascend.stages import passes_before


class Place(enum.Enum):
    """From the best to the worst. A node with several parts has the place of its worst."""

    FOLDED = "folded"  # needs no launch
    AI_CORE = "aicore"
    AI_CPU = "aicpu"
    UNKNOWN = "unknown"  # waits for a node that cannot run
    REFUSED = "refused"


@dataclass(frozen=True)
class Placement:
    place: Place
    reason: str = ""
    remedy: str = ""


_RANKS = {place: rank for rank, place in enumerate(Place)}
_REPLACE = (
    "Replace it with a custom pass, implement it as a custom operator (`tvm-ascend op`), "
    "or end the model before it with --out_nodes."
)
# By words of the reason; the first that fits.
_REMEDIES = {
    "float64": "Export it in float32.",
    "bfloat16": "Export it in float32 or float16, or choose a chip that has bfloat16.",
    "int64": "Cast its operands to int32, if they fit.",
    "only at run time": "Give it a fixed size, or end the model before it with --out_nodes.",
    "is empty": "Nothing: it has no work to do.",
    "": "If it is slow in `tvm-ascend profile`, rewrite it with a custom pass, or give it an "
    "AI Core kernel (`tvm-ascend op`).",
}


def place_nodes(stages: Sequence[tvm.IRModule], options: Options) -> dict[str, Placement]:
    """For imported modules. Raises `AscendError` for a fault that is no single node's."""
    # A product that the cube refuses would stop the expansion at the first such node.
    soc = options.soc
    lenient = dataclasses.replace(soc, cube_dtypes=(*soc.cube_dtypes, "float32"))
    passes = passes_before("PartitionForAscend", dataclasses.replace(options, soc=lenient))
    prepare = sequence([each for each in passes if each.info.name != "RefuseUnknownNodes"])
    placements: dict[str, Placement] = {}
    for node, found in (each for mod in stages for each in _placements(prepare(mod), soc)):
        if node not in placements or _rank(found) > _rank(placements[node]):
            placements[node] = found
    return placements


def _rank(placement: Placement) -> tuple[int, bool]:
    """Each stage lists the others' nodes as never running."""
    return _RANKS[placement.place], placement.reason != NEVER_RUNS


def _placements(mod: tvm.IRModule, soc: Soc) -> Iterator[tuple[str, Placement]]:
    for term in ModuleGraph(mod).terms():
        yield from dict.fromkeys(term.nodes, _place(term, soc)).items() if term.nodes else ()
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            for node, reason in folded_nodes(function).items():
                yield node, Placement(Place.FOLDED, reason)


def _place(term: Term, soc: Soc) -> Placement:
    if not is_operator(term):
        return Placement(Place.FOLDED, "it only steers the model's control flow")
    if (opaque := read_opaque(term.value)) is not None:
        if opaque[0].cause:
            return Placement(Place.REFUSED, opaque[0].cause, _REPLACE)
        return Placement(Place.UNKNOWN, "It reads the result of a node that cannot run.")
    if not isinstance(term.ty, relax.TensorType | tvm.ir.TupleType):
        return Placement(Place.FOLDED, "it computes no tensor")
    if is_static_view(term) or term.has(Trait.RESHAPE | Trait.SIZES):
        return Placement(Place.FOLDED, "it only changes a shape")
    try:
        if refusal(term, soc) is None:
            return Placement(Place.AI_CORE)
    except InternalError:
        raise
    except AscendError as error:
        reason, _, remedy = str(error).partition("\n")
        return Placement(Place.REFUSED, reason, remedy or _REPLACE)
    reason, read = why_on_ai_cpu(term, soc), term.described()
    if read is not None and read[0].op.is_custom and not runs_on_ai_cpu(read[0]):
        return Placement(Place.REFUSED, f"It has no AI CPU kernel, and {reason}.", "Give it one.")
    cause = reason.partition(" none of ")[0]  # what follows lists the dtypes that would do
    return Placement(Place.AI_CPU, reason, next(v for k, v in _REMEDIES.items() if k in cause))
