"""`tvm-ascend run`."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.atomic import require_writable
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import inputs_so_far
from relay_passes.custom.plugins import active_passes
from tvm_ascend.cli.dump_parser import DumpOptions
from tvm_ascend.cli.kernels import print_profile, profile_document
from tvm_ascend.cli.models import compiling
from tvm_ascend.cli.options import JSON, ModelOptions, option, output_option
from tvm_ascend.cli.terminal import print_json, print_table, remark, say
from tvm_ascend.emit.report.wording import few
from tvm_ascend.runtime.signature import show_shape
from tvm_ascend.tools.dataset.cluster import PATIENCE_SECONDS, Cluster, run_on_cluster
from tvm_ascend.tools.dataset.job import checksum, list_folder, open_job, run_here
from tvm_ascend.tools.inputs.tensor_files import SUFFIXES, write_arrays


def command(
    options: ModelOptions,
    dumps: DumpOptions,
    inputs: Path | None = option(
        "PATH", "An .npz file; .npy, .pb or .bin files as A,B; or a folder. Default: seeded."
    ),
    output: Path | None = output_option("PATH", "An .npz file; for a folder, a folder."),
    top: int = option("N", "List the N slowest kernels.", default=10, min=0),
    tracker: str | None = option("HOST:PORT", "Spread a folder over this tracker's servers."),
    key: str = option("NAME", "The servers' key on the tracker.", default="ascend"),
    patience: int = option(
        "SECONDS", "To wait for a silent server.", default=PATIENCE_SECONDS, min=1, max=10**6
    ),
    seed: int | None = option(
        "N", "For the random operators. Default: a new one each time.", min=0, max=2**64 - 1
    ),
    as_json: bool = JSON,
) -> None:
    """Run a model on the simulator, and estimate its latency."""
    if inputs is not None and os.path.isdir(inputs):
        if output is None:
            raise AscendError("A folder of inputs needs a folder for the outputs: add -o FOLDER.")
        if seed is not None:
            raise AscendError("--seed is for one run, and not for a folder of inputs.")
        cluster = None if tracker is None else _cluster(tracker, key, patience)
        with dumps.applied(is_remote=cluster is not None):
            _run_folder(options, inputs, output, cluster, as_json)
    elif tracker is not None:
        raise AscendError("--tracker spreads a folder of inputs: add --inputs FOLDER -o FOLDER.")
    else:
        with dumps.applied():
            _run_once(options, inputs, output, top, seed, as_json)


def _run_once(
    options: ModelOptions,
    inputs: Path | None,
    output: Path | None,
    top: int,
    seed: int | None,
    as_json: bool,
) -> None:
    if output is not None:
        require_writable(output)
    with compiling(options, inputs) as work:
        arrays = work.examples(model := work.model())
        work.show("Running")
        outputs = model.run(arrays, seed=seed)
        work.show("Estimating the latency")
        profile = model.profile()
    if output is not None:
        write_arrays(output, outputs)
    summaries = [_summary(name, array) for name, array in outputs.items()]
    if as_json:
        head = {"soc": model.soc, "precision": model.precision, "seeded_inputs": inputs is None}
        print_json({**head, "outputs": summaries, **profile_document(profile)})
        return
    source = "seeded inputs" if inputs is None else str(inputs)
    say(f"{options.path.name} on a simulated {model.soc}, precision {model.precision}, {source}\n")
    headers = ("Output", "Dtype", "Shape", "Min", "Max", "Not finite")
    print_table(headers, map(_row, summaries), numeric=headers[3:])
    say()
    print_profile(profile, top)


def _summary(name: str, array: np.ndarray) -> dict[str, Any]:
    finite = array[np.isfinite(array)]
    return {
        "name": name,
        "dtype": array.dtype.name,
        "shape": array.shape,
        "min": float(finite.min()) if finite.size else None,
        "max": float(finite.max()) if finite.size else None,
        "not_finite": array.size - finite.size,
    }


def _row(summary: Mapping[str, Any]) -> list[str]:
    limits = ("" if summary[end] is None else f"{summary[end]:.6g}" for end in ("min", "max"))
    shape = show_shape(summary["shape"])
    return [summary["name"], summary["dtype"], shape, *limits, str(summary["not_finite"])]


def _cluster(tracker: str, key: str, patience: int) -> Cluster:
    match = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", tracker)
    if match is None or int(match[2]) >= 2**16:
        raise AscendError(f"--tracker {tracker!r} is not of the form 127.0.0.1:9190.")
    return Cluster(match[1], int(match[2]), key, patience)


def _other_files_of(model: Path) -> list[Path]:
    """All else that has been read: external weights, plugins, the chip's description, and so on."""
    # A model with free dimensions would load the vendors' plugins only at its first run.
    active_passes()
    return [path for path in inputs_so_far() if not path.samefile(model)]


def remark_on_skipped(folder: Path) -> list[str]:
    if skipped := [path.name for path in list_folder(folder)[1]]:
        kinds = ", ".join(SUFFIXES)
        remark(f"Note: Skipping what is no {kinds} file of inputs: {few(skipped, 5)}")
    return skipped


def _run_folder(
    options: ModelOptions, inputs: Path, outputs: Path, cluster: Cluster | None, as_json: bool
) -> None:
    if cluster is not None:
        cluster.servers()  # a wrong address is reported before the long work
    skipped = remark_on_skipped(inputs)
    with compiling(options) as work:
        model = work.model()
        given = {name: value for name, value in vars(options).items() if value not in (None, [])}
        given |= {"path": None, "pass_summary": None}
        given |= {"soc": model.soc, "precision": model.precision}
        identity = {"model": checksum(options.path), "options": repr(sorted(given.items()))}
        samples = open_job(inputs, outputs, identity, _other_files_of(options.path))
        waiting = [sample for sample in samples if not sample.is_done]
        done = itertools.count(len(samples) - len(waiting))

        def advance() -> None:
            work.show("Running", next(done), len(samples))

        advance()
        if cluster is None:
            run_here(model, waiting, advance)
        else:
            run_on_cluster(model, waiting, cluster, advance)
    earlier = len(samples) - len(waiting)
    if as_json:
        counts = {"ran": len(waiting), "already_done": earlier}
        print_json({"output": str(outputs), **counts, "skipped": skipped})
    else:
        say(f"Ran {len(waiting)} of {len(samples)} inputs into {outputs}; {earlier} were done.")
