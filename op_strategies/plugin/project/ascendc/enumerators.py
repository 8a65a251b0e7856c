"""The vendor's numbers for dtypes and formats, which our headers list once."""

import functools
import re
from collections.abc import Mapping

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.compiling import own_header
from op_strategies.prototype.spellings import dtype_named

# The C++ type of an element in a kernel, where that is not the dtype's name with _t.
_ELEMENTS = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}


@functools.cache
def numbers() -> Mapping[str, int]:
    """By enumerator, such as DT_FLOAT16 and FORMAT_ND."""
    text = own_header("tvm_ascend/c_types.h").read_text()
    return {name: int(number) for name, number in re.findall(r"X\((\w+), (\d+)", text)}


def enumerator(prefix: str, number: int) -> str:
    for name, value in numbers().items():
        if value == number and name.startswith(prefix):
            return name
    raise AscendError(f"no {prefix}… has the number {number}.")


@functools.cache
def dtype_enumerator(dtype: str) -> str:
    return next(name for name in numbers() if dtype_named.find(name) == dtype)


def dtype_numbered(number: int) -> str:
    return dtype_named(enumerator("DT_", number))


def element_type(dtype: str) -> str:
    return _ELEMENTS.get(dtype, f"{dtype}_t")
