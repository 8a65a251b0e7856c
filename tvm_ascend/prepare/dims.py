"""The sizes and ranges that a user gives a model's inputs, by input or by a dimension's name."""

import ast
import contextlib
import dataclasses
import operator
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError, suggestion
from tvm_ascend.runtime.signature import Input, refuse_unknown_names, show_shape

MAX_RANGE = 2**31 - 1
_TEXT = re.compile(r"\s*(-1|[0-9]{1,19})\s*(?:~\s*(-1|[0-9]{1,19})\s*)?")
_MAX_NAME = 200  # of one that is read as arithmetic


class Span(NamedTuple):
    """The least and the most that a size may be."""

    low: int
    high: int


Place = tuple[str, int]  # an input, and one of its axes


class Sized(NamedTuple):
    inputs: tuple[Input, ...]  # with the sizes that are fixed
    spans: Mapping[Place, Span]  # of those that are not, if they were given one

    def at_most(self) -> tuple[Input, ...]:
        """With each range at its largest size."""
        return _fixed(self.inputs, {place: span.high for place, span in self.spans.items()})


def read_span(given: Any) -> Span | None:
    """Of 8, (1, 8) or "1~8". None for -1 and "1~-1", which leave it free, as they do for ATC."""
    ends = given
    if isinstance(given, str) and (match := _TEXT.fullmatch(given)):
        ends = int(match[1]), int(match[2] or match[1])
    try:
        low, high = map(operator.index, ends if isinstance(ends, tuple | list) else (ends, ends))
    except (TypeError, ValueError):
        low = high = -2
    if high == -1 <= low:
        return None
    if not 0 <= low <= high <= (2**63 - 1 if low == high else MAX_RANGE):
        raise ValueError(given)
    return Span(low, high)


def with_sizes(inputs: Sequence[Input], shapes: Any = None, dims: Any = None) -> Sized:
    """What `shapes` says of an axis goes before `dims`. A range holds for all of that name."""
    shapes = {} if shapes is None else shapes
    if not isinstance(shapes, Mapping):
        raise AscendError("Give `shapes` as a dict from the names of inputs to their sizes.")
    refuse_unknown_names(shapes, [spec.name for spec in inputs])
    by_input = {x.name: _of_input(x, shapes[x.name]) for x in inputs if x.name in shapes}
    inputs = [
        dataclasses.replace(x, shape=(None,) * len(by_input[x.name]))
        if x.shape is None and x.name in shapes
        else x
        for x in inputs
    ]
    names = {
        (x.name, axis): size
        for x in inputs
        for axis, size in enumerate(x.shape or ())
        if not isinstance(size, int)
    }
    spans = {(x, at): span for x, at in names if x in by_input and (span := by_input[x][at])}
    by_name = {
        n: span for place, span in spans.items() if (n := names[place]) and span.low < span.high
    }
    by_name |= _of_names(
        {} if dims is None else dims, list(dict.fromkeys(filter(None, names.values())))
    )
    for place, name in names.items():
        if name and place not in spans and (span := by_name.get(name) or _computed(name, by_name)):
            spans[place] = span
    fixed = {place: span.low for place, span in spans.items() if span.low == span.high}
    return Sized(_fixed(inputs, fixed), {p: span for p, span in spans.items() if p not in fixed})


def _fixed(inputs: Sequence[Input], sizes: Mapping[Place, int]) -> tuple[Input, ...]:
    def sized(x: Input) -> Input:
        shape = x.shape and tuple(sizes.get((x.name, at), size) for at, size in enumerate(x.shape))
        return dataclasses.replace(x, shape=shape)

    return tuple(map(sized, inputs))


def _of_input(spec: Input, given: Any) -> list[Span | None]:
    try:
        spans = [read_span(size) for size in (None if isinstance(given, str) else given)]  # type: ignore[union-attr]
    except (TypeError, ValueError):
        raise AscendError(
            f"The shape of input {spec.name!r} must be sizes of 0 or more, ranges such as "
            f'"1~8", or -1, not {reprlib.repr(given)}.'
        ) from None
    shown: list[Any] = [s and (s.low if s.low == s.high else f"{s.low}~{s.high}") for s in spans]
    if spec.shape and len(spec.shape) == len(shown):  # -1 keeps a size that the model fixes
        pairs = zip(spec.shape, shown, strict=True)
        shown = [own if size is None and isinstance(own, int) else size for own, size in pairs]
    if any(not isinstance(size, int) for size in shown) and spec.shape and not spec.fits(shown):
        raise AscendError(
            f"Input {spec.name!r} has the shape {show_shape(spec.shape)} in the model, and cannot "
            f"take {show_shape(shown)}. --input_shape overrides what a file declares."
        )
    spec.check_shape(shown)
    return spans


def _of_names(dims: Any, known: Sequence[str]) -> dict[str, Span]:
    if not isinstance(dims, Mapping):
        raise AscendError('Give `dims` as a dict such as {"batch": 1, "sequence": (1, 512)}.')
    found = {}
    for name, given in dims.items():
        if name not in known:
            listed = (
                f"They are {', '.join(map(repr, known))}." if known else "Its inputs name none."
            )
            hint = suggestion(str(name), known)
            raise AscendError(f"The model has no free dimension {name!r}.{hint} {listed}")
        try:
            if span := read_span(given):
                found[name] = span
        except ValueError:
            raise AscendError(
                f"The dimension {name!r} must be a size of 0 or more, a range such "
                f"as 0~512 (up to {MAX_RANGE:,}), or -1, not {reprlib.repr(given)}."
            ) from None
    return found


def _computed(name: str, spans: Mapping[str, Span]) -> Span | None:
    """Exporters name a dimension by its formula, as in "past_length + length"."""

    def of(node: ast.expr) -> Span:
        match node:
            case ast.Name(id=other):
                return spans[other]
            case ast.Constant(value=int(size)):
                return Span(size, size)
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() as how, right=right):
                join = operator.add if isinstance(how, ast.Add) else operator.mul
                return Span(*map(join, of(left), of(right)))
        raise KeyError(node)

    with contextlib.suppress(SyntaxError, ValueError, KeyError):
        if len(name) <= _MAX_NAME and isinstance(
            tree := ast.parse(name, mode="eval").body, ast.BinOp
        ):
            return span if (span := of(tree)).high <= MAX_RANGE else None
    return None
