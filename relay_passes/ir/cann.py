"""Terms in the vendor's words, and back.

A node that the vendor's interfaces have added or changed is an opaque call of the domain `CANN`.
It keeps its spelling and its private attributes until `lower` makes our operators of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.prototype import Trait, array_of, describe, find_op, get_op, read_call
from op_strategies.prototype.cann_form import Spelling, spelling_of
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.registry import cann_forms, facts_of_type
from relay_passes.ir import identity, terms
from relay_passes.ir.conversion import decompose, emitted
from relay_passes.ir.flow import Flow
from relay_passes.ir.identity import Identity
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import blaming
from relay_passes.ir.opaque import CANN, Opaque, opaque_call, read_opaque, unknown_type
from relay_passes.ir.terms import Term, const
from relay_passes.ir.wholes import fingerprint, wholes_of

_MAX_FOLDED = 200  # steps that lead to an input which has to be a constant


def identify(term: Term) -> Identity:
    """As the first form of its operator's record that can spell it."""
    own = identity.identify(term)
    if own.domain or own.inputs is None or own.opaque is not None:
        return own
    descs = [None if each is None else describe(each.expr) for each in own.inputs]
    is_typed = descs.count(None) == list(own.inputs).count(None)
    forms = facts_of_type(own.op_type).cann.forms if is_typed else ()
    for declared in (*forms, *filter(None, [find_op(own.op_type)])):
        spelling = Spelling(declared, own.op_type)
        if (found := spelling.read(own.attrs, descs)) is not None:
            (attrs, constants), rest = found, list(own.inputs)
            inputs: list[Term | None] = []
            for port in declared.inputs:
                if port.name in constants:
                    inputs.append(const(constants[port.name]))
                else:
                    count = len(rest) if port.is_dynamic else 1
                    inputs, rest = [*inputs, *(rest[:count] or [None] * count)], rest[count:]
            while inputs and inputs[-1] is None:
                inputs.pop()
            return Identity(spelling.type, CANN, attrs, inputs)
    return own


def regroup(graph: ModuleGraph, *, splits_gemm: bool) -> None:
    """Group the terms as CANN's ONNX plugin groups nodes, where our importer differs from it."""
    for flow in graph.open_flows.values():
        _join_wholes(flow)
        for term in flow.terms():
            if term.op == "add" and term.args[0].has(Trait.CONVOLUTION):
                _join_bias(flow, term, *term.args)
            elif splits_gemm and term.has(Trait.MATMUL) and len(term.args) == 3:
                _split_gemm(flow, term)


def _join_wholes(flow: Flow) -> None:
    wholes, groups = wholes_of(flow.function), defaultdict(list)
    for term in flow.terms() if wholes else ():
        if term.op[0] != "#" and term.nodes and term.nodes[-1] in wholes:
            groups[term.nodes[-1]].append(term)
    for name, group in groups.items():
        whole, last = wholes[name], group[-1]
        if fingerprint([(term.expr, term.current()) for term in group]) == whole.fingerprint:
            read = (arg for term in group for arg in term.args if arg not in group)
            x = next(arg for arg in read if isinstance(arg.expr, relax.Var))
            inputs = [x, *(const(*constant) for constant in whole.constants)]
            flow.replace({last: _node(whole.op_type, whole.attrs, inputs, last)}, "")


def _node(op_type: str, attrs: Mapping[str, Any], inputs: Sequence[Any], like: Term) -> Term:
    return terms.call(lambda *operands: call(op_type, attrs, operands, [like.ty]), *inputs)


def _join_bias(flow: Flow, add: Term, conv: Term, bias: Term) -> None:
    if len(conv.readers) > 1 or not {*conv.nodes} & {*add.nodes} or add.shape != conv.shape:
        return
    seen, along = identify(conv), (*conv.shape[1:2], *[1] * (conv.ndim - 2))
    if seen.attrs.get("data_format", "")[:2] != "NC" or bias.shape not in (along, (1, *along)):
        return
    if bias.is_constant:
        vector = const(bias.array.reshape(-1))
    elif bias.has(Trait.RESHAPE) and bias.args[0].ndim == 1:
        vector = bias.args[0]
    else:
        return
    flow.replace({add: _node(seen.op_type, seen.attrs, [*(seen.inputs or ()), vector], add)}, "")


def _split_gemm(flow: Flow, gemm: Term) -> None:
    own = identity.identify(gemm)
    if own.op_type == "Gemm" and own.attrs["alpha"] == own.attrs["beta"] == 1:
        product = terms.call(get_op("Gemm"), *gemm.args[:2], None, **own.attrs)
        flow.replace({gemm: product + gemm.args[2]}, "")


def call(
    op_type: str, attrs: Mapping[str, Any], operands: Operands, types: Sequence[tvm.ir.Type]
) -> relax.Call:
    return opaque_call(Opaque(op_type, CANN, attrs=attrs), operands, types)


def _read(expr: relax.Expr) -> tuple[str, Mapping[str, Any], Operands] | None:
    if (parsed := read_opaque(expr)) is None or parsed[0].domain != CANN:
        return None
    return parsed[0].type, parsed[0].attrs, parsed[1]


def is_vendors(term: Term) -> bool:
    return term.op == terms.OPAQUE and _read(term.value) is not None


def lower(graph: ModuleGraph) -> None:
    """Make our operators of the vendor's, except where an input's type is not known yet."""
    for flow in graph.flows.values():
        if not (waiting := list(filter(is_vendors, flow.terms()))):
            continue
        for term in waiting:
            with blaming(term.nodes):
                _lower(flow, term)
        flow.remove_dead()


def _lower(flow: Flow, term: Term) -> None:
    parsed = _read(term.current())
    assert parsed is not None
    decompose(flow, term, lambda _: Lowering.around(term.args).expression(*parsed))


@dataclass
class Lowering:
    """`bound_to` gives what a variable is bound to, so that a constant input may be computed."""

    bound_to: Callable[[relax.Expr], relax.Expr | None]
    _steps: int = 0

    @classmethod
    def around(cls, operands: Iterable[Term | None]) -> "Lowering":
        known = {term.expr: term for term in operands if term is not None}

        def bound_to(var: relax.Expr) -> relax.Expr | None:
            if (term := known.get(var)) is None or term.value is None:
                return None
            known.update((arg.expr, arg) for arg in term.args)
            if term.op == terms.DRAFT:  # its value is the node
                exprs = [arg.expr for arg in term.args]
                return call(term.value.op_type, term.value.attrs, exprs, [term.ty])
            return term.current() if term.op == terms.ITEM or term.op[0] != "#" else None

        return cls(bound_to)

    def expression(
        self, op_type: str, attrs: Mapping[str, Any], operands: Operands
    ) -> relax.Expr | None:
        """None while the type of an input is unknown."""
        if (spelling := spelling_of(op_type)) is None:
            raise AscendError(unknown(op_type))
        if any(operand is not None and describe(operand) is None for operand in operands):
            return None
        return spelling.lower(operands, attrs, self._value)

    def types(
        self, op_type: str, attrs: Mapping[str, Any], operands: Operands, count: int
    ) -> list[tvm.ir.Type]:
        """Of the first `count` results. Ours often has fewer than the vendor's operator."""
        _, value = emitted(lambda _: self.expression(op_type, attrs, operands))
        if value is None:
            return [unknown_type()] * count
        types = list(getattr(value.ty, "fields", [value.ty]))
        declared = getattr(spelling_of(op_type), "declared").outputs  # noqa: B009
        if len(types) < count or (len(types) > count and any(p.is_dynamic for p in declared)):
            raise AscendError(f"it has {len(types)} outputs, not {count}")
        return types[:count]

    def _value(self, expr: relax.Expr | None) -> Any:
        """An array, or several for a tuple; None if it is no constant."""
        self._steps += 1
        if expr is None or self._steps > _MAX_FOLDED:
            return None
        if isinstance(expr, relax.Var):
            return self._value(self.bound_to(expr))
        if isinstance(expr, relax.Tuple):
            return list(map(self._value, expr.fields))
        if isinstance(expr, relax.TupleGetItem):
            whole = self._value(expr.tuple_value)
            return whole[expr.index] if isinstance(whole, Sequence) else whole
        if (vendors := _read(expr)) is not None:
            bindings, result = emitted(lambda _: self.expression(*vendors))
            inner, outer = {each.var: each.value for each in bindings}, self.bound_to
            self.bound_to = lambda var: inner[var] if var in inner else outer(var)
            return self._value(result)
        if (parsed := read_call(expr)) is None or parsed[0].op.evaluate is None:
            return array_of(expr)
        arrays = []
        for operand in parsed[1]:
            arrays.append(self._value(operand))
            if arrays[-1] is None and operand is not None:
                return None
        found = parsed[0].op.evaluate(parsed[0], arrays)
        return found if len(parsed[0].outputs) > 1 else np.asarray(found)


def unknown(op_type: str) -> str:
    """Why there can be no node of this type."""
    if op_type.startswith("Hcom"):
        return f"{op_type} is a collective operator, and tvm-ascend simulates one chip"
    hint = suggestion(op_type, cann_forms(), cutoff=0.8)
    return f"tvm-ascend has no operator {op_type!r}, and none of that name is registered.{hint}"
