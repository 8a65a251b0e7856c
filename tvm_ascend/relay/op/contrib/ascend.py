"""`relay.op.contrib.ascend`: Relay's BYOC flow for the AI Core.

There is no list of supported operators here. Each check compiles the call as far as the partition,
so the operators' records answer it, with those that users have added.
"""

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax
from tvm.ir.transform import PassContext, Sequential

import relay_passes
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from relay_passes.ir.conversion import read
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import run_passes
from relay_passes.ir.terms import FUNCTION
from relay_passes.passes import RULES
from relay_passes.rewrite.rules import rule_pass
from tvm_ascend.options import REGION_OPTIONS, Options, options_of, target
from tvm_ascend.partition.regions import CODEGEN, refusal
from tvm_ascend.pipeline import partition_passes
from tvm_ascend.prepare.relay_calls import without_relay
from tvm_ascend.relay import transform
from tvm_ascend.relay.analysis import check_constant
from tvm_ascend.relay.build_module import bind_params_by_name
from tvm_ascend.relay.dataflow_pattern import DFPattern, is_op, wildcard
from tvm_ascend.relay.expr import Call, Tuple, Var, free_vars
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.modules import lowered
from tvm_ascend.relay.op.attributes import FALLBACKS
from tvm_ascend.relay.op.contrib.register import register_pattern_table
from tvm_ascend.relay.op.kinds import OpPattern, kind_of
from tvm_ascend.relay.regions import is_static
from tvm_ascend.relay.table import OPERATORS
from tvm_ascend.relay.transform.passes import relay_pass
from tvm_ascend.relay.ty import TupleType

__all__ = ["is_supported", "partition_for_ascend", "pattern_table"]

# What a composite has behind its product, longest first.
_EPILOGUES = (
    ("bias", "sum", "activation"),
    ("bias", "sum"),
    ("bias", "activation"),
    ("bias",),
    ("activation",),
    (),
)


def partition_for_ascend(
    mod: tvm.IRModule,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
    *,
    soc: str | os.PathLike[str] = DEFAULT_SOC,
    precision: str = "origin",
) -> tvm.IRModule:
    """Move what the AI Core can run into functions with the attribute `Compiler="ascend"`.

    Args:
        mod: A module of Relay, which stays as it is.
        params: Values by name for the inputs that are to be constants.
        mod_name: A part of the functions' names.
        soc: The chip that decides what is moved. A build for "llvm" runs the functions on it.
        precision: Likewise, "origin" or "fp16".

    Example:
        >>> from tvm.relay.op.contrib.ascend import partition_for_ascend
        >>> lib = relay.build(partition_for_ascend(mod), "llvm")
    """
    chosen = target(soc, precision)
    mod = lowered(tvm.IRModule({"main": mod}) if isinstance(mod, relax.Function) else mod)
    if params:
        mod["main"] = bind_params_by_name(mod["main"], params)
    folding = [  # so that a batch norm behind a convolution is its bias
        relay_passes.SimplifyInference(precision=precision),
        transform.FoldConstant(),
        rule_pass("BackwardFoldScaleAxis", 0, RULES["BackwardFoldScaleAxis"], precision),
        transform.FoldConstant(),
    ]
    passes = [
        relay_pass("FoldBatchNorm", 0, transform.FoldConstant(), *folding),
        transform.MergeComposite(pattern_table()),
        transform.AnnotateTarget(CODEGEN),
        transform.MergeCompilerRegions(),
        transform.PartitionGraph(mod_name),
    ]
    with chosen:
        mod = Sequential(passes, name="PartitionForAscend")(mod).clone()
    values = {"soc": soc if get_soc(soc).is_built_in else os.path.abspath(soc)}
    values["precision"] = precision
    for name, function in mod.functions_items():
        if function.attrs.get("Compiler") == CODEGEN:
            mod[name] = function.with_attrs({key: values[n] for key, n in REGION_OPTIONS.items()})
    return mod


def is_supported(call: Call) -> bool:
    """Whether the AI Core takes a call, on the current target if that is one of Ascend's."""
    return _kernels([call]) is not None


@register_pattern_table(CODEGEN)
def pattern_table() -> list[tuple[str, DFPattern, Callable[[Any], bool]]]:
    """A product or a convolution, with the calls behind it that its kernel also computes."""

    def named(kind: int, inputs: int) -> list[str]:
        fitting = (each for each in OPERATORS.values() if len(each.inputs) == inputs)
        return [each.name for each in fitting if kind_of(each.op) == kind and not each.results]

    activation = functools.reduce(operator.or_, map(is_op, named(OpPattern.ELEMWISE, 1)))
    steps: dict[str, Callable[[DFPattern], DFPattern]] = {
        "bias": lambda x: is_op("nn.bias_add")(x, wildcard()) | (x + wildcard()),
        "sum": lambda x: x + wildcard(),
        "activation": activation,
    }
    table: list[tuple[str, DFPattern, Callable[[Any], bool]]] = []
    for epilogue in _EPILOGUES:
        for name in named(OpPattern.OUT_ELEMWISE_FUSABLE, 2):
            pattern: DFPattern = is_op(name)(wildcard(), wildcard())
            for step in epilogue:
                pattern = steps[step](pattern)
            label = "_".join([name.removeprefix("nn."), *epilogue])
            check = functools.partial(_is_fused, name, len(epilogue))
            table.append((f"{CODEGEN}.{label}", pattern, check))
    return table


def _is_fused(head: str, steps: int, last: Call) -> bool:
    chains = [[last]]
    for _ in range(steps):
        chains = [[arg, *c] for c in chains for arg in c[0].args if isinstance(arg, Call)]
    chain = next(chain for chain in chains if getattr(chain[0].op, "name", "") == head)
    alone = _kernels(chain[:1])
    return alone is not None and (not steps or _kernels(chain) == alone)


def _kernels(calls: Sequence[Call]) -> int | None:
    """How many these calls make on their own; None if they leave work for the AI CPU."""
    options = options_of(tvm.target.Target.current(allow_none=True))
    options = options or Options(get_soc(DEFAULT_SOC))
    passes = [relay_passes.SimplifyInference(), relay_passes.FoldConstant()]
    if options.precision == "fp16":
        passes.append(relay_passes.ToFloat16())
    with PassContext():  # the user's instruments and disabled passes are not for this trial
        graph = ModuleGraph(without_relay(tvm.IRModule({"main": _standalone(calls)})))
        with contextlib.closing(graph):
            run_passes(graph, [*passes, *partition_passes(options.soc)])
            if any(not t.op.startswith("#") and refusal(t, options.soc) for t in graph.terms()):
                return None
            regions = [f for f in graph.source.functions.values() if "Codegen" in f.attrs]
            return sum(map(_working_kernels, regions))


def _working_kernels(region: relax.Function) -> int:
    """Those that are more than a view."""
    with contextlib.closing(read(region)) as flow:
        kernels = (term.scopes[0] for term in flow.terms() if term.op == FUNCTION)
        calls = ((term.described() for term in kernel) for kernel in kernels)
        return sum(any(call and not call[0].op.is_view for call in each) for each in calls)


def _standalone(calls: Sequence[Call]) -> Function:
    """A function of all that the calls read, but for constants."""
    new: dict[Any, Any] = {}

    def operand(expr: Any) -> Any:
        if expr not in new:
            if isinstance(expr, Tuple):
                new[expr] = Tuple(map(operand, expr.fields))
            elif is_static(expr) or check_constant(expr):
                new[expr] = expr
            else:
                new[expr] = Var(f"x{len(new)}", expr.checked_type)
        return new[expr]

    for call in calls:
        new[call] = call.with_parts([operand(part) for part in call.parts])
    result = new[calls[-1]]
    if isinstance(calls[-1].checked_type, TupleType):  # as a model reads a batch norm
        result = result[0]
    return Function(free_vars(result), result)


FALLBACKS[CODEGEN] = is_supported
for _operator in OPERATORS.values():
    _operator.op.set_attr(f"target.{CODEGEN}", is_supported, 1)  # any other level wins
