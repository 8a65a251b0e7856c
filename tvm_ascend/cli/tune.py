"""`tvm-ascend tune`."""

import dataclasses
from pathlib import Path

from op_strategies.base import file_use
from op_strategies.base.atomic import require_writable
from relay_passes.report import recording
from tvm_ascend.build import plan_model
from tvm_ascend.cli.kernels import print_estimate
from tvm_ascend.cli.models import compiling
from tvm_ascend.cli.options import JSON, ModelOptions, option, output_option
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.runtime.latency import estimate_document, two_digits
from tvm_ascend.runtime.profile import profile_launches
from tvm_ascend.tools.tune import (
    DEFAULT_TRIALS,
    Tuned,
    costliest,
    launched_kernels,
    records_in,
    tune,
)


def command(
    options: ModelOptions,
    output: Path | None = output_option("FILE", "Default: --records, or NAME.records.jsonl."),
    trials: int = option("N", "Tilings to try for each kernel.", default=DEFAULT_TRIALS, min=1),
    top: int | None = option("N", "Tune only the N costliest kernels.", min=1),
    as_json: bool = JSON,
) -> None:
    """Search for faster tilings, and write records for --records. Run it again to resume."""
    output = output or records_path(options)
    options = dataclasses.replace(options, records=None)
    require_writable(output)
    with compiling(options) as work:
        chosen, launched = work.chosen, []
        for mod in (stages := work.imported().modules(chosen)):
            plans, outline = plan_model(mod, chosen)
            launched += launched_kernels(plans)
            del plans  # with their packed weights
        with file_use.tracking():  # the records are read to be added to
            tuned = tune(costliest(launched, top) if top else launched, output, trials, work.show)
            chosen = dataclasses.replace(chosen, records=records_in(output))
        before_us, after = None, None
        if outline.is_straight and len(stages) == 1:
            before_us = profile_launches(outline.launches, soc=chosen.soc).latency_us
            with recording(alone=True):
                after = profile_launches(plan_model(mod, chosen)[1].launches, soc=chosen.soc)
    if as_json:
        records = [{**dataclasses.asdict(r), "launches": count} for r, count in tuned.launches]
        totals = {"default_us": tuned.default_us, "tuned_us": tuned.tuned_us}
        head = {"output": str(output), "resumed": tuned.resumed}
        print_json({**head, **totals, **estimate_document(after), "kernels": records})
        return
    _print_gains(tuned)
    if after is not None:
        print_estimate(after, before_us)
    elif tuned.default_us:  # only a run shows how often each kernel is launched
        say(f"Their estimated time changes by {tuned.tuned_us / tuned.default_us - 1:+.1%}.")
    say(f"Compile with --records {output}")


def records_path(options: ModelOptions) -> Path:
    return options.records or Path(f"{options.path.stem}.records.jsonl")


def _print_gains(tuned: Tuned) -> None:
    gains = sorted(
        tuned.launches, key=lambda pair: (pair[0].tuned_us - pair[0].default_us) * pair[1]
    )
    rows = [
        (
            record.kernel,
            str(count),
            *map(two_digits, (record.default_us, record.tuned_us)),
            f"{record.tuned_us / record.default_us - 1:+.1%}",
        )
        for record, count in gains[:10]
        if record.tuned_us < record.default_us
    ]
    if rows:
        numeric = ("Launches", "Default µs", "Tuned µs", "Change")
        print_table(("Kernel", *numeric), rows, numeric)
    say(f"Tuned {len(tuned.launches)} kernels, {tuned.resumed} of them in an earlier run.")
