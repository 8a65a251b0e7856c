"""The pipeline in parts, for the tools that look at a model on its way."""

import itertools
from collections.abc import Iterator

import tvm
from tvm import relax
from tvm.ir.transform import Pass

from tvm_ascend.codegen.byoc import Codegen
from tvm_ascend.options import Options
from tvm_ascend.pipeline import ai_core_passes


def passes_before(name: str, options: Options) -> list[Pass]:
    passes = ai_core_passes(options, Codegen(options.soc))
    earlier = list(itertools.takewhile(lambda each: each.info.name != name, passes))
    assert len(earlier) < len(passes), f"the pipeline has no pass {name}"
    return earlier


def values_in(mod: tvm.IRModule) -> Iterator[relax.Expr]:
    """The value of every binding, in order, through branches and inner functions."""

    def inside(expr: relax.Expr) -> Iterator[relax.Expr]:
        if isinstance(expr, relax.Function):
            yield from inside(expr.body)
        elif isinstance(expr, relax.If):
            yield from itertools.chain(inside(expr.true_branch), inside(expr.false_branch))
        elif isinstance(expr, relax.SeqExpr):
            for binding in (binding for block in expr.blocks for binding in block.bindings):
                yield binding.value
                yield from inside(binding.value)

    for function in mod.functions.values():
        yield from inside(function)
