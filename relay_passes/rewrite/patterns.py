"""Patterns over terms. A pattern that appears twice must match the same term both times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from op_strategies.prototype import Trait
from relay_passes.ir.terms import Term

Bindings = dict["Pattern", Term]


@dataclass(frozen=True, eq=False)
class Pattern:
    ops: frozenset[str] | None = None  # None: any
    args: Sequence["Pattern"] | None = None  # None: any; else its leading arguments
    choices: Sequence["Pattern"] = ()
    where: Callable[[Term], bool] | None = None

    def __or__(self, other: "Pattern") -> "Pattern":
        ops = None if self.ops is None or other.ops is None else self.ops | other.ops
        return Pattern(ops, choices=(self, other))

    def matches(self, term: Term, bound: Bindings) -> Iterator[Bindings]:
        if self in bound:
            if bound[self] is term:
                yield bound
            return
        if (self.ops is not None and term.op not in self.ops) or (
            self.where is not None and not self.where(term)
        ):
            return
        bound = {**bound, self: term}
        if self.choices:
            for choice in self.choices:
                yield from choice.matches(term, bound)
        elif self.args is None:
            yield bound
        elif len(term.args) >= len(self.args):
            yield from _each(self.args, term.args, bound)
            if term.has(Trait.COMMUTATIVE) and term.args[0] is not term.args[1]:
                yield from _each(self.args, term.args[::-1], bound)


def _each(patterns: Sequence[Pattern], args: Sequence[Term], bound: Bindings) -> Iterator[Bindings]:
    if not patterns:
        yield bound
        return
    for extended in patterns[0].matches(args[0], bound):
        yield from _each(patterns[1:], args[1:], extended)


def anything() -> Pattern:
    return Pattern()


def constant() -> Pattern:
    return Pattern(where=lambda term: term.is_constant)


def scalar(value: float | None = None) -> Pattern:
    """A constant with one element, which is `value` if that is given."""
    return Pattern(where=lambda t: (found := number(t)) is not None and value in (None, found))


def op(names: str, *args: Pattern, where: Callable[[Term], bool] | None = None) -> Pattern:
    """A call of one of the operators in `names`, which spaces separate."""
    return Pattern(frozenset(names.split()), args, where=where)


def having(traits: Trait, *args: Pattern, where: Callable[[Term], bool] | None = None) -> Pattern:
    """A call of an operator that has any of `traits`."""
    return Pattern(None, args, where=lambda term: term.has(traits) and (not where or where(term)))


def add(first: Pattern, second: Pattern) -> Pattern:
    return op("add", first, second)


def subtract(first: Pattern, second: Pattern) -> Pattern:
    return op("subtract", first, second)


def multiply(first: Pattern, second: Pattern) -> Pattern:
    return op("multiply", first, second)


def divide(first: Pattern, second: Pattern) -> Pattern:
    return op("divide", first, second)


def number(term: Term) -> float | None:
    """The value of a constant with one element."""
    if not term.is_constant or term.array.size != 1:
        return None
    return float(term.array.astype(np.float64).item())
