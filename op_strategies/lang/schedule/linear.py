"""Integer expressions as sums of terms, so that strides and bounds can be read off."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from tvm import tirx

from op_strategies.base.errors import KernelError


@dataclass(frozen=True, eq=False)
class Counter:
    """A variable that counts from zero."""

    name: str
    extent: int

    @property
    def value(self) -> "Linear":
        return Linear({self: 1} if self.extent > 1 else {})


@dataclass(frozen=True)
class Part:
    """The quotient or the remainder of a division."""

    dividend: "Linear"
    divisor: int
    is_quotient: bool


Atom = Counter | Part


@dataclass(eq=False)
class Linear:
    """Never changed. It is not frozen only because that makes each of thousands slower to build."""

    terms: Mapping[Atom, int]
    constant: int = 0

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Linear):
            return self is other
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: "Linear | int") -> "Linear":
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        if not other.terms:
            return self + other.constant
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Linear({a: f for a, f in terms.items() if f}, self.constant + other.constant)

    def __mul__(self, scale: int) -> "Linear":
        return Linear({a: f * scale for a, f in self.terms.items() if scale}, self.constant * scale)

    def __sub__(self, other: "Linear | int") -> "Linear":
        return self + other * -1

    def without(self, counters: Collection[Counter]) -> "Linear":
        """The value when `counters` are zero."""
        if self.counters().isdisjoint(counters):
            return self
        result = Linear({}, self.constant)
        for atom, factor in self.terms.items():
            if isinstance(atom, Part):
                rest = divided(atom.dividend.without(counters), atom.divisor, atom.is_quotient)
                result += rest * factor
            elif atom not in counters:
                result += Linear({atom: factor})
        return result

    def parts(self) -> Iterator[Part]:
        """Every division, inner ones first."""
        for atom in self.terms:
            if isinstance(atom, Part):
                yield from atom.dividend.parts()
                yield atom

    def counters(self) -> set[Counter]:
        found: set[Counter] = set()
        for atom in self.terms:
            found |= {atom} if isinstance(atom, Counter) else atom.dividend.counters()
        return found

    def divided_counters(self) -> set[Counter]:
        parts = (atom for atom in self.terms if isinstance(atom, Part))
        return {counter for part in parts for counter in part.dividend.counters()}

    def rises_with(self, counters: Collection[Counter]) -> bool:
        """Whether each of `counters` is absent, or a term of its own with a positive factor."""
        rising = all(self.terms.get(counter, 0) >= 0 for counter in counters)
        return rising and self.divided_counters().isdisjoint(counters)


def divided(dividend: Linear, divisor: int, is_quotient: bool) -> Linear:
    if dividend.terms:
        return Linear({Part(dividend, divisor, is_quotient): 1})
    return Linear({}, divmod(dividend.constant, divisor)[not is_quotient])


def parse(expr: tirx.Expr, known: Mapping[tirx.Var, Linear]) -> Linear:
    kind = type(expr)  # `isinstance` is slow on TVM's classes
    if kind is tirx.IntImm:
        return Linear({}, expr.value)
    if kind is tirx.Var and (value := known.get(expr)) is not None:
        return value
    if kind is tirx.Cast:
        return parse(expr.value, known)
    if kind in (tirx.Add, tirx.Sub, tirx.Mul, tirx.FloorDiv, tirx.FloorMod):
        a, b = parse(expr.a, known), parse(expr.b, known)
        if kind in (tirx.Add, tirx.Sub):
            return a + b if kind is tirx.Add else a - b
        if kind is tirx.Mul and not (a.terms and b.terms):
            return b * a.constant if b.terms else a * b.constant
        if not b.terms and b.constant > 0:
            return divided(a, b.constant, kind is tirx.FloorDiv)
    raise KernelError(f"The index {expr} is not made of sums, multiples and divisions of loops.")


class Bounds:
    """What is known of the counters: their extents, and that some expressions are negative."""

    def __init__(self, ceilings: Mapping[Linear, int] | None = None) -> None:
        self._ceilings = ceilings or {}

    def assuming(self, negative: Linear) -> "Bounds":
        unit, scale = _primitive(negative)
        return Bounds({**self._ceilings, unit: (-1 - negative.constant) // scale})

    def most(self, value: Linear) -> int:
        unit, scale = _primitive(value)
        most = sum(f * self._range(atom)[f > 0] for atom, f in unit.terms.items())
        return value.constant + scale * min(most, self._ceilings.get(unit, most))

    def _range(self, atom: Atom) -> tuple[int, int]:
        if isinstance(atom, Counter):
            return 0, atom.extent - 1
        if not atom.is_quotient:
            return 0, atom.divisor - 1
        least, most = -self.most(atom.dividend * -1), self.most(atom.dividend)
        return least // atom.divisor, most // atom.divisor


def _primitive(value: Linear) -> tuple[Linear, int]:
    scale = math.gcd(*value.terms.values()) or 1
    return Linear({atom: factor // scale for atom, factor in value.terms.items()}), scale
