"""Strategies: the implementations of an operator on the AI Core, and the choice among them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import s_tir, te

from op_strategies.platform.formats import ND
from op_strategies.platform.soc import Soc
from op_strategies.prototype.bounds import Bounds
from op_strategies.prototype.declaration import Node
from op_strategies.prototype.epilogue import Epilogue
from op_strategies.prototype.inference import absent_input, unknown_value
from op_strategies.prototype.ports import chip_key
from op_strategies.prototype.tensors import TensorDesc

Tiling = Any  # a frozen dataclass of integers, booleans and strings, so that it can be recorded


@dataclass(frozen=True)
class Workload(Node):
    """All that decides a kernel. Equal workloads compile once.

    Shapes are static and no tensor is empty. With an epilogue, `outputs` is what it leaves.
    """

    soc: Soc
    epilogue: Epilogue | None = None
    bounds: Bounds = ()  # of the output, whose padding a kernel may leave out

    @classmethod
    def of(cls, node: Node, soc: Soc) -> "Workload":
        return cls(node.op, node.inputs, node.outputs, node.attrs, soc)

    @property
    def operands(self) -> tuple[TensorDesc, ...]:
        """What the kernel reads: the inputs that are present, then the epilogue's operands."""
        present = tuple(desc for desc in self.inputs if desc is not None)
        return present + (self.epilogue.operands if self.epilogue else ())

    def storing(self, operands: Iterable[TensorDesc], outputs: Iterable[TensorDesc]) -> "Workload":
        """This workload with other descriptions of its operands and outputs."""
        given = iter(operands)
        inputs = tuple(d and dataclasses.replace(next(given), data=d.data) for d in self.inputs)
        epilogue = self.epilogue and dataclasses.replace(self.epilogue, operands=tuple(given))
        return dataclasses.replace(self, inputs=inputs, outputs=tuple(outputs), epilogue=epilogue)


Kernel = Callable[[Any, Workload, Tiling], None]  # its first argument is a KernelBuilder


def row_major(workload: Workload) -> Workload:
    """The default choice of formats."""
    plain = [dataclasses.replace(d, format=ND, zero_padded=False) for d in workload.operands]
    return workload.storing(plain, workload.outputs)


@dataclass(frozen=True, kw_only=True)
class Implementation:
    """One way to run a workload: a compute definition with a schedule, a kernel or a program.

    In each case the kernel's tensors are `workload.operands`, then `workload.outputs`.
    """

    name: str
    plevel: int = 10
    revision: int = 0  # tells apart what users add under one name, and what is built in
    source: str = ""  # the file and line of a user's implementation
    compute: Callable[[Workload, Sequence[te.Tensor]], Sequence[te.Tensor]] | None = None
    schedule: Callable[[s_tir.Schedule, Workload, Tiling], None] | None = None
    kernel: Kernel | None = None
    # Or a finished tile program, with addresses and flags of its own, which nothing changes.
    program: Callable[[Workload, Tiling], Any] | None = None
    # Candidates, best guess first. An ordinary build times the first `timed`, and tuning more.
    tiling: Callable[[Workload], Iterable[Tiling]] = lambda workload: [None]
    timed: int = 3
    # Those that only tuning and its records reach. With `tiling`, they make a set that no timing
    # constant changes, so that a record outlasts a new fit.
    more_tilings: Callable[[Workload], Iterable[Tiling]] = lambda workload: ()
    # Returns why this implementation cannot take a workload, or None. It sees logical tensors.
    # "" says that it is not meant for such a workload, which is nothing to tell the user.
    condition: Callable[[Workload], str | None] = lambda workload: None
    fuses: bool = False  # whether it takes epilogues; `condition` may still decline one
    # Sees the operands as their producers leave them, and returns them and the outputs as the
    # kernel wants them. It may change a format, a dtype, or a shape to one of the same size; the
    # code generator converts. `tiling`, `compute`, `schedule` and `kernel` see the result.
    formats: Callable[[Workload], Workload] = row_major
    # Sees the same. Where it says no, the next implementation that applies is taken, if any does.
    suits: Callable[[Workload], bool] = lambda workload: True
    # For an operator that only joins its inputs, or splits its input: the byte offset of each piece
    # in the whole, or None. They then lie there from the start if they can, and nothing is copied.
    joins: Callable[[Workload], Sequence[int] | None] = lambda workload: None
    # Whether it finds the images of each NC1HWC0 operand and output by `TensorDesc.image_stride`.
    takes_pitch: bool = False
    # For a range of sizes, the bounds of what it sums over, if it leaves that padding out too.
    sums: Callable[[Workload], Bounds] = lambda workload: ()

    def declines(self, workload: Workload) -> str | None:
        if workload.epilogue and not self.fuses:
            return f"{self.name} takes no epilogue"
        return self.condition(workload)

    def every_tiling(self, workload: Workload) -> Iterator[Tiling]:
        first = []
        for tiling in self.tiling(workload):
            first.append(tiling)
            yield tiling
        yield from (t for t in dict.fromkeys(self.more_tilings(workload)) if t not in first)


class OpStrategy:
    """The implementations of one operator. Of those that apply, the highest `plevel` wins."""

    def __init__(self, *implementations: Implementation) -> None:
        self.implementations = list(implementations)

    def add_implementation(
        self,
        compute: Callable[[Workload, Sequence[te.Tensor]], Sequence[te.Tensor]],
        schedule: Callable[[s_tir.Schedule, Workload, Tiling], None],
        name: str = "default",
        plevel: int = 10,
        **options: Any,
    ) -> "OpStrategy":
        self.implementations.append(
            Implementation(compute=compute, schedule=schedule, name=name, plevel=plevel, **options)
        )
        return self

    def add_kernel(
        self, kernel: Kernel, name: str = "default", plevel: int = 10, **options: Any
    ) -> "OpStrategy":
        """Add an implementation that is written directly in tile instructions."""
        self.implementations.append(
            Implementation(kernel=kernel, name=name, plevel=plevel, **options)
        )
        return self


def implementations_of(workload: Workload) -> list[Implementation]:
    """Those that users added, then the operator's own, the highest `plevel` first."""
    op = workload.op
    own = op.strategy(workload).implementations if op.strategy else []
    return sorted([*op.kernels.ai_core.values(), *own], key=lambda candidate: -candidate.plevel)


def select_implementation(workload: Workload) -> Implementation | str:
    """The implementation to use, or the reason why the AI Core cannot take the workload."""
    if reason := _beyond_any_kernel(workload):
        return reason
    reasons = []
    for candidate in implementations_of(workload):
        if (reason := candidate.declines(workload)) is None:
            return candidate
        reasons.append(reason)
    return (
        "; ".join(dict.fromkeys(filter(None, reasons)))
        or f"{workload.op.type} has no kernel for this case"
    )


def _beyond_any_kernel(workload: Workload) -> str | None:
    op, soc, tensors = workload.op, workload.soc, (*workload.operands, *workload.outputs)
    if op.strategy is None and not op.kernels.ai_core:
        cause = f": {op.limits}" if op.is_custom and op.limits else ""
        return f"{op.type} has no AI Core kernel{cause}"
    if (signature := op.signature_on(soc)) is None:
        names = ", ".join(chip_key(name) or f"the unknown chip {name!r}" for name in op.socs)
        return f"{op.type} is configured for {names}, and not for {soc.name}"
    if not all(desc.is_static for desc in tensors):
        return "a shape is known only at run time"
    if any(desc.size == 0 for desc in tensors):
        return "a tensor is empty"
    if not soc.has_bfloat16 and any(desc.dtype == "bfloat16" for desc in tensors):
        return f"{soc.name} has no bfloat16"
    if workload.epilogue:  # fusion starts from operators that were accepted alone
        return _hides_a_users_kernel(workload, workload.epilogue)
    if op.is_custom and (
        reason := absent_input(workload, signature) or unknown_value(workload, signature)
    ):
        return reason
    return op.dtype_mismatch(workload, signature)


def _hides_a_users_kernel(workload: Workload, epilogue: Epilogue) -> str | None:
    """An operator for which a user's implementation is chosen stays a kernel of its own."""
    if not any(op.kernels.ai_core for op in (workload.op, *(s.op for s in epilogue.steps))):
        return None
    dtypes = [epilogue.dtype, *(step.dtype for step in epilogue.steps)]
    values = [TensorDesc(workload.output.shape, dtype) for dtype in dtypes]
    parts = [dataclasses.replace(workload, outputs=(values[0],), epilogue=None)]
    for step, result in zip(epilogue.steps, values[1:], strict=True):
        inputs = ((epilogue.operands if s.is_operand else values)[s.index] for s in step.arguments)
        parts.append(Workload(step.op, tuple(inputs), (result,), step.attrs, workload.soc))
    for chosen in map(select_implementation, parts):
        if not isinstance(chosen, str) and chosen.revision:
            return f"{chosen.name} takes no epilogue"
    return None
