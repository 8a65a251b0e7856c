"""Spells out the operators that a Relay program has and Relax lacks, such as `nn.bias_add`.

Each is a Relax operator whose legalisation gives other graph operators. Replacing it before the
graph passes lets these fold and fuse what it stands for.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import tvm
from tvm import relax

from relay_passes.ir.blocks import rewrite_blocks
from relay_passes.ir.names import Origin, origin_of, stamp

DIALECT = "relay"  # the attribute of a function that Relay's interface shows in its own terms
WRITTEN, IMPORTED = "written", "imported"  # its values: where the function came from
PREFIX = "relay."
# Importing Relay adds the step that types the functions which a module holds as they were written.
LOWERINGS: list[Callable[[tvm.IRModule], tvm.IRModule]] = []


def inline_relay_calls(
    mod: tvm.IRModule, wanted: Callable[[relax.Call], bool] = lambda call: True
) -> tvm.IRModule:
    def rewrite(
        bindings: Sequence[relax.Binding], dataflow: bool, _: object
    ) -> list[relax.Binding]:
        return [new for binding in bindings for new in inlined(binding, dataflow)]

    def inlined(binding: relax.Binding, dataflow: bool) -> Iterator[relax.Binding]:
        call = binding.value
        if not (_is_relay_call(call) and wanted(call)):
            yield binding
            return
        builder = relax.BlockBuilder()
        builder._begin_dataflow_block() if dataflow else builder._begin_binding_block()
        result = builder.normalize(call.op.get_attr("FLegalize")(builder, call))
        bindings = list(builder._end_block().bindings)
        if bindings and bindings[-1].var.same_as(result):
            result = bindings.pop().value
        origin = origin_of(call)
        for new in bindings:
            yield _named(new.var, new.value, Origin(origin.nodes))
        yield _named(binding.var, result, origin)

    return rewrite_blocks(mod, rewrite)


def _is_relay_call(value: relax.Expr) -> bool:
    op = value.op if isinstance(value, relax.Call) else None
    return isinstance(op, tvm.ir.Op) and op.name.startswith(PREFIX)


def _named(var: relax.Var, value: relax.Expr, origin: Origin) -> relax.Binding:
    is_named = isinstance(value, relax.Call) and origin != Origin()
    return relax.VarBinding(var, stamp(value, origin) if is_named else value)


def _with_node_names(mod: tvm.IRModule) -> tvm.IRModule:
    """Relay's calls have no names, and a profile needs them: conv2d_0, conv2d_1, bias_add_0."""
    counts: Counter[str] = Counter()

    def named(binding: relax.Binding) -> relax.Binding:
        call = binding.value
        if not isinstance(call, relax.Call) or not isinstance(call.op, tvm.ir.Op):
            return binding
        if origin_of(call).nodes or not isinstance(binding, relax.VarBinding):
            return binding
        kind = call.op.name.rpartition(".")[2]
        counts[kind] += 1
        return _named(binding.var, call, Origin((f"{kind}_{counts[kind] - 1}",)))

    is_written = any(f.attrs.get(DIALECT) == WRITTEN for f in mod.functions.values())
    return rewrite_blocks(mod, lambda bindings, *_: [*map(named, bindings)]) if is_written else mod


def without_relay(mod: tvm.IRModule) -> tvm.IRModule:
    """A module of plain Relax."""
    marked = [name for name, function in mod.functions_items() if DIALECT in function.attrs]
    if not marked:
        return mod
    for lowered in LOWERINGS:
        mod = lowered(mod)
    mod = inline_relay_calls(_with_node_names(mod.clone()))
    for name in marked:
        mod[name] = mod.functions[name].without_attr(DIALECT)
    return mod


@tvm.transform.module_pass(opt_level=0, name="LowerRelay")
def LowerRelay(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    return without_relay(mod)
