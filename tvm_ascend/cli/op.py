"""Start an operator of your own, and look at the registered ones."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typer import Argument

from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from op_strategies.plugin.vendors import load_vendor_ops
from op_strategies.prototype import OpDef, Port, all_ops, find_op, get_op, read_prototypes
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import source_of
from relay_passes.custom import load_plugin
from tvm_ascend.cli.options import JSON, flag, option, output_option
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.tools.operators.project import write_project

_MAX_COMBINATIONS = 256


@dataclass(frozen=True)
class TableOptions:
    soc: str = option("CHIP", "Whose prototypes to show.", default=DEFAULT_SOC)
    plugin: list[Path] | None = option("PATH", "Load operators. Repeatable.")

    def load(self) -> Soc:
        soc = get_soc(self.soc)
        load_vendor_ops()
        for path in self.plugin or ():
            load_plugin(path)
        return soc


def new(
    prototypes: Path = Argument(metavar="PROTO.json", help="As msOpGen reads it."),
    output: Path = output_option("DIR", "The project's folder.", default=...),
    ai_cpu: bool = flag("--ai-cpu", "Write the example for the AI CPU, whatever the dtypes."),
    force: bool = flag("--force", "Replace files that exist."),
    language: str = option("python|cpp", "With cpp, an Ascend C project.", default="python"),
) -> None:
    """Write a project: each prototype, with an example kernel to edit and a test."""
    ops = read_prototypes(prototypes)
    for path in write_project(ops, output, ai_cpu=ai_cpu, force=force, language=language):
        say(str(path))
    say(f"\nTest it with: pytest {output}")


def list_ops(
    options: TableOptions,
    custom: bool = flag("--custom", "Leave out the built-in operators."),
    as_json: bool = JSON,
) -> None:
    """List the registered operators."""
    soc = options.load()
    documents = [_document(op, soc) for op in all_ops() if op.is_custom or not custom]
    if as_json:
        print_json({"soc": soc.name, "operators": documents})
        return
    rows = (
        [
            d["type"],
            *(", ".join(port["name"] for port in d[side]) for side in ("inputs", "outputs")),
            ", ".join(d["units"]) or "none",
            Path(d["source"]).name if d["source"] else "built in",
        ]
        for d in documents
    )
    print_table(("Operator", "Inputs", "Outputs", f"On {soc.name}", "From"), rows)


def show(
    options: TableOptions,
    name: str = Argument(metavar="NAME", help="The operator's type."),
    as_json: bool = JSON,
) -> None:
    """Print one prototype, as it holds for a chip."""
    soc = options.load()
    document = _document(find_op(CUSTOM + name) or get_op(name), soc)
    if as_json:
        print_json({"soc": soc.name, **document})
        return
    source = document["source"] or "built in"
    say(f"{document['type']} (kernel {document['kernel_name']}), {source}")
    say(f"On {soc.name}: {', '.join(document['units']) or 'no kernel'}")
    for label in ("implementations", "socs", "limits"):
        if value := document[label]:
            say(f"{label.capitalize()}: {value if isinstance(value, str) else ', '.join(value)}")
    ports = [(side[:-1], port) for side in ("inputs", "outputs") for port in document[side]]
    say()
    print_table(("Port", "Name", "Kind", "Notes"), (_port_row(*item) for item in ports))
    say("\nCombinations" + (", the first of them:" if document["has_more_combinations"] else ":"))
    rows = (
        [f"{e['dtype'] or 'any'} {e['format']}" for e in row] for row in document["combinations"]
    )
    print_table([port["name"] for _, port in ports], rows)
    if document["attrs"]:
        say()
        rows = (
            [a["name"], a["type"], "required" if a["required"] else repr(a["default"])]
            for a in document["attrs"]
        )
        print_table(("Attribute", "Type", "Default"), rows)


def _port_row(side: str, port: dict[str, Any]) -> list[str]:
    notes = (
        port["follow"] and f"follows {port['follow']}",
        port["value_depend"] and f"value {port['value_depend']} at compile time",
        port["shape_depends_on_compute"] and "the kernel sets its shape",
    )
    return [side, port["name"], port["param_type"], "; ".join(filter(None, notes))]


def _document(op: OpDef, soc: Soc) -> dict[str, Any]:
    def port(p: Port) -> dict[str, Any]:
        fields = ("name", "follow", "value_depend", "shape_depends_on_compute")
        return {name: getattr(p, name) for name in fields} | {"param_type": p.param_type.value}

    configured = op.signature_on(soc)
    signature = configured or op.signature
    units = {
        "AI Core": configured and (op.strategy or op.expand or op.is_view or op.kernels.ai_core),
        "AI CPU": not op.is_custom or op.formula or op.kernels.ai_cpu,
    }
    rows = list(itertools.islice(signature.expanded(), _MAX_COMBINATIONS + 1))
    return {
        "type": op.type,
        "kernel_name": op.kernel_name,
        "source": source_of(op),
        "units": [unit for unit, runs in units.items() if runs],
        "implementations": list(op.kernels.ai_core),
        "socs": list(op.signatures),
        "limits": op.limits,
        "inputs": list(map(port, signature.inputs)),
        "outputs": list(map(port, signature.outputs)),
        "attrs": [vars(attr) | {"default": _for_json(attr.default)} for attr in op.attrs],
        "combinations": [
            [{"dtype": dtype, "format": layout} for dtype, layout in row]
            for row in rows[:_MAX_COMBINATIONS]
        ],
        "has_more_combinations": len(rows) > _MAX_COMBINATIONS,
    }


def _for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _for_json(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    is_finite = isinstance(value, float) and np.isfinite(value)
    return value if is_finite or isinstance(value, int | str | None) else str(value)


COMMANDS: dict[str, Callable[..., None]] = {"new": new, "list": list_ops, "show": show}
