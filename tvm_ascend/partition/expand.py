"""Rewrites operators that have no kernel of their own as operators that do."""

from collections.abc import Iterator, Sequence

import tvm
from tvm import relax

from op_strategies.kernels.cube.conv_forms import exact_expansion
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Workload, read_call, select_implementation
from relay_passes.ir.blocks import reads, rewrite_blocks
from relay_passes.ir.names import Origin, blaming, origin_of, stamp


def ExpandForAiCore(soc: Soc) -> tvm.transform.Pass:
    """Apply `OpDef.expand` to each call that no implementation takes, and to what that emits."""

    def rewrite(
        bindings: Sequence[relax.Binding], dataflow: bool, escaping: set[relax.Var]
    ) -> list[relax.Binding]:
        exposed = _exposed(bindings, escaping)
        return [new for b in bindings for new in _expanded(b, dataflow, soc, b.var in exposed)]

    return tvm.transform.module_pass(
        lambda mod, _context: rewrite_blocks(mod, rewrite), opt_level=0, name="ExpandForAiCore"
    )


def _exposed(bindings: Sequence[relax.Binding], escaping: set[relax.Var]) -> set[relax.Var]:
    """The values in which a NaN in the wrong channel would show in the block's results."""
    exposed = set(escaping)
    for binding in reversed(bindings):
        if binding.var in exposed and not _mixes_channels(binding.value):
            exposed.update(reads(binding.value))
    return exposed


def _mixes_channels(value: relax.Expr) -> bool:
    if (read := read_call(value)) is None:
        return False
    node = read[0]
    if node.op.type in ("MatMul", "Gemm"):
        return len(node.output.shape) == 2
    return node.op.type in ("Conv", "ConvTranspose") and node.attrs["group"] == 1


def _expanded(
    binding: relax.Binding, dataflow: bool, soc: Soc, is_exposed: bool
) -> Iterator[relax.Binding]:
    origin = origin_of(binding.value)
    with blaming(origin.nodes):
        replacement = _expansion(binding, dataflow, soc, is_exposed)
    if replacement is None:
        yield binding
        return
    for new in replacement:
        if isinstance(new.value, relax.Call) and isinstance(new, relax.VarBinding):
            names = origin if new.var == binding.var else Origin(origin.nodes)
            new = relax.VarBinding(new.var, stamp(new.value, names))
        yield from _expanded(new, dataflow, soc, is_exposed)


def _expansion(
    binding: relax.Binding, dataflow: bool, soc: Soc, is_exposed: bool
) -> list[relax.Binding] | None:
    read = read_call(binding.value) if isinstance(binding, relax.VarBinding) else None
    if read is None or (expand := read[0].op.expand) is None:
        return None
    workload = Workload.of(read[0], soc)
    if not all(desc.is_static and desc.size for desc in workload.tensors):
        return None
    if is_exposed and (exact := exact_expansion(workload)):
        expand = exact
    elif not isinstance(select_implementation(workload), str):
        return None
    builder = relax.BlockBuilder()
    builder._begin_dataflow_block() if dataflow else builder._begin_binding_block()
    result = expand(builder, workload, read[1])
    result = None if result is None else builder.normalize(result)
    bindings = list(builder._end_block().bindings)
    if result is None:
        return None
    if bindings and bindings[-1].var.same_as(result):
        result = bindings.pop().value
    return [*bindings, relax.VarBinding(binding.var, result)]
