"""The tokens and the grammar of Relay's text."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import lark
import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.depth import MAX_NESTING
from tvm_ascend.relay.text import literals

MAX_TOKENS = 5_000_000  # a call with its attributes takes 10 to 50
MAX_BRACKETS = MAX_NESTING + 50

# Lists and chains are flat, so that only brackets make a tree deep.
_GRAMMAR = r"""
start: definition* | body
definition: "def" GLOBAL function

body: (statement ";" | free_var ";"?)* expr
?statement: expr | alias | let
alias: LOCAL "=" expr
let: "let" binder "=" expr
free_var: "free_var" binder
binder: LOCAL [mapping] [":" type]

?expr: equality
?equality: ordering (EQUALITY ordering)*
?ordering: sum (ORDER sum)*
?sum: product ((PLUS | MINUS) product)*
?product: negation (TIMES negation)*
?negation: postfix | MINUS+ postfix
?postfix: atom (arguments | INDEX)*
arguments: LPAR (_argument ("," _argument)* ","?)? RPAR
_argument: expr | attribute
?atom: LOCAL | GLOBAL | NAME | NUMBER | BOOL | META
     | LPAR body RPAR -> group
     | "{" body "}" -> group
     | LPAR ((expr ",")+ expr?)? RPAR -> tuple
     | IF LPAR expr RPAR "{" body "}" "else" "{" body "}" -> conditional
     | "fn" function
function: LPAR (_parameter ("," _parameter)* ","?)? RPAR ["->" type] "{" body "}"
_parameter: binder | attribute

attribute: (NAME | STRING) "=" value
?value: NUMBER | BOOL | STRING | NAME | META | ANY | DEVICE | mapping
      | MINUS NUMBER -> negative
      | "[" (value ("," value)* ","?)? "]" -> values
mapping: "{" (attribute ("," attribute)* ","?)? "}"

?type: NAME
     | NAME "[" LPAR (value ("," value)* ","?)? RPAR "," NAME "]" -> tensor_type
     | LPAR (type ("," type)* ","?)? RPAR -> tuple_type
     | "fn" LPAR (type ("," type)* ","?)? RPAR "->" type -> function_type

%declare LOCAL GLOBAL NAME NUMBER BOOL META STRING ANY DEVICE INDEX IF LPAR RPAR
%declare EQUALITY ORDER PLUS MINUS TIMES
"""
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOKENS = {
    "LOCAL": rf"%(?:\d+(?!\w)|{literals.VARIABLE})",
    "comment": r"/\*",
    "remark": r"//[^\r\n]*",
    "NUMBER": literals.NUMBER,
    "META": r"meta\s*\[\s*[\w.]+\s*\]\s*\[\s*\d{1,18}\s*\]",
    "DEVICE": r"(?:VirtualDevice|SEScope)\(",
    "metadata": r"#\[\s*metadata\s*\]|METADATA:",
    "version": r'#\[\s*version\s*=\s*"[^"\n]*"\s*\]|v\d+\.\d+\.\d+',
    "script": r"# from \w|@[IR]\.(?:ir_module|function)",
    "NAME": literals.NAME,
    "INDEX": r"\.\d{1,9}(?!\d)",
    "GLOBAL": rf"@(?:{literals.GLOBAL}|{_STRING})",
    "STRING": rf"{_STRING}|'[^'\n]*'",
    "sign": r"->|[=!<>]=|[-+*/<>=(){}\[\],;:?]",
    "end": r"\Z",
    "stray": r".",
}
_TOKEN = re.compile(r"\s*+(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _TOKENS.items()) + ")")
_WORDS = {
    "True": "BOOL",
    "False": "BOOL",
    "if": "IF",
    "(": "LPAR",
    ")": "RPAR",
    "?": "ANY",
    "+": "PLUS",
    "-": "MINUS",
    **dict.fromkeys("*/", "TIMES"),
    **dict.fromkeys(("==", "!="), "EQUALITY"),
    **dict.fromkeys(("<", ">", "<=", ">="), "ORDER"),
}
_REFUSED = {
    **dict.fromkeys(("type", "extern"), "Algebraic data types"),
    "match": "Match expressions",
    **dict.fromkeys(("ref", "ref_read", "ref_write"), "References"),
}
_COMMENT_MARK, _PARENTHESIS = re.compile(r"/\*|\*/"), re.compile(r"[()]")
# A span at line 0 is no place in a file: it is the name of a node of the imported model.
_NODE_NAME = re.compile(r" span=(.+):0:0 \*/\Z")
_ASSIGNED = re.compile(r"\s*=")
_EXCERPT = 40  # characters on each side of an error


class ParseError(AscendError, tvm.error.DiagnosticError):
    """The message begins with the source's name, the line and the column."""


@dataclass
class Source:
    """A text, and what reading it finds beside the tokens."""

    text: str
    name: str
    metadata: Any = None
    node_names: dict[int, str] = field(default_factory=dict)  # by the position of a call's ")"

    def fail(self, position: int, cause: str) -> NoReturn:
        before = self.text[:position].replace("\r\n", "\n").replace("\r", "\n")
        line, left = before.count("\n") + 1, before[before.rfind("\n") + 1 :]
        right = re.split(r"[\r\n]", self.text[position : position + _EXCERPT])[0]
        shown = left[-_EXCERPT:].replace("\t", " ").lstrip()
        raise ParseError(
            f"{self.name}:{line}:{len(left) + 1}: {cause}\n  {shown}{right}\n  {' ' * len(shown)}^"
        ) from None


def syntax_tree(source: Source) -> lark.Tree[lark.Token]:
    parser = _parser().parse_interactive()
    token = previous = lark.Token("$END", "", len(source.text))
    try:
        for token in _tokens(source):
            tree: lark.Tree[lark.Token] = parser.feed_token(token)
            previous = token
    except lark.UnexpectedToken:
        source.fail(token.start_pos or 0, _unexpected(token, previous, parser.accepts()))
    return tree


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic")


@functools.cache
def _terminals() -> dict[str, str]:
    """The terminal for each keyword and sign."""
    return {str(each.pattern.value): each.name for each in _parser().terminals} | _WORDS


def _unexpected(token: lark.Token, previous: lark.Token, expected: set[str]) -> str:
    if token == "[" and (previous.type == "GLOBAL" or previous == "fn"):
        return "Type parameters are not supported. Give each variable a tensor type."
    names = {kind: repr(word) for word, kind in _terminals().items()}
    names |= {"LOCAL": "a %variable", "GLOBAL": "a @name", "$END": "the end of the text"}
    names |= {"NAME": "a name", "STRING": "a name"}
    if "NUMBER" in expected:
        wanted = ["an expression" if "LOCAL" in expected else "a value"]
    else:
        operators = {"EQUALITY", "ORDER", "PLUS", "MINUS", "TIMES", "INDEX", "LPAR"}
        shown = expected - operators if "INDEX" in expected else expected
        wanted = sorted({names[kind] for kind in shown})
    found = repr(token[:_EXCERPT]) if token else "the end of the text"
    return f"Expected {' or '.join(wanted)}, and found {found}."


def _tokens(source: Source) -> Iterator[lark.Token]:
    """Comments nest, which lark's own lexers cannot follow."""
    text, terminals = source.text, _terminals()
    end = depth = count = last = 0
    while True:
        match = _TOKEN.match(text, end)
        assert match is not None and match.lastgroup is not None
        kind, end = match.lastgroup, match.end()
        word, start = match[kind], match.start(kind)
        if kind in ("sign", "NAME"):
            if word in _REFUSED and not _ASSIGNED.match(text, end):
                source.fail(start, f"{_REFUSED[word]} are not supported.")
            kind = terminals.get(word, kind)
            depth += (word in "([{") - (word in ")]}")
            if depth > MAX_BRACKETS:
                source.fail(start, f"Brackets are nested more than {MAX_BRACKETS} deep.")
        elif kind == "LOCAL" and len(word) > literals.MAX_NAME:
            source.fail(start, f"A name has at most {literals.MAX_NAME:,} characters.")
        elif kind == "DEVICE":
            end = _closed(source, start, end, _PARENTHESIS, "(")
        elif kind == "comment":
            end = _closed(source, start, end, _COMMENT_MARK, "/*")
            if named := _NODE_NAME.search(text, start, min(end, start + literals.MAX_NAME)):
                source.node_names[last] = named[1]
            continue
        elif kind == "remark":
            continue
        elif kind == "version" and not count:
            _check_version(source, start, word)
            continue
        elif kind in ("metadata", "end"):
            source.metadata = _metadata(source, end) if word else None
            yield lark.Token("$END", "", start)
            return
        elif kind == "script":
            source.fail(start, _SCRIPT)
        elif kind in ("stray", "version"):
            rest = text[start : start + _EXCERPT].split()[0]
            source.fail(start, f"{rest!r} is not a part of Relay's text, or not here.")
        if (count := count + 1) > MAX_TOKENS:
            source.fail(start, f"The text has more than {MAX_TOKENS:,} tokens.")
        yield lark.Token(kind, word, last := start)


_SCRIPT = (
    "This is TVMScript, not Relay's text. A model whose sizes depend on its data is printed so, "
    "and cannot be read back: import it again, or save what relay.build makes of it."
)


def _closed(source: Source, start: int, inside: int, marks: re.Pattern[str], opener: str) -> int:
    """The position behind the mark that closes what opens at `start`."""
    depth = 1
    for mark in marks.finditer(source.text, inside):
        if not (depth := depth + (1 if mark[0] == opener else -1)):
            return mark.end()
    source.fail(start, f"This {opener!r} is never closed.")


def _check_version(source: Source, start: int, word: str) -> None:
    version = word.split('"')[1] if '"' in word else word.removeprefix("v")
    if not re.fullmatch(r"0\.0\.[1-5]", version):
        source.fail(start, f"Versions up to {literals.VERSION} can be read, not {version[:20]!r}.")


def _metadata(source: Source, start: int) -> Any:
    try:
        start = re.compile(r"\s*").match(source.text, start).end()  # type: ignore[union-attr]
        document, end = json.JSONDecoder().raw_decode(source.text, start)
    except (ValueError, RecursionError) as error:
        cause = (
            f"The #[metadata] section is not JSON, or is cut off: {getattr(error, 'msg', error)}"
        )
        source.fail(getattr(error, "pos", start), f"{cause}.")
    rest = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL).match(source.text, end)
    if rest and rest.end() < len(source.text):
        source.fail(rest.end(), "Nothing may follow the #[metadata] section.")
    return document
