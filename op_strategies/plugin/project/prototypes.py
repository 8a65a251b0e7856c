"""A compiled `REG_OP`, as ports and attributes. `tvm_ascend/prototypes.h` is the other end."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from op_strategies.plugin.messages import RawArray, with_arrays
from op_strategies.prototype import Attr, Port
from op_strategies.prototype.blame import at
from op_strategies.prototype.spellings import RUNNABLE_DTYPES, dtype_named

_SIGNED = ("int8", "int16", "int32", "int64")
_UNSIGNED = tuple(f"u{dtype}" for dtype in _SIGNED)
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_REAL = (*_FLOATS, *_SIGNED, *_UNSIGNED)
# TensorType's lists, without the members that no tensor here can have, unless those are all.
_GROUPS = {
    **dict.fromkeys(("ALL", "OrdinaryType"), RUNNABLE_DTYPES),
    **dict.fromkeys(("BasicType", "NumberType", "RealNumberType"), _REAL),
    "IntegerDataType": (*_SIGNED, *_UNSIGNED),
    "SignedDataType": _SIGNED,
    "UnsignedDataType": _UNSIGNED,
    "IndexNumberType": ("int32", "int64"),
    "UnaryDataType": _FLOATS,
    "FloatingDataType": ("float16", "float32", "float64"),
    "FLOAT": ("float16", "bfloat16", "float32"),
    "ComplexDataType": ("complex64", "complex128"),
    "QuantifiedType": ("qint8", "qint16", "qint32", "quint8", "quint16"),
}


@dataclass(frozen=True)
class Declaration:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attrs: tuple[Attr, ...]
    # For ("input" or "output", a port's name): the symbol, such as "T", that stands for its dtype.
    symbols: Mapping[tuple[str, str], str]


def read_clauses(clauses: Sequence[Sequence[Any]]) -> Declaration:
    """Each clause is its kind, its name, and its other arguments."""
    lists = {name.strip('"'): rest[0] for kind, name, *rest in clauses if kind == "datatype"}
    ports: dict[str, list[Port]] = {"input": [], "output": []}
    attrs, symbols = [], {}
    for kind, name, *rest in clauses:
        need, _, side = kind.rpartition("_")
        if side in ports:
            if (symbol := rest[0].strip('", ')) in lists or rest[0].startswith('"'):
                symbols[side, name] = symbol
            dtypes = _dtypes(lists.get(symbol, rest[0]))
            ports[side].append(Port(name, param_type=need or "required", dtype_list=dtypes))
        elif side == "attr":
            with at(f"attribute {name!r}"):
                default = None if need else default_of(rest[1], rest[0])
                attrs.append(Attr(name, rest[0].replace("Ascend", ""), default, bool(need)))
    return Declaration(tuple(ports["input"]), tuple(ports["output"]), tuple(attrs), symbols)


def _dtypes(text: str) -> list[str]:
    """Those that a list names; none if a part of it is a constant that only C++ could look up."""
    dtypes: list[str] = []
    for word in re.findall(r"\w+", text):
        if word.startswith("DT_"):
            dtypes += filter(None, [dtype_named.find(word)])
        elif word in _GROUPS:
            dtypes += _GROUPS[word]
        elif word not in ("ge", "TensorType", "ListTensorType", "DataType"):
            return []
    return list(dict.fromkeys(dtypes))


def default_of(value: Any, kind: str) -> Any:
    if isinstance(value, RawArray):
        return with_arrays(value) if value.data else None
    if isinstance(value, tuple):
        return tuple(default_of(item, kind) for item in value)
    if isinstance(value, float):
        return float(str(np.float32(value)))  # 0.1, as it was written
    return None if kind == "Type" and not value else value
