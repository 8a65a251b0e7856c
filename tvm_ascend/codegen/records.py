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
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import tracking
from op_strategies.base.reading import MIB, as_text, check_version, read_bytes, read_text
from op_strategies.prototype import TensorDesc, Workload
from op_strategies.prototype.strategy import Tiling

FORMAT, VERSION = "tvm-ascend tuning records", 1
MAX_BYTES = 256 * MIB


@dataclass(frozen=True)
class Record:
    key: str
    kernel: str  # for people who read the file
    tiling: Any
    trials: int  # how many tilings the search was allowed
    default_us: float
    tuned_us: float


Records = Mapping[str, Record]
# An attribute that an operator gained after a release is left out of a key at its default.
_LATER_ATTRS: Mapping[str, Mapping[str, Any]] = {"FlashAttention": {"keys": -1}}


def key_of(workload: Workload, implementation: str) -> str:
    """A digest of all that decides a kernel, the same in every process."""

    def tensor(desc: TensorDesc | None) -> Any:
        return desc and [desc.shape, desc.dtype, desc.format.recorded_name, desc.constant]

    steps = workload.epilogue.steps if workload.epilogue else ()
    operators = [(workload.op, workload.attrs), *((step.op, step.attrs) for step in steps)]
    facts = [
        workload.soc.name_in_records,
        implementation,
        [[op.type, _recorded(op.type, attrs)] for op, attrs in operators],
        [tensor(desc) for desc in (*workload.operands, *workload.outputs)],
    ]
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:32]


def _recorded(op_type: str, attrs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    later = _LATER_ATTRS.get(op_type, {})
    return [item for item in sorted(attrs.items()) if item not in later.items()]


def stored_fields(tiling: Tiling) -> dict[str, Any]:
    """A dataclass as records and profiles have it, which outlasts a rename or a further field."""
    names, later = getattr(tiling, "STORED_NAMES", {}), getattr(tiling, "LATER_FIELDS", ())
    defaults = {f.name: f.default for f in dataclasses.fields(tiling) if f.name in later}
    return {
        names.get(name, name): value
        for name, value in dataclasses.asdict(tiling).items()
        if name not in defaults or value != defaults[name]
    }


def as_recorded(tiling: Tiling) -> Any:
    if dataclasses.is_dataclass(tiling) and not isinstance(tiling, type):
        tiling = stored_fields(tiling)
    return json.loads(json.dumps(tiling, default=str))


def read_records(path: str | os.PathLike[str]) -> dict[str, Record]:
    text = read_text(path, "the tuning records", MAX_BYTES)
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
    """Add a line to the file, which is first made whole lines of UTF-8 with a header if need be."""
    data = read_bytes(path, "the tuning records", MAX_BYTES) if path.exists() else b""
    lines = as_text(data).split("\n")
    if _parsed(lines[-1]) is None:  # empty, or cut short
        lines.pop()
    header = json.dumps({"format": FORMAT, "version": VERSION})
    if (whole := "".join(f"{line}\n" for line in lines or [header]).encode()) != data:
        with tracking(), replacing(path) as draft:  # this input is meant to be written
            draft.write_bytes(whole)
    try:
        with open(path, "a", encoding="utf-8") as file:
            if record is not None:
                file.write(f"{json.dumps(dataclasses.asdict(record), ensure_ascii=False)}\n")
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
    check_version(str(path), fields.get("version"), VERSION)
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
