"""How a built-in operator is declared: by a signature, much as ONNX's documents write one."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tvm import relax

from op_strategies.prototype.binding import Stock
from op_strategies.prototype.declaration import Binding
from op_strategies.prototype.opdef import Attr, OpDef, Port
from op_strategies.prototype.registry import register

_MARKS = {"": "required", "?": "optional", "...": "dynamic"}
_SINGLE = {bool: "bool", int: "int", float: "float", str: "string"}
_ATTR_TYPES: dict[Any, str] = {**_SINGLE, list[int]: "list_int", list[float]: "list_float"}


class Schema(NamedTuple):
    type: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    attrs: Sequence[Attr]


def schema(signature: str, /, *dtypes: Sequence[str], **attrs: Any) -> Schema:
    """An operator's type, ports and attributes.

    Args:
        signature: An optional port ends in "?", and a dynamic one in "...". Ports with the same
            letter have the same dtype, and one without a letter has any.
        dtypes: For each letter in turn, those on the AI Core; by default all.
        attrs: Each one's default or, if it has none, its type. With `| None` it may be left out.

    Example:
        schema("Scale(X: T, bias?: T) -> Y: T", FLOATS, axes=list[int], alpha=1.0, k=int | None)
    """
    op_type, inputs, outputs = re.split(r"\(|\) -> ", signature)
    lists, firsts = iter(dtypes), dict[str, str]()

    def port(text: str) -> Port:
        marked, _, letter = text.partition(": ")
        name = marked.rstrip("?.")
        kind = _MARKS[marked.removeprefix(name)]
        if letter in firsts:
            return Port(name, (), kind, follow=firsts[letter])
        if letter:
            firsts[letter] = name
        return Port(name, next(lists, ()) if letter else (), kind)

    ins, outs = ([port(text) for text in side.split(", ") if text] for side in (inputs, outputs))
    return Schema(op_type, ins, outs, [_attr(*item) for item in attrs.items()])


def _attr(name: str, given: Any) -> Attr:
    for kind, word in _ATTR_TYPES.items():
        if given in (kind, kind | None):
            return Attr(name, word, required=given == kind)
    kind = list[int] if isinstance(given, tuple) else type(given)
    return Attr(name, _ATTR_TYPES[kind], given)


def stock(name: str, **theirs: str) -> Stock:
    """For `relax.op.<name>`, where only the attributes' names differ: `theirs` are Relax's."""
    function = operator.attrgetter(name)(relax.op)
    return Stock(
        f"relax.{name}",
        lambda *inputs, **attrs: function(*inputs, **{theirs[a]: attrs[a] for a in theirs}),
        lambda call: {ours: getattr(call.attrs, theirs[ours]) for ours in theirs},
    )


def builtin(schema: Schema, binding: Binding, **fields: Any) -> OpDef:
    """Make a built-in operator's record, and register it. `fields` are those of `OpDef`."""
    return register(OpDef(**schema._asdict(), binding=binding, **fields))
