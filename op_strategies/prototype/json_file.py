"""Reads prototypes from the JSON file that the vendor's msOpGen takes."""

import contextlib
import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import MIB, read_bytes
from op_strategies.prototype import spellings
from op_strategies.prototype.blame import at
from op_strategies.prototype.opdef import Attr, OpDef, Port
from op_strategies.prototype.ports import need_named, param_type_named
from op_strategies.prototype.spellings import RUNNABLE_DTYPES, Vocabulary, identifier, normalised

MAX_BYTES = 4 * MIB

_OPERATOR_KEYS = Vocabulary(
    "a key of an operator",
    ("op", "language", "input_desc", "output_desc", "attr"),
    {"attrs": "attr", "attr_desc": "attr"},
)
_PORT_KEYS = Vocabulary(
    "a key of an input or output", ("name", "param_type", "format", "type"), {"dtype": "type"}
)
_ATTR_KEYS = Vocabulary("a key of an attribute", ("name", "param_type", "type", "default_value"))
_LISTS = {"type": ("dtype", spellings.dtype_named), "format": ("format", spellings.format_named)}
_LANGUAGES = Vocabulary("a language", ("cpp", "python"), {"c++": "cpp", "py": "python"})

_REAL = tuple(dtype for dtype in RUNNABLE_DTYPES if dtype != "bool")
_QUANTIZED = ("qint8", "quint8", "qint16", "quint16", "qint32")
_NUMBERS = (*_REAL, "complex64", "complex128", *_QUANTIZED)
# The vendor's names for several dtypes at once, as `normalised` spells them.
DTYPE_GROUPS = {
    "realnumbertype": _REAL,
    "numbertype": _NUMBERS,
    "basictype": _NUMBERS,
    "quantizedtype": _QUANTIZED,
    "indexnumbertype": ("int32", "int64"),
    "all": (*_NUMBERS, "bool", "string", "resource", "variant"),
}


class _Object(tuple[tuple[str, Any], ...]):
    """A JSON object, in which a key may still come twice."""


def read_prototypes(path: str | os.PathLike[str]) -> list[OpDef]:
    """The prototypes of a file, not yet registered.

    Args:
        path: A JSON file as msOpGen takes it.

    Example:
        ops = [register(op) for op in read_prototypes("add_custom.json")]
    """
    data = read_bytes(path, "the prototypes", MAX_BYTES)
    with at(os.fspath(path)):
        return parse_prototypes(data)


def parse_prototypes(data: bytes) -> list[OpDef]:
    """A fault is reported with its place, such as [0].input_desc[1].type[0]."""
    document = _document(data)
    entries = [document] if isinstance(document, _Object) else document
    if not (isinstance(entries, list) and entries):
        raise AscendError("expected a list of one or more operators.")
    ops: dict[str, OpDef] = {}
    for index, entry in enumerate(entries):
        op = _operator(entry, f"[{index}]")
        if (first := ops.setdefault(op.kernel_name, op)) is not op:
            raise AscendError(
                f"[{index}].op: {op.type} and {first.type} are both {op.kernel_name}."
            )
    return list(ops.values())


def _document(data: bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        raise AscendError(f"line {error.lineno}, column {error.colno}: {_cause(error)}.") from None
    except UnicodeDecodeError as error:
        raise AscendError(f"byte {error.start} is not UTF-8. Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        raise AscendError("it is nested too deeply, or holds too long a number.") from None


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "JSON allows no comma after the last entry"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    return f"{error.msg}, before {after[:20]!r}" if after else f"{error.msg}, and the file ends"


def _fields(value: Any, place: str, keys: Vocabulary, *needed: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    with at(place):
        if not isinstance(value, _Object):
            raise AscendError(f"expected an object with the keys {', '.join(keys.words)}.")
        for spelling, item in value:
            if keys.find(spelling) is None and keys.closest(spelling) is None:
                # As in the vendor's tool. One that resembles a key is taken for a slip.
                warnings.warn(f"{place}: the key {spelling[:100]!r} is ignored.", stacklevel=1)
                continue
            if (key := keys(spelling)) in fields:
                raise AscendError(f"the key {key!r} is given twice.")
            fields[key] = item.strip() if isinstance(item, str) and key != "default_value" else item
        for key in needed:
            if fields.get(key) in (None, "", []):
                raise AscendError(f"{key!r} is missing or empty.")
    return fields


def _read(named: Callable[[Any], str], value: Any, place: str) -> str:
    with at(place):
        return named(value)


def _items(fields: dict[str, Any], key: str, place: str) -> Iterator[tuple[Any, str]]:
    value = fields.get(key) or []
    value = [value] if isinstance(value, _Object) else value
    if not isinstance(value, list):
        raise AscendError(f"{place}.{key}: expected a list.")
    return ((item, f"{place}.{key}[{index}]") for index, item in enumerate(value))


def _operator(entry: Any, place: str) -> OpDef:
    fields = _fields(entry, place, _OPERATOR_KEYS, "op", "output_desc")
    op_type = _read(identifier, fields["op"], f"{place}.op")
    _read(_LANGUAGES, fields.get("language") or "cpp", f"{place}.language")
    lengths: dict[str, int] = {}
    inputs = [_port(*item, lengths) for item in _items(fields, "input_desc", place)]
    outputs = [_port(*item, lengths) for item in _items(fields, "output_desc", place)]
    attrs = [_attr(*item) for item in _items(fields, "attr", place)]
    with at(place):
        return OpDef(op_type, inputs, outputs, attrs=attrs)


def _port(entry: Any, place: str, lengths: dict[str, int]) -> Port:
    """A list is paired with the others. A single word goes with every combination."""
    fields = _fields(entry, place, _PORT_KEYS, "name", "type")
    lists: dict[str, Any] = {}
    for key, (field, named) in _LISTS.items():
        if not (value := fields.get(key)):
            continue
        words = value.split(",") if isinstance(value, str) else value
        if not isinstance(words, list):
            raise AscendError(f"{place}.{key}: expected a list of names.")
        is_one_type = key == "type" and len(words) == 1
        if is_one_type and (group := DTYPE_GROUPS.get(normalised(str(words[0])))):
            lists["dtype_list"] = group
            continue
        read = [_read(named, word, f"{place}.{key}[{index}]") for index, word in enumerate(words)]
        if isinstance(value, str) and len(read) == 1:
            lists[f"{field}_list"] = read
            continue
        lists[f"{field}s"], lengths[f"{place}.{key}"] = read, len(read)
        first, expected = next(iter(lengths.items()))
        if len(read) != expected:
            raise AscendError(
                f"{place}.{key}: it lists {len(read)}, and {first} lists {expected}. The n-th "
                "entries of all type and format lists form one combination; repeat an entry."
            )
    name = _read(identifier, fields["name"], f"{place}.name")
    kind = _read(param_type_named, fields.get("param_type") or "required", f"{place}.param_type")
    return Port(name, param_type=kind, **lists)


def _attr(entry: Any, place: str) -> Attr:
    fields = _fields(entry, place, _ATTR_KEYS, "name", "type")
    name = _read(identifier, fields["name"], f"{place}.name")
    kind = _read(spellings.attr_type_named, fields["type"], f"{place}.type")
    default = fields.get("default_value")
    usual = "required" if default is None else "optional"
    if _read(need_named, fields.get("param_type") or usual, f"{place}.param_type") == "required":
        return Attr(name, kind, required=True)  # the vendor's tool ignores its default too
    with at(f"{place}.default_value"):
        try:
            return Attr(name, kind, Attr(name, kind).convert(_unquoted(kind, default)))
        except RecursionError:
            raise AscendError("it is nested too deeply.") from None


def _unquoted(kind: str, value: Any) -> Any:
    """Defaults are often written as text: "1.0", "True", "{1, 2}"."""
    if isinstance(value, _Object):
        raise AscendError(f"an object is not of type {kind}.")
    if isinstance(value, list):
        return [_unquoted(kind.removeprefix("list_"), item) for item in value]
    if not isinstance(value, str) or kind == "string":
        return value
    if not (text := value.strip()):
        return None
    if kind == "float":
        with contextlib.suppress(ValueError):
            return float(re.sub(r"(?<=[\d.])[fF]$", "", text))
    if kind.startswith("list_") and "string" not in kind:
        text = text.translate(str.maketrans("{}()", "[][]"))
        text = text if text.startswith("[") else f"[{text}]"
    try:
        return json.loads(text if "string" in kind else text.lower())
    except ValueError:
        return value
