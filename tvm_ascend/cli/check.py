"""`tvm-ascend check`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import tvm
import typer

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.cli.models import Compilation, compiling
from tvm_ascend.cli.options import INPUTS, JSON, ModelOptions, flag
from tvm_ascend.cli.terminal import print_json, print_table, remark, say
from tvm_ascend.prepare.sizes import RefuseHugeTensors
from tvm_ascend.tools.placement import Place, Placement, place_nodes

_NODES_SHOWN = 12
_TITLES = {
    Place.AI_CORE: "AI Core",
    Place.AI_CPU: "AI CPU",
    Place.FOLDED: "No launch",
    Place.UNKNOWN: "Unknown",
    Place.REFUSED: "Cannot run",
}


def command(
    options: ModelOptions,
    inputs: Path | None = INPUTS,
    every_node: bool = flag("--nodes", "List every node."),
    as_json: bool = JSON,
) -> None:
    """Say where each node will run, and why. Exit status 1 if the model cannot run."""
    with compiling(options, inputs) as work:
        chosen, stages, fault = work.chosen, _stages(work), ""
        try:
            for mod in stages:
                RefuseHugeTensors(chosen.soc)(mod)
        except AscendError as error:
            fault = str(error)
        found = {} if fault else place_nodes(stages, chosen)
    types = work.node_types()
    placements = {node: found[node] for node in (*types, *found) if node in found}
    runs = not fault and all(p.place not in (Place.UNKNOWN, Place.REFUSED) for p in found.values())
    if as_json:
        nodes = [
            {"name": node, "type": types.get(node), **vars(each), "place": each.place.value}
            for node, each in placements.items()
        ]
        head = {"soc": chosen.soc.name, "precision": chosen.precision}
        print_json({**head, "can_run": runs, "reason": fault, "nodes": nodes})
    else:
        say(f"{options.path.name} for {chosen.soc.name}, precision {chosen.precision}\n")
        if fault:
            say(fault)
        else:
            (_print_nodes if every_node else _print_types)(placements, types)
            _print_problems(placements, types)
        say(f"\nThe model {'can' if runs else 'cannot'} run.")
    raise typer.Exit(0 if runs else 1)


def _stages(work: Compilation) -> list[tvm.IRModule]:
    """Only a run finds the sizes behind a cut. Without one, the model is judged as a whole."""
    imported = work.imported()
    try:
        stages = imported.modules(work.chosen)
    except InternalError:
        raise
    except AscendError as error:
        remark(f"Note: The data decides some sizes, and the run to find them failed. {error}")
        return [work.module()]
    if imported.is_cut and work.given is None:
        remark("Note: The data decides some sizes. These are those of seeded inputs; see --inputs.")
    return stages


def _print_nodes(placements: Mapping[str, Placement], types: Mapping[str, str]) -> None:
    rows = ((n, types.get(n, ""), _TITLES[p.place], p.reason) for n, p in placements.items())
    print_table(("Node", "Type", "Place", "Reason"), rows)


def _print_types(placements: Mapping[str, Placement], types: Mapping[str, str]) -> None:
    counts: dict[str, Counter[Place]] = {}
    for node, each in placements.items():
        counts.setdefault(types.get(node, "(added)"), Counter())[each.place] += 1
    total = sum(counts.values(), Counter[Place]())
    places = [place for place in _TITLES if total[place] or place is Place.AI_CPU]
    rows = (
        [name, *(str(count[place] or "-") for place in places)]
        for name, count in (*sorted(counts.items()), ("All nodes", total))
    )
    titles = [_TITLES[place] for place in places]
    print_table(("Type", *titles), rows, numeric=titles)


def _print_problems(placements: Mapping[str, Placement], types: Mapping[str, str]) -> None:
    groups: dict[Placement, list[str]] = {}
    for node, each in placements.items():
        groups.setdefault(each, []).append(f"{node} ({types[node]})" if node in types else node)
    for place in (Place.AI_CPU, Place.REFUSED):
        for each, nodes in groups.items():
            if each.place is place:
                listed = ", ".join(nodes[:_NODES_SHOWN])
                if len(nodes) > _NODES_SHOWN:
                    listed += f" and {len(nodes) - _NODES_SHOWN} more (see --nodes)"
                say(f"\n{_TITLES[place]}: {listed}\n  Why: {each.reason}\n  To do: {each.remedy}")
