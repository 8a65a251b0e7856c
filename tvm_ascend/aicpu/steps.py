"""Numbers the calls that the virtual machine makes, while they still bear the user's names.

A marker before each call tells the runtime which step it is in. So a fault names its node, Ctrl-C
is noticed, and a run through branches and loops leaves a trace for the profile.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.platform.soc import Soc
from op_strategies.prototype import TensorDesc, read_call
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.blocks import rewrite_blocks
from relay_passes.ir.names import folded_nodes, origin_of
from tvm_ascend.aicpu.lowering import callee_of, is_operator, static_view
from tvm_ascend.codegen.launch_records import ai_cpu_record, region_records
from tvm_ascend.codegen.plan import RegionPlan
from tvm_ascend.partition.regions import why_on_ai_cpu
from tvm_ascend.runtime.launches import LaunchList, LaunchRecord
from tvm_ascend.runtime.regions import name_nodes
from tvm_ascend.runtime.variant import Outline

_FUNCTIONS = relax.GlobalVar | relax.Var


@dataclass(frozen=True)
class _Step:
    place: str
    records: tuple[LaunchRecord, ...]


@dataclass(eq=False)
class Steps:
    """Marks a module whose regions have been generated, and then holds its outline."""

    soc: Soc
    plans: Mapping[str, RegionPlan]
    _steps: list[_Step] = field(default_factory=list)
    _folded: dict[str, str] = field(default_factory=dict)
    _is_straight: bool = True
    _names: dict[relax.Expr, list[str]] = field(default_factory=dict)

    def marking(self) -> tvm.transform.Pass:
        return tvm.transform.module_pass(self._mark, opt_level=0, name="MarkSteps")

    def outline(self) -> Outline:
        records = tuple(record for step in self._steps for record in step.records)
        running = {node for record in records for node in record.nodes}
        folded = tuple(item for item in self._folded.items() if item[0] not in running)
        return Outline(
            LaunchList(self.soc.name, records, folded),
            tuple(len(step.records) for step in self._steps),
            tuple(step.place for step in self._steps),
            self._is_straight,
        )

    def _mark(self, mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        mod = allowing_effects(mod)
        for function in mod.functions.values():
            if isinstance(function, relax.Function):
                self._folded |= folded_nodes(function)
        return rewrite_blocks(mod, lambda bindings, *_: list(self._marked(bindings)))

    def _marked(self, bindings: Sequence[relax.Binding]) -> Iterator[relax.Binding]:
        for binding in bindings:
            var, value = binding.var, binding.value
            if isinstance(value, relax.If) or isinstance(getattr(value, "op", None), _FUNCTIONS):
                self._is_straight = False
            if not is_operator(value):
                if isinstance(value, relax.Var | relax.Tuple | relax.TupleGetItem):
                    self._names[var] = self._names_in(value)
                yield binding
            elif static_view(value) is not None:
                self._names[var] = self._names_in(value.args[0])
                self._folded |= dict.fromkeys(origin_of(value).nodes, "it only changes a shape")
                yield binding
            else:
                yield from self._step(binding)

    def _step(self, binding: relax.Binding) -> Iterator[relax.Binding]:
        call = binding.value
        operands = relax.Tuple(list(call.args))
        yield marker("ascend.begin_step", [relax.prim_value(len(self._steps))])
        yield binding
        names = [*self._names_in(operands), *self._names_in(binding.var)]
        if plan := self.plans.get(callee_of(call)):
            self._steps.append(_Step("", tuple(region_records(plan, names))))
            self._folded |= plan.elided
            return
        nodes = origin_of(call).nodes
        place = f"{name_nodes(nodes)} ({callee_of(call)}, on the AI CPU)"
        inputs, outputs = list(_tensors(operands)), list(_tensors(binding.var))
        if not outputs:  # it reads a shape, or asserts
            self._steps.append(_Step(place, ()))
            self._folded |= dict.fromkeys(nodes, "it computes no tensor")
            return
        descs = [describe_type(tensor.ty) for tensor in (*inputs, *outputs)]
        known = [desc for desc in descs if desc is not None and desc.is_static]
        if is_static := len(known) == len(descs):
            sizes = [desc.nbytes for desc in known]
        else:
            self._is_straight, sizes = False, [0] * len(descs)
            yield marker("ascend.measure_step", [*inputs, *outputs])
        tensors = list(zip(names, sizes, strict=True))
        record = ai_cpu_record(
            callee_of(call),
            nodes,
            why_on_ai_cpu(call, self.soc),
            _flops(call, known) if is_static else 0,
            tensors[: len(inputs)],
            tensors[len(inputs) :],
        )
        self._steps.append(_Step(place, (record,)))

    def _names_in(self, value: relax.Expr) -> list[str]:
        """A name for each tensor of `value`, the same wherever the same memory is meant."""
        if isinstance(value, relax.Tuple):
            return [name for part in value.fields for name in self._names_in(part)]
        if isinstance(value, relax.TupleGetItem) and value.tuple_value.ty.fields:
            counts = [_count(ty) for ty in value.tuple_value.ty.fields]
            first = sum(counts[: value.index])
            return self._names_in(value.tuple_value)[first : first + counts[value.index]]
        if value not in self._names:
            self._names[value] = [f"{len(self._names)}.{n}" for n in range(_count(value.ty))]
        return self._names[value]


def _count(ty: tvm.ir.Type) -> int:
    if isinstance(ty, tvm.ir.TupleType):
        return sum(map(_count, ty.fields))
    return isinstance(ty, relax.TensorType)


def _tensors(value: relax.Expr) -> Iterator[relax.Expr]:
    if isinstance(value, relax.Tuple):
        for part in value.fields:
            yield from _tensors(part)
    elif isinstance(value.ty, tvm.ir.TupleType):
        for index in range(len(value.ty.fields)):
            yield from _tensors(relax.TupleGetItem(value, index))
    elif isinstance(value.ty, relax.TensorType):
        yield value


def _flops(call: relax.Call, tensors: Sequence[TensorDesc]) -> int:
    if read := read_call(call):
        return read[0].op.flops(read[0])
    return max(desc.size for desc in tensors)


def allowing_effects(mod: tvm.IRModule) -> tvm.IRModule:
    """A marker is an effect, which a dataflow block or a pure function may not have."""
    return relax.transform.RemovePurityChecking()(relax.transform.ToNonDataflow()(mod))


def marker(function: str, arguments: Sequence[relax.Expr]) -> relax.Binding:
    nothing = tvm.ir.TupleType([])
    call = relax.Call(relax.ExternFunc(function), arguments, None, [nothing], None, nothing)
    return relax.VarBinding(relax.Var("_", nothing), call)
