"""`tvm-ascend tune`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Option

from op_strategies.base import file_use
from op_strategies.base.atomic import require_writable
from tvm_ascend.build import plan_model
from tvm_ascend.cli.models import chosen_options, compiling, open_module
from tvm_ascend.cli.options import Json, ModelOptions
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.tools.tune import DEFAULT_TRIALS, tune


def command(
    options: ModelOptions,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Default: --records, or NAME.records.jsonl."),
    ] = None,
    trials: Annotated[
        int, Option(metavar="N", min=1, help="Tilings to try for each kernel.")
    ] = DEFAULT_TRIALS,
    as_json: Json = False,
) -> None:
    """Search for faster tilings, and write records for --records. Run it again to resume."""
    output = output or options.records or Path(f"{options.path.stem}.records.jsonl")
    options = dataclasses.replace(options, records=None)
    require_writable(output)
    with compiling(options) as bar:
        plans, _ = plan_model(open_module(options), chosen_options(options))
        with file_use.tracking():  # the records are read to be added to
            tuned = tune(plans, output, trials, bar.show)
    before, after = (
        sum(getattr(record, time) * count for record, count in tuned.launches)
        for time in ("default_us", "tuned_us")
    )
    if as_json:
        records = [{**dataclasses.asdict(r), "launches": count} for r, count in tuned.launches]
        totals = {"default_us": before, "tuned_us": after}
        print_json({"output": str(output), "resumed": tuned.resumed, **totals, "kernels": records})
        return
    gains = sorted(
        tuned.launches, key=lambda pair: (pair[0].tuned_us - pair[0].default_us) * pair[1]
    )
    rows = [
        (record.kernel, str(count), f"{record.default_us:.1f}", f"{record.tuned_us:.1f}")
        for record, count in gains[:10]
        if record.tuned_us < record.default_us
    ]
    if rows:
        numeric = ("Launches", "Default µs", "Tuned µs")
        print_table(("Kernel", *numeric), rows, numeric)
    say(f"Tuned {len(tuned.launches)} kernels, {tuned.resumed} of them in an earlier run.")
    say(f"Estimated AI Core time with a warm L2: {before:.1f} µs → {after:.1f} µs.")
    say(f"Compile with --records {output}")
