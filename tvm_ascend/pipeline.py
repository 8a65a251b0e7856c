"""The one pipeline, in which `relay.build`, `tvm.compile` and `tvm_ascend.compile` all end."""

from collections.abc import Mapping
from typing import Any

import tvm
from tvm.ir.transform import Pass

from op_strategies.base import forks
from op_strategies.base.errors import owning_faults
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from relay_passes import FoldConstant
from relay_passes.fuse.attention import FuseAttention
from relay_passes.fuse.rotary import FuseRotary
from relay_passes.ir import cann
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import graph_pass, sequence
from relay_passes.ir.terms import OPAQUE
from relay_passes.passes import EliminateCommonSubexpr
from relay_passes.pipeline import GraphPasses, PassOptions
from relay_passes.quantize.narrow import FoldZeroPoints
from relay_passes.simplify.product_dtypes import NarrowProducts
from relay_passes.simplify.sink_views import SinkViews
from tvm_ascend import frontend
from tvm_ascend.aicpu.custom_ops import BindAiCpuKernels, LoadVendorOperators
from tvm_ascend.aicpu.lowering import KeepLlvmModule, LowerForAiCpu
from tvm_ascend.aicpu.overflow import CheckFloat16
from tvm_ascend.aicpu.tasks import JOIN_TASKS
from tvm_ascend.codegen.byoc import Codegen, RefuseFloat32Regions, RunCodegen
from tvm_ascend.options import Options, options_of
from tvm_ascend.partition.expand import ExpandForAiCore
from tvm_ascend.partition.regions import PartitionForAscend
from tvm_ascend.prepare.params import bind_params
from tvm_ascend.prepare.relay_calls import LowerRelay, without_relay
from tvm_ascend.prepare.sizes import RefuseHugeTensors

# Those below, outside `GraphPasses`, that a `PassContext` may turn off.
OPTIONAL_PASSES = ("FuseRotary", "FuseAttention", "SinkViews", JOIN_TASKS)


def ai_core_passes(options: Options, codegen: Codegen) -> list[Pass]:
    """From a model to calls of generated regions, with the AI CPU's operators between them."""
    rewriting = PassOptions(
        options.precision, options.keep_fp32, options.soc.saturates, options.soc
    )
    return [
        LoadVendorOperators,
        LowerRelay,
        RefuseFloat32Regions(options.precision),
        RefuseHugeTensors(options.soc),
        GraphPasses(rewriting, [ConvertOpaqueNodes]),
        RefuseUnknownNodes,
        FuseRotary(),
        FuseAttention(options.soc),
        *partition_passes(options.soc),
        BindAiCpuKernels(options.soc),
        RunCodegen(codegen),
    ]


def partition_passes(soc: Soc) -> list[Pass]:
    return [
        NarrowProducts(),
        ExpandForAiCore(soc),
        SinkViews(),
        FoldExpandedConstants,
        FoldZeroPoints(),
        EliminateCommonSubexpr(),  # readers of one tensor may each have expanded to the same steps
        PartitionForAscend(soc),
    ]


def target_pipeline(target: tvm.target.Target) -> Pass:
    """What `tvm.compile` runs for one of our targets."""
    options = options_of(target)
    assert options is not None

    @forks.held_off()
    @owning_faults("Compiling")
    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        codegen = Codegen(options.soc, options.records)
        passes = [*ai_core_passes(options, codegen), CheckFloat16(codegen)]
        return sequence([*passes, LowerForAiCpu(), KeepLlvmModule])(mod)

    return tvm.transform.module_pass(run, opt_level=0, name="AscendPipeline")


@owning_faults("Partitioning")
def partition_for_ascend(
    mod: tvm.IRModule, params: Mapping[str, Any] | None = None, *, soc: str = DEFAULT_SOC
) -> tvm.IRModule:
    """Move what the AI Core can run into functions with the attribute `Codegen="ascend"`.

    Args:
        mod: A module of Relax or Relay.
        params: Values by name for the inputs that are to be constants.
        soc: The chip, which a later `tvm.compile` has to name too.

    Example:
        >>> executable = tvm.compile(tvm_ascend.partition_for_ascend(mod), "ascend")
    """
    return sequence(partition_passes(get_soc(soc)))(bind_params(without_relay(mod), params or {}))


@graph_pass
def ConvertOpaqueNodes(graph: ModuleGraph) -> None:
    """The importer emits Relax, so a graph that has such nodes is written and read again."""
    if any(term.op == OPAQUE and not cann.is_vendors(term) for term in graph.terms()):
        graph.load(frontend.convert_opaque(graph.module()))


@graph_pass
def RefuseUnknownNodes(graph: ModuleGraph) -> None:
    if any(term.op == OPAQUE for term in graph.terms()):
        frontend.refuse_unknown(graph.module())


@graph_pass
def FoldExpandedConstants(graph: ModuleGraph) -> None:
    """At every `opt_level`: an expansion may count on its weights being constants."""
    FoldConstant().edit(graph)
