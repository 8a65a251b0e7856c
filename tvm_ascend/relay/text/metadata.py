"""The `#[metadata]` section: what the text names as `meta[kind][index]`, in TVM v0.19's JSON.

That is a list of nodes, which name one another by position, and a list of arrays in base64.
"""

import base64
import json
import math
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import constant
from tvm_ascend.relay import ty
from tvm_ascend.relay.expr import Constant
from tvm_ascend.relay.views import node_of

CONSTANT = "relay.Constant"
# An array: a mark, 8 spare bytes, the device, the rank and the dtype. Then its shape and length.
_HEADER = struct.Struct("<QQiiiBBH")
_MARK = 0xDD5E40F096B4A13F
_DTYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4}
_BOOL = (1, 1)
_ARITHMETIC = {
    f"tir.{name}": getattr(tirx, name)
    for name in ("Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max")
}
_MAX_DEPTH = 100  # of nodes within one another


class MetaWriter:
    """Numbers the values that a text names. One that has no form here is listed by its kind."""

    def __init__(self) -> None:
        self._values: dict[str, list[Any]] = {}
        self._references: dict[Any, str] = {}

    def reference(self, value: Any) -> str:
        if (key := _identity(value)) not in self._references:
            values = self._values.setdefault(kind := _kind(value), [])
            self._references[key] = f"meta[{kind}][{len(values)}]"
            values.append(value)
        return self._references[key]

    def section(self) -> str:
        """Empty if the text names nothing."""
        if not self._values:
            return ""
        nodes: list[dict[str, Any]] = [{"type_key": ""}]
        arrays: list[str] = []
        positions: dict[Any, int] = {}

        def add(**node: Any) -> int:
            nodes.append(node)
            return len(nodes) - 1

        def position(value: Any) -> int:
            if (key := _identity(value)) not in positions:
                positions[key] = add(type_key=_kind(value), attrs=fields(value))
            return positions[key]

        def fields(value: Any) -> dict[str, str]:
            own: dict[str, Any] = {}
            if isinstance(value, Constant):
                arrays.append(_encoded(value.data.numpy()))
                own = {"_checked_type_": 0, "data": len(arrays) - 1, "virtual_device_": 0}
            elif isinstance(value, tirx.IntImm):
                own = {"dtype": value.ty, "value": value.value}
            elif _kind(value) == "tir.SizeVar":
                name = add(type_key="runtime.String", repr_str=str(value.name))
                own = {"dtype": value.ty, "name": name, "type_annotation": 0}
            elif _kind(value) in _ARITHMETIC:
                own = {"a": position(value.a), "b": position(value.b), "dtype": value.ty}
            return {name: str(field) for name, field in {**own, "span": 0}.items()}

        lists = [add(type_key="Array", data=list(map(position, v))) for v in self._values.values()]
        root = add(type_key="Map", keys=list(self._values), data=lists)
        listed, quoted = ",\n    ".join(map(json.dumps, nodes)), '",\n    "'.join(arrays)
        return "".join(
            [
                f'\n#[metadata]\n{{\n  "root": {root},\n  "nodes": [\n    {listed}\n  ],\n',
                '  "b64ndarrays": [',
                *(['\n    "', quoted, '"\n  '] if arrays else []),
                '],\n  "attrs": {"tvm_version": "0.19.0"}\n}',
            ]
        )


def _identity(value: Any) -> Any:
    """Comparing two of TVM's sizes gives an expression, so they make poor keys."""
    return value.__chandle__() if isinstance(value, tvm.runtime.Object) else id(value)


def _kind(value: Any) -> str:
    if isinstance(value, Constant):
        return CONSTANT
    if isinstance(value, tirx.IntImm):
        return "IntImm"
    if isinstance(value, tirx.Var) and tvm.ir.is_prim_expr(value):
        return "tir.Any" if ty.is_any(value) else "tir.SizeVar"
    name = type(node_of(value)).__name__
    return f"tir.{name}" if f"tir.{name}" in _ARITHMETIC else name


def _encoded(array: np.ndarray) -> str:
    parts = re.fullmatch(r"([a-z]+)(\d+)", array.dtype.name)
    if array.dtype == bool:
        code, bits = _BOOL
    elif parts and parts[1] in _DTYPE_CODES:
        code, bits = _DTYPE_CODES[parts[1]], int(parts[2])
    else:
        raise AscendError(
            f"Relay's text cannot hold a constant of {array.dtype}. Give show_meta_data=False."
        )
    head = _HEADER.pack(_MARK, 0, 1, 0, array.ndim, code, bits, 1)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return base64.b64encode(head + sizes + array.tobytes()).decode()


def _decoded(text: str) -> np.ndarray:
    data = base64.b64decode(text, validate=True)
    mark, _, _, _, rank, code, bits, lanes = _HEADER.unpack_from(data)
    if mark != _MARK or lanes != 1:
        raise ValueError("this is not an array of plain numbers")
    kinds = {number: kind for kind, number in _DTYPE_CODES.items()}
    dtype = numpy_dtype("bool" if (code, bits) == _BOOL else f"{kinds[code]}{bits}")
    *shape, length = struct.unpack_from(f"<{rank + 1}q", data, _HEADER.size)
    start = _HEADER.size + 8 * (rank + 1)
    if not length == len(data) - start == math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{len(data) - start} bytes are not an array of {dtype} {shape}")
    return np.frombuffer(data, dtype, offset=start).reshape(shape)


class MetaReader:
    """As in TVM, the values that are `given` are numbered after the section's own."""

    def __init__(self, document: Any, given: Mapping[str, Sequence[Any]]) -> None:
        self._document, self._given = document, given
        self._values: dict[Any, Any] = {}

    def value(self, kind: str, index: int) -> Any:
        name = f"meta[{kind}][{index}]"
        try:
            own = self._positions(kind)
            if index < len(own):
                return self._node(own[index], 0)
        except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
            raise AscendError(f"The #[metadata] section is damaged at {name}: {error!r}.") from None
        given = self._given.get(kind, ())
        if index - len(own) >= len(given):
            raise AscendError(
                f"There is no value for {name}: the metadata has {len(own) + len(given)} of that "
                "kind. Print the program with astext(show_meta_data=True), or give the values to "
                f"relay.parse as init_meta_table={{{kind!r}: [...]}}."
            )
        if (kind, index) not in self._values:
            value = given[index - len(own)]
            if isinstance(value, np.ndarray | np.generic):
                value = constant(value).value
            is_tensor = isinstance(value, tvm.runtime.Tensor)
            self._values[kind, index] = Constant(value) if is_tensor else value
        return self._values[kind, index]

    def _positions(self, kind: str) -> Sequence[Any]:
        if self._document is None:
            return ()
        root = self._item("nodes", self._document["root"])
        if kind not in root.get("keys", ()):
            return ()
        return self._item("nodes", root["data"][root["keys"].index(kind)]).get("data", ())

    def _item(self, listing: str, position: Any) -> Any:
        if not 0 <= int(position) < len(self._document[listing]):
            raise ValueError(f"{listing} has no item {position}")
        return self._document[listing][int(position)]

    def _node(self, position: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError(f"its nodes are more than {_MAX_DEPTH} deep")
        if (position := int(position)) not in self._values:
            self._values[position] = self._read(self._item("nodes", position), depth + 1)
        return self._values[position]

    def _read(self, node: Mapping[str, Any], depth: int) -> Any:
        kind, attrs = node["type_key"], node.get("attrs", {})
        text = node.get("repr_str") or base64.b64decode(node.get("repr_b64", "")).decode()
        items = [self._node(position, depth) for position in node.get("data", ())]
        match kind:
            case "":
                return None
            case "relay.Constant":
                return Constant(constant(_decoded(self._item("b64ndarrays", attrs["data"]))).value)
            case "runtime.String":
                return text
            case "runtime.BoxInt" | "IntImm":
                return int(text or attrs["value"])
            case "runtime.BoxFloat" | "FloatImm":
                return float(text or attrs["value"])
            case "runtime.BoxBool":
                return text == "true"
            case "Array":
                return items
            case "Map":
                return dict(zip(node.get("keys", ()), items, strict=True))
            case "tir.Any":
                return ty.Any()
            case "tir.Var" | "tir.SizeVar":
                name = str(attrs["name"])  # itself in early releases, and later a node
                return tirx.Var(str(self._node(name, depth)) if name.isdigit() else name, "int64")
        if kind in _ARITHMETIC:
            sizes = (ty.dimension(self._node(attrs[side], depth)) for side in "ab")
            return _ARITHMETIC[kind](*map(tvm.relax.prim_value, sizes))
        raise AscendError(f"A value of the kind {kind} cannot be read back from Relay's text.")
