"""`tvm-ascend profile`."""

import contextlib
import dataclasses
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from op_strategies.base.atomic import require_writable, write_all
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.soc import DEFAULT_SOC, distinct_socs
from op_strategies.prototype.placeholders import without_weights
from relay_passes.ir.names import EXPANDED
from tvm_ascend.cli.advice import try_changes
from tvm_ascend.cli.generation import (
    Tokens,
    generation_document,
    generation_lines,
    generation_of,
    print_generation,
)
from tvm_ascend.cli.kernels import print_profile
from tvm_ascend.cli.models import compiling, is_saved_model
from tvm_ascend.cli.options import INPUTS, JSON, ModelOptions, flag, option
from tvm_ascend.cli.terminal import print_json, print_table, remark, say
from tvm_ascend.emit.report import page
from tvm_ascend.emit.report.advice import Advice, Trials
from tvm_ascend.emit.report.memory import footprint
from tvm_ascend.emit.report.operator_types import operator_totals
from tvm_ascend.emit.report.rows import by_reason, time_by_bound
from tvm_ascend.emit.report.trace import DEFAULT_LIMIT, write_trace
from tvm_ascend.emit.report.wording import BOUND_NAMES, size
from tvm_ascend.runtime.latency import estimate_document, format_range, format_time
from tvm_ascend.runtime.profile import Profile
from tvm_ascend.tools.generation import MAX_TOKENS, Generation

_Chips = Mapping[str, Profile | str]  # a text says why the model does not compile for the chip
_Alike = Mapping[str, Sequence[str]]  # for each chip, the others that get the same estimate

_SKIPPED = Trials((), "No change was tried, because of --no-advice.")
_ONE_OF_MANY = Trials((), "No change was tried for this chip. For advice, name it with --soc.")
_OF_TOKENS = Trials((), "No change was tried. For advice, give the sizes of one step.")
_LARGEST = "The options give a range of sizes, and the estimate is for the largest."
_UNREAD = "The weights were not read: the estimate takes them to have no special values."
_SEEDED = (
    "The launches depend on the values of the inputs, and these were seeded. The estimate may be "
    "far from that for real ones: give them with --inputs."
)


class _Report(NamedTuple):
    profile: Profile
    trials: Trials
    caveat: str  # on the estimate
    generation: Generation | None = None  # whose last step `profile` is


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
    no_advice: bool = flag("--no-advice", "Do not compile again to find what would help."),
    no_weights: bool = flag("--no-weights", "Do not read the external data; it may be absent."),
    prompt_tokens: int | None = option(
        "N", "For a decoder with a KV cache: the length of the prompt.", min=1, max=MAX_TOKENS
    ),
    new_tokens: int | None = option(
        "N", "With --prompt-tokens: the tokens to generate.", min=1, max=MAX_TOKENS
    ),
    as_json: bool = JSON,
) -> None:
    """Estimate where a model's time goes, and what would help. --soc all compares the chips."""
    for written in filter(None, (html, trace)):
        require_writable(written)
    if html and trace and html.resolve() == trace.resolve():
        raise AscendError("--html and --trace name the same file. Give each its own.")
    chips: _Chips = {}
    alike: _Alike = {}
    untried = _SKIPPED if no_advice else None
    on_all = (options.soc or "").lower() == "all"
    tokens = _tokens(prompt_tokens, new_tokens, inputs, on_all)
    with _unread(options) if no_weights else contextlib.nullcontext():
        if tokens:
            report = _generate(options, tokens, not cold)
        elif on_all:
            if not (html or as_json):  # the table of chips has no advice
                untried = _ONE_OF_MANY
            alike = distinct_socs()
            report, chips = _on_each_chip(options, inputs, not cold, untried, list(alike))
        else:
            report = _profile(options, inputs, not cold, untried)
    profile, trials, caveat, generation = report
    caveat = f"{caveat} {_UNREAD * no_weights}".strip()
    profiles = [profile, generation.prompt] if generation else [profile]
    fit = _fit(profiles) if no_weights else ""
    if html:
        lines = (
            [f"{line.rstrip('.')}." for line in generation_lines(generation)] if generation else []
        )
        note = " ".join(filter(None, (caveat, *lines, fit)))
        text = page(profile, options.path.name, chips, alike=alike, trials=trials, caveat=note)
        write_all({html: text.encode(errors="backslashreplace")})
    if trace and (cut_short := write_trace(profile, trace, trace_limit)):
        remark(
            f"The timeline holds only the beginning of {cut_short:,} of the launches. "
            f"--trace-limit, now {trace_limit}, allows more."
        )
    if as_json and chips:
        documents = [
            _document(soc, each, trials if each is profile else _ONE_OF_MANY, caveat)
            | {"same_estimate": alike[soc]}
            for soc, each in chips.items()
        ]
        print_json({"chips": documents})
        return
    if as_json:
        document = _document(profile.soc, profile, trials, caveat) | _fit_document(profiles)
        print_json(document | {"generation": generation and generation_document(generation)})
        return
    if chips:
        _print_chips(options.path.name, chips, alike)
        fits = (_fit([each]) for each in chips.values() if isinstance(each, Profile))
        fit = "\n".join(("", *fits)) if no_weights else ""
    else:
        _print_report(options.path.name, profile, top)
    if fit:
        say(f"{fit}\n")
    if caveat:
        say(f"{textwrap.fill(caveat, 100)}\n")
    if generation:
        print_generation(generation)
    if not chips:
        _print_advice(trials)
    for what, path in (("report", html), ("timeline", trace)):
        if path:
            say(f"Wrote the {what} for {profile.soc} to {path}")


def _tokens(
    prompt: int | None, new: int | None, inputs: Path | None, on_all: bool
) -> Tokens | None:
    if prompt is None and new is None:
        return None
    if prompt is None or new is None:
        raise AscendError("Give both --prompt-tokens and --new-tokens.")
    if inputs:
        raise AscendError("--prompt-tokens works out the inputs itself. Drop --inputs.")
    if on_all:
        raise AscendError("--prompt-tokens is for one chip at a time. Name it with --soc.")
    return Tokens(prompt, new)


def _unread(options: ModelOptions) -> contextlib.AbstractContextManager[None]:
    if is_saved_model(options.path):
        raise AscendError(
            f"{str(options.path)!r} is already compiled, with its weights. Drop --no-weights."
        )
    if options.check_passes:
        raise AscendError("--check-passes runs the model, which it cannot with --no-weights.")
    return without_weights()


def _generate(options: ModelOptions, tokens: Tokens, warm: bool) -> _Report:
    with compiling(options) as work:
        found = generation_of(work, tokens, warm)
    caveat = f"The profile is of the last step, with {max(found.steps):,} tokens in the cache."
    return _Report(found.last_step, _OF_TOKENS, caveat, found)


def _profile(
    options: ModelOptions, inputs: Path | None, warm: bool, untried: Trials | None
) -> _Report:
    """`untried` stands in for the trials."""
    with compiling(options, inputs) as work:
        found = work.profile(warm)
        trials = untried or try_changes(work, inputs, found)
    caveats = [_LARGEST] * found.has_range + [_SEEDED] * bool(found.ran_on)
    return _Report(found.profile, trials, " ".join(caveats) if inputs is None else "")


def _on_each_chip(
    options: ModelOptions,
    inputs: Path | None,
    warm: bool,
    untried: Trials | None,
    names: Sequence[str],
) -> tuple[_Report, _Chips]:
    """The report is for the default chip, or else for the first that takes the model."""
    if is_saved_model(options.path):
        raise AscendError(
            f"{str(options.path)!r} is already compiled, for one chip. "
            "For --soc all, give the ONNX file."
        )
    chips: dict[str, Profile | str] = {}
    first: _Report | None = None
    for name in sorted(names, key=lambda name: name != DEFAULT_SOC):
        on_chip = dataclasses.replace(options, soc=name)
        try:
            found = _profile(on_chip, inputs, warm, _ONE_OF_MANY if first else untried)
            chips[name], first = found.profile, first or found
        except InternalError:
            raise
        except AscendError as error:
            chips[name] = str(error)
    if first is None:
        raise AscendError(next(iter(chips.values())))
    return first, {name: chips[name] for name in names}


def _document(soc: str, profile: Profile | str, trials: Trials, caveat: str) -> dict[str, Any]:
    if isinstance(profile, str):
        return {"soc": soc, "error": profile}
    return {
        "soc": soc,
        "calibrated": profile.calibrated,
        "warm": profile.warm,
        **estimate_document(profile),
        "caveat": caveat,
        "kernels": list(map(vars, profile.kernels)),
        "operator_types": list(map(vars, operator_totals(profile))),
        "folded": profile.folded,
        "kept_fp32": profile.kept_fp32,
        "memory": vars(footprint(profile)),
        **_fit_document([profile]),
        "advice": list(map(_advice_document, trials.advice)),
        "advice_note": trials.note,
    }


def _needed_bytes(profiles: Sequence[Profile]) -> int:
    return max(footprint(profile).total for profile in profiles)


def _fit_document(profiles: Sequence[Profile]) -> dict[str, Any]:
    """Of runs that follow one another on one chip."""
    missing = max(_needed_bytes(profiles) - profiles[0].chip.memory_bytes, 0)
    return {"fits": not missing, "missing_bytes": missing}


def _fit(profiles: Sequence[Profile]) -> str:
    needed, chip = _needed_bytes(profiles), profiles[0].chip
    sizes = f"it needs {size(needed)} of {size(chip.memory_bytes)}"
    if needed <= chip.memory_bytes:
        return f"The model fits the memory of {chip.name}: {sizes}."
    excess = size(needed - chip.memory_bytes)
    return f"The model does not fit the memory of {chip.name}: {sizes}, {excess} too much."


def _advice_document(advice: Advice) -> dict[str, Any]:
    saving = dict.fromkeys(("saving_us", "at_stake_us"), advice.saving_us)
    return {**vars(advice), **saving, "saving_share": advice.saving_share}


def _print_report(name: str, profile: Profile, top: int) -> None:
    calibration = "calibrated" if profile.calibrated else "not calibrated: times are rough"
    l2 = "warm" if profile.warm else "empty"
    say(f"{name} on a simulated {profile.soc} ({calibration}), {l2} L2\n")
    print_profile(profile, top, in_full=True)
    if shares := _shares(profile):
        say(f"Time by bound: {', '.join(f'{BOUND_NAMES[b]} {s}' for b, s in shares.items())}")
    memory = footprint(profile)
    say(f"Memory: {size(memory.total)}, of which weights {size(memory.weights)}\n")
    for reason, nodes in by_reason(profile.folded.items()).items():
        if reason.startswith(EXPANDED):
            more = f" and {len(nodes) - 1:,} more" if len(nodes) > 1 else ""
            say(f"{textwrap.fill(f'{nodes[0]}{more}: {reason}.', 100)}\n")


def _print_advice(trials: Trials) -> None:
    if trials.advice:
        say("What would help most:")
    for number, item in enumerate(trials.advice, start=1):
        say(f"{number}. {item.title} ({item.saving})")
        for text in (item.outcome, item.detail):
            say(textwrap.indent(textwrap.fill(text, 97, break_on_hyphens=False), "   "))
        for line in item.commands:
            say(f"   $ {line}")
    say(trials.note)


def _print_chips(name: str, chips: _Chips, alike: _Alike) -> None:
    say(f"{name} on each kind of simulated chip, with the share of its time under each bound\n")
    numeric = ("Estimate", "Likely range", "Launches", *BOUND_NAMES.values())
    rows, bases = [], []
    for soc, profile in chips.items():
        if isinstance(profile, Profile):
            shares = _shares(profile)
            times = format_time(profile.latency_us), format_range(profile.range_us)
            bounds = (shares.get(bound, "") for bound in BOUND_NAMES)
            calibrated = "yes" if profile.calibrated else "no"
            launches, others = f"{len(profile.kernels):,}", ", ".join(alike[soc])
            rows.append([soc, calibrated, *times, launches, *bounds, others])
            bases.append((soc, profile.range_basis))
    print_table(("Chip", "Calibrated", *numeric, "Same estimate"), rows, numeric)
    say("\nThe range is where the time with the vendor's compiler is likely to lie.")
    for basis, socs in by_reason(bases).items():
        say(f"For {', '.join(socs)} it comes from {basis}.")
    # Refusals that differ only in the chip's name are given once.
    refusals = [
        (soc, re.sub(rf"\b{re.escape(soc)}\b", "", refusal))
        for soc, refusal in chips.items()
        if isinstance(refusal, str)
    ]
    for first, *more in by_reason(refusals).values():
        say(f"\nNot on {first}: {chips[first]}")
        if likewise := [*alike[first], *(name for soc in more for name in (soc, *alike[soc]))]:
            say(f"Likewise for {', '.join(likewise)}.")


def _shares(profile: Profile) -> dict[str, str]:
    return {b: f"{time / profile.latency_us:.0%}" for b, time in time_by_bound(profile).items()}
