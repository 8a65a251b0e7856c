"""`tvm-ascend quantize`."""

import dataclasses
import json
from pathlib import Path

import tvm_ascend
from op_strategies.base.atomic import require_writable
from op_strategies.base.errors import AscendError
from tvm_ascend.cli.kernels import print_estimate
from tvm_ascend.cli.models import Compilation, compiling
from tvm_ascend.cli.options import JSON, ModelOptions, flag, option, output_option
from tvm_ascend.cli.run import remark_on_skipped
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.frontend import OnnxModel
from tvm_ascend.model import Model
from tvm_ascend.runtime.latency import estimate_document, two_digits
from tvm_ascend.tools.compare.reference import import_onnx_runtime
from tvm_ascend.tools.quantize.samples import MIN_TO_HOLD_OUT, open_samples
from tvm_ascend.tools.quantize.search import (
    DEFAULT_TOLERANCE,
    Cause,
    Left,
    Measured,
    Quantized,
    quantize,
    refuse_quantized,
)


def command(
    options: ModelOptions,
    inputs: Path = option("PATH", "A folder with a file for each sample, or one.", default=...),
    output: Path | None = output_option("FILE", "Default: NAME.int8.onnx."),
    tolerance: float = option(
        "ERROR",
        f"For each output, by root mean square. Default: {DEFAULT_TOLERANCE}.",
        default=DEFAULT_TOLERANCE,
    ),
    keep_fp16: list[str] | None = option("NODE", "Leave this layer out of int8. Repeatable."),
    ignores_estimate: bool = flag("--ignore-estimate", "Quantise layers that gain nothing too."),
    as_json: bool = JSON,
) -> None:
    """Write the model in int8, but for the layers that hurt most or gain nothing."""
    if not tolerance >= 0:
        raise AscendError(f"--tolerance is a number of 0 or more, not {tolerance}.")
    if options.precision == "origin":
        raise AscendError("int8 is weighed against fp16. Leave out --precision origin.")
    import_onnx_runtime("Quantising")
    require_writable(output := output or Path(f"{options.path.stem}.int8.onnx"))
    with compiling(dataclasses.replace(options, precision=options.precision or "fp16")) as work:
        refuse_quantized(work.file)
        if inputs.is_dir():
            remark_on_skipped(inputs)
        found = quantize(
            work.file,
            open_samples(inputs, work.declared(work.source()).inputs),
            lambda model: _compile(work, model),
            tolerance=tolerance,
            keep=work.chosen.keep_fp32.union(keep_fp16 or ()),
            ignores_estimate=ignores_estimate,
            show=work.show,
        )
    found.network.save(output)
    if as_json:
        document = {
            "output": str(output),
            "soc": found.before.profile.soc,
            "tolerance": tolerance,
            "calibrated_on": found.calibrated_on,
            "held_out": found.held_out,
            "int8": found.layers,
            "left": {n: vars(each) | {"cause": each.cause.value} for n, each in found.left.items()},
            "before": _document(found.before),
            "after": _document(found.after),
        }
        print_json(json.loads(json.dumps(document), parse_constant=lambda _: None))
    else:
        say(f"{options.path.name} for a simulated {found.before.profile.soc}, precision fp16\n")
        _print_result(found, tolerance)
        say(f"Wrote {output}. Compile it with --precision fp16.")


def _compile(work: Compilation, model: OnnxModel) -> Model:
    """Folding may have removed a node that is to stay in fp32."""
    gone = work.node_types().keys() - {node.name for node in model.graph.all_nodes()}
    return tvm_ascend.compile(
        model,
        soc=work.chosen.soc,
        precision="fp16",
        keep_fp32=work.chosen.keep_fp32 - gone,
        records=work.options.records,
        max_trips=work.options.max_trips,
    )


def _document(measured: Measured) -> dict[str, object]:
    outputs = {name: vars(accuracy) for name, accuracy in measured.accuracy.items()}
    return {**estimate_document(measured.profile), "outputs": outputs}


def _reason(left: Left) -> str:
    if left.cause is Cause.ERROR:
        return f"Alone in int8, it gives an error of {left.error:.2g}"
    if left.cause is Cause.UNJUDGED:
        return "It lies behind a selection, where its error has no measure"
    if left.float_us is None or left.int8_us is None:
        return "As asked"
    times = f"{two_digits(left.float_us)} µs in fp16, {two_digits(left.int8_us)} µs in int8"
    return f"No gain: estimated {times}" + ", but the model is no faster" * (
        left.int8_us < left.float_us
    )


def _print_result(found: Quantized, tolerance: float) -> None:
    if found.left:
        print_table(("Left in floats", "Why"), ((n, _reason(why)) for n, why in found.left.items()))
        say()
    versions = {"fp16": found.before} | ({"int8": found.after} if found.layers else {})
    rows = [
        (name, label, f"{a.error:.2g}", f"{a.cosine:.5f}", _share(a.same_top))
        for name in found.before.accuracy
        for label, a in ((label, each.accuracy[name]) for label, each in versions.items())
    ]
    numeric = ("Error", "Cosine", "Same top-1")
    print_table(("Tensor", "Model", *numeric), rows, numeric)
    if found.held_out:
        basis = (
            f"{found.held_out} samples that calibration did not see. It saw {found.calibrated_on}."
        )
    else:
        basis = (
            f"what calibration saw, so it flatters. With {MIN_TO_HOLD_OUT} samples or more, some "
            f"are held out; there were {found.calibrated_on}."
        )
    say(f"\nThe accuracy is against the float model, on {basis}")
    if list(found.before.accuracy) != found.network.outputs:
        say("The model selects by value, so it is judged by the tensors that it selects from.")
    worst = max(each.error for each in found.after.accuracy.values())
    if found.layers and worst > tolerance:
        say(
            f"The error is past the tolerance of {tolerance:g}, which the search met in ONNX "
            "Runtime on the calibration samples. Give more samples, or a lower --tolerance."
        )
    say(f"In int8: {len(found.layers)} of {len(found.layers) + len(found.left)} layers")
    if not found.layers:
        hurts = any(left.cause is Cause.ERROR for left in found.left.values())
        within = f" within the tolerance of {tolerance:g}" * hurts
        say(f"Quantising gains nothing{within}, so the file holds the float model.")
    print_estimate(found.after.profile, found.before.profile.latency_us if found.layers else None)


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
