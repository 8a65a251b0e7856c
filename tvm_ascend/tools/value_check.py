"""Running a model before and after each graph pass, to name the pass that changes its values."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.ir.instrument import pass_instrument
from tvm.ir.transform import PassContext, PassInfo

from op_strategies.base.errors import AscendError, InternalError, reworded
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from op_strategies.prototype import Node, Workload, select_implementation
from op_strategies.prototype.declared import runs_on_ai_cpu
from relay_passes.ir.module import ModuleGraph
from relay_passes.pipeline import optional_pass_names
from relay_passes.report import Decline, PassReport, publish, recording
from tvm_ascend import frontend
from tvm_ascend.aicpu.lowering import LowerForAiCpu, link
from tvm_ascend.codegen.byoc import Codegen, RunCodegen
from tvm_ascend.options import options_of
from tvm_ascend.partition.regions import PartitionForAscend
from tvm_ascend.prepare.entry import ENTRY, inputs_of, outputs_of
from tvm_ascend.runtime import seeding
from tvm_ascend.tools.inputs.seeded import seeded_inputs

_Arrays = Mapping[str, np.ndarray]
_HALF_TOLERANCE = 1e-2  # for outputs of 16-bit floats


class _NoKernel(AscendError):
    """No fault of a pass: a later one may supply the code, or the graph is meant for export."""


@pass_instrument
class ValueCheck:
    """A `PassInstrument` that raises when a pass moves an output by more than `tolerance`.

    The tolerance is relative to the output's largest value. The inputs are seeded unless given.
    Both sides run as TVM's code for the host, so that no kernel has a part in the verdict, but for
    that of a custom operator which has only an AI Core kernel.
    """

    def __init__(self, inputs: _Arrays | None = None, tolerance: float = 1e-3) -> None:
        self._inputs, self._tolerance = inputs, tolerance
        self._before: tvm.IRModule | None = None
        self._last: tuple[tvm.IRModule, list[_Arrays]] | None = None

    def run_before_pass(self, mod: tvm.IRModule, info: PassInfo) -> None:
        if info.name in optional_pass_names():
            self._before = mod

    def run_after_pass(self, mod: tvm.IRModule, info: PassInfo) -> None:
        if self._before is None or info.name not in optional_pass_names():
            return
        before, self._before = self._before, None
        if _is_same(before, mod):
            return
        try:
            examples = [self._inputs] if self._inputs else _examples(before)
            expected = self._outputs(before, examples)
        except InternalError:
            raise
        except AscendError as error:
            _leave_unchecked(info, "the model does not run before the pass", error)
            return
        try:
            found = self._outputs(mod, examples)
        except _NoKernel as error:
            _leave_unchecked(info, "nothing here can run what the pass leaves", error)
            return
        except AscendError as error:
            message = f"The model no longer runs after {info.name!r}: {error}"
            raise reworded(error, message) from error
        for old, new in zip(expected, found, strict=True):
            for name in old:
                if change := _difference(old[name], new.get(name), self._tolerance):
                    raise AscendError(
                        f"The pass {info.name!r} changed the values: the output {name!r} {change}."
                    )

    def _outputs(self, mod: tvm.IRModule, examples: Sequence[_Arrays]) -> list[_Arrays]:
        if self._last is None or not _is_same(self._last[0], mod):
            self._last = mod, _run(mod, examples)
        return self._last[1]


def _leave_unchecked(info: PassInfo, reason: str, error: AscendError) -> None:
    decline = Decline("check", (info.name,), f"{reason}: {str(error).splitlines()[0]}")
    publish(PassReport("ValueCheck", declined=(decline,)))


def _is_same(first: tvm.IRModule, second: tvm.IRModule) -> bool:
    return set(first.functions.values()) == set(second.functions.values())


def _examples(mod: tvm.IRModule) -> list[_Arrays]:
    """Seeded inputs, and the same with floats of both signs."""
    seeded = seeded_inputs(inputs_of(mod[ENTRY]))
    signed = {
        name: np.asarray(4 * array - 2, array.dtype) if "float" in array.dtype.name else array
        for name, array in seeded.items()
    }
    return [seeded, signed]


def _run(mod: tvm.IRModule, examples: Sequence[_Arrays]) -> list[_Arrays]:
    options = options_of(tvm.target.Target.current(allow_none=True))
    target = tvm.target.Target("llvm")
    with PassContext(), target, recording(alone=True):
        mod = frontend.convert_opaque(mod)
        try:
            frontend.refuse_unknown(mod)
        except InternalError:
            raise
        except AscendError as error:
            raise _NoKernel(error) from error
        mod = _with_ai_core_kernels(mod, options.soc if options else get_soc(DEFAULT_SOC))
        machine = relax.VirtualMachine(link(LowerForAiCpu()(mod), target), tvm.cpu())
    names, results = [spec.name for spec in inputs_of(mod[ENTRY])], []
    for example in examples:
        if missing := [name for name in names if name not in example]:
            raise AscendError(f"There is no value for the input {missing[0]!r}.")
        try:
            with seeding.seeded(0):  # a random node draws the same on both sides
                result = machine[ENTRY](*(tvm.runtime.tensor(example[name]) for name in names))
        except Exception as error:  # the VM raises many kinds
            raise reworded(error, str(error).strip()) from error
        results.append(dict(zip(outputs_of(mod[ENTRY]), _arrays(result), strict=True)))
    return list(results)


def _with_ai_core_kernels(mod: tvm.IRModule, soc: Soc) -> tvm.IRModule:
    """Each call that the host has no code for moves into a function that the simulator runs."""
    soc = dataclasses.replace(soc, saturates=False)  # as the host does not

    def lacks_host_code(node: Node) -> bool:
        if not node.op.is_custom or runs_on_ai_cpu(node):
            return False
        if isinstance(reason := select_implementation(Workload.of(node, soc)), str):
            raise _NoKernel(f"{node.op.name} has no AI CPU kernel, and {reason}.")
        return True

    graph = ModuleGraph(mod)  # not through TVM, which would not hand on the error's class
    PartitionForAscend(soc, lacks_host_code).edit(graph)
    RunCodegen(Codegen(soc)).edit(graph)
    return graph.module()


def _arrays(result: Any) -> list[np.ndarray]:
    if isinstance(result, tvm.ir.Array):
        return [array for part in result for array in _arrays(part)]
    return [result.numpy() if isinstance(result, tvm.runtime.Tensor) else np.asarray(result)]


def _difference(old: np.ndarray, new: np.ndarray | None, tolerance: float) -> str | None:
    """How `new` differs. Where `old` is NaN, the model was given no valid input."""
    if new is None:
        return "is gone"
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"was {old.dtype}{list(old.shape)} and is {new.dtype}{list(new.shape)}"
    if "float" not in old.dtype.name:
        count = np.count_nonzero(old != new)
        return f"differs in {count} of {old.size} elements" if count else None
    tolerance = max(tolerance, _HALF_TOLERANCE) if old.itemsize == 2 else tolerance
    old, new = old.astype(np.float64), new.astype(np.float64)
    finite = np.isfinite(old)
    if (np.isinf(old) & (old != new)).any() or not np.isfinite(new[finite]).all():
        return "is infinite or NaN in other places"
    scale = np.abs(old[finite]).max(initial=0) or 1
    error = np.abs(old[finite] - new[finite]).max(initial=0) / scale
    return f"is off by {error:.2g} of its largest value" if error > tolerance else None
