"""Names and values as C and C++ spell them. A prototype's names are checked to be identifiers."""

import math
from typing import Any

import numpy as np

from op_strategies.prototype.spellings import RUNNABLE_DTYPES

GENERATED = "Written by `tvm-ascend es generate`; do not edit."

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const const_cast consteval constexpr constinit continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
"""
_MACROS = "NULL EOF NAN INFINITY I complex errno linux unix stdin stdout stderr"
_OURS = """
    int64_t std ge es builtin es_call es_result es_i es_j es_i_end es_j_end
    owner_builder DataType Tensor EsCall
    EsTensorHolder EsTensorLike EsGraphBuilder EsCTensorHolder EsCTensor
"""
_TAKEN = frozenset(f"{_KEYWORDS} {_MACROS} {_OURS}".split())
_DTYPES = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "BF16"}


class Names:
    """Hands out each name as it is, or with underscores added until it is allowed and free."""

    def __init__(self) -> None:
        self._taken = set(_TAKEN)

    def __call__(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def string(text: str) -> str:
    plain = b" ._-"
    letters = (
        chr(b) if bytes([b]).isalnum() or b in plain else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(letters)}"'


def scalar(kind: str, value: Any, dtype_prefix: str) -> str:
    """`dtype_prefix` is what comes before DT_FLOAT in the language."""
    if kind == "int":
        return "INT64_MIN" if value == -(2**63) else str(int(value))
    if kind == "bool":
        return "true" if value else "false"
    if kind == "string":
        return string(value)
    if kind == "type":
        name = _DTYPES.get(value, value.upper()) if value in RUNNABLE_DTYPES else "UNDEFINED"
        return f"{dtype_prefix}DT_{name}"
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if not math.isfinite(single):
        return "NAN" if math.isnan(single) else "-" * int(single < 0) + "INFINITY"
    return f"{single!s}f"
