"""`tvm-ascend tune`."""

import dataclasses
from pathlib import Path

from op_strategies.base import file_use
from op_strategies.base.atomic import require_writable
from tvm_ascend.build import plan_model
from tvm_ascend.cli.models import compiling
from tvm_ascend.cli.options import JSON, ModelOptions, option, output_option
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.tools.tune import DEFAULT_TRIALS, tune


def command(
    options: ModelOptions,
    output: Path | None = output_option("FILE", "Default: --records, or NAME.records.jsonl."),
    trials: int = option("N", "Tilings to try for each kernel.", default=DEFAULT_TRIALS, min=1),
    as_json: bool = JSON,
) -> None:
    """Search for faster tilings, and write records for --records. Run it again to resume."""
    output = output or options.records or Path(f"{options.path.stem}.records.jsonl")
    options = dataclasses.replace(options, records=None)
    require_writable(output)
    with compiling(options) as work:
        plans, _ = plan_model(work.module(), work.chosen)
        with file_use.tracking():  # the records are read to be added to
            tuned = tune(plans, output, trials, work.show)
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
