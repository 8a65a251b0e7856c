"""`tvm-ascend compare`."""

import dataclasses
import json
import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from op_strategies.base.atomic import require_writable
from op_strategies.base.errors import AscendError
from tvm_ascend.cann.atc.keep_dtype import write_keep_dtype
from tvm_ascend.cli.models import compiling
from tvm_ascend.cli.options import INPUTS, JSON, ModelOptions, flag, option, output_option
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.emit.report import format_latency
from tvm_ascend.runtime.latency import estimate_document
from tvm_ascend.tools.compare.advice import Advice, checked_advice
from tvm_ascend.tools.compare.comparison import Comparer, Comparison, Row
from tvm_ascend.tools.compare.fix import Fix, find_fix
from tvm_ascend.tools.compare.kept import Kept, kept_nodes

_ROWS_SHOWN, _NODES_SHOWN = 20, 8


def command(
    options: ModelOptions,
    inputs: Path | None = INPUTS,
    tolerance: float | None = option(
        "ERROR", "Default: 1e-2 in fp16, but for a few outliers; else 1e-3."
    ),
    fix: bool = flag("--fix", "Find nodes to hold in fp32. Implies --precision fp16."),
    output: Path | None = output_option(
        "FILE", "Write ATC's --keep_dtype file. Implies --precision fp16."
    ),
    every_tensor: bool = flag("--tensors", "List every tensor."),
    as_json: bool = JSON,
) -> None:
    """Compare each tensor with ONNX Runtime's. Exit status 1 if an output is past the tolerance."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise AscendError(f"--tolerance is a number of 0 or more, not {tolerance}.")
    if fix and options.precision == "origin":
        raise AscendError("--fix holds nodes of an fp16 model in fp32. Give --precision fp16.")
    if output is not None:
        if options.precision == "origin":
            raise AscendError("-o lists the fp32 nodes of an fp16 model. Give --precision fp16.")
        require_writable(output)
    if (fix or output is not None) and options.precision is None:
        options = dataclasses.replace(options, precision="fp16")
    with compiling(options, inputs) as work:
        chosen = work.chosen
        imported = work.imported()
        work.show("Running ONNX Runtime")
        comparer = Comparer(work.file, imported, chosen, tolerance)
        found = comparer.tensors()
        solution = find_fix(comparer, found, lambda n: work.show("Searching", n)) if fix else None
        passes = found.culprit is None if solution is None else solution.passes
        advice, kept = None, None
        if not passes:
            work.show("Trying remedies")
            advice = checked_advice(comparer, has_tried_fix=fix)
        elif output is not None:
            asked = () if solution is None else solution.nodes
            kept = kept_nodes(comparer, asked, list(work.node_types()))
    if solution is not None:
        nodes = (*sorted(chosen.keep_fp32 - set(solution.nodes)), *solution.nodes)
        solution = dataclasses.replace(solution, nodes=nodes)
    if output is not None and kept is not None:
        write_keep_dtype(output, kept.nodes)
    if as_json:
        head = {"soc": chosen.soc.name, "precision": chosen.precision, "seeded_inputs": not inputs}
        verdict = {"tolerance": comparer.tolerance, "passes": passes}
        remedies = {"advice": advice and vars(advice), "keep_dtype": kept and vars(kept)}
        text = json.dumps({**head, **verdict, **remedies, **_document(found, solution)})
        print_json(json.loads(text, parse_constant=lambda _: None))  # an infinite error is null
    else:
        source = "seeded inputs" if inputs is None else str(inputs)
        say(
            f"{options.path.name} on a simulated {chosen.soc.name}, precision {chosen.precision}, "
            f"against ONNX Runtime, {source}\n"
        )
        _print_comparison(found, comparer.tolerance, every_tensor)
        if solution is not None and found.culprit is not None:
            _print_fix(solution, found)
        if advice is not None:
            _print_advice(advice)
        elif not passes and not fix and chosen.precision == "fp16":
            say("Holding in fp32 all that the chip can was tried, and does not help.")
        if output is not None:
            _print_kept(kept, output)
    raise typer.Exit(0 if passes else 1)


def _document(found: Comparison, solution: Fix | None) -> dict[str, Any]:
    tensors = [
        {"name": row.tensor, "node": row.node, "dtype": row.dtype, "is_output": row.is_output}
        | vars(row.difference)
        for row in found.rows
    ]
    return {
        "error": found.error,
        **estimate_document(found),
        "first_wrong": found.culprit and vars(found.culprit),
        "spared_by_fusion": found.spared,
        "fix": solution and vars(solution),
        "tensors": tensors,
    }


def _print_comparison(found: Comparison, tolerance: float, every_tensor: bool) -> None:
    rows = list(found.rows) if every_tensor else _telling(found)
    headers = ("Tensor", "Node", "Dtype", "Cosine", "Error", "")
    print_table(headers, (_cells(row, tolerance) for row in rows), numeric=headers[3:5])
    if len(rows) < len(found.rows):
        say(f"{len(rows)} of {len(found.rows)} tensors; --tensors lists all.")
    if found.spared:
        say(
            f"\nToo large for float16, but kept in fp32 inside a kernel: {_listed(found.spared)}. "
            "A compiler that fuses otherwise may overflow there."
        )
    worst = f"\nThe worst output has an error of {found.error:.3g}"
    if found.culprit is None and found.error > tolerance:
        outliers = sum(row.difference.outliers for row in found.rows if row.is_output)
        say(
            f"{worst}, but only in {outliers:,} outlier(s), so the model passes. "
            f"All else is within the tolerance of {tolerance:g}."
        )
    else:
        say(f"{worst}, {'past' if found.culprit else 'within'} the tolerance of {tolerance:g}.")
    if (culprit := found.culprit) is not None:
        say(f"The first node that goes wrong is {culprit.node!r}. {culprit.cause}.")
        if others := [node for node in culprit.kernel if node != culprit.node]:
            say(f"It runs in one kernel with {_listed(others)}.")


def _listed(nodes: Sequence[str]) -> str:
    more = f" and {len(nodes) - _NODES_SHOWN} more" if len(nodes) > _NODES_SHOWN else ""
    return ", ".join(map(repr, nodes[:_NODES_SHOWN])) + more


def _telling(found: Comparison) -> list[Row]:
    """The outputs, and the tensors around the first wrong node, or else the least exact."""
    rows = found.rows
    picked = sorted(rows, key=lambda row: -row.difference.error)[:_ROWS_SHOWN]
    if (culprit := found.culprit) is not None and len(rows) > _ROWS_SHOWN:
        nodes = (culprit.node, *culprit.kernel)
        at = next((n for n, row in enumerate(rows) if row.node in nodes), 0)
        picked = list(rows[max(at - _ROWS_SHOWN // 2, 0) :][:_ROWS_SHOWN])
    return [row for row in rows if row.is_output or row in picked]


def _cells(row: Row, tolerance: float) -> list[str]:
    found = row.difference
    remarks = {
        "output": row.is_output,
        f"{found.overflowed:,} overflow": found.overflowed,
        f"{found.saturated:,} saturate": found.saturated,
        f"{found.outliers:,} outlier(s)": found.outliers,
        "past the tolerance": not found.passes(tolerance),
    }
    remark = ", ".join(text for text, applies in remarks.items() if applies)
    return [row.tensor, row.node, row.dtype, f"{found.cosine:.6f}", f"{found.error:.1e}", remark]


def _print_fix(solution: Fix, found: Comparison) -> None:
    if not solution.passes:
        say(f"\nNo set of nodes helps: with all in fp32 the error is {solution.error:.3g}.")
        if solution.barred:
            say("This chip has to multiply matrices in fp16.")
        return
    say(f"\nWith {len(solution.nodes)} node(s) in fp32 the error is {solution.error:.3g}:")
    say(f"  --precision fp16 --keep-fp32 {shlex.join(solution.nodes)}")
    say(f"Estimated latency: {format_latency(solution, found.latency_us)}")


def _print_advice(advice: Advice) -> None:
    words = " ".join([f"--soc {advice.soc}"] * bool(advice.soc) + ["--fix"] * advice.fix)
    trial = "With every node that it can hold in fp32" if advice.fix else "There"
    say(
        f"It passes with {words}. {trial}, a run gave an error of {advice.error:.3g} "
        f"and an estimated latency of {format_latency(advice)}."
    )


def _print_kept(kept: Kept | None, output: Path) -> None:
    if kept is None:
        say(f"{output} is not written, since the model does not pass.")
        return
    say(f"Wrote {output}, with {len(kept.nodes)} node(s), for --keep_dtype here and in ATC.")
    if kept.in_part:
        say(f"It leaves out {_listed(kept.in_part)}, of which only some steps are in fp32.")
