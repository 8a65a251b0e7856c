"""The vendor's enumerations. Their numbers are those of the C header."""

import enum
import re
from importlib import resources
from typing import Any

from op_strategies.cann.dtypes import NUMBERS

_HEADER = resources.files("tvm_ascend.cann") / "include" / "tvm_ascend" / "c_types.h"


def _enumeration(name: str, prefix: str) -> Any:
    found = re.findall(rf"X\(({prefix}\w+), (\d+)", _HEADER.read_text("utf-8"))
    return enum.IntEnum(name, {member: int(number) for member, number in found}, module=__name__)


DataType = _enumeration("DataType", "DT_")
Format = _enumeration("Format", "FORMAT_")


class Placement(enum.IntEnum):
    PLACEMENT_HOST = 0
    PLACEMENT_DEVICE = 1


def data_type_of(dtype: str) -> Any:
    return DataType(NUMBERS.get(dtype, DataType.DT_UNDEFINED))


def format_name(layout: int) -> str:
    return str(Format(layout).name.removeprefix("FORMAT_").replace("RESERVED", "ND"))
