"""Cuts a module into BYOC regions for the AI Core, and leaves the rest for the AI CPU.

TVM's `MergeCompositeFunctions` can make two regions wait for each other. Here each binding gets a
stage, no earlier than those of its operands: odd stages are regions, even ones the work between
them. Running the stages in order is then always possible.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.platform.soc import Soc
from op_strategies.prototype import Workload, read_call, select_implementation
from relay_passes.ir.blocks import reads, rewrite_blocks, substitute
from relay_passes.ir.names import blaming, origin_of
from tvm_ascend.partition.fusion import Group, Member
from tvm_ascend.partition.fusion import fuse as fuse_members

CODEGEN = "ascend"


def is_offloaded(call: relax.Call, soc: Soc) -> bool:
    return not isinstance(_offer(None, call, soc), str)


def why_on_ai_cpu(call: relax.Call, soc: Soc) -> str:
    """The reason for a call that `partition_for_ascend` left outside its regions."""
    member = _offer(None, call, soc)
    return member if isinstance(member, str) else "it only reshapes a tensor of the AI CPU"


def partition_for_ascend(mod: tvm.IRModule, soc: Soc, *, fuse: bool = True) -> tvm.IRModule:
    """Each region is a function with `Codegen="ascend"`, and each kernel a composite within it."""
    taken = {name.name_hint for name in mod.get_global_vars()}
    symbols = (s for n in itertools.count() if (s := f"{CODEGEN}_region_{n}") not in taken)
    regions = relax.BlockBuilder()

    def rewrite(
        bindings: Sequence[relax.Binding], dataflow: bool, escaping: set[relax.Var]
    ) -> list[relax.Binding]:
        stages = _staged(_classify(bindings, escaping, soc), escaping)
        rewritten: list[relax.Binding] = []
        for stage, staged in sorted(stages.items()):
            if stage % 2 == 0:
                rewritten += [item.binding for item in staged]
                continue
            region = _Region(staged, escaping, soc, fuse)
            if region.outputs:
                symbol = next(symbols)
                callee = regions.add_func(region.function(symbol), symbol)
                rewritten += region.call(callee, dataflow)
        return rewritten

    result = rewrite_blocks(mod, rewrite)
    result.update(regions.get())
    return result


@dataclass(eq=False)
class _Item:
    binding: relax.Binding
    member: Member | None = None
    field_of: "_Item | None" = None  # for one result of an offloaded call with several
    sources: list["_Item"] = field(default_factory=list)
    readers: list["_Item"] = field(default_factory=list)
    stage: int = 0

    @property
    def is_view(self) -> bool:
        return self.member is not None and self.member.node.op.is_view


def _offer(var: relax.Var | None, call: relax.Call, soc: Soc) -> Member | str:
    if (read := read_call(call)) is None:
        name = call.op.name.removeprefix("relax.") if isinstance(call.op, tvm.ir.Op) else "a call"
        return f"{name} has no AI Core kernel for this case"
    workload = Workload.of(read[0], soc)
    if workload.op.is_view and all(desc.is_static and desc.size for desc in workload.tensors):
        # Should the view need a copy, there must be a kernel for it.
        movable = workload.output.dtype != "bfloat16" or soc.has_bfloat16
        return Member(var, call, *read) if movable else f"{soc.name} has no bfloat16"
    with blaming(origin_of(call).nodes):
        chosen = select_implementation(workload)
    return chosen if isinstance(chosen, str) else Member(var, call, *read)


def _classify(bindings: Sequence[relax.Binding], escaping: set[relax.Var], soc: Soc) -> list[_Item]:
    items: dict[relax.Var, _Item] = {}
    known: dict[relax.Var, relax.Expr] = {}  # aliases and tuples, which the AI Core sees through
    for binding in bindings:
        item, value = _Item(binding), binding.value
        if isinstance(binding, relax.VarBinding):
            if isinstance(value, relax.Var | relax.Tuple | tvm.ir.GenericConst):
                known[binding.var] = substitute(value, known)
            elif isinstance(value, relax.TupleGetItem):
                whole = substitute(value.tuple_value, known)
                if isinstance(whole, relax.Tuple):
                    known[binding.var] = whole.fields[value.index]
                elif (source := items.get(whole)) and source.member:
                    item.field_of, value = source, whole
            elif isinstance(value, relax.Call):
                call = substitute(value, known) if known.keys() & reads(value) else value
                if not isinstance(offer := _offer(binding.var, call, soc), str):
                    item, value = _Item(relax.VarBinding(binding.var, call), offer), call
        item.sources = [items[var] for var in dict.fromkeys(reads(value)) if var in items]
        for source in item.sources:
            source.readers.append(item)
        items[binding.var] = item
    for var in reversed(known):
        if not items[var].readers and var not in escaping:
            unread = items.pop(var)
            for source in unread.sources:
                source.readers.remove(unread)
    return list(items.values())


def _staged(items: list[_Item], escaping: set[relax.Var]) -> dict[int, list[_Item]]:
    # The AI CPU keeps its own order: a binding there may have effects, or define a size.
    cpu_stage = 0
    for item in items:
        ready = max((source.stage for source in item.sources), default=0)
        if item.field_of or item.is_view:
            item.stage = ready
        elif item.member:
            item.stage = ready | 1
        else:
            item.stage = cpu_stage = max(cpu_stage, ready + ready % 2)
    # A view of a tensor from outside joins the one region that reads it.
    for item in reversed(items):
        if item.is_view and item.binding.var not in escaping:
            wanted = {reader.stage for reader in item.readers}
            if len(wanted) == 1 and item.stage % 2 == 0 and (stage := wanted.pop()) % 2:
                item.stage = stage
    stages = defaultdict(list)
    for item in items:
        stages[item.stage].append(item)
    return stages


class _Region:
    def __init__(self, items: list[_Item], escaping: set[relax.Var], soc: Soc, fuse: bool) -> None:
        self.fields = defaultdict(list)
        for item in items:
            if item.field_of:
                self.fields[item.field_of.binding.var].append(item.binding)
        self.outputs = [
            item.binding.var
            for item in items
            if item.binding.var in escaping or any(r.stage != item.stage for r in item.readers)
        ]
        members = [item.member for item in items if item.member]
        self.groups: list[Group] = (
            fuse_members(members, set(self.outputs), soc) if fuse else [[m] for m in members]
        )
        self.inputs = _free(members, {item.binding.var for item in items})

    def function(self, symbol: str) -> relax.Function:
        builder = relax.BlockBuilder()
        values = {var: relax.Var(var.name, var.ty) for var in self.inputs}
        attrs = {"Codegen": CODEGEN, "global_symbol": symbol}
        with builder.function(symbol, list(values.values()), attrs):
            with builder.dataflow():
                for group in self.groups:
                    inputs = _free(group, {member.var for member in group})
                    kernel = builder.emit(_composite(group, inputs), "kernel")
                    result = builder.emit(relax.Call(kernel, [values[var] for var in inputs]))
                    values[group[-1].var] = result
                    for binding in self.fields[group[-1].var]:
                        values[binding.var] = builder.emit(result[binding.value.index])
                results = [part for var in self.outputs for part in _parts(values[var])]
                output = builder.emit_output(relax.Tuple(results) if results[1:] else results[0])
            builder.emit_func_output(output)
        return builder.get()[symbol]

    def call(self, callee: relax.GlobalVar, dataflow: bool) -> Iterator[relax.Binding]:
        builder = relax.BlockBuilder()
        call = builder.normalize(relax.Call(callee, self.inputs))
        if not any(isinstance(ty, tvm.ir.TupleType) for ty in (call.ty, self.outputs[0].ty)):
            yield relax.VarBinding(self.outputs[0], call)
            return
        builder._begin_dataflow_block() if dataflow else builder._begin_binding_block()
        results = iter(_parts(builder.emit(call, "results")))
        for var in self.outputs:
            parts = list(itertools.islice(results, len(_parts(var))))
            value = relax.Tuple(parts) if isinstance(var.ty, tvm.ir.TupleType) else parts[0]
            builder.emit_normalized(relax.VarBinding(var, builder.normalize(value)))
        yield from builder._end_block().bindings


def _parts(value: relax.Expr) -> list[relax.Expr]:
    """The tensors of a value: a region's results are flat."""
    if isinstance(value.ty, tvm.ir.TupleType):
        return [relax.TupleGetItem(value, index) for index in range(len(value.ty.fields))]
    return [value]


def _free(members: Sequence[Member], bound: set[relax.Var]) -> list[relax.Var]:
    read = (var for member in members for var in reads(member.call) if var not in bound)
    return list(dict.fromkeys(read))


def _composite(group: Group, inputs: Sequence[relax.Var]) -> relax.Function:
    params = [relax.Var(var.name, var.ty) for var in inputs]
    values = dict(zip(inputs, params, strict=True))
    bindings = []
    for member in group:
        kind = relax.Var if member is group[-1] else relax.DataflowVar
        values[member.var] = kind(member.var.name, member.call.ty)
        bindings.append(relax.VarBinding(values[member.var], substitute(member.call, values)))
    body = relax.SeqExpr([relax.DataflowBlock(bindings)], bindings[-1].var)
    name = "_".join(member.node.op.kernel_name for member in group)
    attrs = tvm.ir.make_node("ir.DictAttrs", Composite=f"{CODEGEN}.{name}")
    return relax.Function(params, body, group[-1].call.ty, attrs=attrs)
