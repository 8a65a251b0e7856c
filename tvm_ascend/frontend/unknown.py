"""What becomes of opaque calls once the custom passes have run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error, owning_faults
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.names import origin_of, with_folded
from relay_passes.ir.opaque import Opaque, read_opaque
from relay_passes.ir.terms import same_type
from tvm_ascend.frontend.builder import Builder
from tvm_ascend.frontend.graph import Node, ValueSpec
from tvm_ascend.frontend.model import MAX_TRIPS
from tvm_ascend.frontend.tensor import Tensor, Untyped, fields, tensor, typed
from tvm_ascend.frontend.walk import NEWEST_OPSET, Frame, Value, Walk, new_walk, refusal

_MAX_LISTED = 200


def _values(body: relax.Expr) -> Iterator[relax.Expr]:
    for block in body.blocks if isinstance(body, relax.SeqExpr) else ():
        for binding in block.bindings:
            yield (value := binding.value)
            if isinstance(value, relax.If):
                yield from _values(value.true_branch)
                yield from _values(value.false_branch)


def _opaque_calls(functions: Iterable[tvm.ir.BaseFunc]) -> list[relax.Call]:
    functions = (f for f in functions if isinstance(f, relax.Function))
    return [value for f in functions for value in _values(f.body) if read_opaque(value)]


def convert_opaque(mod: tvm.IRModule) -> tvm.IRModule:
    """Convert the opaque calls whose inputs' types have become known, and infer the rest anew."""
    pending = [(name, f) for name, f in mod.functions_items() if _opaque_calls([f])]
    if not pending:
        return mod
    with owning_faults("Inferring types"), Builder(mod=mod.clone()).active() as builder:
        for name, function in pending:
            with builder.scope():
                body = _Replay(new_walk(builder, MAX_TRIPS)).body(function.body)
            rebuilt = relax.Function(function.params, body, None, function.is_pure, function.attrs)
            nodes = (node for value in _values(function.body) for node in origin_of(value).nodes)
            gone = {node: "computed at import" for node in nodes if node not in builder.computed}
            builder.module.update_func(name, with_folded(rebuilt, gone))
    return builder.finished()


@dataclass
class _Replay:
    """Emits the bindings of a function again."""

    walk: Walk
    emitted: dict[relax.Var, relax.Expr] = field(default_factory=dict)

    def body(self, body: relax.SeqExpr) -> relax.SeqExpr:
        builder = self.walk.builder
        for binding in (binding for block in body.blocks for binding in block.bindings):
            origin, first = origin_of(binding.value), builder.count
            builder.nodes = origin.nodes
            if isinstance(binding, relax.MatchCast):
                result = builder.match_cast(self._atom(binding.value), binding.ty)
            else:
                result = self._value(binding.value)
            self.emitted[binding.var] = result
            if any(origin.tensors):
                for part, name in zip(fields(result), origin.tensors, strict=False):
                    builder.name(part, name, first)
        return builder.close(self._atom(body.body))

    def _atom(self, expr: relax.Expr) -> relax.Expr:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple(list(map(self._atom, expr.fields)))
        return self.emitted.get(expr, expr) if isinstance(expr, relax.Var) else expr

    def _branch(self, body: relax.SeqExpr) -> relax.SeqExpr:
        with self.walk.builder.scope():
            return self.body(body)

    def _value(self, value: relax.Expr) -> relax.Expr:
        emit = self.walk.builder.emit
        if isinstance(value, relax.If):
            arms = self._branch(value.true_branch), self._branch(value.false_branch)
            return emit(relax.If(self._atom(value.cond), *arms))
        if isinstance(value, relax.TupleGetItem):
            whole = self._atom(value.tuple_value)
            if isinstance(whole, relax.Tuple):
                return whole.fields[value.index]
            return emit(relax.TupleGetItem(whole, value.index))
        if not isinstance(value, relax.Call):
            return self._atom(value)
        if (parsed := read_opaque(value)) is not None and not parsed[0].cause:
            return self._converted(value, *parsed)
        arguments = list(map(self._atom, value.args))
        try:
            return emit(relax.Call(value.op, arguments, value.attrs, value.ty_args))
        except (AscendError, ValueError, TypeError) as error:  # as TVM tells of a conflict
            nodes = ", ".join(map(repr, origin_of(value).nodes))
            is_same = all(same_type(a.ty, b.ty) for a, b in zip(arguments, value.args, strict=True))
            if isinstance(error, InternalError) or (is_same and not isinstance(error, AscendError)):
                raise internal_error(f"Inferring the types at node {nodes}", error) from error
            raise AscendError(f"The types at node {nodes} conflict: {error}") from error

    def _converted(self, call: relax.Call, opaque: Opaque, operands: Operands) -> relax.Expr:
        is_tuple = isinstance(call.ty, tvm.ir.TupleType)
        count, tensors = len(call.ty.fields) if is_tuple else 1, origin_of(call).tensors
        values: dict[str, Value] = {
            f"input {i}": typed(self._atom(x)) for i, x in enumerate(operands) if x is not None
        }
        inputs = tuple("" if x is None else f"input {i}" for i, x in enumerate(operands))
        # An output that the model left unnamed is one that it did not ask for.
        outputs = tuple(f"output {i}" if not tensors or tensors[i] else "" for i in range(count))
        opset = opaque.opset or (1 if opaque.domain else NEWEST_OPSET)
        # A node that a pass added has no opset, and its own name before those that it took over.
        name = (origin_of(call).nodes or ("",))[-1 if opaque.opset else 0]
        node = Node(name, opaque.type, opaque.domain, inputs, outputs, opaque.attrs)
        # A node that still has to wait keeps its types, since its readers were converted on them.
        declared = {
            name: ValueSpec(name, desc.dtype, desc.shape)
            for name, ty in zip(outputs, call.ty.fields if is_tuple else [call.ty], strict=True)
            if (desc := describe_type(ty)) is not None and desc.is_static
        }
        self.walk.node(node, Frame({opaque.domain: opset}, values, is_users=False), declared)
        results = [values.get(name) if name else tensor(0) for name in outputs]
        exprs = [result.expr for result in results if isinstance(result, Tensor | Untyped)]
        if len(exprs) < count:
            raise AscendError(f"A {opaque.type} node cannot make a sequence from a replaced node.")
        return relax.Tuple(exprs) if is_tuple else exprs[0]


def refuse_unknown(mod: tvm.IRModule) -> None:
    """Raise one error that lists every node which could not be converted."""
    if not (calls := _opaque_calls(mod.functions.values())):
        return
    refusals = (refusal((origin_of(call).nodes or ("",))[-1], call) for call in calls)
    lines = list(dict.fromkeys(filter(None, refusals)))
    if not lines:
        raise AscendError(f"{len(calls)} nodes have inputs of unknown type.")
    more = [f"and {len(lines) - _MAX_LISTED} more"] if len(lines) > _MAX_LISTED else []
    raise AscendError(
        f"The model has {len(lines)} node{'s' * (len(lines) > 1)} that cannot be compiled:\n  "
        + "\n  ".join([*lines[:_MAX_LISTED], *more])
        + "\nA custom pass can replace a node, and a custom operator can implement one."
    )
