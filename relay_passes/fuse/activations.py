"""GELU and SiLU, however an exporter has grouped their factors.

Both are x times a function of a gate. Expanding the arithmetic around the gate as a polynomial
makes every grouping look the same.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tvm import relax

from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import add, anything, divide, number, op, scalar
from relay_passes.rewrite.rules import Match, check_private, rule
from relay_passes.simplify.rounding import is_float, limits

# The coefficient for each pair of exponents of (x, gate).
Polynomial = Mapping[tuple[int, int], float]

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "power", "square", "negative")
_TO_GATE, _TO_INPUT = 3, 6  # how many operators may lie between


@dataclass(frozen=True)
class _Activation:
    gate: str
    argument: Polynomial
    result: Polynomial
    make: Callable[..., relax.Expr]


_ROOT = math.sqrt(2 / math.pi)
_HALF_OPEN = {(1, 0): 0.5, (1, 1): 0.5}
_CUBIC = {(1, 0): _ROOT, (3, 0): 0.044715 * _ROOT}
_ACTIVATIONS = (
    _Activation("erf", {(1, 0): math.sqrt(0.5)}, _HALF_OPEN, relax.op.nn.gelu),
    _Activation("tanh", _CUBIC, _HALF_OPEN, relax.op.nn.gelu_tanh),
    _Activation("sigmoid", {(1, 0): 1.0}, {(1, 1): 1.0}, relax.op.nn.silu),
)
_GATES = {activation.gate: activation for activation in _ACTIVATIONS}


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    product: dict[tuple[int, int], float] = defaultdict(float)
    for (i, j), a in first.items():
        for (k, m), b in second.items():
            product[i + k, j + m] += a * b
    return product


def _expand(
    term: Term, variables: Sequence[Term], depth: int, seen: set[Term]
) -> Polynomial | None:
    """`term` as a polynomial in `variables`, if it is one. Adds the calls on the way to `seen`."""
    if term in variables:
        return {(1, 0) if term is variables[0] else (0, 1): 1.0}
    if (value := number(term)) is not None:
        return {(0, 0): value}
    if depth == 0 or term.op not in _ARITHMETIC:
        return None
    parts = []
    for arg in term.args:
        if (part := _expand(arg, variables, depth - 1, seen)) is None:
            return None
        parts.append(part)
    seen.add(term)
    first, second, last = parts[0], parts[-1], number(term.args[-1])
    match term.op:
        case "add" | "subtract":
            sign = 1 if term.op == "add" else -1
            return {k: first.get(k, 0) + sign * second.get(k, 0) for k in {*first, *second}}
        case "negative":
            return _times(first, {(0, 0): -1})
        case "multiply" | "square":
            return _times(first, second)
        case "divide" if last:
            return _times(first, {(0, 0): 1 / last})
        case "power" if last in (2, 3):
            return _times(first, first if last == 2 else _times(first, first))
    return None


def _equal(found: Polynomial | None, wanted: Polynomial, dtype: str) -> bool:
    tolerance = max(1e-4, 2 * limits(dtype)[0]) if dtype != "float64" else 1e-9
    return (
        found is not None
        and found.keys() == wanted.keys()
        and all(math.isclose(found[key], wanted[key], rel_tol=tolerance) for key in wanted)
    )


def _below(term: Term, depth: int) -> Iterator[Term]:
    """`term` and what its arithmetic is made from."""
    if not term.is_constant:
        yield term
    if depth and term.op in _ARITHMETIC:
        for arg in term.args:
            yield from _below(arg, depth - 1)


@rule(op("multiply divide add", where=lambda term: is_float(term.dtype)))
def gated_activation(match: Match) -> Term | None:
    """x * (1 + erf(x / √2)) / 2  →  gelu(x), also in its tanh form; x * sigmoid(x)  →  silu(x)"""
    root = match.root
    for gate in _below(root, _TO_GATE):
        if (activation := _GATES.get(gate.op)) is None:
            continue
        for data in dict.fromkeys(_below(gate.args[0], _TO_INPUT)):
            inner = {gate}
            argument = _expand(gate.args[0], [data], _TO_INPUT, inner)
            if _equal(argument, activation.argument, root.dtype) and _equal(
                _expand(root, [data, gate], _TO_GATE, inner), activation.result, root.dtype
            ):
                check_private(inner - {root}, inner)
                return call(activation.make, data)
    return None


x = anything()


@rule(divide(x, add(op("exp", op("negative", x)), scalar(1))))
def silu_by_exp(match: Match) -> Term:
    """x / (1 + exp(-x))  →  silu(x)"""
    return call(relax.op.nn.silu, match[x])


RULES = (gated_activation, silu_by_exp)
