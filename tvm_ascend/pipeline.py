"""The one pipeline, in which `relay.build`, `tvm.compile` and `tvm_ascend.compile` all end."""

from collections.abc import Mapping
from typing import Any

import tvm
from tvm.ir.transform import Pass, Sequential

from op_strategies.base import forks
from op_strategies.base.errors import owning_faults
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from relay_passes import FoldConstant
from relay_passes.fuse.attention import FuseAttention
from relay_passes.passes import EliminateCommonSubexpr
from relay_passes.pipeline import GraphPasses, PassOptions
from relay_passes.simplify.product_dtypes import NarrowProducts
from relay_passes.simplify.sink_views import SinkViews
from tvm_ascend import frontend
from tvm_ascend.aicpu.custom_ops import BindAiCpuKernels, LoadVendorOperators
from tvm_ascend.aicpu.lowering import KeepLlvmModule, LowerForAiCpu
from tvm_ascend.aicpu.overflow import CheckFloat16
from tvm_ascend.codegen.byoc import Codegen, PartitionForAscend, RefuseFloat32Regions, RunCodegen
from tvm_ascend.options import Options, options_of
from tvm_ascend.partition.expand import ExpandForAiCore
from tvm_ascend.prepare.params import bind_params
from tvm_ascend.prepare.relay_calls import LowerRelay, without_relay
from tvm_ascend.prepare.sizes import RefuseHugeTensors

# Those below, outside `GraphPasses`, that a `PassContext` may turn off.
OPTIONAL_PASSES = ("FuseAttention", "SinkViews")


def ai_core_passes(options: Options, codegen: Codegen) -> list[Pass]:
    """From a model to calls of generated regions, with the AI CPU's operators between them."""
    rewriting = PassOptions(options.precision, options.keep_fp32, options.soc.saturates)
    return [
        LoadVendorOperators,
        LowerRelay,
        RefuseHugeTensors(options.soc),
        RefuseFloat32Regions(options.precision),
        GraphPasses(rewriting, [ConvertOpaqueNodes]),
        RefuseUnknownNodes,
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
        return Sequential([*passes, LowerForAiCpu(), KeepLlvmModule])(mod)

    return tvm.transform.module_pass(run, opt_level=0, name="AscendPipeline")


@owning_faults("Partitioning")
def partition_for_ascend(
    mod: tvm.IRModule, params: Mapping[str, Any] | None = None, *, soc: str = DEFAULT_SOC
) -> tvm.IRModule:
    """Move what the AI Core can run into functions with the attribute `Codegen="ascend"`.

    `params` gives inputs their values first. The result suits `RunCodegen` and `tvm.compile`.
    """
    return Sequential(partition_passes(get_soc(soc)))(bind_params(without_relay(mod), params or {}))


@tvm.transform.module_pass(opt_level=0, name="ConvertOpaqueNodes")
def ConvertOpaqueNodes(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    return frontend.convert_opaque(mod)


@tvm.transform.module_pass(opt_level=0, name="RefuseUnknownNodes")
def RefuseUnknownNodes(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    frontend.refuse_unknown(mod)
    return mod


@tvm.transform.module_pass(opt_level=0, name="FoldExpandedConstants")
def FoldExpandedConstants(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    """At every `opt_level`: an expansion may count on its weights being constants."""
    return FoldConstant()(mod)
