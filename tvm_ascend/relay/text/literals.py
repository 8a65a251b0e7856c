"""Numbers and names, as Relay's text spells them."""

import re
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError

VERSION = "0.0.5"
MAX_NAME = 4096  # characters of a variable
NUMBER = r"(?:\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|inf|nan)(?:f\d*|i\d*|u\d+)?(?!\w)"
NAME = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*"
DTYPE = r"bool|(u?int(1|4|8|16|32|64)|float(16|32|64)|bfloat16)(x\d{1,2})?|float8_\w+"
GLOBAL = r"[\w/.]+"
# TVM printed a model's own names, such as `input.1`, `x:0` and `onnx::Conv_7`, as they are.
VARIABLE = r"\w[\w/]*(?:(?:\.|::|:(?=\d)|-(?=[A-Za-z_][\w.]*+(?!\()))[\w/]+)*"

_PARTS = re.compile(r"(inf|nan|[\d.eE+-]+)([fiu]?)(\d*)")
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_SUFFIXES = {
    "bool": "",
    "int16": "i16",
    "int32": "",
    "int64": "i64",
    "float16": "f16",
    "float32": "f",
    "float64": "f64",
}
_DTYPES = {*_SUFFIXES, "int8", "uint8", "uint16", "uint32", "uint64"}
_MAX_DIGITS = 400  # a float64 written out in full


def number(text: str, is_negative: bool = False) -> tuple[int | float, str]:
    """The value and the dtype of a match of `NUMBER`."""
    parts = _PARTS.fullmatch(text)
    assert parts is not None
    digits, kind, bits = parts.groups()
    sign, kind = -1 if is_negative else 1, kind or ("" if digits.isdigit() else "f")
    dtype = _KINDS[kind or "i"] + (bits or "32")
    if len(text) > _MAX_DIGITS or dtype not in _DTYPES or not (kind == "f" or digits.isdigit()):
        raise AscendError(f"{text[:40]} is not a number. Numbers look like 2, 2i64, 0.5f and 1f16.")
    if kind == "f":
        return sign * float(digits), dtype
    value = sign * int(digits)
    dtype = dtype if kind or -(2**31) <= value < 2**31 else "int64"
    if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise AscendError(f"{value} is out of the range of {dtype}.")
    return value, dtype


def scalar(text: str, is_negative: bool = False) -> np.ndarray:
    value, dtype = number(text, is_negative)
    if isinstance(value, float) and text[0].isdigit():
        largest = np.finfo(dtype).max
        # The shortest spelling of the largest number may lie just above it.
        if abs(value) > max(float(largest), float(str(largest))):
            raise AscendError(f"{text} is out of the range of {dtype}.")
    return np.array(value, dtype)


def show_scalar(array: np.ndarray) -> str | None:
    """None for a dtype that TVM had no literals of. All the digits that matter are shown."""
    suffix = _SUFFIXES.get(array.dtype.name)
    return None if suffix is None else str(array[()]).removesuffix(".0") + suffix


def show_number(value: Any) -> str:
    """As the value of an attribute."""
    return repr(float(value)).removesuffix(".0") + "f" if isinstance(value, float) else str(value)
