"""Run by a release: writes tuning records into FOLDER, and the tilings that they bring about.

`tune` often finds the default tiling, and such a record looks the same used or unused. So these
hold another of the release's candidates.
"""

import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import onnx

import tvm_ascend
import tvm_ascend.cli
from tests.promises.models import every_tiling
from tvm_ascend.codegen.kernels import candidates, compile_workload
from tvm_ascend.tools import tune

TARGETS = (("910b2", "origin"), ("910b2", "fp16"), ("310p3", "fp16"), ("310b1", "fp16"))


def another(workload, implementation):
    default = compile_workload(workload, implementation)
    first = itertools.islice(candidates(workload, implementation), 6)
    return [default, *(kernel for kernel in first if kernel.tiling != default.tiling)][-1]


def main(folder):
    records, expected = Path(folder, "records.jsonl"), {}
    records.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as room:
        onnx.save(every_tiling(), path := Path(room, "tilings.onnx"))
        for soc, precision in TARGETS:
            # With no trial, the search keeps what it is told is the default.
            with (
                mock.patch.multiple(tune, compile_workload=another, candidates=lambda *_: ()),
                contextlib.suppress(SystemExit),
            ):
                options = [f"--soc={soc}", f"--precision={precision}", f"--output={records}"]
                tvm_ascend.cli.main(["tune", str(path), *options])
            plain, tuned = (
                tvm_ascend.compile(path, None, soc, precision, records=given).profile().kernels
                for given in (None, records)
            )
            expected[f"{soc} {precision}"] = sorted(
                {
                    f"{new.name} by {new.implementation}: {new.tiling}"
                    for old, new in zip(plain, tuned, strict=True)
                    if old.tiling != new.tiling
                }
            )
    Path(folder, "recorded_tilings.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
