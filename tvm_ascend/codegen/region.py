"""Plans a region: the formats of its tensors, its launches, and its memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.base.sharing import start_sharing
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.soc import Soc
from op_strategies.prototype import (
    TensorDesc,
    Trait,
    Workload,
    array_of,
    describe,
    read_call,
)
from op_strategies.prototype.bounds import Bounds
from relay_passes.ir.names import origin_of
from tvm_ascend.codegen.calls import Call
from tvm_ascend.codegen.joining import join_in_place
from tvm_ascend.codegen.kernels import implementation_for, implementation_to_launch
from tvm_ascend.codegen.launches import launches_of
from tvm_ascend.codegen.memory import Storage
from tvm_ascend.codegen.plan import Padding, RegionPlan, Space
from tvm_ascend.codegen.records import Records
from tvm_ascend.codegen.slicing import groups_of
from tvm_ascend.codegen.values import Converter, Names, Value, in_nd
from tvm_ascend.partition.fusion import Group, Member, workload_of
from tvm_ascend.partition.padding import READ_BY_AI_CPU, bounds_in


def plan_region(
    function: relax.Function,
    soc: Soc,
    input_descs: Mapping[int, TensorDesc] | None = None,
    *,
    records: Records | None = None,
) -> RegionPlan:
    """The launches of a region. Its inputs are ND, unless `input_descs` says otherwise."""
    planner = _Planner(soc, records)
    for index, param in enumerate(function.params):
        desc = (input_descs or {}).get(index) or _described(param)
        storage = Storage(desc.nbytes, Space.ARGUMENT, index, bounds=bounds_in(function, index))
        planner.values[param] = Value(desc, [(desc, storage)])
    for binding in (binding for block in function.body.blocks for binding in block.bindings):
        planner.bind(binding)
    results = planner.value(function.body.body)
    paddings, for_ai_cpu = [], list(function.attrs.get(READ_BY_AI_CPU, ()))
    for index, result in enumerate(results if isinstance(results, list) else [results]):
        planner.deliver(result, argument := len(function.params) + index)
        if bounds := bounds_in(function, argument):
            paddings.append(Padding(argument, bounds, index in for_ai_cpu))
    return replace(planner.finish(str(function.attrs["global_symbol"])), paddings=tuple(paddings))


def _described(expr: relax.Expr) -> TensorDesc:
    if (desc := describe(expr)) is None or not desc.is_static:
        raise AscendError(f"A region for the AI Core takes tensors of fixed shape, not {expr.ty}.")
    return desc


def _substituted(expr: relax.Expr, values: Mapping[relax.Var, relax.Expr]) -> relax.Expr:
    if isinstance(expr, relax.Call):
        arguments = [_substituted(argument, values) for argument in expr.args]
        return relax.Call(expr.op, arguments, expr.attrs, expr.ty_args, expr.span, expr.ty)
    if isinstance(expr, relax.Tuple):
        return relax.Tuple([_substituted(field, values) for field in expr.fields])
    return values.get(expr, expr)


class _Planner:
    def __init__(self, soc: Soc, records: Records | None) -> None:
        self.soc, self.records = soc, records
        self.values: dict[relax.Expr, Value | list[Value]] = {}
        self.composites: dict[relax.Var, relax.Function] = {}
        self.calls: list[Call] = []
        self.elided: dict[str, str] = {}
        self.converter = Converter(soc, self.convert)

    def bind(self, binding: relax.Binding) -> None:
        if isinstance(binding.value, relax.Function):
            self.composites[binding.var] = binding.value
        elif isinstance(binding.value, relax.Call):
            composite = self.composites.get(binding.value.op)
            bounds = () if composite is None else bounds_in(composite, 0)
            results = self.run(list(self.members(binding)), bounds)
            is_tuple = isinstance(binding.value.ty, tvm.ir.TupleType)
            self.values[binding.var] = results if is_tuple else results[0]
        else:
            self.values[binding.var] = self.value(binding.value)

    def members(self, binding: relax.Binding) -> Iterator[Member]:
        call, bindings, arguments = binding.value, [binding], {}
        if (composite := self.composites.get(call.op)) is not None:
            bindings = [inner for block in composite.body.blocks for inner in block.bindings]
            arguments = dict(zip(composite.params, call.args, strict=True))
        for inner in bindings:
            if (read := read_call(_substituted(inner.value, arguments))) is None:
                raise AscendError(f"The AI Core has no kernel for {inner.value}.")
            yield Member(inner.var, origin_of(inner.value).nodes, *read)

    def value(self, expr: relax.Expr) -> Value | list[Value]:
        if isinstance(expr, relax.Tuple):
            return [self.tensor(field) for field in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            fields = self.value(expr.tuple_value)
            assert isinstance(fields, list)
            return fields[expr.index]
        if expr not in self.values:
            self.values[expr] = Value(_described(expr), array=array_of(expr))
        return self.values[expr]

    def tensor(self, expr: relax.Expr) -> Value:
        value = self.value(expr)
        assert isinstance(value, Value)
        return value

    def run(self, group: Group, bounds: Bounds) -> list[Value]:
        workload, operands = workload_of(group, self.soc)
        nodes = tuple(dict.fromkeys(name for member in group for name in member.names))
        values = [self.tensor(operand) for operand in operands]
        results = self.defer(workload, values[0], nodes) if values else None
        if results is None:
            flops = sum(member.node.op.flops(member.node) for member in group)
            results = self.launch(replace(workload, bounds=bounds), values, nodes, flops)
        for result in results:
            result.nodes = nodes
        return results

    def defer(self, workload: Workload, source: Value, nodes: Names) -> list[Value] | None:
        """A view needs no launch, and a lone cast can share one with a change of format."""
        result = in_nd(workload.output)
        if workload.op.is_view:
            self.elided.update(dict.fromkeys(nodes, "a view: no data moves"))
            if source.array is not None:
                return [Value(replace(source.desc, shape=result.shape), array=source.array)]
            return [Value(result, source=source.source if source.is_view else source)]
        dtypes = {source.desc.dtype, result.dtype}
        lone_cast = workload.op.type == "Cast" and not workload.epilogue and len(dtypes) == 2
        computed = source.array is None and source.source is None
        if not (lone_cast and computed and dtypes <= set(FLOATS)):
            return None
        can_wait = self.converter.can_copy(in_nd(source.desc), result)
        return [Value(result, source=source)] if can_wait else None

    def launch(
        self, workload: Workload, values: list[Value], nodes: Names, flops: int
    ) -> list[Value]:
        offered = workload.storing((value.desc for value in values), workload.outputs)
        implementation = implementation_to_launch(workload, offered, self.records)
        settled = implementation.formats(offered)
        pairs = zip(values, settled.operands, strict=True)
        inputs = [self.converter.fetch(value, wanted, nodes) for value, wanted in pairs]
        outputs = [Storage(desc.nbytes, bounds=workload.bounds) for desc in settled.outputs]
        if workload.op.traits & Trait.APPENDS:
            outputs = inputs[:1]
            outputs[0].bounds = workload.bounds
        self.calls.append(Call(offered, settled, implementation, [*inputs, *outputs], nodes, flops))
        results = []
        for logical, desc, storage in zip(workload.outputs, settled.outputs, outputs, strict=True):
            as_is = (desc.shape, desc.dtype) == (logical.shape, logical.dtype)
            results.append(Value(desc if as_is else logical, [(desc, storage)]))
        return results

    def convert(self, workload: Workload, storages: list[Storage], nodes: Names) -> None:
        casts = workload.input(0).dtype != workload.output.dtype
        flops = workload.output.size if casts else 0
        self.calls.append(
            Call(workload, workload, implementation_for(workload), storages, nodes, flops)
        )

    def deliver(self, value: Value, argument: int) -> None:
        plain, nodes = in_nd(value.desc), value.nodes
        storage = self.converter.fetch(value, plain, nodes)
        if not storage.is_free:
            storage = self.converter.copy(plain, storage, plain, nodes)
        storage.space, storage.index = Space.ARGUMENT, argument

    def finish(self, symbol: str) -> RegionPlan:
        finish_packing = start_sharing(self.converter.packers)  # while the kernels compile
        joined = join_in_place(self.calls)
        for call in (call for call in self.calls if call in joined):
            pieces = "outputs are read" if len(call.workload.outputs) > 1 else "inputs are written"
            self.elided.update(dict.fromkeys(call.nodes, f"its {pieces} in place"))
        calls = [call for call in self.calls if call not in joined]
        launches, arena_bytes = launches_of(groups_of(calls, self.soc), self.records)
        launched = {node for launch in launches for node in launch.nodes}
        elided = tuple(item for item in self.elided.items() if item[0] not in launched)
        return RegionPlan(symbol, self.soc, launches, finish_packing(), arena_bytes, elided)
