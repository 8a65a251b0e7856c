"""The pipeline in parts, for the tools that look at a model on its way."""

import itertools

from tvm.ir.transform import Pass

from tvm_ascend.codegen.byoc import Codegen
from tvm_ascend.options import Options
from tvm_ascend.pipeline import ai_core_passes


def passes_before(name: str, options: Options) -> list[Pass]:
    passes = ai_core_passes(options, Codegen(options.soc))
    earlier = list(itertools.takewhile(lambda each: each.info.name != name, passes))
    assert len(earlier) < len(passes), f"the pipeline has no pass {name}"
    return earlier
