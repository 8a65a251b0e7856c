"""The advice of `tvm-ascend profile`: changes to its command line, each compiled and estimated."""

import warnings
from pathlib import Path

from op_strategies.base import debug
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.prototype.placeholders import is_without_weights
from relay_passes.report import recording
from tvm_ascend.cli.advice import batch, flags, tilings
from tvm_ascend.cli.advice.subject import Subject
from tvm_ascend.cli.models import Compilation, Profiled, is_saved_model
from tvm_ascend.emit.report.advice import Advice, Trials, ranked

# Each gives None where it does not apply. Otherwise it compiles once, or at most twice.
TRIALS = {
    "fp16": flags.fp16,
    "fewer nodes in fp32": flags.nothing_in_fp32,
    "the default --opt-level": flags.default_level,
    "every pass": flags.every_pass,
    "other tilings": tilings.tuned,
    "fp16 outputs": flags.fp16_outputs,
    "another batch": batch.resized,
}


def try_changes(work: Compilation, inputs: Path | None, found: Profiled) -> Trials:
    """`found` is what `work.profile` gave, and `inputs` is the option's value."""
    if is_saved_model(work.options.path):
        return Trials((), "A saved model cannot be compiled again. For advice, give the ONNX file.")
    if debug.level("DUMP_GE_GRAPH"):
        return Trials((), "No change was tried, as each would add to the dumps of DUMP_GE_GRAPH.")
    if is_without_weights():
        return Trials((), "No change was tried, because of --no-weights.")
    # A trial compiles the whole graph for exact sizes, which these estimates are not of.
    if found.has_range:
        return Trials((), "No change was tried for a range of sizes. For advice, give exact ones.")
    if found.is_cut:
        return Trials((), "No change was tried, as the data decides some of the model's sizes.")
    subject = Subject(work, inputs, found.profile, found.ran_on)
    advice: list[Advice | None] = []
    # The user did not ask for these compilations, so their passes and warnings are not shown.
    with recording(alone=True), warnings.catch_warnings(action="ignore"):
        for what, trial in TRIALS.items() if found.profile.kernels else ():
            try:
                with subject.trying(what):
                    advice.append(trial(subject))
            except InternalError as error:
                raise InternalError(f"Trying {what}, which --no-advice skips: {error}") from error
            except (AscendError, MemoryError):  # so the user could not make this change either
                continue
    return ranked(filter(None, advice))
