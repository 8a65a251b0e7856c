"""Tuning records: the best tiling found for each workload.

The file is JSON Lines: a header with the format's version, then one record a line. Records are
only ever appended, so an interrupted search loses at most its last line, and a later record of a
workload replaces an earlier one.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from op_strategies.base.atomic import replacing
from op_strategies.base.errors import AscendError, refuse_newer
from op_strategies.base.reading import read_up_to
from op_strategies.prototype import TensorDesc, Workload
from op_strategies.prototype.strategy import Tiling

FORMAT, VERSION = "tvm-ascend tuning records", 1
MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Record:
    key: str
    kernel: str  # for people who read the file
    tiling: Any
    trials: int  # how many tilings the search was allowed
    default_us: float
    tuned_us: float


Records = Mapping[str, Record]


def key_of(workload: Workload, implementation: str) -> str:
    """A digest of all that decides a kernel, the same in every process."""

    def tensor(desc: TensorDesc | None) -> Any:
        return desc and [desc.shape, desc.dtype, desc.format.name, desc.constant]

    steps = workload.epilogue.steps if workload.epilogue else ()
    operators = [(workload.op, workload.attrs), *((step.op, step.attrs) for step in steps)]
    facts = [
        workload.soc.name,
        implementation,
        [[op.type, sorted(attrs.items())] for op, attrs in operators],
        [tensor(desc) for desc in (*workload.operands, *workload.outputs)],
    ]
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:32]


def as_recorded(tiling: Tiling) -> Any:
    is_instance = dataclasses.is_dataclass(tiling) and not isinstance(tiling, type)
    return json.loads(
        json.dumps(dataclasses.asdict(tiling) if is_instance else tiling, default=str)
    )


def read_records(path: str | os.PathLike[str]) -> dict[str, Record]:
    try:
        data = read_up_to(path, MOST_BYTES)
    except OSError as error:
        raise AscendError(f"Cannot read the tuning records {path}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise AscendError(f"{path} is larger than {MOST_BYTES >> 20} MiB, the limit for records.")
    text = data.decode("utf-8-sig", errors="replace")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), start=1) if line.strip()]
    if not lines or not _is_header(_parsed(lines[0][1]), path):
        raise AscendError(f"{path} does not hold tuning records. `tvm-ascend tune` writes them.")
    records = {}
    for number, line in lines[1:]:
        fields = _parsed(line)
        if _is_header(fields, path):  # files may be joined end to end
            continue
        if fields is None and number == lines[-1][0] and not text.endswith("\n"):
            break  # cut short by an interruption
        record = _record(fields, f"{path}, line {number}")
        records[record.key] = record
    return records


def append_record(path: Path, record: Record | None = None) -> None:
    """Add a line to the file, which is started if need be and mended if it was cut short."""
    header = json.dumps({"format": FORMAT, "version": VERSION})
    if not path.exists():
        with replacing(path) as draft:
            draft.write_text(f"{header}\n")
    try:
        with open(path, "a+b", buffering=0) as file:
            file.seek(0)
            data = file.read()
            last = data.rpartition(b"\n")[2]
            lines = [] if data else [header]
            if last and _parsed(last.decode("utf-8-sig", errors="replace")) is None:
                file.truncate(len(data) - len(last))
            elif last:
                lines.append("")
            if record is not None:
                lines.append(json.dumps(dataclasses.asdict(record), ensure_ascii=False))
            pending = "".join(f"{line}\n" for line in lines).encode()
            while pending:
                pending = pending[file.write(pending) :]
    except OSError as error:
        raise AscendError(f"Cannot write the tuning records {path}: {error.strerror}.") from None


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_header(fields: Any, path: object) -> bool:
    if not (isinstance(fields, dict) and fields.get("format") == FORMAT):
        return False
    if not isinstance(version := fields.get("version"), int):
        raise AscendError(f"{path} has the format version {version!r}, and needs a whole number.")
    refuse_newer(str(path), version, VERSION)
    return True


def _record(fields: Any, where: str) -> Record:
    number = (int, float)
    kinds = {"key": str, "kernel": str, "trials": int, "default_us": number, "tuned_us": number}
    if not isinstance(fields, dict) or "tiling" not in fields:
        raise AscendError(f"{where}: this is not a tuning record.")
    for name, kind in kinds.items():
        if not isinstance(fields.get(name), kind):  # type: ignore[arg-type]
            raise AscendError(f"{where}: the record's {name!r} is missing or of the wrong type.")
        if kind is number and not 0 <= fields[name] < math.inf:
            raise AscendError(
                f"{where}: the record's {name!r} is {fields[name]}, which is no time."
            )
    return Record(tiling=fields["tiling"], **{name: fields[name] for name in kinds})
