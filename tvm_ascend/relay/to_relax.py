"""From Relay's expressions to typed Relax. Lets and calls of functions are inlined."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error
from relay_passes.ir.conversion import emitted, read, typed, write
from relay_passes.ir.terms import infer
from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN
from tvm_ascend.relay.depth import check_nesting
from tvm_ascend.relay.expr import Call, GlobalVar, If, Let, Tuple, TupleGetItem, Var, as_expr
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.mistakes import cause_of
from tvm_ascend.relay.scopes import read_from_outside
from tvm_ascend.relay.table import OPERATORS, READERS, Operator, dtype_of, plain_attrs
from tvm_ascend.relay.ty import TensorType, relay_type
from tvm_ascend.relay.views import node_of


def lower_function(function: Function, mod: tvm.IRModule | None = None) -> relax.Function:
    """`mod` has the global functions that it calls."""
    if function.is_lowered:
        return function.node.with_attr(DIALECT, function.attrs.get(DIALECT, WRITTEN))
    lowering = _Lowering(function.result, mod)
    body = lowering.scope(function.result)
    declared = set(function.params)
    if unbound := [var for var in lowering.free if var not in declared]:
        raise AscendError(f"The function uses %{unbound[0].name}, which is not a parameter.")
    params = [lowering.typed_var(param) for param in function.params]
    if function.ret_type is not None and function.ret_type != relay_type(body.ty):
        raise AscendError(f"The function gives {relay_type(body.ty)}, not {function.ret_type}.")
    attrs = tvm.ir.DictAttrs({DIALECT: WRITTEN, **dict(function.attrs.items())})
    flow = read(relax.Function(params, body, body.ty, True, attrs))
    result = write(flow)  # which makes dataflow variables of those that can be
    flow.close()
    return result


def infer_type(expr: Any) -> tvm.ir.Type:
    lowering = _Lowering(expr, None, trusts_types=True)
    return lowering.typed_var(expr).ty if isinstance(expr, Var) else lowering.scope(expr).ty


class _Fields(tuple[Any, ...]):
    """The value of a tuple."""

    @functools.cached_property
    def nesting(self) -> int:
        return 1 + max((field.nesting for field in self if isinstance(field, _Fields)), default=0)


class _Lowering:
    def __init__(self, root: Any, mod: tvm.IRModule | None, *, trusts_types: bool = False) -> None:
        self.free: list[Var] = []
        self._root, self._mod, self._trusts_types = root, mod, trusts_types
        self._callers: list[tuple[_Lowering, Any]] = []  # each with what it has called
        self._level = 0
        self._outside: dict[If, list[Any]] | None = None
        self._values: dict[Any, Any] = {}
        self._inferred: dict[Any, relax.Var] = {}
        self._bindings: list[relax.Binding] = []

    def typed_var(self, var: Any) -> relax.Expr:
        if not isinstance(var.ty, relax.AnyType) or not isinstance(var, relax.Var):
            return node_of(var)
        if var not in self._inferred:
            raise AscendError(
                f"The type of %{var.name} cannot be inferred. Give relay.var a shape for it."
            )
        return self._inferred[var]

    def scope(self, expr: Any) -> relax.SeqExpr:
        check_nesting(self._level, "branches and calls of functions")
        outer, known = self._bindings, len(self._values)
        self._bindings, self._level = [], self._level + 1
        result = self._typed(self._value(expr))
        blocks = [
            (relax.BindingBlock if is_if else relax.DataflowBlock)(list(bindings))
            for is_if, bindings in itertools.groupby(
                self._bindings, lambda binding: isinstance(binding.value, relax.If)
            )
        ]
        self._bindings, self._level = outer, self._level - 1
        while len(self._values) > known:
            self._values.popitem()
        return typed(relax.SeqExpr(blocks, result), result.ty)

    def _typed(self, value: Any) -> relax.Expr:
        if isinstance(value, tuple):
            return infer(relax.Tuple([self._typed(field) for field in value]))
        if isinstance(value, Function):
            raise AscendError("A function can be called, but cannot be a value.")
        return self.typed_var(value)

    def _bind(self, value: relax.Expr) -> relax.Var:
        var = relax.Var(f"lv{len(self._values)}", value.ty)
        self._bindings.append(relax.VarBinding(var, value))
        return var

    def _value(self, root: Any) -> Any:
        """A Relax variable or constant, a Python tuple of values, or a Function."""
        pending = [root]
        while pending:
            expr = pending[-1]
            if expr in self._values:
                pending.pop()
            elif self._is_given(expr):
                self._values[expr] = relax.Var("known", expr.known_type)
            elif waiting := self._waiting(expr):
                pending += reversed(waiting)
            else:
                self._values[expr] = self._lowered(expr)
        return self._values[root]

    def _is_given(self, expr: Any) -> bool:
        return self._trusts_types and isinstance(expr, Call | If) and expr.known_type is not None

    def _waiting(self, expr: Any) -> list[Any]:
        parts: Sequence[Any] = ()
        if isinstance(expr, Let):
            if expr.value in self._values:
                self._values[expr.var] = self._values[expr.value]
            parts = [expr.body] if expr.value in self._values else [expr.value]
        elif isinstance(expr, If):
            if self._outside is None:
                self._outside = read_from_outside(self._root, self._is_given)
            parts = [expr.cond, *self._outside[expr]]
        elif isinstance(expr, Call | Tuple | TupleGetItem):
            parts = expr.parts
        return [part for part in parts if part not in self._values]

    def _lowered(self, expr: Any) -> Any:
        values = self._values
        if isinstance(expr, Call):
            return self._call(expr, values[expr.op], [values[arg] for arg in expr.args])
        if isinstance(expr, Tuple):
            fields = _Fields(values[field] for field in expr.fields)
            check_nesting(fields.nesting, "tuples")
            return fields
        if isinstance(expr, TupleGetItem):
            return self._item(values[expr.tuple_value], expr.index)
        if isinstance(expr, Let):
            return values[expr.body]
        if isinstance(expr, If):
            return self._if(expr)
        if isinstance(expr, Var):
            for caller, _ in reversed(self._callers):
                if expr in caller._values:
                    return caller._values[expr]
            self.free.append(expr)
        return expr if isinstance(expr, Function) else node_of(expr)

    def _item(self, whole: Any, index: int) -> Any:
        items = whole if isinstance(whole, tuple) else getattr(whole.ty, "fields", ())
        if not 0 <= index < len(items):
            raise AscendError(f"{relay_type(self._typed(whole).ty)} has no item {index}.")
        if isinstance(whole, tuple):
            return whole[index]
        return self._bind(infer(relax.TupleGetItem(whole, index)))

    def _if(self, expr: If) -> relax.Var:
        cond = self._typed(self._values[expr.cond])
        if relay_type(cond.ty) != TensorType((), "bool"):
            raise AscendError(f"The condition of an If is a bool, not {relay_type(cond.ty)}.")
        first, second = self.scope(expr.true_branch), self.scope(expr.false_branch)
        if relay_type(first.ty) != relay_type(second.ty):
            raise AscendError(
                f"The branches of an If give {relay_type(first.ty)} and {relay_type(second.ty)}."
            )
        return self._bind(typed(relax.If(cond, first, second, expr.span), first.ty))

    def _call(self, call: Call, callee: Any, values: list[Any]) -> Any:
        if not isinstance(callee, tvm.ir.Op):
            return self._inline(callee, values)
        if (operator := OPERATORS.get(callee.name)) is None:
            operands = [self._typed(value) for value in values]
            return self._bind(
                infer(relax.Call(callee, operands, call.attrs, call.ty_args, call.span))
            )
        attrs = plain_attrs(call.attrs)
        operands = []
        try:
            operands += map(self._typed, values[:1])
            self._infer_weights(operator, values, attrs)
            operands += map(self._typed, values[1:])
            return self._bind(_as_relax(operator, call, operands, attrs))
        except (MemoryError, InternalError):
            raise
        except Exception as error:
            types = ", ".join(_show(self._inferred.get(value, value)) for value in values)
            if (cause := cause_of(error, operator.name, operands, attrs)) is None:
                raise internal_error(f"{operator.name} of ({types})", error) from error
            raise AscendError(f"{operator.name} cannot take ({types}): {cause}") from error

    def _infer_weights(self, operator: Operator, values: list[Any], attrs: dict[str, Any]) -> None:
        untyped = [
            index
            for index, value in enumerate(values)
            if isinstance(getattr(value, "ty", None), relax.AnyType) and value not in self._inferred
        ]
        if not untyped or operator.weights is None:
            return
        data = self._typed(values[0])
        shapes = [None, *operator.weights(data, attrs)]
        for index in untyped:
            if index < len(shapes) and (sizes := shapes[index]) is not None:
                ty = node_of(TensorType(sizes, dtype_of(data)))
                self._inferred[values[index]] = relax.Var(values[index].name, ty)

    def _inline(self, callee: Any, values: list[Any]) -> Any:
        if any(earlier.same_as(callee) for _, earlier in self._callers):
            raise AscendError("Recursive Relay functions are not supported. Unroll the loop.")
        function = callee
        if isinstance(callee, GlobalVar):
            if self._mod is None or callee.name_hint not in self._mod:
                raise AscendError(f"The module has no function @{callee.name_hint}.")
            function = as_expr(self._mod[callee.name_hint])
        if not isinstance(function, Function) or len(function.params) != len(values):
            raise AscendError(f"What is called is not a function of {len(values)} parameters.")
        check_nesting(self._level, "branches and calls of functions")
        inner = _Lowering(function.result, self._mod)
        inner._callers, inner._level = [*self._callers, (self, callee)], self._level + 1
        inner.free, inner._inferred, inner._bindings = self.free, self._inferred, self._bindings
        inner._values.update(zip(function.params, values, strict=True))
        return inner._value(function.result)


def _as_relax(
    operator: Operator, call: Call, operands: list[relax.Expr], attrs: dict[str, Any]
) -> relax.Call:
    """Relax's own operator if that reads back as the same one, so that the passes know it."""
    steps, value = emitted(lambda builder: operator.apply(builder, operands, attrs))
    if not steps and isinstance(value, relax.Call) and (read := READERS.get(value.op.name)):
        again = read(value, *[call] * len(value.args))  # any arguments do, to learn the operator
        if isinstance(again, Call) and again.op.same_as(call.op):
            return relax.Call(value.op, value.args, value.attrs, None, call.span, value.ty)
    node_attrs = tvm.ir.DictAttrs(attrs)
    return relax.Call(operator.relax_op, operands, node_attrs, None, call.span, value.ty)


def _show(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_show, value))})"
    return str(relay_type(value.ty))
