"""Editing a function's terms, while keeping track of readers and of the user's names."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tvm
from tvm import relax

from relay_passes.ir.terms import IF, ITEM, Bound, Names, Nesting, Scope, Term, flatten

UNUSED = "no output depends on it"


class Flow:
    """A function under rewriting. Every edit takes time in proportion to what it touches."""

    def __init__(self, function: relax.Function, body: Scope) -> None:
        self.function = function  # as it was read: its attributes still count
        self.body = body
        self.changed = False  # since it was last written
        self.folded: dict[str, str] = {}  # the nodes that no term stands for, with the reason
        self.lost: list[tuple[Names, str]] = []  # of removed terms; others may bear them still

    def terms(self) -> list[Term]:
        """In program order; the terms and the result of a nested scope come before its owner."""
        return list(walk(self.body))

    def scopes(self) -> list[Scope]:
        return [scope for term in self.terms() for scope in term.scopes] + [self.body]

    def insert(self, term: Term, before: Term, is_dataflow: bool) -> None:
        link(term, before, is_dataflow)
        self.changed = True

    def set_arg(self, reader: Term, position: int, term: Term) -> None:
        set_arg(reader, position, term)
        self.changed = True

    def replace(self, replacements: Mapping[Term, Term], reason: str) -> list[Term]:
        """Let the readers of each old term read the new one, and return the terms added.

        The added terms stand for all that die. If there are none, those were folded for `reason`.
        """
        added = [term for old, new in replacements.items() for term in self._place(new, old)]
        for old, new in replacements.items():
            if new in added:
                new.tensors = old.tensors
            redirect(old, new)
            self.changed = True
        dead = self.remove_unread(replacements)
        sources = {term.source for term in added}
        loose = tuple(term.names for term in reversed(dead) if term.names and term not in sources)
        for term in added:
            term.names = (term.source.names, loose) if term.source else loose
            term.label = (term.source or next(iter(replacements))).label
            term.source = None
        if not added:
            self.lost.append((loose, reason))
        return added

    def inline(self, branch: Term, scope: Scope) -> None:
        """Move the terms of one of an If's scopes in front of it."""
        assert branch.op == IF
        for term in list(scope):
            move(term, branch)
        self.changed = True

    def remove_unread(self, terms: Iterable[Term]) -> list[Term]:
        """Remove those of `terms` that nothing reads, then what only they read, and so on."""
        dead = []
        pending = list(terms)
        while pending:
            term = pending.pop()
            if term.readers or term.pinned or term.scope is None or term.value is None:
                continue
            for gone in (term, *(inner for scope in term.scopes for inner in walk(scope))):
                pending += gone.args
                dead.append(gone)
                remove(gone)
            self.changed = True
        return dead

    def remove_dead(self) -> list[Term]:
        dead = self.remove_unread(self.terms())
        self.lost.append((tuple(term.names for term in dead), UNUSED))
        return dead

    def record_folded(self) -> None:
        """Note the lost names that no term bears. A term's label becomes the first of its own."""
        borne: set[str] = set()
        for term in walk(self.body):
            if term.names:
                term.names = flatten(term.names)
                borne.update(term.names)
                term.label = term.names[0] if term.names else term.label
        by_reason: dict[str, list[Names]] = {}
        for names, reason in self.lost:
            by_reason.setdefault(reason, []).append(names)
        gone = {n: why for why, lost in by_reason.items() for n in flatten(tuple(lost))}
        self.folded = {n: why for n, why in gone.items() if n not in borne} | self.folded
        self.lost = []

    def copy(self) -> "Flow":
        copies: dict[Term, Term] = {}

        def fresh(term: Term) -> Term:
            new = copies[term] = copy.copy(term)
            new.readers, new.args = {}, [copies.get(arg) or fresh(arg) for arg in term.args]
            return new

        def scope_like(old: Scope, owner: Term | None) -> Scope:
            new = Scope(old.ty, list(map(fresh, old.params)), owner)
            for term in map(fresh, old):
                term.scopes = tuple(scope_like(inner, term) for inner in term.scopes)
                link(term, new.result, term.is_dataflow)
            connect(new.result, fresh(old.result).nested)
            return new

        flow = copy.copy(self)
        flow.body, flow.lost = scope_like(self.body, None), list(self.lost)
        return flow

    def close(self) -> None:
        """Break the cycles among the terms, which would hold weights until the next collection."""
        for term in self.terms():
            for arg in term.args:
                arg.readers.clear()
            term.args, term.value, term._state, term._read = [], None, (), None

    def _place(self, root: Term, anchor: Term) -> Iterator[Term]:
        pending = [(root, anchor)]
        while pending:
            term, anchor = pending[-1]
            anchor = term.source or anchor
            if not term.is_new:
                pending.pop()
            elif waiting := [(arg, anchor) for arg in term.args if arg.is_new]:
                pending += reversed(waiting)
            else:
                self.insert(term, anchor, anchor.is_dataflow)
                yield term


def link(term: Term, before: Term, is_dataflow: bool) -> None:
    """Put `term` into the scope of `before`, and tell its arguments that it reads them."""
    term.is_dataflow = is_dataflow
    _chain(term, before)
    _register_reader(term)


def move(term: Term, before: Term) -> None:
    if term is not before:
        _unlink(term)
        _chain(term, before)


def remove(term: Term) -> None:
    connect(term, ())
    _unlink(term)
    term.value = term.scope = None


def set_arg(reader: Term, position: int, term: Term) -> None:
    positions = reader.args[position].readers[reader]
    positions.discard(position)
    if not positions:
        del reader.args[position].readers[reader]
    reader.args[position] = term
    term.readers.setdefault(reader, set()).add(position)


def connect(term: Term, operands: Sequence[Bound]) -> None:
    """Give `term` these arguments in place of all that it has."""
    for arg in term.args:
        arg.readers.pop(term, None)
    term.args = []
    nesting = tuple(_spread(operand, term.args) for operand in operands)
    term.nesting = nesting if any(isinstance(part, tuple) for part in nesting) else None
    _register_reader(term)


def redirect(old: Term, new: Bound) -> None:
    """Let all that reads `old` read `new`. If that is a tuple, the items of `old` go."""

    def exchanged(part: Bound) -> Bound:
        return (
            tuple(map(exchanged, part)) if isinstance(part, tuple) else new if part is old else part
        )

    for reader, positions in list(old.readers.items()):
        if isinstance(new, Term):
            for position in list(positions):
                set_arg(reader, position, new)
        elif reader.op != ITEM:
            connect(reader, list(map(exchanged, reader.nested)))
        elif reader is not new[reader.value.index]:
            redirect(reader, new[reader.value.index])
            remove(reader)


def unpack(term: Term) -> Bound:
    """A term for each tensor of a tuple, right behind it. Its readers then read those."""
    if not isinstance(term.ty, tvm.ir.TupleType):
        return term
    assert term.scope is not None
    present = {r.value.index: r for r in reversed(term.readers) if r.op == ITEM}
    end, items = (term.after or term.scope.result.after), []  # a parameter is in no ring
    for index, ty in enumerate(term.ty.fields):
        if (item := present.get(index)) is None:
            item = Term(ITEM, relax.Var("lv", ty), relax.TupleGetItem(term.expr, index), [term])
            link(item, end, term.is_dataflow)
        end = end.after if item is end else end
        move(item, end)
        item.is_dataflow, item.label = term.is_dataflow, term.label
        item.tensors = term.tensors[index:][:1]
        items.append(item)
    redirect(term, tuple(items))
    return tuple(map(unpack, items))


def walk(scope: Scope) -> Iterator[Term]:
    for term in list(scope):
        for inner in term.scopes:
            yield from walk(inner)
        yield term
    yield scope.result


def _spread(bound: Bound, args: list[Term]) -> Nesting:
    if isinstance(bound, tuple):
        return tuple(_spread(part, args) for part in bound)
    args.append(bound)
    return len(args) - 1


def _register_reader(term: Term) -> None:
    for position, arg in enumerate(term.args):
        arg.readers.setdefault(term, set()).add(position)


def _chain(term: Term, before: Term) -> None:
    term.scope, term.before, term.after = before.scope, before.before, before
    term.before.after = before.before = term


def _unlink(term: Term) -> None:
    term.before.after, term.after.before = term.after, term.before
    term.before = term.after = term
