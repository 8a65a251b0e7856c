"""Gives the calls of operators with a user's strategy to their records, and takes some back."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import tvm
from tvm import relax

from op_strategies.platform.soc import Soc
from op_strategies.prototype import TensorDesc, Workload
from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import blaming
from relay_passes.ir.terms import Term
from tvm_ascend.relay.expr import Call, Tuple, TupleGetItem, post_order
from tvm_ascend.relay.from_relax import to_relay
from tvm_ascend.relay.modules import lowered
from tvm_ascend.relay.strategies.records import Computed, forget_choices, is_built_in, record_of
from tvm_ascend.relay.strategies.selection import NEW_OPERATORS, has_users_strategy
from tvm_ascend.relay.table import OPERATORS, plain_attrs
from tvm_ascend.relay.views import node_of

# Marks a module whose calls have been seen, since the `add` within a `bias_add` is not Relay's.
_HELD = "ascend.strategies_held"


def call_record(builder: relax.BlockBuilder, op_name: str, operands: Any, attrs: Any) -> relax.Expr:
    def spread(value: relax.Expr) -> relax.Expr:
        if isinstance(value, relax.Tuple) or not isinstance(value.ty, tvm.ir.TupleType):
            return value
        items = (relax.TupleGetItem(value, at) for at in range(len(value.ty.fields)))
        return relax.Tuple(list(map(builder.emit, items)))

    return record_of(op_name)(*map(spread, operands), **attrs)


def _claimed() -> set[str]:
    built_in = (operator for name, operator in OPERATORS.items() if name not in NEW_OPERATORS)
    return {operator.name for operator in built_in if has_users_strategy(operator.op)}


def held(mod: tvm.IRModule) -> tvm.IRModule:
    """For a module of Relay, before its calls are decomposed. The target is not yet known."""
    forget_choices()
    if not (claimed := _claimed()):
        return mod
    graph = ModuleGraph(lowered(mod))
    _hold(graph, claimed)
    mod = graph.module()
    graph.close()
    return mod.clone().with_attr(_HELD, True)


def select(graph: ModuleGraph, soc: Soc, precision: str) -> None:
    """For any module. A call that stays with the built-in operators is open to the passes again."""
    forget_choices()
    if _HELD not in graph.source.attrs:
        if not (claimed := _claimed()):
            return
        _hold(graph, claimed)
    for flow in graph.flows.values():
        for term in flow.terms():
            if (read := term.described()) and isinstance(binding := read[0].op.binding, Computed):
                _release(flow, term, binding, Workload.of(read[0], soc), precision)


def _release(flow: Flow, term: Term, binding: Computed, workload: Workload, precision: str) -> None:
    def narrowed(desc: TensorDesc) -> TensorDesc:
        return replace(desc, dtype="float16") if desc.dtype == "float32" else desc

    ways = [workload]
    if precision == "fp16":
        ways.append(workload.storing(map(narrowed, workload.operands), workload.outputs))
    with blaming(term.nodes):
        if all(desc.is_static for desc in workload.tensors) and all(map(is_built_in, ways)):
            operands = [arg.expr for arg in term.args]
            decompose(flow, term, lambda b: binding.built_in(b, operands, workload.attrs))


def _hold(graph: ModuleGraph, claimed: Collection[str]) -> None:
    for flow in graph.flows.values():
        for term in [term for term in flow.terms() if not term.op.startswith("#")]:
            parts = list(post_order(to_relay(term.current())))
            if any(isinstance(part, Call) and part.op.name in claimed for part in parts):
                decompose(flow, term, lambda b, parts=parts: _emit(b, parts, claimed))  # type: ignore[misc]


def _emit(builder: relax.BlockBuilder, parts: list[Any], claimed: Collection[str]) -> relax.Expr:
    """One call of Relax may be several of Relay, as a Gemm is a `dense` and an `add`."""
    values: dict[Any, relax.Expr] = {}
    for part in parts:
        if isinstance(part, Call):
            name, attrs = part.op.name, plain_attrs(part.attrs)
            operands = [values[arg] for arg in part.args]
            if name in claimed:
                values[part] = builder.emit(call_record(builder, name, operands, attrs))
            else:
                values[part] = builder.emit(OPERATORS[name].apply(builder, operands, attrs))
        elif isinstance(part, Tuple):
            values[part] = builder.normalize(relax.Tuple([values[field] for field in part.fields]))
        elif isinstance(part, TupleGetItem):
            values[part] = builder.emit(relax.TupleGetItem(values[part.tuple_value], part.index))
        else:
            values[part] = node_of(part)
    return values[parts[-1]]
