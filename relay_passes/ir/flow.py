"""Editing a function's terms, while keeping track of readers and of the user's names."""

from collections.abc import Iterable, Iterator, Mapping

from tvm import relax

from relay_passes.ir.terms import IF, Names, Scope, Term

UNUSED = "no output depends on it"


class Flow:
    """A function under rewriting. Every edit takes time in proportion to what it touches."""

    def __init__(self, function: relax.Function, body: Scope) -> None:
        self.function = function
        self.body = body
        self.changed = False
        self.folded: list[tuple[Names, str]] = []

    def terms(self) -> list[Term]:
        """In program order; the terms and the result of a nested scope come before its owner."""
        return list(_walk(self.body))

    def insert(self, term: Term, before: Term, is_dataflow: bool) -> None:
        link(term, before, is_dataflow)
        self.changed = True

    def set_arg(self, reader: Term, position: int, term: Term) -> None:
        positions = reader.args[position].readers[reader]
        positions.discard(position)
        if not positions:
            del reader.args[position].readers[reader]
        reader.args[position] = term
        term.readers.setdefault(reader, set()).add(position)
        self.changed = True

    def replace(self, replacements: Mapping[Term, Term], reason: str) -> list[Term]:
        """Let the readers of each old term read the new one, and return the terms added.

        The added terms stand for all that die. If there are none, those were folded for `reason`.
        """
        added = [term for old, new in replacements.items() for term in self._place(new, old)]
        for old, new in replacements.items():
            if new in added:
                new.tensors = old.tensors
            for reader, positions in list(old.readers.items()):
                for position in list(positions):
                    self.set_arg(reader, position, new)
        dead = self.remove_unread(replacements)
        sources = {term.source for term in added}
        loose = tuple(term.names for term in reversed(dead) if term.names and term not in sources)
        for term in added:
            term.names = (term.source.names, loose) if term.source else loose
            term.label = (term.source or next(iter(replacements))).label
            term.source = None
        if not added:
            self.folded.append((loose, reason))
        return added

    def inline(self, branch: Term, scope: Scope) -> None:
        """Move the terms of one of an If's scopes in front of it."""
        assert branch.op == IF
        for term in list(scope):
            _unlink(term)
            term.scope = branch.scope
            _chain(term, branch)
        self.changed = True

    def remove_unread(self, terms: Iterable[Term]) -> list[Term]:
        """Remove those of `terms` that nothing reads, then what only they read, and so on."""
        dead = []
        pending = list(terms)
        while pending:
            term = pending.pop()
            if term.readers or term.pinned or term.scope is None or term.value is None:
                continue
            for gone in (term, *(inner for scope in term.scopes for inner in _walk(scope))):
                for arg in gone.args:
                    arg.readers.pop(gone, None)
                pending += gone.args
                dead.append(gone)
                _unlink(gone)
                gone.args, gone.value, gone.scope = [], None, None
            self.changed = True
        return dead

    def remove_dead(self) -> list[Term]:
        dead = self.remove_unread(self.terms())
        self.folded.append((tuple(term.names for term in dead), UNUSED))
        return dead

    def close(self) -> None:
        """Break the cycles among the terms, which would hold weights until the next collection."""
        for term in self.terms():
            for arg in term.args:
                arg.readers.clear()
            term.args, term.value = [], None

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
    term.scope, term.is_dataflow = before.scope, is_dataflow
    _chain(term, before)
    register_reader(term)


def register_reader(term: Term) -> None:
    for position, arg in enumerate(term.args):
        arg.readers.setdefault(term, set()).add(position)


def _chain(term: Term, before: Term) -> None:
    term.before, term.after = before.before, before
    term.before.after = before.before = term


def _unlink(term: Term) -> None:
    term.before.after, term.after.before = term.after, term.before
    term.before = term.after = term


def _walk(scope: Scope) -> Iterator[Term]:
    for term in list(scope):
        for inner in term.scopes:
            yield from _walk(inner)
        yield term
    yield scope.result
