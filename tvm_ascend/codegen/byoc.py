"""TVM's "bring your own codegen" for the AI Core: from regions to a runtime module."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm
from tvm import relax

from op_strategies.base import debug
from op_strategies.base.errors import AscendError
from op_strategies.lang.printer import format_kernel
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from op_strategies.prototype.placeholders import is_without_weights
from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import CALL, Term
from tvm_ascend.codegen.module import regions_module
from tvm_ascend.codegen.plan import RegionPlan
from tvm_ascend.codegen.records import Records
from tvm_ascend.codegen.region import plan_region
from tvm_ascend.partition.regions import CODEGEN, PARTITIONED_FOR
from tvm_ascend.prepare.sizes import require_memory
from tvm_ascend.runtime.regions import weight_pool


@dataclass(eq=False)
class Codegen:
    """One use of the code generator. It keeps the plans for the profile."""

    soc: Soc
    records: Records | None = None
    pool: tvm.runtime.Module = field(default_factory=weight_pool)
    plans: dict[str, RegionPlan] = field(default_factory=dict)

    def generate(self, functions: Sequence[relax.Function]) -> tvm.runtime.Module:
        for function in functions:
            if (meant := function.attrs.get(PARTITIONED_FOR, self.soc.name)) != self.soc.name:
                raise AscendError(
                    f"The module was partitioned for {meant} and is compiled for {self.soc.name}. "
                    f"Call partition_for_ascend(mod, soc={self.soc.name!r})."
                )
        plans = [plan_region(function, self.soc, records=self.records) for function in functions]
        for kernel in {launch.kernel: None for plan in plans for launch in plan.launches}:
            debug.log(debug.KERNELS, functools.partial(format_kernel, kernel.program))
        weights = sum(weight.nbytes for plan in plans for weight in plan.weights)
        arena = max(plan.arena_bytes for plan in plans)
        if not is_without_weights():
            require_memory("The model, with its intermediate tensors,", weights + arena, self.soc)
        self.plans |= {plan.symbol: plan for plan in plans}
        return regions_module(plans, self.soc, self.pool)


def generate_code(
    functions: Sequence[relax.Function], options: Mapping[str, Any]
) -> list[tvm.runtime.Module]:
    """`relax.ext.ascend`, which TVM's `RunCodegen` calls. It takes the option "soc"."""
    soc = options.get("soc") or functions[0].attrs.get(PARTITIONED_FOR, DEFAULT_SOC)
    return [Codegen(get_soc(str(soc))).generate(functions)]


def RefuseFloat32Regions(precision: str) -> tvm.transform.Pass:
    """No pass looks into a region, so it is too late to ask for float16 once they are cut."""

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        dtypes = {
            str(getattr(var.ty, "dtype", ""))
            for function in mod.functions.values()
            if precision == "fp16" and _is_region(function)
            for var in relax.analysis.all_vars(function)
        }
        if "float32" in dtypes and "float16" not in dtypes:
            raise AscendError(
                'The module was partitioned in float32 and is compiled with precision="fp16". '
                "Compile it without partition_for_ascend, or apply relay_passes.ToFloat16() first."
            )
        return mod

    return tvm.transform.module_pass(run, opt_level=0, name="RefuseFloat32Regions")


def RunCodegen(codegen: Codegen) -> GraphPass:
    """As TVM's pass, which never ends on a recursive function and stores each weight twice."""

    def call_packed(flow: Flow, term: Term, region: relax.Function) -> None:
        symbol = relax.ExternFunc(region.attrs["global_symbol"])
        arguments = [symbol, relax.Tuple(term.operands()[1:])]
        decompose(
            flow, term, lambda _: relax.Call("relax.call_dps_packed", arguments, None, [term.ty])
        )

    def run(graph: ModuleGraph) -> None:
        regions = {name: f for name, f in graph.source.functions_items() if _is_region(f)}
        if not regions:
            return
        generated = codegen.generate(list(regions.values()))
        for flow in graph.flows.values():
            for term in flow.terms():
                if term.op == CALL and (region := regions.get(term.args[0].expr)) is not None:
                    call_packed(flow, term, region)
        graph.source = with_external(graph.source, generated)
        for name in regions:
            del graph.source[name]

    return GraphPass("RunCodegen", 0, run)


def with_external(mod: tvm.IRModule, module: tvm.runtime.Module) -> tvm.IRModule:
    return mod.clone().with_attr("external_mods", [*mod.attrs.get("external_mods", ()), module])


def _is_region(function: tvm.ir.BaseFunc) -> bool:
    return bool(function.attrs.get("Codegen") == CODEGEN)
