"""`tvm-ascend profile`."""

import dataclasses
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from op_strategies.base.atomic import require_writable, write_all
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import DEFAULT_SOC, soc_names
from tvm_ascend.cli.kernels import print_profile
from tvm_ascend.cli.models import compiling, is_saved_model
from tvm_ascend.cli.options import INPUTS, JSON, ModelOptions, flag, option
from tvm_ascend.cli.terminal import print_json, print_table, remark, say
from tvm_ascend.emit.report import page
from tvm_ascend.emit.report.advice import advise
from tvm_ascend.emit.report.memory import footprint
from tvm_ascend.emit.report.rows import time_by_bound
from tvm_ascend.emit.report.trace import DEFAULT_LIMIT, write_trace
from tvm_ascend.emit.report.wording import BOUND_NAMES, few, size
from tvm_ascend.runtime.profile import Profile

_Chips = Mapping[str, Profile | str]  # a text says why the model does not compile for the chip


def command(
    options: ModelOptions,
    inputs: Path | None = INPUTS,
    html: Path | None = option("FILE", "Write the report as one page."),
    trace: Path | None = option("FILE", "Write a timeline of every pipe, for Perfetto."),
    trace_limit: int = option(
        "N", "The most instructions in the timeline.", default=DEFAULT_LIMIT, min=0, max=10**8
    ),
    cold: bool = flag("--cold", "Start with an empty L2."),
    top: int = option("N", "List the N slowest kernels.", default=20, min=0),
    as_json: bool = JSON,
) -> None:
    """Estimate where a model's time goes, and what would help. --soc all compares the chips."""
    for written in filter(None, (html, trace)):
        require_writable(written)
    if html and trace and html.resolve() == trace.resolve():
        raise AscendError("--html and --trace name the same file. Give each its own.")
    chips: _Chips = {}
    if (options.soc or "").lower() == "all":
        profile, chips = _on_every_chip(options, inputs, not cold)
    else:
        profile = _profile(options, inputs, not cold)
    if html:
        write_all({html: page(profile, options.path.name, chips).encode(errors="backslashreplace")})
    if trace and (cut_short := write_trace(profile, trace, trace_limit)):
        remark(
            f"The timeline holds only the beginning of {cut_short:,} of the launches. "
            f"--trace-limit, now {trace_limit}, allows more."
        )
    if as_json:
        documents = [_document(*each) for each in (chips or {profile.soc: profile}).items()]
        print_json({"chips": documents} if chips else documents[0])
        return
    if chips:
        _print_chips(options.path.name, chips)
    else:
        _print_report(options.path.name, profile, top)
    for what, path in (("report", html), ("timeline", trace)):
        if path:
            say(f"Wrote the {what} for {profile.soc} to {path}")


def _profile(options: ModelOptions, inputs: Path | None, warm: bool) -> Profile:
    with compiling(options, inputs) as work:
        model, arrays = work.model_and_inputs()
        work.show("Estimating the latency")
        try:
            return model.profile(warm)
        except AscendError:  # only a run shows which launches there are
            work.show("Running")
        model.run(arrays)
        return model.profile(warm)


def _on_every_chip(
    options: ModelOptions, inputs: Path | None, warm: bool
) -> tuple[Profile, _Chips]:
    """The first result is for the default chip, or else for another that takes the model."""
    if is_saved_model(options.path):
        raise AscendError(
            f"{str(options.path)!r} is already compiled, for one chip. "
            "For --soc all, give the ONNX file."
        )
    chips: dict[str, Profile | str] = {}
    for name in soc_names():
        try:
            chips[name] = _profile(dataclasses.replace(options, soc=name), inputs, warm)
        except InternalError:
            raise
        except AscendError as error:
            chips[name] = str(error)
    for result in (chips[DEFAULT_SOC], *chips.values()):
        if isinstance(result, Profile):
            return result, chips
    raise AscendError(chips[DEFAULT_SOC])


def _document(soc: str, profile: Profile | str) -> dict[str, Any]:
    if isinstance(profile, str):
        return {"soc": soc, "error": profile}
    return {
        "soc": soc,
        "calibrated": profile.calibrated,
        "warm": profile.warm,
        "latency_us": profile.latency_us,
        "kernels": list(map(vars, profile.kernels)),
        "folded": profile.folded,
        "kept_fp32": profile.kept_fp32,
        "memory": vars(footprint(profile)),
        "advice": list(map(vars, advise(profile))),
    }


def _print_report(name: str, profile: Profile, top: int) -> None:
    calibration = "calibrated" if profile.calibrated else "not calibrated: times are rough"
    l2 = "warm" if profile.warm else "empty"
    say(f"{name} on a simulated {profile.soc} ({calibration}), {l2} L2\n")
    print_profile(profile, top, pipes=True)
    if shares := _shares(profile):
        say(f"Time by bound: {', '.join(f'{BOUND_NAMES[b]} {s}' for b, s in shares.items())}")
    memory = footprint(profile)
    say(f"Memory: {size(memory.total)}, of which weights {size(memory.weights)}")
    if advice := advise(profile):
        say("\nWhat would help most, with the time that each cause takes now:")
    for number, item in enumerate(advice, start=1):
        share = item.at_stake_us / profile.latency_us
        say(f"{number}. {item.title} ({item.at_stake_us:,.1f} us, {share:.0%})")
        say(textwrap.fill(item.detail, 80, initial_indent="   ", subsequent_indent="   "))
        if item.nodes:
            say(f"   Nodes: {few(item.nodes, 1)}")


def _print_chips(name: str, chips: _Chips) -> None:
    say(f"{name} on each simulated chip, with the share of its time under each bound\n")
    numeric = ("Estimate (us)", "Launches", *BOUND_NAMES.values())
    rows = []
    for soc, profile in chips.items():
        if isinstance(profile, Profile):
            shares = _shares(profile)
            totals = f"{profile.latency_us:,.1f}", f"{len(profile.kernels):,}"
            calibrated = "yes" if profile.calibrated else "no"
            rows.append([soc, calibrated, *totals, *(shares.get(b, "") for b in BOUND_NAMES)])
    print_table(("Chip", "Calibrated", *numeric), rows, numeric)
    for soc, refusal in chips.items():
        if isinstance(refusal, str):
            say(f"\nNot on {soc}: {refusal}")


def _shares(profile: Profile) -> dict[str, str]:
    return {b: f"{time / profile.latency_us:.0%}" for b, time in time_by_bound(profile).items()}
