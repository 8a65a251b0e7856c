"""From a Relax function to its terms, and back."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from relay_passes.ir import terms
from relay_passes.ir.flow import Flow, link, register_reader
from relay_passes.ir.names import Origin, origin_of, span_of, with_folded
from relay_passes.ir.terms import Nesting, Scope, Term, flatten, infer, leaf, op_name

# What a variable stands for: a term, or a tuple of such.
_Bound = Term | tuple[Any, ...]


def read(function: relax.Function) -> Flow:
    return Flow(function, _Reader().scope(function.body, function.params))


def write(flow: Flow) -> relax.Function:
    """The function as it now is. Each call is stamped once, here."""
    if not flow.changed:
        return flow.function
    writer = _Writer()
    function = _with_body(flow.function, writer.scope(flow.body))
    by_reason: dict[str, list[Any]] = {}
    for names, reason in flow.folded:
        by_reason.setdefault(reason, []).append(names)
    folded = {
        node: reason
        for reason, names in by_reason.items()
        for node in flatten(tuple(names))
        if node not in writer.nodes
    }
    return with_folded(function, folded)


class _Reader:
    def __init__(self) -> None:
        self._bound: dict[relax.Expr, _Bound] = {}

    def scope(self, body: relax.Expr, params: Sequence[relax.Var] = ()) -> Scope:
        scope = Scope(body, [Term(terms.PARAMETER, param) for param in params])
        for param in scope.params:
            param.label = param.expr.name
            self._bound[param.expr] = param
        blocks, result = (body.blocks, body.body) if isinstance(body, relax.SeqExpr) else ([], body)
        for source in blocks:
            dataflow = isinstance(source, relax.DataflowBlock)
            for binding in source.bindings:
                self._binding(binding, scope, dataflow)
        self._connect(scope.result, [result], scope, dataflow=False)
        register_reader(scope.result)
        return scope

    def _binding(self, binding: relax.Binding, scope: Scope, dataflow: bool) -> None:
        var, value = binding.var, binding.value
        if isinstance(binding, relax.MatchCast):
            term = Term(terms.MATCH_CAST, var, binding)
            self._connect(term, [value], scope, dataflow)
            term.pinned = True
        elif isinstance(value, relax.Call | relax.If | relax.Function | relax.TupleGetItem):
            self._bound[var] = self._computed(var, value, scope, dataflow)
            return
        elif _is_data(var.ty) and tvm_ffi.structural_equal(var.ty, value.ty):
            self._bound[var] = self._operand(value, scope, dataflow)
            return
        else:
            term = Term(terms.BIND, var, value)
            self._connect(term, [value], scope, dataflow)
        self._bound[var] = self._add(term, scope, dataflow)

    def _computed(self, var: relax.Var, value: relax.Expr, scope: Scope, dataflow: bool) -> _Bound:
        if isinstance(value, relax.TupleGetItem):
            whole = self._operand(value.tuple_value, scope, dataflow)
            if isinstance(whole, tuple):
                field: _Bound = whole[value.index]
                return field
            term = Term(terms.ITEM, var, value, [whole])
            term.tensors, term.label = whole.tensors[value.index :][:1], whole.label
        elif isinstance(value, relax.Function):
            term = self._bound[var] = Term(terms.FUNCTION, var, value)  # it may call itself
            term.scopes = (self.scope(value.body, value.params),)
        elif isinstance(value, relax.If):
            term = Term(terms.IF, var, value)
            self._connect(term, [value.cond], scope, dataflow)
            term.scopes = (self.scope(value.true_branch), self.scope(value.false_branch))
            term.pinned = relax.analysis.contains_impure_call(value)
        elif isinstance(value.op, tvm.ir.Op):
            term = Term(op_name(value.op), var, value)
            self._connect(term, value.args, scope, dataflow)
            term.pinned = not value.op.get_attr("FPurity")
        else:
            term = Term(terms.CALL, var, value)
            self._connect(term, [value.op, *value.args], scope, dataflow)
            term.pinned = not getattr(value.op.ty, "purity", False)
        if term.op != terms.ITEM and (origin := origin_of(value)) != Origin():
            term.names, term.tensors = origin.nodes, origin.tensors
            term.label = origin.nodes[0] if origin.nodes else ""
        return self._add(term, scope, dataflow)

    def _add(self, term: Term, scope: Scope, dataflow: bool) -> Term:
        term.label = term.label or term.expr.name
        # Types refer to numbers and shapes by their variables, which therefore have to stay.
        term.pinned |= isinstance(term.ty, tvm.ir.PrimType)
        for shape in _shape_variables(term.ty):
            if isinstance(definition := self._bound.get(shape), Term):
                definition.pinned = True
        link(term, scope.result, dataflow)
        return term

    def _operand(self, expr: relax.Expr, scope: Scope, dataflow: bool) -> _Bound:
        if (bound := self._bound.get(expr)) is not None:
            return bound
        if isinstance(expr, relax.Tuple):
            return tuple(self._operand(field, scope, dataflow) for field in expr.fields)
        nested = isinstance(expr, relax.Call | relax.If | relax.TupleGetItem)
        if nested and not isinstance(expr.ty, tvm.ir.PrimType):
            bound = self._computed(relax.Var("lv", expr.ty), expr, scope, dataflow)
        else:
            bound = leaf(expr)
        self._bound[expr] = bound
        return bound

    def _connect(self, term: Term, exprs: Sequence[Any], scope: Scope, dataflow: bool) -> None:
        nesting = tuple(_spread(self._operand(e, scope, dataflow), term.args) for e in exprs)
        term.nesting = nesting if any(isinstance(part, tuple) for part in nesting) else None


def _spread(bound: _Bound, args: list[Term]) -> Nesting:
    if isinstance(bound, tuple):
        return tuple(_spread(part, args) for part in bound)
    args.append(bound)
    return len(args) - 1


def _is_data(ty: tvm.ir.Type) -> bool:
    return isinstance(ty, relax.TensorType | tvm.ir.TupleType)


def _shape_variables(ty: tvm.ir.Type) -> list[relax.Var]:
    if isinstance(ty, tvm.ir.TupleType):
        return [shape for field in ty.fields for shape in _shape_variables(field)]
    return [ty.shape] if isinstance(getattr(ty, "shape", None), relax.Var) else []


class _Writer:
    def __init__(self) -> None:
        self.nodes: set[str] = set()
        self._variables: dict[Term, relax.Var] = {}

    def scope(self, scope: Scope) -> relax.SeqExpr:
        blocks = []
        for is_dataflow, run in itertools.groupby(scope, key=lambda term: term.is_dataflow):
            block = dict.fromkeys(run)
            kind = relax.DataflowBlock if is_dataflow else relax.BindingBlock
            blocks.append(kind([self._binding(term, block) for term in block]))
        (result,) = scope.result.operands(self._arguments(scope.result))
        return typed(relax.SeqExpr(blocks, result), scope.ty)

    def _arguments(self, term: Term) -> list[relax.Expr]:
        return [self._variables.get(arg, arg.expr) for arg in term.args]

    def _variable(self, term: Term, block: Collection[Term]) -> relax.Var:
        local = term.is_dataflow and all(reader in block for reader in term.readers)
        if not _is_data(term.ty) or local == isinstance(term.expr, relax.DataflowVar):
            return term.expr
        return (relax.DataflowVar if local else relax.Var)(term.expr.name, term.ty)

    def _binding(self, term: Term, block: Collection[Term]) -> relax.Binding:
        var = self._variables[term] = self._variable(term, block)
        arguments = self._arguments(term)
        nodes = flatten(term.names)
        self.nodes.update(nodes)
        named = nodes or any(term.tensors)
        span = span_of(Origin(nodes, term.tensors)) if named else term.value.span
        if term.op == terms.MATCH_CAST:
            return relax.MatchCast(var, term.operands(arguments)[0], term.value.ty)
        if term.op == terms.BIND:
            (value,) = term.operands(arguments)
        elif term.op == terms.FUNCTION:
            value = _with_body(term.value, self.scope(term.scopes[0]))
        elif term.op == terms.IF:
            value = typed(relax.If(arguments[0], *map(self.scope, term.scopes), span), term.ty)
        elif isinstance(value := term.current(arguments), relax.Call):
            value = relax.Call(value.op, value.args, value.attrs, value.ty_args, span, term.ty)
        return relax.VarBinding(var, value)


def typed(expr: relax.Expr, ty: tvm.ir.Type) -> relax.Expr:
    """A new expression with the type it is known to have; inferring it would walk all of it."""
    if ty.is_missing():
        return infer(expr)
    if expr.ty.is_missing():
        relax.expr._update_type(expr, ty)
    return expr


def _with_body(function: relax.Function, body: relax.Expr) -> relax.Function:
    return relax.Function(
        function.params, body, function.ret_ty, function.is_pure, function.attrs, function.span
    )
