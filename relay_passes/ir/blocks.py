"""Rewrites the binding blocks of a module, wherever they are nested, and keeps the spans."""

from collections.abc import Callable, Mapping, Sequence

import tvm
from tvm import relax

# rewrite(bindings, is_dataflow, escaping): `escaping` holds the variables read after the block.
BlockRewrite = Callable[[Sequence[relax.Binding], bool, set[relax.Var]], Sequence[relax.Binding]]


def rewrite_blocks(mod: tvm.IRModule, rewrite: BlockRewrite) -> tvm.IRModule:
    """A copy of `mod` with each block rewritten, except in regions that a backend owns."""
    builder = relax.BlockBuilder(mod)

    def nested(expr: relax.Expr) -> relax.Expr:
        if isinstance(expr, relax.Function) and "Codegen" not in expr.attrs:
            body = nested(expr.body)
            return relax.Function(expr.params, body, expr.ret_ty, expr.is_pure, expr.attrs)
        if isinstance(expr, relax.If):
            branches = (nested(expr.true_branch), nested(expr.false_branch))
            return builder.normalize(relax.If(expr.cond, *branches, expr.span))
        if not isinstance(expr, relax.SeqExpr):
            return expr
        blocks: list[relax.BindingBlock] = []
        escaping = set(reads(expr.body))
        for block in reversed(expr.blocks):
            bindings = [rebind(binding) for binding in block.bindings]
            dataflow = isinstance(block, relax.DataflowBlock)
            blocks.append(type(block)(rewrite(bindings, dataflow, escaping)))
            escaping.update(var for binding in bindings for var in reads(binding.value))
        return builder.normalize(relax.SeqExpr(blocks[::-1], expr.body))

    def rebind(binding: relax.Binding) -> relax.Binding:
        if isinstance(binding.value, relax.If | relax.Function):
            return relax.VarBinding(binding.var, nested(binding.value))
        return binding

    result = mod.clone()
    for name, function in mod.functions_items():
        if isinstance(function, relax.Function):
            result[name] = nested(function)
    return result


def reads(expr: relax.Expr) -> list[relax.Var]:
    """The variables that an expression reads, with repetitions."""
    if isinstance(expr, relax.Var):
        return [expr]
    if isinstance(expr, relax.Call):
        return [var for part in (expr.op, *expr.args) for var in reads(part)]
    if isinstance(expr, relax.Tuple):
        return [var for field in expr.fields for var in reads(field)]
    if isinstance(expr, relax.TupleGetItem):
        return reads(expr.tuple_value)
    if isinstance(expr, relax.If | relax.Function | relax.SeqExpr):
        return list(relax.analysis.free_vars(expr))
    return []


def substitute(expr: relax.Expr, values: Mapping[relax.Var, relax.Expr]) -> relax.Expr:
    """A call, tuple or item with other expressions of the same types for its variables."""
    if isinstance(expr, relax.Var):
        return values.get(expr, expr)
    if isinstance(expr, relax.Call):
        arguments = [substitute(argument, values) for argument in expr.args]
        return relax.Call(expr.op, arguments, expr.attrs, expr.ty_args, expr.span, expr.ty)
    if isinstance(expr, relax.Tuple):
        return relax.Tuple([substitute(field, values) for field in expr.fields])
    if isinstance(expr, relax.TupleGetItem):
        return relax.TupleGetItem(substitute(expr.tuple_value, values), expr.index)
    return expr
