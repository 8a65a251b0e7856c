"""A folder of inputs, run into a folder of outputs. An interrupted job goes on where it stopped."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.atomic import write_all
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input, refuse_input
from op_strategies.base.reading import check_version, read_bytes
from op_strategies.prototype.blame import at
from tvm_ascend.model import Model
from tvm_ascend.tools.inputs.tensor_files import SUFFIXES, as_inputs, read_arrays, write_arrays

VERSION = 2  # version 1 had no "files"
JOB_FILE = "tvm-ascend-job.json"
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Sample:
    """One file of inputs, and the file for its outputs."""

    source: Path
    result: Path
    valid_from_ns: int = 0  # an older result may have come from other weights

    @property
    def is_done(self) -> bool:
        return self.result.exists() and (
            self.result.stat().st_mtime_ns >= max(_changed_ns(self.source), self.valid_from_ns)
        )

    def read(self, model: Model) -> dict[str, np.ndarray]:
        """The inputs, checked, and in the model's order."""
        given = read_arrays(self.source)
        with at(str(self.source)):
            return as_inputs(given, model.inputs)


def list_folder(inputs: Path) -> tuple[list[Path], list[Path]]:
    """The files of inputs, and all else that is in the folder."""

    def is_input(path: Path) -> bool:
        is_metadata = path.name.startswith("._")  # which macOS puts beside each file that it copies
        return path.suffix.lower() in SUFFIXES and not (is_metadata or path.is_dir())

    entries = sorted(inputs.iterdir())
    return [path for path in entries if is_input(path)], [p for p in entries if not is_input(p)]


def open_job(
    inputs: Path, outputs: Path, identity: Mapping[str, Any], files: Sequence[Path] = ()
) -> list[Sample]:
    """`identity` and the contents of `files` decide the outputs. Those of two jobs never mix."""
    results = {source: outputs / f"{source.stem}.npz" for source in list_folder(inputs)[0]}
    if not results:
        raise AscendError(f"The folder {str(inputs)!r} holds no {', '.join(SUFFIXES)} file.")
    owners: dict[Path, Path] = {}
    for source, result in results.items():
        note_input(source)
        if (first := owners.setdefault(result, source)) != source:
            raise AscendError(
                f"In {str(inputs)!r}, two files differ only in their suffix: {first.name!r} and "
                f"{source.name!r}."
            )
    for result in owners:
        refuse_input(result)
    record = outputs / JOB_FILE
    job = json.loads(json.dumps({"version": VERSION, "inputs": str(inputs.resolve()), **identity}))
    job |= {"files": [(path.name, checksum(path)) for path in files], "valid_from_ns": 0}
    earlier = _read_job(record) if record.exists() else None
    if earlier is None:
        if taken := next((result for result in owners if result.exists()), None):
            raise AscendError(f"The outputs would replace {str(taken)!r}. Choose another folder.")
    elif differing := _differences(earlier, job):
        raise AscendError(
            f"{str(outputs)!r} holds the outputs of a job that differs in: "
            f"{', '.join(differing)}. Choose another folder."
        )
    else:  # what the files were is not known of version 1, only when they last changed
        job["valid_from_ns"] = earlier.get("valid_from_ns", max(map(_changed_ns, files), default=0))
    if earlier is None or earlier["version"] < VERSION:
        write_all({record: json.dumps(job, indent=2).encode()})
    return [Sample(source, result, job["valid_from_ns"]) for source, result in results.items()]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _changed_ns(path: Path) -> int:
    """`mv` and `cp -p` put a file in place with an old time of modification, but not of change."""
    return max(os.stat(path).st_mtime_ns, os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)


def run_here(model: Model, samples: Sequence[Sample], on_done: Callable[[], None]) -> None:
    for sample in samples:
        inputs = sample.read(model)
        with at(str(sample.source)):
            outputs = model.run(inputs)
        write_arrays(sample.result, outputs)
        on_done()


def _read_job(record: Path) -> dict[str, Any]:
    data = read_bytes(record, "the record of the job", is_input=False)
    try:
        job: dict[str, Any] = json.loads(data)
        check_version(repr(str(record)), job["version"], VERSION)
        if job["version"] > 1:
            job["files"] = [(str(name), str(digest)) for name, digest in job["files"]]
            job["valid_from_ns"] = int(job["valid_from_ns"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise AscendError(f"{str(record)!r} is damaged. Choose another folder.") from None
    return job


def _differences(earlier: Mapping[str, Any], job: Mapping[str, Any]) -> list[str]:
    keys = job.keys() - {"version", "files", "valid_from_ns"}
    changed = set(job["files"]) ^ set(earlier["files"]) if earlier["version"] > 1 else set()
    names = sorted({name for name, _ in changed})[:_NAMES_SHOWN]
    return [*sorted(key for key in keys if job[key] != earlier.get(key)), *names]
