"""Finds a small set of nodes to hold in fp32, so that an fp16 model meets its tolerance."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import sequence
from tvm_ascend.stages import passes_before
from tvm_ascend.tools.compare.comparison import Comparer, Comparison, Outcome
from tvm_ascend.tools.placement import Place, place_nodes

MAX_TRIALS = 40  # to make a set that works smaller; each compiles and runs the model
_ROUNDS = 4  # of following the first wrong node, before everything is tried in fp32

# The nodes that the passes have made one call, and that so change precision together.
_Unit = frozenset[str]


@dataclass(frozen=True)
class Fix:
    nodes: tuple[str, ...]  # in the model's order
    passes: bool  # if not, even all of `nodes` do not suffice
    error: float
    latency_us: float
    range_us: tuple[float, float]
    barred: tuple[str, ...] = ()  # the nodes that this chip cannot compute in fp32


def find_fix(comparer: Comparer, first: Comparison, on_trial: Callable[[int], None]) -> Fix:
    """Grow a set around what goes wrong until it works, then drop what it does not need."""
    if first.culprit is None:
        return Fix((), True, first.error, first.latency_us, first.range_us)
    units, barred = holdable(comparer)
    results = {frozenset[str](): Outcome(False, first.error, first.latency_us, first.range_us)}

    def nodes_of(chosen: Iterable[_Unit]) -> frozenset[str]:
        """With those that make them a tensor beyond float16, even where fusion spares it here."""
        nodes = set[str]().union(*chosen)
        for node in reversed(comparer.nodes.values()):
            wanted = filter(comparer.leaves_float16, node.reads) if node.name in nodes else ()
            makers = {comparer.makers[name].name for name in wanted if name in comparer.makers}
            nodes.update(*(unit for unit in units if makers and unit & makers))
        return frozenset(nodes)

    def works(chosen: Iterable[_Unit]) -> bool:
        if (nodes := nodes_of(chosen)) not in results:
            on_trial(len(results) + 1)
            results[nodes] = comparer.outputs(nodes)
        return results[nodes].passes

    chosen = _grown(comparer, first, units, works)
    if works(chosen):
        chosen = _shrunk(chosen, works)
    nodes = nodes_of(chosen)
    ordered = dict.fromkeys(node for node in (*comparer.nodes, *sorted(nodes)) if node in nodes)
    return Fix(tuple(ordered), **vars(results[nodes]), barred=barred)


def holdable(comparer: Comparer) -> tuple[list[_Unit], tuple[str, ...]]:
    """What the chip can compute in fp32, and the nodes that it cannot."""
    wide = dataclasses.replace(comparer.options, precision="origin")
    placements = place_nodes(comparer.modules, wide)
    barred = tuple(node for node, each in placements.items() if each.place is Place.REFUSED)
    passed = map(sequence(passes_before("RefuseUnknownNodes", wide)), comparer.modules)
    calls = dict.fromkeys(frozenset(t.nodes) for mod in passed for t in ModuleGraph(mod).terms())
    return [unit for unit in calls if unit and unit.isdisjoint(barred)], barred


def _grown(
    comparer: Comparer,
    comparison: Comparison,
    units: Sequence[_Unit],
    works: Callable[[Iterable[_Unit]], bool],
) -> list[_Unit]:
    nodes = comparer.nodes.values()
    strained = set(filter(comparer.leaves_float16, comparer.makers))
    suspects = {node.name for node in nodes if strained & {*node.reads, *node.outputs}}
    chosen: list[_Unit] = []
    for _ in range(_ROUNDS):
        if (culprit := comparison.culprit) is not None:
            kernel = [node for node in nodes if node.name in (culprit.node, *culprit.kernel)]
            touched = {name for node in kernel for name in (*node.reads, *node.outputs)}
            touched &= comparer.makers.keys()
            suspects |= {node.name for node in nodes if touched & {*node.reads, *node.outputs}}
        earlier, chosen = chosen, [unit for unit in units if unit & suspects]
        if works(chosen):
            return chosen
        if chosen == earlier:
            break
        comparison = comparer.tensors(frozenset().union(*chosen))
    return list(units)


def _shrunk(chosen: list[_Unit], works: Callable[[Iterable[_Unit]], bool]) -> list[_Unit]:
    """Try without each half, then each quarter, and so on down to each unit."""
    size, trials = len(chosen), 0
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(chosen) and trials < MAX_TRIALS:
            rest, trials = chosen[:start] + chosen[start + size :], trials + 1
            if works(rest):
                chosen = rest
            else:
                start += size
    return chosen
