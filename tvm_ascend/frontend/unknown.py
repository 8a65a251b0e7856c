"""What becomes of opaque calls once the custom passes have run."""

import contextlib
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error, owning_faults
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir import cann, terms
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import blaming, with_folded
from relay_passes.ir.opaque import CANN, Opaque, read_opaque
from relay_passes.ir.terms import Scope, Term, same_type
from tvm_ascend.frontend.builder import Builder
from tvm_ascend.frontend.graph import Node, ValueSpec
from tvm_ascend.frontend.model import MAX_TRIPS
from tvm_ascend.frontend.tensor import Tensor, Untyped, fields, tensor, typed
from tvm_ascend.frontend.walk import NEWEST_OPSET, Frame, Value, Walk, new_walk, refusal

_MAX_LISTED = 200


def _opaque_terms(graph: ModuleGraph | Flow) -> list[Term]:
    return [term for term in graph.terms() if term.op == terms.OPAQUE]


def convert_opaque(mod: tvm.IRModule) -> tvm.IRModule:
    """Convert the opaque calls whose inputs' types have become known, and infer the rest anew."""
    with owning_faults("Inferring types"), contextlib.closing(ModuleGraph(mod)) as graph:
        cann.lower(graph)
        mod = graph.module()
        pending = {name: flow for name, flow in graph.flows.items() if _opaque_terms(flow)}
        if not pending:
            return mod
        with Builder(mod=mod.clone()).active() as builder:
            for name, flow in pending.items():
                old, body = flow.function, _Replay(new_walk(builder, MAX_TRIPS)).body(flow.body)
                new = relax.Function(old.params, body, None, old.is_pure, old.attrs)
                nodes = (node for term in flow.terms() for node in term.nodes)
                gone = {n: "computed at import" for n in nodes if n not in builder.computed}
                builder.module.update_func(mod.get_global_var(name), with_folded(new, gone))
    with contextlib.closing(ModuleGraph(builder.finished())) as graph:
        cann.lower(graph)
        return graph.module()


@dataclass
class _Replay:
    """Emits the terms of a function again."""

    walk: Walk
    emitted: dict[Term, relax.Expr] = field(default_factory=dict)

    def body(self, scope: Scope) -> relax.SeqExpr:
        builder = self.walk.builder
        with builder.scope():
            for term in scope:
                builder.nodes, first = term.nodes, builder.count
                result = self.emitted[term] = self._value(term, self._args(term))
                if term.op != terms.ITEM and any(term.tensors):
                    for part, name in zip(fields(result), term.tensors, strict=False):
                        builder.name(part, name, first)
            return builder.close(*scope.result.operands(self._args(scope.result)))

    def _args(self, term: Term) -> list[relax.Expr]:
        return [self.emitted.get(arg, arg.expr) for arg in term.args]

    def _value(self, term: Term, args: list[relax.Expr]) -> relax.Expr:
        builder = self.walk.builder
        if term.op == terms.IF:
            branches = list(map(self.body, term.scopes))
            builder.nodes = term.nodes
            return builder.emit(relax.If(args[0], *branches))
        if term.op == terms.MATCH_CAST:
            return builder.match_cast(term.operands(args)[0], term.value.ty)
        if term.op == terms.ITEM and isinstance(args[0], relax.Tuple):
            return args[0].fields[term.value.index]
        if term.op in (terms.BIND, terms.FUNCTION):
            return term.operands(args)[0] if term.op == terms.BIND else term.value
        value = term.current(args, typed=False)
        if (parsed := read_opaque(value)) is not None and parsed[0].domain == CANN:
            return self._retyped(term, *parsed)
        if parsed is not None and not parsed[0].cause:
            return self._converted(term, *parsed)
        try:
            return builder.emit(value)
        except (AscendError, ValueError, TypeError) as error:  # as TVM tells of a conflict
            nodes = ", ".join(map(repr, term.nodes))
            is_same = all(same_type(a.ty, b.ty) for a, b in zip(args, term.args, strict=True))
            if isinstance(error, InternalError) or (is_same and not isinstance(error, AscendError)):
                raise internal_error(f"Inferring the types at node {nodes}", error) from error
            raise AscendError(f"The types at node {nodes} conflict: {error}") from error

    def _retyped(self, term: Term, opaque: Opaque, operands: Operands) -> relax.Expr:
        """A node in the vendor's words that has waited for the types of its inputs."""
        builder, count = self.walk.builder, len(getattr(term.ty, "fields", [term.ty]))
        lowering = cann.Lowering(builder.value_of)
        with blaming(term.nodes):
            types = lowering.types(opaque.type, opaque.attrs, operands, count)
        return builder.emit(cann.call(opaque.type, opaque.attrs, operands, types))

    def _converted(self, term: Term, opaque: Opaque, operands: Operands) -> relax.Expr:
        is_tuple = isinstance(term.ty, tvm.ir.TupleType)
        types = term.ty.fields if is_tuple else [term.ty]
        count, tensors = len(types), term.tensors
        inputs = tuple("" if x is None else f"input {i}" for i, x in enumerate(operands))
        values: dict[str, Value] = {k: typed(x) for k, x in zip(inputs, operands, strict=True) if k}
        # An output that the model left unnamed is one that it did not ask for.
        outputs = tuple(f"output {i}" if not tensors or tensors[i] else "" for i in range(count))
        opset = opaque.opset or (1 if opaque.domain else NEWEST_OPSET)
        # A node that a pass added has no opset, and its own name before those that it took over.
        name = (term.nodes or ("",))[-1 if opaque.opset else 0]
        node = Node(name, opaque.type, opaque.domain, inputs, outputs, opaque.attrs)
        # A node that still has to wait keeps its types, since its readers were converted on them.
        declared = {
            name: ValueSpec(name, desc.dtype, desc.shape)
            for name, ty in zip(outputs, types, strict=True)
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
    with contextlib.closing(ModuleGraph(mod)) as graph:
        if not (calls := _opaque_terms(graph)):
            return
        refusals = [refusal((call.nodes or ("",))[-1], call.value) for call in calls]
    lines = list(dict.fromkeys(filter(None, refusals)))
    if not lines:
        raise AscendError(f"{len(calls)} nodes have inputs of unknown type.")
    more = [f"and {len(lines) - _MAX_LISTED} more"] if len(lines) > _MAX_LISTED else []
    raise AscendError(
        f"The model has {len(lines)} node{'s' * (len(lines) > 1)} that cannot be compiled:\n  "
        + "\n  ".join([*lines[:_MAX_LISTED], *more])
        + "\nA custom pass can replace a node, and a custom operator can implement one."
    )
