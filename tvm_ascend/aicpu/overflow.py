"""Has the AI CPU report a float16 overflow, as the simulator does for the AI Core."""

from collections.abc import Iterator, Sequence

import tvm
from tvm import relax

from op_strategies.prototype import Trait, facts_of
from relay_passes.ir.blocks import reads, rewrite_blocks
from relay_passes.ir.names import origin_of
from tvm_ascend.aicpu.ieee import widened
from tvm_ascend.aicpu.lowering import callee_of, is_operator
from tvm_ascend.aicpu.steps import allowing_effects, marker
from tvm_ascend.codegen.byoc import Codegen
from tvm_ascend.codegen.module import regions_module
from tvm_ascend.runtime.regions import name_nodes


def CheckFloat16(codegen: Codegen) -> tvm.transform.Pass:
    """A call that can overflow computes in float32, and is checked before it is rounded."""

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        found: list[relax.Binding] = []

        def find(bindings: Sequence[relax.Binding], *_: object) -> Sequence[relax.Binding]:
            found.extend(binding for binding in bindings if _can_overflow(binding.value))
            return bindings

        rewrite_blocks(mod, find)
        if not found:
            return mod
        mod = rewrite_blocks(allowing_effects(mod), lambda bindings, *_: list(_checked(bindings)))
        if codegen.plans:
            return mod
        # The module of the regions offers the check, so that the two units warn once between them.
        offering = regions_module([], codegen.soc, codegen.pool)
        return mod.with_attr("external_mods", [*mod.attrs.get("external_mods", ()), offering])

    return tvm.transform.module_pass(run, opt_level=0, name="CheckFloat16")


def _is_float16(value: relax.Expr) -> bool:
    return isinstance(value.ty, relax.TensorType) and str(value.ty.dtype) == "float16"


def _can_overflow(value: relax.Expr) -> bool:
    if not (is_operator(value) and _is_float16(value) and isinstance(value.op, tvm.ir.Op)):
        return False
    if value.op.name == "relax.astype":
        return not _is_float16(value.args[0])
    return bool(facts_of(value.op.name).traits & (Trait.GROWS | Trait.ACCUMULATES))


def _checked(bindings: Sequence[relax.Binding]) -> Iterator[relax.Binding]:
    readers = {v: origin_of(b.value).nodes for b in reversed(bindings) for v in reads(b.value)}
    for binding in bindings:
        if not _can_overflow(call := binding.value):
            yield binding
            continue
        builder = relax.BlockBuilder()
        builder._begin_binding_block()
        if is_cast := callee_of(call) == "astype":
            exact = call.args[0]
        else:
            exact = builder.emit(relax.Call(call.op, list(map(widened, call.args)), call.attrs))
        is_float32 = str(exact.ty.dtype) == "float32"
        wide = exact if is_float32 else builder.emit(relax.op.astype(exact, "float32"))
        operands = [wide] if is_cast else list(filter(_is_float16, call.args))
        rounded = builder.normalize(relax.op.astype(exact, "float16"))
        yield from builder._end_block().bindings
        place = tvm.ir.StringImm(_place(call, readers.get(binding.var, ())))
        yield marker("ascend.check_float16", [place, wide, *operands])
        yield relax.VarBinding(binding.var, rounded)


def _place(call: relax.Call, reader: Sequence[str]) -> str:
    """A conversion that a pass added has no name, so it goes by its reader's."""
    if (nodes := origin_of(call).nodes) or not reader:
        return f"{name_nodes(nodes)} ({callee_of(call)}, on the AI CPU)"
    return f"{name_nodes(reader)} (an input, converted on the AI CPU)"
