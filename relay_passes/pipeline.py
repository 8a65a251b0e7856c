"""The order in which the graph passes run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.platform.soc import Soc
from relay_passes.custom.dumps import dumping
from relay_passes.custom.plugins import active_passes
from relay_passes.custom.stages import Stage, as_tvm_pass
from relay_passes.ir import cann
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass, run_passes
from relay_passes.passes import (
    DeadCodeElimination,
    EliminateCommonSubexpr,
    FoldConstant,
    FoldExplicitPadding,
    FoldScaleAxis,
    FuseActivation,
    FuseGemm,
    FuseNorm,
    FuseQuantization,
    FuseResidualNorm,
    SimplifyExpr,
    SimplifyInference,
)
from relay_passes.precision.float16 import ToFloat16
from relay_passes.quantize.narrow import NarrowQuantization
from relay_passes.rewrite.rules import check_precision
from relay_passes.simplify.infinities import TraceInfinities


@dataclass(frozen=True)
class PassOptions:
    precision: str = "origin"
    keep_fp32: frozenset[str] = frozenset()  # names of nodes
    saturates: bool = False  # the chip has no infinity or NaN
    soc: Soc | None = None  # for a custom pass that asks what the AI Core takes

    def __post_init__(self) -> None:
        check_precision(self.precision)


def graph_passes(options: PassOptions, convert: Sequence[Pass] = ()) -> list[Pass]:
    """For a `sequence`, which leaves out what the `PassContext` turns off.

    `convert` turns opaque calls into operators; custom passes may add or unblock some.
    """
    custom = _custom_passes(options.soc)
    last = custom.get(Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE)
    narrowing = [NarrowQuantization(options.keep_fp32), ToFloat16(options.keep_fp32)]
    return [
        custom[Stage.BEFORE_INFER_SHAPE],
        *convert,
        custom[Stage.AFTER_INFER_SHAPE],
        *convert,
        *_built_in(options),
        custom[Stage.AFTER_BUILTIN_FUSION],
        *convert,
        *([TraceInfinities()] if options.saturates else []),
        FoldConstant(),
        *([last, *convert, FoldConstant()] if last else []),
        FuseResidualNorm(),
        *(narrowing if options.precision == "fp16" else []),
    ]


def _built_in(options: PassOptions) -> list[Pass]:
    precision = options.precision
    return [
        DeadCodeElimination(),
        FoldConstant(),
        SimplifyInference(precision=precision),
        FuseQuantization(),
        EliminateCommonSubexpr(),
        FuseNorm(),
        FuseActivation(),
        SimplifyExpr(precision=precision),
        FoldExplicitPadding(options.keep_fp32 if precision == "fp16" else frozenset()),
        FoldScaleAxis(precision=precision),
        FuseGemm(precision=precision),
    ]


def _built_in_names() -> list[str]:
    passes = (*_built_in(PassOptions()), FuseResidualNorm(), NarrowQuantization())
    return [str(each.info.name) for each in passes]


def _custom_passes(soc: Soc | None) -> dict[Stage, Pass]:
    passes = active_passes()
    reserved = {*_built_in_names(), "ToFloat16", *(stage.value for stage in Stage)}
    for declared in passes:
        if declared.name in reserved:
            raise AscendError(
                f"The custom pass in {declared.source} needs another name: "
                f"{declared.name!r} is built in."
            )
    stages = {stage: [p for p in passes if p.stage is stage] for stage in Stage}
    if not stages[Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE]:
        del stages[Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE]
    dump = {"is_cann": any(declared.is_cann for declared in passes)}
    return {
        stage: _stage(
            stage,
            [as_tvm_pass(each, soc) for each in members],
            is_last=stage is list(stages)[-1],
            **dump,
        )
        for stage, members in stages.items()
    }


def _stage(stage: Stage, passes: Sequence[Pass], **dump: bool) -> Pass:
    def run(graph: ModuleGraph) -> None:
        with dumping(graph, stage, **dump):
            run_passes(graph, passes)
        if stage is not Stage.BEFORE_INFER_SHAPE:  # the next stage finds them as they were spelled
            cann.lower(graph)

    return GraphPass(stage.value, 0, run, is_group=True)


def GraphPasses(options: PassOptions, convert: Sequence[Pass] = ()) -> Pass:
    """`graph_passes` as one pass. It looks for custom passes each time that it runs."""

    def run(graph: ModuleGraph) -> None:
        run_passes(graph, graph_passes(options, convert))

    return GraphPass("GraphPasses", 0, run, is_group=True)


def optional_pass_names() -> list[str]:
    """The passes, built-in and custom, that a `PassContext` may turn off."""
    return [*_built_in_names(), *(declared.name for declared in active_passes())]


def check_pass_names(names: Iterable[str], later_passes: Iterable[str] = ()) -> None:
    known = [*optional_pass_names(), *later_passes]
    for name in names:
        if name not in known:
            hint = suggestion(name, known)
            raise AscendError(
                f"No pass is called {name!r}.{hint} The passes are {', '.join(known)}."
            )
