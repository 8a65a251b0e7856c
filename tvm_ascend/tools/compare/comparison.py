"""Our values against ONNX Runtime's, tensor by tensor, and the first node that goes wrong."""

import contextlib
import copy
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import tvm

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Trait
from relay_passes.ir.module import ModuleGraph
from tvm_ascend.frontend.onnx_file import OnnxFile
from tvm_ascend.model import profile_in_turn
from tvm_ascend.options import Options
from tvm_ascend.runtime.dispatch import Arrays
from tvm_ascend.runtime.profile import Profile
from tvm_ascend.runtime.regions import name_nodes
from tvm_ascend.tools.compare.differences import FLOAT16_MAX, Difference, difference, peak
from tvm_ascend.tools.compare.probes import Kernel, Probed
from tvm_ascend.tools.compare.reference import reference_values
from tvm_ascend.tools.imported import Imported

HALF_TOLERANCE, TOLERANCE = 1e-2, 1e-3
_OTHER_SEEDS = range(1, 5)  # to find the tensors that depend on random numbers
_SMALLEST_NORMAL = float(np.finfo(np.float16).tiny)


@dataclass(frozen=True)
class Row:
    tensor: str
    node: str  # which computes it in the user's model
    dtype: str  # that it is stored in here
    is_output: bool
    difference: Difference


@dataclass(frozen=True)
class Culprit:
    node: str
    tensor: str
    cause: str
    kernel: tuple[str, ...]  # the nodes that it is fused with, and itself


@dataclass(frozen=True)
class Outcome:
    """Of the outputs alone."""

    passes: bool
    error: float  # of the worst
    latency_us: float  # estimated
    range_us: tuple[float, float]


@dataclass(frozen=True)
class Comparison:
    rows: tuple[Row, ...]  # in the model's order
    culprit: Culprit | None  # None if the outputs pass
    error: float  # of the worst output
    latency_us: float  # estimated
    range_us: tuple[float, float]
    range_basis: str
    # Nodes whose results are too large for float16, and are never stored in it as they are fused.
    spared: tuple[str, ...]


class Comparer:
    """One model on one set of inputs, under any options. `imported` is `file`, for them.

    Outliers are forgiven only in fp16, and only under the default tolerance.
    """

    def __init__(
        self, file: OnnxFile, imported: Imported, options: Options, tolerance: float | None = None
    ) -> None:
        self._imported, self.options = imported, options
        self.reference = reference_values(file, imported.inputs())
        self.modules = imported.modules(options)
        self._random = tuple(dict.fromkeys(n for mod in self.modules for n in _random_nodes(mod)))
        self._peaks = {name: peak(array) for name, array in self.reference.items()}
        self.nodes = {node.name: node for node in file.model.graph.nodes}
        self.makers = {t: node for node in self.nodes.values() for t in node.outputs if t}
        self._outputs = [value.name for value in file.model.outputs]
        is_half = options.precision == "fp16" or any(
            array.dtype == np.float16 for array in self.reference.values()
        )
        default = HALF_TOLERANCE if is_half else TOLERANCE
        self.tolerance = default if tolerance is None else tolerance
        self._forgiving = default if is_half and tolerance is None else None

    def under(self, options: Options) -> "Comparer":
        other = copy.copy(self)
        other.options = options
        return other

    def outputs(self, keep_fp32: Iterable[str] = ()) -> Outcome:
        """With more nodes in fp32."""
        found, profile = self._run(self.probed(keep_fp32))
        passes = all(each.passes(self.tolerance) for each in found.values())
        error = max(each.error for each in found.values())
        return Outcome(passes, error, profile.latency_us, profile.range_us)

    def tensors(self, keep_fp32: Iterable[str] = ()) -> Comparison:
        """The outputs are those of the model as it is compiled, without probes."""
        probed = self.probed(keep_fp32)
        outputs, profile = self._run(probed)
        kernels = {tensor: kernel for kernel in probed.kernels() for tensor in kernel.dtypes}
        found = self._read(probed, [t for t, k in kernels.items() if t in k.written]) | outputs
        culprit = None
        if (first := self._first_wrong(found)) is not None:
            kernel = kernels.get(first, Kernel((), {}, ()))
            culprit = self._out_of_range(first, kernel) or self._unseen(first, found, kernels)
            inner = [t for t in kernel.dtypes if t not in found and not self.leaves_float16(t)]
            if culprit is None and inner:
                found = self._read(probed, inner) | found  # this cuts the kernel apart
                first = self._first_wrong(found) or first
            culprit = culprit or self._inexact(first, found[first], kernel)
        rows = [
            Row(
                name,
                self._maker(name),
                kernels[name].dtypes[name] if name in kernels else self.reference[name].dtype.name,
                name in outputs,
                found[name],
            )
            for name in dict.fromkeys((*self.makers, *outputs))
            if name in found
        ]
        unstored = (t for t, k in kernels.items() if t not in found and k.dtypes[t] == "float16")
        large = {t for t in unstored if self._peaks.get(t, 0) > FLOAT16_MAX}
        spared = tuple(node.name for tensor, node in self.makers.items() if tensor in large)
        error = max(each.error for each in outputs.values())
        estimate = profile.latency_us, profile.range_us, profile.range_basis
        return Comparison(tuple(rows), culprit, error, *estimate, spared)

    def leaves_float16(self, tensor: str) -> bool:
        """Whether the tensor is too large for float16, or all of it too small."""
        largest = self._peaks.get(tensor, 0)
        return largest > FLOAT16_MAX or 0 < largest < _SMALLEST_NORMAL

    def probed(self, keep_fp32: Iterable[str]) -> Probed:
        kept = self.options.keep_fp32 | frozenset(keep_fp32)
        return Probed(
            self._imported, self.modules, dataclasses.replace(self.options, keep_fp32=kept)
        )

    def _run(self, probed: Probed) -> tuple[dict[str, Difference], Profile]:
        arrays, stages = probed.run((), 0)
        profile = profile_in_turn(stages)
        return self._differences(probed, arrays, self._outputs), profile

    def _read(self, probed: Probed, tensors: Iterable[str]) -> dict[str, Difference]:
        wanted = {name for name in tensors if name in self.reference and name not in self._outputs}
        return self._differences(probed, probed.run(wanted, 0)[0], wanted) if wanted else {}

    def _differences(
        self, probed: Probed, arrays: Arrays, wanted: Collection[str]
    ) -> dict[str, Difference]:
        """Without the tensors that differ because they depend on random numbers."""
        found = {name: self._difference(name, arrays[name]) for name in arrays if name in wanted}
        for seed in _OTHER_SEEDS if self._random else ():
            if not (wrong := [t for t, each in found.items() if not each.passes(self.tolerance)]):
                break
            other, _ = probed.run(set(wanted).difference(self._outputs), seed)
            for name in (
                t for t in wrong if t in other and other[t].tobytes() != arrays[t].tobytes()
            ):
                if name in self._outputs:
                    raise AscendError(
                        f"{name_nodes(self._random)}: the output {name!r} depends on random "
                        "numbers, and ONNX Runtime draws other ones, so it cannot be compared. "
                        "Give inputs that turn the noise off, or make the noise an input."
                    )
                del found[name]
        return found

    def _difference(self, name: str, array: np.ndarray) -> Difference:
        reference, is_output = self.reference[name], name in self._outputs
        return difference(array, reference, is_output=is_output, forgiving=self._forgiving)

    def _maker(self, tensor: str) -> str:
        return self.makers[tensor].name if tensor in self.makers else ""

    def _first_wrong(self, found: Mapping[str, Difference]) -> str | None:
        """The earliest tensor from which an unbroken trail of wrong ones leads to an output.

        An error that a later node wipes out, as a Tanh does an overflow, does not count.
        """
        wrong = {name for name, each in found.items() if not each.passes(self.tolerance)}
        trail = [name for name in self._outputs if name in wrong]
        seen = set(trail)
        for name in trail:
            for source in self.makers[name].reads if name in self.makers else ():
                if source not in seen and (source in wrong or source not in found):
                    seen.add(source)
                    trail.append(source)
        on_trail = seen & wrong
        return next((name for name in (*self.makers, *self._outputs) if name in on_trail), None)

    def _out_of_range(self, tensor: str, kernel: Kernel) -> Culprit | None:
        """If float16 cannot hold the tensor: the node of its kernel that took it out of range."""
        if kernel.dtypes.get(tensor) != "float16" or not self.leaves_float16(tensor):
            return None
        own = [t for t, node in self.makers.items() if node.name in kernel.nodes]
        while earlier := [
            t for t in own if t in self.makers[tensor].reads and self.leaves_float16(t)
        ]:
            tensor = earlier[0]
        return self._strained(tensor, kernel)

    def _unseen(
        self, tensor: str, found: Mapping[str, Difference], kernels: Mapping[str, Kernel]
    ) -> Culprit | None:
        """An overflow in an earlier kernel whose result has no name, as merged products' has."""
        own = kernels[tensor].nodes if tensor in kernels else ()
        hidden = [tensor]
        for name in hidden:
            sources = self.makers[name].reads if name in self.makers else ()
            hidden += [t for t in dict.fromkeys(sources) if t not in found and t not in hidden]
        for name, node in self.makers.items() if self.options.precision == "fp16" else ():
            is_unseen = name in hidden and name not in kernels and node.name not in own
            if is_unseen and self._peaks.get(name, 0) > FLOAT16_MAX:
                return self._strained(name, Kernel((), {}, ()))
        return None

    def _strained(self, tensor: str, kernel: Kernel) -> Culprit:
        if (largest := self._peaks[tensor]) > FLOAT16_MAX:
            effect = "saturates" if self.options.soc.saturates else "overflows"
            cause = f"It {effect}: its values reach {largest:.3g}, and float16 ends at 65504"
        else:
            cause = f"It underflows: its values stay below {largest:.3g}, where float16 is coarse"
        return Culprit(self._maker(tensor), tensor, cause, kernel.nodes)

    def _inexact(self, tensor: str, found: Difference, kernel: Kernel) -> Culprit:
        if found.overflowed:
            cause = f"It overflows: {found.overflowed:,} elements are infinite or NaN"
        elif found.saturated:
            cause = f"It saturates: {found.saturated:,} elements stop at 65504"
        else:
            cause = f"Its error is {found.error:.3g}, and what it reads is within the tolerance"
        return Culprit(self._maker(tensor), tensor, cause, kernel.nodes)


def _random_nodes(mod: tvm.IRModule) -> list[str]:
    with contextlib.closing(ModuleGraph(mod)) as graph:
        return [n for term in graph.terms() if term.has(Trait.RANDOM) for n in term.nodes[-1:]]
