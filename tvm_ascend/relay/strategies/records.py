"""The record of a Relay operator that users have given a strategy.

It has Relay's inputs and attributes, so no graph pass knows it, and none can rewrite a user's
compute away. A call for which the built-in implementation wins expands to the built-in operators.
"""

import functools
import inspect
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tvm
from tvm import relax, s_tir, te
from tvm.target import Target

from op_strategies.base.errors import AscendError, reworded
from op_strategies.kernels.automatic import Demands, ScheduleRefused, tiled_automatically
from op_strategies.platform.soc import Soc
from op_strategies.prototype import (
    Attrs,
    Implementation,
    OpDef,
    OpStrategy,
    Port,
    Workload,
    all_ops,
    describe,
    read_call,
    select_implementation,
)
from op_strategies.prototype.binding import NODE_NAME, dict_attrs, relax_name
from op_strategies.prototype.blame import users_code
from op_strategies.prototype.declaration import Operands, Prototype
from op_strategies.prototype.declared import Declared
from op_strategies.prototype.kernels import as_users, users_implementation
from op_strategies.prototype.registry import register, unregister
from op_strategies.prototype.spellings import RUNNABLE_DTYPES
from relay_passes.ir.conversion import emitted
from tvm_ascend.options import target as target_for
from tvm_ascend.relay.expr import CallAttrs
from tvm_ascend.relay.strategies.op_strategy import TirSchedule
from tvm_ascend.relay.strategies.schedules import Schedule
from tvm_ascend.relay.strategies.selection import NEW_OPERATORS, Use
from tvm_ascend.relay.table import OPERATORS, plain_attrs
from tvm_ascend.relay.ty import TensorType, TupleType, relay_type
from tvm_ascend.relay.views import node_of
from tvm_ascend.tags import TARGET_KEY

# What a call keeps beside Relay's attributes: for each argument the length of its tuple or -1, and
# whether it was written in float32.
_TUPLES, _WAS_FLOAT32 = "_tuples", "_was_float32"


class Computed(Declared):
    has_cpu_code = takes_any_attrs = True

    def __init__(self, op_name: str) -> None:
        self.op_name = op_name

    def build(self, op: Prototype, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
        """An input is a tensor, or a `relax.Tuple` of them."""
        groups = [list(x.fields) if isinstance(x, relax.Tuple) else x for x in inputs]
        flat = [x for group in groups for x in (group if isinstance(group, list) else [group])]
        own = {
            _TUPLES: [len(group) if isinstance(group, list) else -1 for group in groups],
            _WAS_FLOAT32: any(getattr(x.ty, "dtype", "") == "float32" for x in flat),
        }
        return relax.Call(tvm.ir.Op.get(relax_name(op)), flat, dict_attrs({**attrs, **own}))

    def parse(self, op: Prototype, call: relax.Call) -> tuple[Operands, Attrs]:
        return list(call.args), Attrs({n: v for n, v in call.attrs.items() if n != NODE_NAME})

    def infer(self, op: Prototype, call: relax.Call) -> tvm.ir.Type:
        return self.result_type(*self.parse(op, call))

    def result_type(self, operands: Sequence[Any], attrs: Attrs) -> tvm.ir.Type:
        if None in map(describe, operands):
            raise AscendError(f"{self.op_name} takes tensors of known dtype and rank.")
        if self.op_name not in NEW_OPERATORS:
            return emitted(lambda builder: self.built_in(builder, operands, attrs))[1].ty
        if (relation := NEW_OPERATORS[self.op_name]) is None:
            raise AscendError(
                f"{self.op_name} has no type relation. Give it one with add_type_rel."
            )
        types = _grouped([relay_type(x.ty) for x in operands], attrs, TupleType)
        with users_code(f"The type relation of {self.op_name}"):
            ty = relay_type(relation(types, _relay_attrs(attrs) or None))
            fields = ty.fields if isinstance(ty, TupleType) else [ty]
            if not (fields and all(isinstance(field, TensorType) for field in fields)):
                raise AscendError(f"it returns {ty}, and not the type of one or more tensors.")
        return node_of(ty)

    def built_in(self, builder: relax.BlockBuilder, operands: Operands, attrs: Attrs) -> relax.Expr:
        grouped = _grouped(operands, attrs, lambda fields: builder.normalize(relax.Tuple(fields)))
        return OPERATORS[self.op_name].apply(builder, grouped, _relay_attrs(attrs))

    def use(self, inputs: Sequence[te.Tensor], attrs: Attrs, target: Target) -> Use:
        types = (node_of(TensorType(x.shape, str(x.dtype))) for x in inputs)
        result = relay_type(self.result_type([relax.Var("x", ty) for ty in types], attrs))
        op, given = OPERATORS[self.op_name].op, _relay_attrs(attrs) or None
        return Use(op, given, inputs, result, target, attrs[_WAS_FLOAT32])

    def legalize(self, builder: relax.BlockBuilder, op: Prototype, call: relax.Call) -> relax.Expr:
        if op.kernels.ai_cpu is not None:
            return super().legalize(builder, op, call)
        operands, attrs = self.parse(op, call)
        # Our pipeline has named the calls that are for the AI CPU.
        target = _our_target() if NODE_NAME in call.attrs else Target.current(allow_none=True)
        target = target or Target("llvm")
        descs = [desc for desc in map(describe, operands) if desc]
        inputs = [te.placeholder(desc.shape, desc.dtype) for desc in descs]
        if (chosen := self.use(inputs, attrs, target).chosen).is_built_in:
            steps, value = emitted(lambda inner: self.built_in(inner, operands, attrs))
            calls = (x for x in (value, *(s.value for s in steps)) if isinstance(x, relax.Call))
            # TVM gives sorts and scans their code in a pass that has run by now.
            if all(each.op.get_attr("FLegalize") for each in calls):
                return self.built_in(builder, operands, attrs)

        def compute(*tensors: te.Tensor) -> Any:
            outputs = self.use(tensors, attrs, target).outputs(chosen)
            return outputs[0] if len(outputs) == 1 else outputs

        is_tuple = isinstance(call.ty, tvm.ir.TupleType)
        types = list(call.ty.fields) if is_tuple else [call.ty]
        if all(desc.is_static for desc in descs):  # with Relay's int32 sizes, which argmax shows
            outputs = self.use(inputs, attrs, target).outputs(chosen)
            function = te.create_prim_func([*inputs, *outputs]).without_attr("global_symbol")
            result = relax.call_tir(builder.add_func(function, op.kernel_name), operands, types)
        else:
            result = builder.call_te(compute, *operands, primfunc_name_hint=op.kernel_name)
        return relax.Tuple([result]) if is_tuple and len(types) == 1 else result


def _relay_attrs(attrs: Mapping[str, Any]) -> CallAttrs:
    return CallAttrs(
        {n: v for n, v in plain_attrs(attrs).items() if n not in (_TUPLES, _WAS_FLOAT32)}
    )


def _grouped(flat: Sequence[Any], attrs: Attrs, join: Any) -> list[Any]:
    rest = iter(flat)
    return [next(rest) if n < 0 else join([*itertools.islice(rest, n)]) for n in attrs[_TUPLES]]


def _our_target(soc: Soc | None = None) -> Target:
    current = Target.current(allow_none=True)
    if current is not None and TARGET_KEY in current.keys:
        return current
    return Target(TARGET_KEY) if soc is None or not soc.is_built_in else target_for(soc.name)


def _existing(op_name: str) -> OpDef | None:
    records = (op for op in all_ops() if isinstance(op.binding, Computed))
    return next((op for op in records if op.binding.op_name == op_name), None)  # type: ignore[attr-defined]


def record_of(op_name: str) -> OpDef:
    """It is registered when it is first asked for."""
    if record := _existing(op_name):
        return record
    name = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", op_name.removeprefix("nn."))[:80]
    record = OpDef(
        name,
        [Port("inputs", dtype_list=RUNNABLE_DTYPES, param_type="dynamic")],
        [Port("outputs", param_type="dynamic")],
        Computed(op_name),
        strategy=_strategy,
        expand=_expand,
    )
    while record.kernel_name in {op.kernel_name for op in all_ops() if op.is_custom}:
        record = replace(record, type=f"{record.type}_")
    return register(record)


def remove_record(op_name: str) -> None:
    if record := _existing(op_name):
        unregister(record)


def _binding(workload: Workload) -> Computed:
    assert isinstance(workload.op.binding, Computed)
    return workload.op.binding


def _built_in_calls(workload: Workload) -> list[Workload]:
    types = (relax.TensorType(desc.shape, desc.dtype) for desc in workload.operands)
    operands = [relax.Var("x", ty) for ty in types]
    steps, value = emitted(lambda b: _binding(workload).built_in(b, operands, workload.attrs))
    nodes = filter(None, map(read_call, (*(step.value for step in steps), value)))
    return [Workload.of(node, workload.soc) for node, _ in nodes]


@functools.lru_cache(maxsize=1024)
def _use(workload: Workload) -> Use:
    inputs = [te.placeholder(d.shape, d.dtype, f"in{n}") for n, d in enumerate(workload.operands)]
    return _binding(workload).use(inputs, workload.attrs, _our_target(workload.soc))


def is_built_in(workload: Workload) -> bool:
    """Whether the built-in operators win, with the kernels that users have added to them."""
    if _binding(workload).op_name in NEW_OPERATORS or workload.op.kernels.ai_core:
        return False
    if (chosen := _use(workload).chosen).is_built_in:
        return True
    rivals = (select_implementation(w) for w in _built_in_calls(workload) if w.op.kernels.ai_core)
    return any(not isinstance(r, str) and r.revision and r.plevel > chosen.plevel for r in rivals)


def _expand(builder: relax.BlockBuilder, workload: Workload, inputs: Operands) -> Any:
    wins = is_built_in(workload)
    return _binding(workload).built_in(builder, inputs, workload.attrs) if wins else None


@functools.lru_cache(maxsize=1024)
def _strategy(workload: Workload) -> OpStrategy:
    """Only the winner, since another compute might give other values."""
    if workload.epilogue or is_built_in(workload):
        return OpStrategy()
    use = _use(workload)
    if workload.op.kernels.ai_core and not use.candidates:
        return OpStrategy()
    if (chosen := use.chosen).is_built_in:
        return OpStrategy()
    outputs, schedule = use.outputs(chosen), chosen.schedule
    about = f"The schedule {chosen.name!r} of {use.op.name}"
    demands = Demands()
    if callable(schedule):
        with use.target, users_code(about):
            schedule = schedule(use.attrs, list(outputs), use.target)
            if isinstance(schedule, Schedule):
                demands = schedule.demands()
            elif isinstance(schedule, s_tir.Schedule):
                schedule = _replaying(schedule)
            elif not isinstance(schedule, TirSchedule):
                raise AscendError(f"it returns {schedule!r}, and not a schedule.")
    if isinstance(schedule, TirSchedule):
        functions: dict[str, Any] = {
            "compute": lambda _workload, inputs: replace(use, inputs=inputs).outputs(chosen),
            "schedule": schedule.schedule,
        }
        options: dict[str, Any] = {"name": chosen.name, "plevel": chosen.plevel}
        return OpStrategy(
            users_implementation(workload.op, functions, tiling=schedule.tiling, **options)
        )
    try:
        found = tiled_automatically(workload, use.inputs, outputs, demands)
    except ScheduleRefused as error:
        raise AscendError(f"{about} is refused: {error}.") from None
    except AscendError as error:
        raise reworded(error, f"The compute {chosen.name!r} of {use.op.name}: {error}") from None
    if isinstance(found, str):
        reason = f"the AI Core cannot take the compute {chosen.name!r}: {found}"
        found = Implementation(name="", condition=lambda _workload: reason)
    return OpStrategy(as_users(found, chosen.name, chosen.plevel, inspect.unwrap(chosen.compute)))


def _replaying(done: s_tir.Schedule) -> TirSchedule:
    """The user's function may have its parameters in any order, so its steps are taken again."""
    return TirSchedule(lambda sch, _workload, _tiling: done.trace.apply_to_schedule(sch, False))


def forget_choices() -> None:
    """Each build asks the strategies anew, and what they answer is a new revision."""
    _use.cache_clear()
    _strategy.cache_clear()
