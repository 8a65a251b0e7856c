"""Rules, the loop that applies them to a fixed point, and their wrapping as TVM passes."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import tvm
import tvm_ffi

from op_strategies.base.errors import AscendError
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import Edit, GraphPass
from relay_passes.ir.terms import RETURN, Term
from relay_passes.ir.terms import Declined as Declined
from relay_passes.report import Decline, PassReport, Rewrite, publish
from relay_passes.rewrite.patterns import Bindings, Pattern

PRECISIONS = ("origin", "fp16")


@dataclass(frozen=True)
class Match:
    root: Term
    bindings: Bindings
    precision: str
    # A pass of `relay.transform` sees a program whose parameters may yet be bound to constants.
    as_relay: bool

    def __getitem__(self, pattern: Pattern) -> Term:
        return self.bindings[pattern]

    def __contains__(self, pattern: Pattern) -> bool:
        return pattern in self.bindings

    @property
    def calls(self) -> list[Term]:
        """The calls that the pattern spells out, the root last."""
        found = (term for pattern, term in self.bindings.items() if pattern.args is not None)
        return list(dict.fromkeys([self.root, *found]))[::-1]

    def stored(self, dtype: str) -> str:
        """The dtype in which values of `dtype` will be kept once all passes have run."""
        return "float16" if (dtype, self.precision) == ("float32", "fp16") else dtype


# A rule gives the root's replacement, or replacements for other terms, or None if it is no case.
Outcome = Term | Mapping[Term, Term] | None


@dataclass(frozen=True)
class Rule:
    pattern: Pattern
    apply: Callable[[Match], Outcome]
    shares: bool  # whether the calls inside the pattern may have other readers
    folds: str  # what is recorded for nodes that nothing stands for afterwards

    @property
    def name(self) -> str:
        return self.apply.__name__


def rule(
    pattern: Pattern, *, shares: bool = False, folds: str = "it has no effect"
) -> Callable[[Callable[[Match], Outcome]], Rule]:
    return lambda apply: Rule(pattern, apply, shares, folds)


def check_private(inner: Iterable[Term], group: Collection[Term]) -> None:
    """Decline unless only `group` reads the `inner` terms, which would else be computed twice."""
    for term in inner:
        for reader in term.readers:
            if reader.op == RETURN and reader.scope is term.scope:
                raise Declined("an intermediate result is also an output")
            if reader not in group or reader.scope is not term.scope:
                raise Declined("an intermediate result is used elsewhere")


@dataclass
class Log:
    """The report of a pass, while it runs."""

    rewrites: list[Rewrite] = field(default_factory=list)
    declined: list[Decline] = field(default_factory=list)

    def rewrote(self, rule: str, *terms: Term) -> None:
        self.rewrites.append(Rewrite(rule, _labels(terms)))

    def decline(self, rule: str, reason: str, *terms: Term) -> None:
        self.declined.append(Decline(rule, _labels(terms), reason))


def _labels(terms: Iterable[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(term.label for term in terms))


def apply_rules(
    flow: Flow, rules: Sequence[Rule], log: Log, precision: str = "origin", as_relay: bool = False
) -> None:
    """Sweep until no rule applies. New terms are tried at once, so a chain takes one sweep."""
    declined_before = len(log.declined)
    match = functools.partial(Match, precision=precision, as_relay=as_relay)
    while True:
        del log.declined[declined_before:]
        rewritten_before = len(log.rewrites)
        pending = flow.terms()[::-1]
        while pending:
            term = pending.pop()
            if term.scope is not None and not term.pinned:
                pending += reversed(_rewrite(flow, term, rules, log, match))
        if len(log.rewrites) == rewritten_before:
            return


def _rewrite(
    flow: Flow, root: Term, rules: Sequence[Rule], log: Log, new_match: Callable[..., Match]
) -> list[Term]:
    for rule in rules:
        if rule.pattern.ops is not None and root.op not in rule.pattern.ops:
            continue
        refusal = None
        for bindings in rule.pattern.matches(root, {}):
            match = new_match(root, bindings)
            try:
                replacements = _replacements(rule, match)
            except Declined as declined:
                refusal = refusal or (str(declined), match.calls)
                continue
            if replacements:
                log.rewrote(rule.name, *match.calls)
                return flow.replace(replacements, rule.folds)
        if refusal:
            log.decline(rule.name, refusal[0], *refusal[1])
    return []


def _replacements(rule: Rule, match: Match) -> Mapping[Term, Term]:
    outcome = rule.apply(match)
    if outcome is None:
        return {}
    if not rule.shares:
        calls = match.calls
        check_private(calls[:-1], calls)
    replacements = {match.root: outcome} if isinstance(outcome, Term) else outcome
    if not all(tvm_ffi.structural_equal(old.ty, new.ty) for old, new in replacements.items()):
        raise Declined("the result would have another shape")
    return replacements


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise AscendError(f"Unknown precision {precision!r}. Choose {' or '.join(PRECISIONS)}.")


def flow_pass(
    name: str,
    opt_level: int,
    edit: Callable[[Flow, Log, tvm.IRModule], None],
    check: Edit = lambda graph: None,
) -> GraphPass:
    """A pass that checks the graph, then edits each function once its dead code is gone."""

    def run(graph: ModuleGraph) -> None:
        check(graph)
        log = Log()
        for flow in graph.open_flows.values():
            for term in flow.remove_dead():
                if term.names:
                    log.rewrote("unused", term)
            with np.errstate(all="ignore"):
                edit(flow, log, graph.source)
            if flow.changed:
                flow.record_folded()
        publish(PassReport(name, tuple(log.rewrites), tuple(log.declined)))

    return GraphPass(name, opt_level, run)


def rule_pass(
    name: str,
    opt_level: int,
    rules: Sequence[Rule],
    precision: str = "origin",
    as_relay: bool = False,
) -> GraphPass:
    check_precision(precision)
    return flow_pass(
        name, opt_level, lambda flow, log, _: apply_rules(flow, rules, log, precision, as_relay)
    )
