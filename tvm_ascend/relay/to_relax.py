"""From Relay's expressions to typed Relax. Lets are inlined, and called functions are kept."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error
from relay_passes.ir.conversion import emitted, read, typed, write
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import infer, same_type
from tvm_ascend.prepare.relay_calls import ANNOTATION, DIALECT, PREFIX, WRITTEN
from tvm_ascend.relay.depth import check_nesting
from tvm_ascend.relay.expr import (
    Call,
    GlobalVar,
    If,
    Let,
    Tuple,
    TupleGetItem,
    Var,
    as_expr,
    free_vars,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.mistakes import cause_of
from tvm_ascend.relay.scopes import read_from_outside
from tvm_ascend.relay.table import OPERATORS, READERS, Operator, dtype_of, plain_attrs
from tvm_ascend.relay.ty import TensorType, relay_type
from tvm_ascend.relay.views import node_of


def lower_function(
    function: Function, mod: tvm.IRModule | None = None, trail: list[Any] | None = None
) -> relax.Function:
    """`mod` has the global functions that it calls.

    An error leaves in `trail` the expressions that were being typed, the innermost last.
    """
    if function.is_lowered:
        return function.node.with_attr(DIALECT, function.attrs.get(DIALECT, WRITTEN))
    flow = _as_flow(function, _Program(mod, trail=[] if trail is None else trail))
    result = write(flow)  # which makes dataflow variables of those that can be
    flow.close()
    return result


def inline_calls(function: Function, mod: tvm.IRModule) -> tuple[Flow, list["Inlined"]]:
    """The function with the bodies of all that it calls, and what each of those has become."""
    program = _Program(mod, inlined=[])
    return _as_flow(function, program), program.inlined or []


@dataclass(frozen=True)
class Inlined:
    callee: Any  # a Function, or its GlobalVar
    attrs: Any
    values: list[relax.Var]


@dataclass
class _Program:
    """What the lowerings of a function and of those that it calls share."""

    mod: tvm.IRModule | None
    inlined: list[Inlined] | None = None  # None if the calls are to stay
    free: list[Var] = field(default_factory=list)
    inferred: dict[Any, relax.Var] = field(default_factory=dict)
    bound: list[relax.Var] = field(default_factory=list)
    # Variables that only pass a constant on: annotations, and the parameters of local functions.
    constants: dict[Any, relax.Expr] = field(default_factory=dict)
    has_calls: bool = False
    trail: list[Any] = field(default_factory=list)


def _as_flow(function: Function, program: _Program) -> Flow:
    lowering = _Lowering(function.result, program)
    body = lowering.scope(function.result)
    declared = set(function.params)
    if unbound := [var for var in program.free if var not in declared]:
        raise AscendError(f"The function uses %{unbound[0].name}, which is not a parameter.")
    params = [lowering.typed_var(param) for param in function.params]
    declares_result = function.ret_type is not None and not function.is_lowered
    if declares_result and function.ret_type != relay_type(body.ty):
        raise AscendError(f"The function gives {relay_type(body.ty)}, not {function.ret_type}.")
    attrs = {DIALECT: WRITTEN, **dict(function.attrs.items())}
    if program.has_calls:  # a build leaves the calls of an imported model as they are
        attrs[DIALECT] = WRITTEN
    return read(relax.Function(params, body, body.ty, True, tvm.ir.DictAttrs(attrs)))


def infer_type(expr: Any) -> tvm.ir.Type:
    lowering = _Lowering(expr, _Program(None), trusts_types=True)
    return lowering.typed_var(expr).ty if isinstance(expr, Var) else lowering.scope(expr).ty


class _Fields(tuple[Any, ...]):
    """The value of a tuple."""

    @functools.cached_property
    def nesting(self) -> int:
        return 1 + max((field.nesting for field in self if isinstance(field, _Fields)), default=0)


class _Lowering:
    def __init__(self, root: Any, program: _Program, *, trusts_types: bool = False) -> None:
        self._root, self._program, self._trusts_types = root, program, trusts_types
        self._callers: list[tuple[_Lowering, Any]] = []  # each with what it has called
        self._level = 0
        self._outside: dict[If, list[Any]] | None = None
        self._values: dict[Any, Any] = {}
        self._bindings: list[relax.Binding] = []

    def typed_var(self, var: Any) -> relax.Expr:
        if not isinstance(var.ty, relax.AnyType) or not isinstance(var, relax.Var):
            return node_of(var)
        if self._is_untyped(var):
            raise AscendError(
                f"The type of %{var.name} cannot be inferred. Give relay.var a shape for it."
            )
        return self._program.inferred[var]

    def _is_untyped(self, value: Any) -> bool:
        is_open = isinstance(value, relax.Var) and isinstance(value.ty, relax.AnyType)
        return is_open and value not in self._program.inferred

    def scope(self, expr: Any) -> relax.SeqExpr:
        check_nesting(self._level, "branches and calls of functions")
        outer, known = self._bindings, len(self._values)
        self._bindings, self._level = [], self._level + 1
        body = self._sequence(self._typed(self._value(expr)))
        self._bindings, self._level = outer, self._level - 1
        while len(self._values) > known:
            self._values.popitem()
        return body

    def _sequence(self, result: relax.Expr) -> relax.SeqExpr:
        blocks = [
            (relax.BindingBlock if is_if else relax.DataflowBlock)(list(bindings))
            for is_if, bindings in itertools.groupby(
                self._bindings, lambda binding: isinstance(binding.value, relax.If)
            )
        ]
        return typed(relax.SeqExpr(blocks, result), result.ty)

    def _typed(self, value: Any) -> relax.Expr:
        if isinstance(value, tuple):
            return infer(relax.Tuple([self._typed(field) for field in value]))
        if isinstance(value, Function) or (isinstance(value, GlobalVar) and value.ty.is_missing()):
            raise AscendError("A function can be called, but cannot be a value.")
        return self.typed_var(value)

    def _bind(self, value: relax.Expr) -> relax.Var:
        var = relax.Var(f"lv{len(self._values)}", value.ty)
        self._bindings.append(relax.VarBinding(var, value))
        self._program.bound.append(var)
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
                self._program.trail.append(expr)
                self._values[expr] = self._lowered(expr)
                self._program.trail.pop()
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
            self._program.free.append(expr)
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
            return self._function_call(call, callee, values)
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
            result = self._bind(self._operator_call(operator, call, operands, attrs))
        except (MemoryError, InternalError):
            raise
        except Exception as error:
            types = ", ".join(_show(self._program.inferred.get(value, value)) for value in values)
            if (cause := cause_of(error, operator.name, operands, attrs)) is None:
                raise internal_error(f"{operator.name} of ({types})", error) from error
            raise AscendError(f"{operator.name} cannot take ({types}): {cause}") from error
        if (PREFIX + operator.name).startswith(ANNOTATION):
            self._pass_on(operands[0], result)
        return result

    def _operator_call(
        self, operator: Operator, call: Call, operands: list[relax.Expr], attrs: dict[str, Any]
    ) -> relax.Call:
        """An operand that has to be a constant may get its value by way of a variable."""
        try:
            return _as_relax(operator, call, operands, attrs)
        except (AscendError, ValueError):
            known = [self._known(operand) for operand in operands]
            ty = _as_relax(operator, call, known, attrs).ty
        return relax.Call(operator.relax_op, operands, tvm.ir.DictAttrs(attrs), None, call.span, ty)

    def _known(self, value: relax.Expr) -> relax.Expr:
        if isinstance(value, relax.Tuple):
            return infer(relax.Tuple([self._known(each) for each in value.fields]))
        return self._program.constants.get(value, value)

    def _pass_on(self, value: relax.Expr, var: relax.Var) -> None:
        known = self._known(value)
        parts = known.fields if isinstance(known, relax.Tuple) else [known]
        if all(isinstance(part, tvm.ir.GenericConst) for part in parts):
            self._program.constants[var] = known

    def _infer_weights(self, operator: Operator, values: list[Any], attrs: dict[str, Any]) -> None:
        untyped = [index for index, value in enumerate(values) if self._is_untyped(value)]
        if not untyped or operator.weights is None:
            return
        data = self._typed(values[0])
        shapes = [None, *operator.weights(data, attrs)]
        for index in untyped:
            if index < len(shapes) and (sizes := shapes[index]) is not None:
                ty = node_of(TensorType(sizes, dtype_of(data)))
                self._program.inferred[values[index]] = relax.Var(values[index].name, ty)

    def _function_call(self, call: Call, callee: Any, values: list[Any]) -> Any:
        """Only a closure, or a function that takes or gives functions, has to be inlined."""
        if self._program.inlined is not None or _holds_function(tuple(values)):
            return self._inline(callee, values)
        kept: tuple[Any, tvm.ir.Type] | None
        if isinstance(callee, GlobalVar):
            kept = self._global(callee, values)
        elif free_vars(self._function(callee, values)) or not (kept := self._local(callee, values)):
            return self._inline(callee, values)
        self._program.has_calls = True
        operands = [self._typed(value) for value in values]
        return self._bind(relax.Call(kept[0], operands, None, None, call.span, kept[1]))

    def _local(self, function: Function, values: list[Any]) -> tuple[Any, tvm.ir.Type] | None:
        """A copy for the types of these values, with its result's type."""
        given = [
            relax.Var(param.name, param.ty if self._is_untyped(value) else self._typed(value).ty)
            for param, value in zip(function.params, values, strict=True)
        ]
        for param, value in zip(given, values, strict=True):
            if not self._is_untyped(value):
                self._pass_on(self._typed(value), param)
        inner = self._inside(function, function, given, self._program)
        if _holds_function(result := inner._value(function.result)):
            return None
        body = inner._sequence(inner._typed(result))
        params = [self.typed_var(param) for param in given]
        for param, value in zip(params, values, strict=True):
            if self._is_untyped(value):
                self._program.inferred[value] = relax.Var(value.name, param.ty)
        attrs = tvm.ir.DictAttrs({k: v for k, v in function.attrs.items() if k != DIALECT})
        return self._bind(relax.Function(params, body, body.ty, True, attrs)), body.ty

    def _global(self, name: GlobalVar, values: list[Any]) -> tuple[Any, tvm.ir.Type]:
        """The module's own variable, and the call's type. Without a module, `name` may know it."""
        mod, declared = self._program.mod, name.ty
        if mod is not None and name.name_hint in mod:
            name = mod.get_global_var(name.name_hint)
            function = self._function(name, values)
            declared = function.ty if function.is_lowered else None
        if isinstance(declared, relax.FuncType) and not any(map(self._is_untyped, values)):
            types = [self._typed(value).ty for value in values]
            if same_type(list(declared.params), types):
                return typed(name, declared), declared.ret
        trial = self._inside(name, self._function(name, values), values, self._inlining())
        result = trial._typed(trial._value(trial._root)).ty
        types = [self._typed(value).ty for value in values]
        return typed(name, relax.FuncType(types, result)), result

    def _inlining(self) -> _Program:
        return replace(self._program, inlined=[], bound=[])

    def _inline(self, callee: Any, values: list[Any]) -> Any:
        function, program = self._function(callee, values), self._program
        inner, first = self._inside(callee, function, values, program), len(program.bound)
        inner._bindings = self._bindings
        result = inner._value(function.result)
        if program.inlined is not None:
            program.inlined.append(Inlined(callee, function.attrs, program.bound[first:]))
        return result

    def _function(self, callee: Any, values: list[Any]) -> Function:
        if any(earlier.same_as(callee) for _, earlier in self._callers):
            raise AscendError("Recursive Relay functions are not supported. Unroll the loop.")
        if isinstance(callee, GlobalVar):
            if (mod := self._program.mod) is None or callee.name_hint not in mod:
                raise AscendError(f"The module has no function @{callee.name_hint}.")
            callee = as_expr(mod[callee.name_hint])
        if not isinstance(callee, Function) or len(callee.params) != len(values):
            raise AscendError(f"What is called is not a function of {len(values)} parameters.")
        return callee

    def _inside(
        self, callee: Any, function: Function, values: Sequence[Any], program: _Program
    ) -> "_Lowering":
        check_nesting(self._level, "branches and calls of functions")
        inner = _Lowering(function.result, program)
        inner._callers, inner._level = [*self._callers, (self, callee)], self._level + 1
        inner._values.update(zip(function.params, values, strict=True))
        return inner


def _holds_function(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_function, value))
    return isinstance(value, Function | GlobalVar)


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
