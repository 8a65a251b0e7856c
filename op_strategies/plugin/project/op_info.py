"""The operator information library of an AI CPU project: an `.ini` section for each operator."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.plugin.cpu_kernel.cpp import BY_ELEMENTS
from op_strategies.plugin.ini import read_ini
from op_strategies.prototype.blame import at
from op_strategies.prototype.kernels import MAX_LOG_BYTES
from op_strategies.prototype.spellings import PLAIN_FORMATS, Vocabulary, dtype_named, format_named

_USED = (
    *("functionName", "flagSupportBlockDim", "blockDimByIndex", "workspaceSize"),
    "subTypeOfInferShape",
)
_KEYS = {f"opinfo.{key.lower()}": f"opInfo.{key}" for key in _USED}
_PORT_KEY = re.compile(r"(?:dynamic_|optional_)?(input|output)(\d{1,3})\.(name|type|format)")
_BY_RANGE, _BY_COMPUTE = 3, 4  # as a subTypeOfInferShape
_flag = Vocabulary("True or False", ("True", "False"), {"1": "True", "0": "False"})
_function = Vocabulary("an entry of a kernel", ("RunCpuKernel", "RunCpuKernelWithBlock"))


class PortInfo(NamedTuple):
    side: str  # "input" or "output"
    key: str | int  # its name, or else its position
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class OpInfo:
    path: Path
    block_axis: int | None  # None if it does not run in blocks
    workspace_size: int | None
    sets_shapes: bool
    ports: tuple[PortInfo, ...]


def read_op_info(path: Path) -> dict[str, OpInfo]:
    infos = {}
    for op_type, section in read_ini(path, "the operator information").items():
        with at(f"{path}, [{op_type}]"):
            infos[op_type] = _op_info(path, section)
    return infos


def _op_info(path: Path, section: Mapping[str, str]) -> OpInfo:
    # The other keys steer the vendor's runtime.
    for key in section.keys() - _KEYS.keys():
        if close := difflib.get_close_matches(key, _KEYS, n=1, cutoff=0.85):
            raise AscendError(f"there is no key {key!r}. Did you mean {_KEYS[close[0]]!r}?")

    def word(key: str, vocabulary: Vocabulary) -> str | None:
        with at(f"opInfo.{key}"):
            return vocabulary(text) if (text := section.get(f"opinfo.{key.lower()}")) else None

    def number(key: str, least: int, most: int) -> int | None:
        if not (text := section.get(f"opinfo.{key.lower()}")):
            return None
        if not (re.fullmatch(r"[+-]?[0-9]{1,18}", text) and least <= int(text) <= most):
            raise AscendError(
                f"opInfo.{key} is a whole number from {least} to {most}, not {text[:80]!r}."
            )
        return int(text)

    entry, may_split = word("functionName", _function), word("flagSupportBlockDim", _flag)
    axis = number("blockDimByIndex", BY_ELEMENTS, 63)
    in_blocks = (entry, may_split) == ("RunCpuKernelWithBlock", "True")
    return OpInfo(
        path,
        block_axis=(BY_ELEMENTS if axis is None else axis) if in_blocks else None,
        workspace_size=number("workspaceSize", 0, MAX_LOG_BYTES),
        sets_shapes=number("subTypeOfInferShape", 1, _BY_COMPUTE) in (_BY_RANGE, _BY_COMPUTE),
        ports=_ports(section),
    )


def _ports(section: Mapping[str, str]) -> tuple[PortInfo, ...]:
    ports = []
    for key, text in section.items():
        words = [word for word in text.split(",") if word.strip()]
        if not (words and (found := _PORT_KEY.fullmatch(key))):
            continue
        side, position, field = found.groups()
        with at(key):
            if field == "type":
                name = section.get(key.removesuffix("type") + "name")
                ports.append(PortInfo(side, name or int(position), tuple(map(dtype_named, words))))
            elif field == "format" and not set(map(format_named, words)) & set(PLAIN_FORMATS):
                raise AscendError(f"a kernel gets row-major tensors here, and no {text}.")
    return tuple(ports)
