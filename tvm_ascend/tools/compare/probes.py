"""Reads the tensors inside a model, by making them outputs.

Only what a kernel writes is read unless more is asked for, so the kernels stay fused as they are.
"""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import tvm
import tvm_ffi
from tvm import relax
from tvm.ir.transform import PassContext

import tvm_ascend
from relay_passes.ir.conversion import read
from relay_passes.ir.flow import Flow, connect, unpack
from relay_passes.ir.names import OUTPUT_NAMES, output_names
from relay_passes.ir.passes import GraphPass, sequence
from relay_passes.ir.terms import FUNCTION, Term, flatten, leaves
from relay_passes.report import KEPT_FP32, kept_fp32, recording
from tvm_ascend.aicpu.lowering import is_operator, is_static_view
from tvm_ascend.model import Model
from tvm_ascend.options import Options
from tvm_ascend.partition.regions import PartitionForAscend
from tvm_ascend.prepare.entry import ENTRY
from tvm_ascend.runtime.dispatch import Arrays
from tvm_ascend.stages import passes_before
from tvm_ascend.tools.imported import Imported, run_on


@dataclass(frozen=True)
class Kernel:
    """The calls that run as one, in the user's names."""

    nodes: tuple[str, ...]
    dtypes: Mapping[str, str]  # of each tensor that it computes
    written: tuple[str, ...]  # the tensors that leave it


class Probed:
    """A model whose graph passes have run. `modules` are its stages, for the sizes of one run."""

    def __init__(
        self, imported: Imported, modules: Sequence[tvm.IRModule], options: Options
    ) -> None:
        self._imported, self._options = imported, options
        self._passes = passes_before("PartitionForAscend", options)
        self._passed = functools.cache(sequence(self._passes))
        self._last: dict[tuple[tvm.IRModule, frozenset[str]], Model] = {}  # for another seed
        with recording() as reports:
            self._modules = list(map(self._passed, modules))
        self.kept_fp32 = kept_fp32(reports)
        rewrites = (each for report in reports for each in report.rewrites)
        self.narrowed = {node for each in rewrites if each.rule == KEPT_FP32 for node in each.nodes}

    def is_same_as(self, other: "Probed") -> bool:
        return all(map(tvm_ffi.structural_equal, self._modules, other._modules))

    def kernels(self) -> list[Kernel]:
        partitioned = map(PartitionForAscend(self._options.soc), self._modules)
        functions = (function for mod in partitioned for function in mod.functions.values())
        groups = []
        for flow in (read(f) for f in functions if isinstance(f, relax.Function)):
            for term in flow.terms():
                if term.op == FUNCTION and "Composite" in term.value.attrs:
                    groups.append(list(term.scopes[0]))
                elif is_operator(term) and "Codegen" not in flow.function.attrs:
                    groups.append([term])
        return [_kernel(calls) for calls in groups]

    def run(self, tensors: Iterable[str], seed: int) -> tuple[Arrays, list[Model]]:
        """The outputs and these tensors, but for those inside control flow; and the stages."""
        wanted = frozenset(tensors)
        earlier, self._last = {k: v for k, v in self._last.items() if k[1] == wanted}, {}

        def run_stage(mod: tvm.IRModule, known: Arrays) -> Arrays:
            self._last[mod, wanted] = earlier.get((mod, wanted)) or self._compile(mod, wanted)
            return run_on(self._last[mod, wanted], known)

        return self._imported.run(run_stage, seed), list(self._last.values())

    def _compile(self, mod: tvm.IRModule, tensors: Collection[str]) -> Model:
        probe = GraphPass("Probe", 0, lambda graph: _return_also(graph.flows[ENTRY], tensors))
        mod = probe(self._passed(mod))
        now, options = PassContext.current(), self._options
        skipped = [*now.disabled_pass, *(str(each.info.name) for each in self._passes)]
        with PassContext(now.opt_level, [], skipped, list(now.instruments), dict(now.config)):
            return tvm_ascend.compile(mod, None, options.soc, options.precision)


def _results(call: Term) -> Iterator[tuple[int, str, str]]:
    """The position, name and dtype of each result that the user's model has too."""
    types = call.ty.fields if isinstance(call.ty, tvm.ir.TupleType) else [call.ty]
    for position, (name, ty) in enumerate(zip(call.tensors, types, strict=False)):
        if name and isinstance(ty, relax.TensorType):
            yield position, name, str(ty.dtype)


def _is_transparent(term: Term) -> bool:
    """Whether it is a conversion or a view that a pass has added: the user's tensor still."""
    return not any(term.tensors) and (term.op == "astype" or is_static_view(term))


def _kernel(calls: Sequence[Term]) -> Kernel:
    dtypes = {name: dtype for call in calls for _, name, dtype in _results(call)}
    written: tuple[str, ...] = ()
    for call in reversed(calls):
        written = tuple(name for _, name, _ in _results(call))
        if written or not _is_transparent(call):
            break
    if written and calls[-1].dtype:
        dtypes[written[0]] = calls[-1].dtype
    return Kernel(flatten(tuple(call.names for call in calls)), dtypes, written)


def _return_also(flow: Flow, tensors: Collection[str]) -> None:
    names, found = output_names(flow.function), {}
    wanted = set(tensors).difference(names)
    for call in [term for term in flow.body if isinstance(term.value, relax.Call)]:
        for position, name, _ in _results(call):
            if name in wanted:
                term = leaves(unpack(call))[position]
                # Reading a tensor before its only conversion would round it where no kernel does.
                while len(term.readers) == 1 and _is_transparent(later := next(iter(term.readers))):
                    term = later
                found[name] = term
    if found:
        result = flow.body.result
        connect(result, [(*result.nested, *found.values())])  # outputs are read depth first
        flow.body.ty, flow.changed = result.operands()[0].ty, True
        flow.function = flow.function.with_attr(OUTPUT_NAMES, [*names, *found])
