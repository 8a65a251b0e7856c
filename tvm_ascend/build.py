"""Builds one variant of a model: the pipeline, then TVM's linker."""

import dataclasses

import tvm
from tvm import relax

from op_strategies.base import debug, forks
from op_strategies.base.errors import owning_faults
from relay_passes.ir.passes import sequence
from relay_passes.report import recording
from tvm_ascend.aicpu.lowering import LowerForAiCpu, link, naming_the_node
from tvm_ascend.aicpu.overflow import CheckFloat16
from tvm_ascend.aicpu.steps import Steps
from tvm_ascend.codegen.byoc import Codegen
from tvm_ascend.codegen.plan import RegionPlan
from tvm_ascend.options import Options, options_of
from tvm_ascend.pipeline import RefuseUnknownNodes, ai_core_passes
from tvm_ascend.prepare.entry import ENTRY, inputs_of, outputs_of
from tvm_ascend.runtime.launches import LaunchList
from tvm_ascend.runtime.variant import Outline, Role, Variant


@forks.held_off()
@owning_faults("Compiling")
def build_variant(
    mod: tvm.IRModule,
    target: tvm.target.Target,
    pool: tvm.runtime.Module,
    number: int = 0,
    role: Role | None = None,
) -> Variant:
    """Another target than ours gets TVM's code.

    The variants of one model share `pool`, and differ in `number`.
    """
    inputs, outputs = inputs_of(mod[ENTRY]), outputs_of(mod[ENTRY])
    with target:
        if options := options_of(target):
            mod, outline = _generate(mod, options, Codegen(options.soc, options.records, pool))
        else:
            mod, outline = RefuseUnknownNodes(mod), Outline(LaunchList("", ()), (), (), True)
        with debug.timed("LowerForAiCpu"):
            lowered = LowerForAiCpu(f"variant{number}_")(mod)
    with naming_the_node(mod), debug.timed("Link"):
        executable = link(lowered, target)
    return Variant.of(executable, ENTRY, inputs, outputs, outline, role or Role())


@owning_faults("Compiling")
def plan_model(mod: tvm.IRModule, options: Options) -> tuple[list[RegionPlan], Outline]:
    """The regions, and the steps around them. The AI CPU gets no code."""
    codegen = Codegen(options.soc, options.records)
    _, outline = _generate(mod, options, codegen)
    return list(codegen.plans.values()), outline


def _generate(
    mod: tvm.IRModule, options: Options, codegen: Codegen
) -> tuple[tvm.IRModule, Outline]:
    steps = Steps(options.soc, codegen.plans)
    passes = [*ai_core_passes(options, codegen), relax.transform.DeadCodeElimination()]
    with recording() as reports:
        mod = sequence([*passes, steps.marking(), CheckFloat16(codegen)])(mod)
    outline = steps.outline()
    listed = dataclasses.replace(
        outline.launches, precision=options.precision, passes=tuple(reports)
    )
    return mod, dataclasses.replace(outline, launches=listed)
