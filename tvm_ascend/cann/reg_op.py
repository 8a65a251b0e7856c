"""Reads prototypes from a header of the vendor's REG_OP declarations. Nothing is compiled."""

import ast
import re
from pathlib import Path
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_text
from op_strategies.prototype import Attr, OpDef, Port
from op_strategies.prototype.blame import at

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_IGNORED = re.compile(
    rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#(?:\\\n|[^\n])*", re.S | re.M
)
_PIECE = re.compile(rf"{_STRING}|[(){{}},]|[^\"(){{}},]+|\"")
_START = re.compile(r"\bREG_OP\s*(?=\()")
_CLAUSE = re.compile(r"\s*\.\s*(\w+)\s*(?=\()")
_PORTS = {
    f"{prefix}{side}": (side, need)
    for side in ("INPUT", "OUTPUT")
    for prefix, need in (("", "required"), ("OPTIONAL_", "optional"), ("DYNAMIC_", "dynamic"))
}


def read_header(path: Path) -> list[OpDef]:
    """The ports and attributes. Dtype lists are left to the registered operator."""
    text = read_text(path, "the header")
    text = _IGNORED.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    ops = []
    line, counted = 1, 0
    for start in _START.finditer(text):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        with at(f"{path}, line {line}"):
            ops.append(_operator(text, start.end()))
    if not ops:
        raise AscendError(f"{path} has no REG_OP declaration.")
    return ops


def _operator(text: str, position: int) -> OpDef:
    (name, *_), position = _arguments(text, position)
    ports: dict[str, list[Port]] = {"INPUT": [], "OUTPUT": []}
    attrs = []
    while found := _CLAUSE.match(text, position):
        clause = found[1]
        arguments, position = _arguments(text, found.end())
        if clause in _PORTS:
            side, need = _PORTS[clause]
            ports[side].append(Port(arguments[0], param_type=need))
        elif clause == "ATTR" and len(arguments) == 3:
            attr = Attr(arguments[0], arguments[1])
            with at(f"attribute {attr.name!r}"):
                attrs.append(Attr(attr.name, attr.type, attr.convert(_literal(arguments[2]))))
        elif clause == "REQUIRED_ATTR" and len(arguments) == 2:
            attrs.append(Attr(arguments[0], arguments[1], required=True))
        elif clause == "OP_END_FACTORY_REG":
            return OpDef(name, ports["INPUT"], ports["OUTPUT"], attrs=attrs)
        elif clause != "DATATYPE":
            raise AscendError(f"{name}: cannot read .{clause}({', '.join(arguments)[:80]}).")
    raise AscendError(f"{name} does not end with .OP_END_FACTORY_REG({name}).")


def _arguments(text: str, position: int) -> tuple[list[str], int]:
    """The arguments in the parentheses that open at `position`, and where those end."""
    arguments, depth = [""], 0
    for piece in _PIECE.finditer(text, position):
        depth += (piece[0] in ("(", "{")) - (piece[0] in (")", "}"))
        if depth == 0:
            return [argument.strip() for argument in arguments], piece.end()
        if depth == 1 and piece[0] == ",":
            arguments.append("")
        elif piece.start() > position:
            arguments[-1] += piece[0]
    raise AscendError("a parenthesis is not closed.")


def _literal(source: str) -> Any:
    """A C++ literal, by way of its spelling in Python."""
    if re.fullmatch(r"(ge::)?Tensor\(\s*\)", source):
        return None

    def respelled(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == '"':
            return text
        if text.removeprefix("ge::").startswith("DT_"):
            return repr(text.removeprefix("ge::"))
        if re.fullmatch(r"0[0-7]+", text):
            return f"0o{text}"
        words = {"{": "[", "}": "]", "true": "True", "false": "False"}
        return words.get(text) or text.rstrip("uUlL" if "x" in text.lower() else "fFuUlL")

    try:
        return ast.literal_eval(re.sub(rf"{_STRING}|[{{}}]|[\w.:]+", respelled, source))
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        raise AscendError(f"the default {source[:80]} is not a literal.") from None
