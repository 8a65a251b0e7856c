"""Reads the tensors inside a model, by making them outputs.

Only what a kernel writes is read unless more is asked for, so the kernels stay fused as they are.
"""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tvm
import tvm_ffi
from tvm import relax
from tvm.ir.transform import PassContext

import tvm_ascend
from op_strategies.base.errors import OverflowWarning
from relay_passes.ir.blocks import reads
from relay_passes.ir.names import OUTPUT_NAMES, merged_nodes, origin_of, output_names
from relay_passes.ir.passes import sequence
from relay_passes.report import KEPT_FP32, kept_fp32, recording
from tvm_ascend.aicpu.lowering import callee_of, is_operator, static_view
from tvm_ascend.model import Model
from tvm_ascend.options import Options
from tvm_ascend.partition.regions import PartitionForAscend
from tvm_ascend.prepare.entry import ENTRY
from tvm_ascend.stages import passes_before, values_in


@dataclass(frozen=True)
class Kernel:
    """The calls that run as one, in the user's names."""

    nodes: tuple[str, ...]
    dtypes: Mapping[str, str]  # of each tensor that it computes
    written: tuple[str, ...]  # the tensors that leave it


class Probed:
    """A model whose graph passes have run."""

    def __init__(self, mod: tvm.IRModule, options: Options) -> None:
        passes = passes_before("PartitionForAscend", options)
        with recording() as reports:
            self._mod, self._options = sequence(passes)(mod), options
        self.kept_fp32 = kept_fp32(reports)
        rewrites = (each for report in reports for each in report.rewrites)
        self.narrowed = {node for each in rewrites if each.rule == KEPT_FP32 for node in each.nodes}
        self._done = [str(each.info.name) for each in passes]

    def is_same_as(self, other: "Probed") -> bool:
        return bool(tvm_ffi.structural_equal(self._mod, other._mod))

    def kernels(self) -> list[Kernel]:
        partitioned = PartitionForAscend(self._options.soc)(self._mod)
        groups: list[list[relax.Call]] = []
        fused = 0  # the calls of the last group that the walk has yet to pass
        for value in values_in(partitioned):
            if isinstance(value, relax.Function) and "Composite" in value.attrs:
                groups.append([binding.value for binding in value.body.blocks[0].bindings])
                fused = len(groups[-1])
            elif fused:
                fused -= 1
            elif is_operator(value):
                groups.append([value])
        return [_kernel(calls) for calls in groups]

    def compile(self, tensors: Collection[str] = ()) -> Model:
        """With these tensors as further outputs, but for those inside control flow."""
        mod = self._mod.clone()
        mod[ENTRY] = _returning_also(mod[ENTRY], set(tensors))
        now, options = PassContext.current(), self._options
        skipped = [*now.disabled_pass, *self._done]
        with PassContext(now.opt_level, [], skipped, list(now.instruments), dict(now.config)):
            return tvm_ascend.compile(mod, None, options.soc, options.precision)

    def read(
        self, tensors: Collection[str], inputs: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        return run_quietly(self.compile(tensors), inputs)


def run_quietly(model: Model, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A comparison reports an overflow itself."""
    with warnings.catch_warnings(action="ignore", category=OverflowWarning):
        return model.run(inputs)


def _results(call: relax.Call) -> Iterator[tuple[int, str, str]]:
    """The position, name and dtype of each result that the user's model has too."""
    types = call.ty.fields if isinstance(call.ty, tvm.ir.TupleType) else [call.ty]
    for position, (name, ty) in enumerate(zip(origin_of(call).tensors, types, strict=False)):
        if name and isinstance(ty, relax.TensorType):
            yield position, name, str(ty.dtype)


def _is_transparent(value: relax.Expr) -> bool:
    """Whether it is a conversion or a view that a pass has added: the user's tensor still."""
    if not is_operator(value) or any(origin_of(value).tensors):
        return False
    return callee_of(value) == "astype" or static_view(value) is not None


def _kernel(calls: Sequence[relax.Call]) -> Kernel:
    dtypes = {name: dtype for call in calls for _, name, dtype in _results(call)}
    written: tuple[str, ...] = ()
    for call in reversed(calls):
        written = tuple(name for _, name, _ in _results(call))
        if written or not _is_transparent(call):
            break
    if written and not isinstance(calls[-1].ty, tvm.ir.TupleType):
        dtypes[written[0]] = str(calls[-1].ty.dtype)
    return Kernel(merged_nodes(map(origin_of, calls)), dtypes, written)


def _returning_also(function: relax.Function, tensors: set[str]) -> relax.Function:
    names, found = output_names(function), {}
    tensors = tensors - set(names)
    if not tensors:
        return function
    blocks = []
    for block in function.body.blocks:
        bindings = list(block.bindings)
        readers = Counter(var for binding in bindings for var in reads(binding.value))
        # Reading a tensor before its only conversion would round it where the kernel does not.
        later = {b.value.args[0]: b.var for b in bindings if _is_transparent(b.value)}
        for binding in (b for b in block.bindings if isinstance(b.value, relax.Call)):
            for position, name, _ in _results(binding.value):
                if name in tensors:
                    is_tuple = isinstance(binding.var.ty, tvm.ir.TupleType)
                    value = binding.var[position] if is_tuple else binding.var
                    while value in later and readers[value] == 1:
                        value = later[value]
                    found[name] = relax.Var("probe", value.ty)
                    bindings.append(relax.VarBinding(found[name], value))
        blocks.append(type(block)(bindings))
    result = relax.Tuple([function.body.body, *found.values()])  # outputs are read depth first
    body = relax.BlockBuilder().normalize(relax.SeqExpr(blocks, result))
    probed = relax.Function(function.params, body, None, function.is_pure, function.attrs)
    return probed.with_attr(OUTPUT_NAMES, [*names, *found])
