"""From a workload to a compiled kernel: build candidate tilings, time them, keep the best."""

import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from op_strategies.base.errors import AscendError, CapacityError, KernelError, internal_error
from op_strategies.kernels.lowering import lower_schedule
from op_strategies.lang.builder import KernelBuilder
from op_strategies.platform.formats import ND
from op_strategies.prototype import Implementation, Workload, select_implementation
from op_strategies.prototype.strategy import Tiling, implementations_of
from tvm_ascend.codegen.image import encode
from tvm_ascend.codegen.lower import lower
from tvm_ascend.codegen.plan import CompiledKernel
from tvm_ascend.codegen.records import Records, as_recorded, key_of
from tvm_ascend.codegen.verify import verify
from tvm_ascend.runtime.launches import given_sizes
from tvm_ascend.runtime.timing import Residency, check_kernel, estimate_kernel

# A strategy ranks its tilings for the largest sizes, so for a range more of them are timed.
_RANGED_TRIALS = 4
_RANGED_PARTS = (1, 3, 8, 64)  # at so many times less than the largest sizes
_RANGED_BUDGET = 20_000  # instructions; enough to rank them


@dataclass(frozen=True)
class _Request:
    """Strategies make their implementations anew each time, so these compare by name."""

    workload: Workload
    name: tuple[str, int]  # with the revision, since a user may add a kernel again
    implementation: Implementation = field(compare=False)


def implementation_for(workload: Workload) -> Implementation:
    chosen = select_implementation(workload)
    if isinstance(chosen, str):
        raise AscendError(f"The AI Core cannot run {summary(workload)}: {chosen}.")
    return chosen


def implementation_to_launch(
    workload: Workload, offered: Workload, records: Records | None
) -> Implementation:
    """The first that suits the `offered` formats, unless only a later one has been tuned."""
    first = implementation_for(workload)
    if first.revision or (not records and first.suits(offered)):
        return first
    taking = (each for each in implementations_of(workload) if each.declines(workload) is None)
    suiting = [each for each in taking if each.suits(offered)] or [first]
    tuned = (i for i in suiting if records and key_of(i.formats(offered), i.name) in records)
    return next(tuned, suiting[0])


def compile_workload(
    workload: Workload, implementation: Implementation | None = None, records: Records | None = None
) -> CompiledKernel:
    """The kernel for a workload whose formats are settled. Equal workloads compile once."""
    implementation = implementation or implementation_for(workload)
    request = _Request(workload, (implementation.name, implementation.revision), implementation)
    if records and (record := records.get(key_of(workload, implementation.name))):
        # A file chooses among the strategy's own tilings, so it cannot make a kernel wrong.
        for number, tiling in enumerate(implementation.every_tiling(workload)):
            if as_recorded(tiling) == record.tiling:
                with blaming_its_author(workload, implementation):
                    return _numbered(request, number)
        warnings.warn(f"The record of {record.kernel} is out of date. Tune again.", stacklevel=2)
    with blaming_its_author(workload, implementation):
        return _best_of_the_first(request)


@contextlib.contextmanager
def blaming_its_author(workload: Workload, implementation: Implementation) -> Iterator[None]:
    """A built-in kernel that has accepted a workload, and then breaks a rule, is our fault."""
    try:
        yield
    except AscendError as error:
        if not (implementation.revision or workload.op.is_custom):
            place = f"Building the kernel {summary(workload)} for {workload.soc.name}"
            raise internal_error(place, error) from error
        if implementation.source.rpartition(":")[0] not in str(error):
            error.args = (f"{error} (the kernel is at {implementation.source})",)
        raise


@functools.lru_cache(maxsize=4096)
def _best_of_the_first(request: _Request) -> CompiledKernel:
    workload, implementation = request.workload, request.implementation
    fitting = _fitting(workload, implementation, implementation.tiling(workload))
    is_ranged = bool(workload.bounds or implementation.sums(workload))
    kernels = list(
        itertools.islice(fitting, implementation.timed * (_RANGED_TRIALS if is_ranged else 1))
    )
    cost = _over_the_range if is_ranged else lambda kernel: sum(estimates(kernel))
    return _checked(min(kernels, key=cost) if len(kernels) > 1 else kernels[0], implementation)


def _over_the_range(kernel: CompiledKernel) -> float:
    """The logarithm of its time, summed over the largest sizes and some smaller ones."""
    capacities = [size.capacity for size in kernel.program.sizes]
    shrunk = [[-(-size // part) for size in capacities] for part in _RANGED_PARTS]
    for at in range(len(capacities) * (len(capacities) > 1)):
        shrunk.append([*capacities[:at], shrunk[2][at], *capacities[at + 1 :]])
    images = (given_sizes(kernel.image, sizes) for sizes in dict.fromkeys(map(tuple, shrunk)))
    soc, half_held = kernel.workload.soc, Residency((0.5,) * len(kernel.program.tensors))
    timings = (estimate_kernel(image, soc, half_held, budget=_RANGED_BUDGET) for image in images)
    return sum(math.log(timing.time_us) for timing in timings)


@functools.lru_cache(maxsize=4096)
def _numbered(request: _Request, number: int) -> CompiledKernel:
    workload, implementation = request.workload, request.implementation
    tiling = next(itertools.islice(implementation.every_tiling(workload), number, None))
    return _checked(build_kernel(workload, implementation, tiling), implementation)


def _checked(kernel: CompiledKernel, implementation: Implementation) -> CompiledKernel:
    """A user's kernel must also store as many bytes as each output has, lest old ones show."""
    workload = kernel.workload
    if kernel.program.is_recorded:  # the recorder has followed its stores
        check_kernel(kernel.image, workload.soc, budget=0)
        return kernel
    check_kernel(kernel.image, workload.soc)
    if implementation.revision:
        moved = estimate_kernel(kernel.image, workload.soc, budget=0).moved_bytes
        for number, desc in enumerate(workload.outputs):
            needed = replace(desc, format=ND).nbytes
            if (stored := moved[len(workload.operands) + number]) < needed:
                raise KernelError(
                    f"{kernel_name(workload)} stores {stored} of the {needed} bytes of its "
                    f"output {number}, {desc}."
                )
    return kernel


def candidates(workload: Workload, implementation: Implementation) -> Iterator[CompiledKernel]:
    """A kernel for each tiling that fits the core, best guess first."""
    return _fitting(workload, implementation, implementation.every_tiling(workload))


def _fitting(
    workload: Workload, implementation: Implementation, tilings: Iterable[Tiling]
) -> Iterator[CompiledKernel]:
    failure: AscendError | None = AscendError(f"No tiling fits {summary(workload)}.")
    for tiling in tilings:
        try:
            yield build_kernel(workload, implementation, tiling)
            failure = None
        except CapacityError as error:
            failure = failure and error
    if failure:
        raise failure


def build_kernel(
    workload: Workload, implementation: Implementation, tiling: Tiling
) -> CompiledKernel:
    if implementation.program is not None:
        verify(program := implementation.program(workload, tiling))
        return CompiledKernel(workload, implementation, tiling, program, encode(program))
    builder = KernelBuilder(workload.soc, workload.operands, workload.outputs, workload.bounds)
    if implementation.kernel is not None:
        implementation.kernel(builder, workload, tiling)
    else:
        lower_schedule(builder, workload, implementation, tiling)
    program = lower(builder.finish(), workload.soc, kernel_name(workload), parts_banks=True)
    return CompiledKernel(workload, implementation, tiling, program, encode(program))


def estimates(kernel: CompiledKernel) -> tuple[float, float]:
    """Microseconds from an empty L2, and with as much of its tensors there as fits."""
    soc, tensors = kernel.workload.soc, kernel.program.tensors
    share = min(1.0, soc.l2_bytes / sum(tensor.desc.nbytes for tensor in tensors))
    cold, warm = Residency(), Residency((share,) * len(tensors))
    return (
        estimate_kernel(kernel.image, soc, cold).time_us,
        estimate_kernel(kernel.image, soc, warm).time_us,
    )


def kernel_name(workload: Workload) -> str:
    """The operators of a kernel, as in conv_add_relu."""
    steps = workload.epilogue.steps if workload.epilogue else ()
    names = [workload.op.kernel_name, *(step.op.kernel_name for step in steps)]
    return "_".join(names if len(names) <= 5 else [*names[:4], f"and_{len(names) - 4}_more"])


def summary(workload: Workload) -> str:
    operands, outputs = (", ".join(map(str, d)) for d in (workload.operands, workload.outputs))
    return f"{kernel_name(workload)}({operands}) → {outputs}"
