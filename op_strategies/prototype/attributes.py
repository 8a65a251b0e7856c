"""Attributes: how one is declared, and the values of one call."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import tirx

from op_strategies.base.errors import AscendError
from op_strategies.prototype.blame import at
from op_strategies.prototype.spellings import RUNNABLE_DTYPES, attr_type_named, dtype_named


@dataclass(frozen=True)
class Attr:
    """An attribute of an operator.

    Args:
        name: An identifier.
        type: "int", "float", "bool", "string", "type" (a dtype) or "tensor". "list_int" and its
            like are lists, "list_list_int" and "list_list_float" lists of lists.
        default: Its value where a call leaves it out.
        required: Whether each call has to give it. It then has no default.

    Example:
        [Attr("epsilon", "float", 1e-5), Attr("axes", "list_int", required=True)]
    """

    name: str
    type: str
    default: Any = None
    required: bool = False

    def __post_init__(self) -> None:
        with at(f"Attribute {self.name!r}, type"):
            object.__setattr__(self, "type", attr_type_named(self.type))

    def convert(self, value: Any) -> Any:
        """`value` as this attribute's type holds it."""
        return None if value is None else _converted(self.type, _plain(value))


def _converted(kind: str, value: Any) -> Any:
    if kind == "tensor":
        return _tensor(value)
    if isinstance(value, np.ndarray) and kind != "list_tensor":
        value = _plain(value.tolist())
    if kind.startswith("list_") and isinstance(value, tuple):
        return tuple(_converted(kind.removeprefix("list_"), item) for item in value)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind == "bool" and isinstance(value, int) and value in (0, 1):  # ONNX has only integers
        return bool(value)
    if kind == "int" and is_number and -(2**63) <= value < 2**63 and value == int(value):
        return int(value)
    if kind == "float" and is_number and (isinstance(value, float) or abs(value) < 2**1023):
        return float(value)
    if (
        kind == "string"
        and isinstance(value, str)
        and value == value.encode(errors="replace").decode()
    ):
        return value
    if kind == "type":
        return dtype_named(np.dtype(value).name if isinstance(value, np.dtype | type) else value)
    raise AscendError(f"{repr(value)[:100]} is not of type {kind}.")


def _tensor(value: Any) -> np.ndarray:
    try:
        array = np.array(value, order="C")
    except ValueError:
        array = np.array(None)
    if array.dtype.name not in RUNNABLE_DTYPES:
        raise AscendError(f"{repr(value)[:100]} is not a tensor of numbers.")
    array.flags.writeable = False
    return array


class Attrs(Mapping[str, Any]):
    """Attribute values: immutable, hashable, with tuples for lists."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self._values = {name: _plain(value) for name, value in (values or {}).items()}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and _keys(self._values) == _keys(other)

    def __hash__(self) -> int:
        return hash(frozenset(_keys(self._values).items()))

    def __repr__(self) -> str:
        return repr(dict(sorted(self._values.items())))


def _keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _key(value) for name, value in values.items()}


def _key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    return tuple(map(_key, value)) if isinstance(value, tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, tirx.IntImm | tirx.FloatImm):
        return value.value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tvm.runtime.Tensor):
        return value.numpy()
    if isinstance(value, Sequence):
        return tuple(map(_plain, value))
    return value
