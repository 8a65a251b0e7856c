"""Matches a pattern at one expression of a program. Nothing here recurses along the program."""

import functools
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from tvm_ascend.relay.expr import Call, Constant, Leaf, Var, parts_of, post_order

Goal = tuple["Pattern", Any]
Bindings = dict["Pattern", list[Any]]


class Pattern:
    """What matching and grouping ask of a pattern. These defaults are a wildcard's."""

    _may_recur = False

    def _parts(self) -> Sequence["Pattern"]:
        return ()

    def _ways(self, expr: Any) -> Iterable[Iterable[Goal]]:
        """The ways to match `expr`, in the order of preference. In each, all goals must match."""
        return [[(part, expr) for part in self._parts()]]

    def _holds(self, expr: Any, matcher: "Matcher") -> bool:
        """A last condition, which is tested once the parts have matched."""
        return True

    def _inputs(self, expr: Any) -> Sequence[Any]:
        """The values that enter a group where this has matched `expr`."""
        return () if self._parts() else [expr]

    def _covered(self, found: Bindings) -> Iterable[Any]:
        """What is inside the group even if a wildcard has matched it."""
        return ()


def family_of(pattern: Pattern) -> list[Pattern]:
    return list(post_order(pattern, lambda each: each._parts()))


class Matcher:
    def __init__(self, program: Any) -> None:
        self._program = program
        self._found: Bindings = {}
        self._trail: list[Pattern] = []
        self._is_binding = True  # whether a pattern that has matched stands for that expression
        self._failures: set[Any] = set()
        self._dead_ends: dict[Goal, set[Any]] = defaultdict(set)

    @functools.cached_property
    def places(self) -> dict[Any, int]:
        """The program's expressions, each after its parts."""
        return {expr: place for place, expr in enumerate(post_order(self._program))}

    @functools.cached_property
    def readers(self) -> dict[Any, list[Any]]:
        readers: dict[Any, list[Any]] = {expr: [] for expr in self.places}
        for expr in self.places:
            for part in parts_of(expr):
                readers[part].append(expr)
        return readers

    def dominates(self, last: Any, first: Any) -> bool:
        """Whether every way from `first` to the program's result leads through `last`."""
        end = self.places[last]
        later = post_order(first, lambda e: self.readers[e] if self.places[e] < end else ())
        return all(self.places[expr] <= end for expr in later)

    def match(self, pattern: Pattern, expr: Any) -> Bindings | None:
        self._found, self._trail = {}, []
        return self._found if self._matches(pattern, expr) else None

    def leads_to(self, parent: Pattern, path: Pattern, child: Any) -> bool:
        """Whether all that `child` reads comes along `path` from one `parent` of its own."""
        dead_ends, seen = self._dead_ends[parent, path], set()
        pending = [(child, iter(sources := _sources(child)))]
        while pending and sources:
            source = next(pending[-1][1], None)
            if source is None:
                pending.pop()
            elif source not in seen and not self._matches(parent, source):
                seen.add(source)
                is_open = source not in dead_ends and self._matches(path, source, is_binding=False)
                sources = _sources(source) if is_open else []
                pending.append((source, iter(sources)))
        if not pending:
            return self.dominates(child, self._found[parent][-1])
        # With nothing of the parent bound, a later match would fail along the same calls.
        if not any(each in self._found for each in family_of(parent)):
            dead_ends.update(source for source, _ in pending[1:])
        return False

    def _matches(self, pattern: Pattern, expr: Any, is_binding: bool = True) -> bool:
        outer, self._is_binding = self._is_binding, is_binding
        pending = [self._steps(pattern, expr)]
        answer: Any = None
        while pending:
            try:
                pending.append(self._steps(*pending[-1].send(answer)))
                answer = None
            except StopIteration as finished:
                pending.pop()
                answer = finished.value
        self._is_binding = outer
        return bool(answer)

    def _steps(self, pattern: Pattern, expr: Any) -> Generator[Goal, bool, bool]:
        """Yields each goal that it depends on, and is sent whether that has matched."""
        if self._is_binding and pattern in self._found:
            return bool(self._found[pattern][-1].same_as(expr))
        attempt = None
        if pattern._may_recur:  # else shared values take exponential time, and a cycle for ever
            bound = frozenset((each, found[-1]) for each, found in self._found.items())
            if (attempt := (pattern, expr, self._is_binding, bound)) in self._failures:
                return False
            self._failures.add(attempt)
        start = len(self._trail)
        for way in pattern._ways(expr):
            for goal in way:
                if not (yield goal):
                    break
            else:
                if pattern._holds(expr, self):
                    self._found.setdefault(pattern, []).append(expr)
                    self._trail.append(pattern)
                    self._failures.discard(attempt)
                    return True
            self._undo(start)
        return False

    def _undo(self, length: int) -> None:
        while len(self._trail) > length:
            found = self._found[pattern := self._trail.pop()]
            found.pop()
            if not found:
                del self._found[pattern]


def _sources(expr: Any) -> Sequence[Any]:
    """A call on a dominator's path may also take variables and constants."""
    if isinstance(expr, Call):
        return [arg for arg in expr.args if not isinstance(arg, Var | Constant | Leaf)]
    return parts_of(expr)
