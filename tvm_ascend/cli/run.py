"""`tvm-ascend run`."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from op_strategies.errors import AscendError
from tvm_ascend.atomic import require_writable
from tvm_ascend.cli.dump_parser import DumpOptions
from tvm_ascend.cli.kernels import print_profile, profile_document
from tvm_ascend.cli.models import compiling, example_inputs, open_model
from tvm_ascend.cli.options import Json, ModelOptions
from tvm_ascend.cli.terminal import print_json, print_table, say
from tvm_ascend.runtime.signature import show_shape
from tvm_ascend.tools.cluster import Cluster, run_on_cluster
from tvm_ascend.tools.dataset import open_job, run_here
from tvm_ascend.tools.tensor_files import read_arrays, write_arrays


def command(
    options: ModelOptions,
    dumps: DumpOptions,
    inputs: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="An .npz file; .npy, .pb or .bin files as A,B; or a folder. Default: seeded.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="PATH", help="An .npz file; for a folder, a folder."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="List the N slowest kernels.")] = 10,
    tracker: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Spread a folder over this tracker's servers.")
    ] = None,
    key: Annotated[str, Option(metavar="NAME", help="The servers' key on the tracker.")] = "ascend",
    as_json: Json = False,
) -> None:
    """Run a model on the simulator, and estimate its latency."""
    if inputs is not None and os.path.isdir(inputs):
        if output is None:
            raise AscendError("A folder of inputs needs a folder for the outputs: add -o FOLDER.")
        cluster = None if tracker is None else _cluster(tracker, key)
        with dumps.applied(is_remote=cluster is not None):
            _run_folder(options, inputs, output, cluster, as_json)
    elif tracker is not None:
        raise AscendError("--tracker spreads a folder of inputs: add --inputs FOLDER -o FOLDER.")
    else:
        with dumps.applied():
            _run_once(options, inputs, output, top, as_json)


def _run_once(
    options: ModelOptions, inputs: Path | None, output: Path | None, top: int, as_json: bool
) -> None:
    if output is not None:
        require_writable(output)
    given = None if inputs is None else read_arrays(inputs)
    with compiling(options) as bar:
        model = open_model(options)
        arrays = example_inputs(model, options, given)
        model.compile_for(arrays)
        bar.show("Running")
        outputs = model.run(arrays)
        bar.show("Estimating the latency")
        profile = model.profile()
    if output is not None:
        write_arrays(output, outputs)
    summaries = [_summary(name, array) for name, array in outputs.items()]
    if as_json:
        head = {"soc": model.soc, "precision": model.precision, "seeded_inputs": given is None}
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
        "not_finite": math.prod(array.shape) - finite.size,
    }


def _row(summary: Mapping[str, Any]) -> list[str]:
    limits = ("" if summary[end] is None else f"{summary[end]:.6g}" for end in ("min", "max"))
    shape = show_shape(summary["shape"])
    return [summary["name"], summary["dtype"], shape, *limits, str(summary["not_finite"])]


def _cluster(tracker: str, key: str) -> Cluster:
    match = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", tracker)
    if match is None or int(match[2]) >= 2**16:
        raise AscendError(f"--tracker {tracker!r} is not of the form 127.0.0.1:9190.")
    return Cluster(match[1], int(match[2]), key)


def _run_folder(
    options: ModelOptions, inputs: Path, outputs: Path, cluster: Cluster | None, as_json: bool
) -> None:
    if cluster is not None:
        cluster.servers()  # a wrong address is reported before the long work
    with compiling(options) as bar:
        model = open_model(options)
        with options.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        given = {name: value for name, value in vars(options).items() if value not in (None, [])}
        given |= {
            "path": None,
            "pass_summary": None,
            "soc": model.soc,
            "precision": model.precision,
        }
        samples = open_job(
            inputs, outputs, {"model": digest, "options": repr(sorted(given.items()))}
        )
        waiting = [sample for sample in samples if not sample.is_done]
        done = itertools.count(len(samples) - len(waiting))

        def advance() -> None:
            bar.show("Running", next(done), len(samples))

        advance()
        if cluster is None:
            run_here(model, waiting, advance)
        else:
            run_on_cluster(model, waiting, cluster, advance)
    earlier = len(samples) - len(waiting)
    if as_json:
        print_json({"output": str(outputs), "ran": len(waiting), "already_done": earlier})
    else:
        say(f"Ran {len(waiting)} of {len(samples)} inputs into {outputs}; {earlier} were done.")
