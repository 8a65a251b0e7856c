"""`OpDef`: one declaration from which every stage learns about an operator."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from op_strategies.prototype.attributes import Attr, Attrs
from op_strategies.prototype.declaration import CUSTOM, Binding, Node, Operands, Prototype
from op_strategies.prototype.declared import Declared
from op_strategies.prototype.kernels import add_ai_core, set_ai_cpu
from op_strategies.prototype.ports import ParamType, Port, spread
from op_strategies.prototype.validation import check_prototype, count_attrs

__all__ = ["CUSTOM", "Attr", "Attrs", "Node", "OpDef", "Operands", "ParamType", "Port", "spread"]


@dataclass(frozen=True, eq=False)
class OpDef(Prototype):
    """All that the compiler knows of an operator. `Prototype` and `Facts` list every field.

    Args:
        type: Its name, as the nodes of a model have it.
        inputs: A `Port` for each input.
        outputs: A `Port` for each output.
        attrs: An `Attr` for each attribute. Give this and the rest by keyword.
        infer_shape: infer_shape(node) gives each output's shape, where it follows no input.
        infer_dtype: infer_dtype(node) gives each output's dtype, where the ports leave it open.
        verify: verify(node) returns what is wrong with a call, or None.
        socs: The chips or families whose AI Core takes it; by default all.
        formula: formula(attrs, *scalars) gives one element as a TIR expression. An element-wise
            operator needs no other kernel.
        evaluate: evaluate(node, arrays) computes it in NumPy, for constant folding.
        traits: What the passes may assume, as members of `Trait` joined with |.
        needs_fp32: Why it stays in float32 under precision="fp16", if it does.

    Example:
        x, y = Port("x", ["float16", "float32"]), Port("y", follow="x")
        cube = register(OpDef("Cube", [x], [y], formula=lambda attrs, x: x * x * x))
    """

    binding: Binding = field(default_factory=Declared, repr=False)

    def __post_init__(self) -> None:
        check_prototype(self)
        if self.is_custom:
            attrs = (*self.attrs, *count_attrs(self))
            lists = {"inputs": self.inputs, "outputs": self.outputs, "attrs": attrs}
            for name, value in lists.items():
                object.__setattr__(self, name, tuple(value))

    def ai_core_kernel(self, function: Callable[..., None] | None = None, /, **options: Any) -> Any:
        """Decorates `kernel(k, workload, tiling)`, which is written in tile instructions.

        Args:
            options: Those of `add_implementation`.

        Example:
            @double.ai_core_kernel(condition=lambda workload: workload.output.size == 256)
            def one_tile(k, workload, tiling):
                tile = k.tile(Memory.UB, workload.output.dtype, (1, 256))
                k.tload(tile, k.inputs[0].matrix(0, 1, 256, 256))
                k.tmuls(tile, tile, scalar=2)
                k.tstore(k.outputs[0].matrix(0, 1, 256, 256), tile)
        """
        if function is None:
            return functools.partial(self.ai_core_kernel, **options)
        add_ai_core(self, {"kernel": function}, **options)
        return function

    def add_implementation(
        self, compute: Callable[..., Any], schedule: Callable[..., None], **options: Any
    ) -> None:
        """Add an implementation for the AI Core, as a compute definition and its schedule.

        Args:
            compute: compute(workload, tensors) gives the outputs, as TE tensors.
            schedule: schedule(sch, workload, tiling) tiles them.
            tiling: tiling(workload) returns a tiling, or yields several; the fastest is kept.
            condition: condition(workload) returns why it does not apply, or None.
            plevel: Of those that apply, the highest wins. The default is above every built-in one.
            name: What the profile shows.

        Example:
            op.add_implementation(compute, schedule, tiling=lambda workload: [256, 1024])
        """
        add_ai_core(self, {"compute": compute, "schedule": schedule}, **options)

    def ai_cpu_kernel(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        split_by: int | str | None = None,
        workspace_size: int = 2048,
    ) -> Any:
        """Decorates `compute(ctx)`, which gets a `KernelContext`. It runs where the AI Core cannot.

        Args:
            split_by: An axis of the first input, or "elements". It then runs once for each block.
            workspace_size: The number of bytes for each block's log.

        Example:
            @double.ai_cpu_kernel
            def compute(ctx):
                ctx.outputs[0][...] = 2 * ctx.inputs[0]
        """
        if function is None:
            return lambda f: self.ai_cpu_kernel(f, split_by=split_by, workspace_size=workspace_size)
        set_ai_cpu(self, function, split_by, workspace_size)
        return function
