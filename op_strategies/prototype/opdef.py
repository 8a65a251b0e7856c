"""The operator prototype: one declaration from which every stage learns about an operator."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.prototype.attributes import Attr, Attrs
from op_strategies.prototype.kernels import Kernels
from op_strategies.prototype.ports import ParamType, Port, Signature, SocConfig, spread
from op_strategies.prototype.tensors import TensorDesc
from op_strategies.prototype.validation import check_prototype, chip_key, count_attrs

if TYPE_CHECKING:
    from op_strategies.prototype.binding import Binding
    from op_strategies.prototype.strategy import OpStrategy, Workload

__all__ = ["CUSTOM", "Attr", "Attrs", "Node", "OpDef", "Operands", "ParamType", "Port", "spread"]

# Before the type of a user's operator, it tells that from a built-in one of the same name.
CUSTOM = "custom."

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Node:
    """One use of an operator. A dynamic port adds several entries, an absent optional one None."""

    op: "OpDef"
    inputs: tuple[TensorDesc | None, ...]
    outputs: tuple[TensorDesc, ...]
    attrs: Attrs

    def input(self, key: int | str) -> TensorDesc:
        """An input that is known to be present, by position or name."""
        found = self.inputs_named(key) if isinstance(key, str) else self.inputs[key:]
        if not found or found[0] is None:
            raise AscendError(f"This {self.op.name} has no input {key!r}.")
        return found[0]

    def inputs_named(self, name: str) -> tuple[TensorDesc, ...]:
        """The tensors of one port: none if it is absent, any number if it is dynamic."""
        places = self.op.places(self.op.inputs, name, len(self.inputs), self.attrs)
        return tuple(desc for place in places if (desc := self.inputs[place]) is not None)

    def first_dtypes(self) -> list[str]:
        """For each output port, its dtype in the first combination that the inputs fit.

        Where a `dtype_list` leaves a choice, that of the first input is preferred.
        """
        signatures = (self.op.signature, *self.op.signatures.values())
        usual = next((desc.dtype for desc in self.inputs if desc is not None), "float32")
        for signature in signatures:
            for combination in signature.fitting(signature.given(self.inputs, (), self.attrs)):
                choices = (combination[port].dtypes or (usual,) for port in signature.outputs)
                return [usual if usual in dtypes else dtypes[0] for dtypes in choices]
        raise AscendError(f"The inputs fit no combination of {self.op.name}.")

    @property
    def output(self) -> TensorDesc:
        return self.outputs[0]

    @property
    def tensors(self) -> tuple[TensorDesc, ...]:
        return (*(desc for desc in self.inputs if desc is not None), *self.outputs)


Operands = Sequence[relax.Expr | None]


def _one_per_element(node: Node) -> int:
    return max((desc.size for desc in node.tensors), default=0)


def _from_the_declaration() -> "Binding":
    from op_strategies.prototype.declared import Declared  # which is built on this module

    return Declared()


@dataclass(frozen=True, eq=False)
class OpDef:
    """An operator. Its type and attributes have ONNX's names wherever ONNX has them."""

    type: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    # Only a built-in operator gives this: its Relax operators, their inference and CPU code.
    binding: "Binding" = field(default_factory=_from_the_declaration, repr=False)
    attrs: Sequence[Attr] = ()
    # Computes the operator on constants, at compile time only.
    evaluate: Callable[[Node, Sequence[Any]], np.ndarray | Sequence[np.ndarray]] | None = None
    _: KW_ONLY
    # A shape, and a dtype, for each output; without them, those of the input that it follows.
    infer_shape: Callable[[Node], Any] | None = None
    infer_dtype: Callable[[Node], Any] | None = None
    verify: Callable[[Node], str | bool | None] | None = None  # returns what is wrong, if anything
    # The chips or families whose AI Core takes it, each with the ports that differ. Empty: all.
    socs: Mapping[str, SocConfig | None] | Sequence[str] = ()
    # Marks an element-wise operator, which broadcasts its inputs and can join an epilogue:
    # formula(attrs, *scalars) gives one result as a TIR expression.
    formula: Callable[..., tirx.Expr] | None = None
    flops: Callable[[Node], int] = _one_per_element

    # The implementations for the AI Core.
    strategy: Callable[["Workload"], "OpStrategy"] | None = None
    # For a call that no implementation takes: emits the same computation as other operators
    # that the AI Core does take and returns the result, or returns None.
    expand: Callable[[relax.BlockBuilder, "Workload", Operands], relax.Expr | None] | None = None
    is_view: bool = False  # the result is the first input's bytes under another shape
    limits: str = ""  # on the AI Core, for the manual
    kernels: Kernels = field(default_factory=Kernels, repr=False)  # those that users have added

    def __post_init__(self) -> None:
        check_prototype(self)
        if self.is_custom:
            attrs = (*self.attrs, *count_attrs(self))
            for name, value in (
                ("inputs", self.inputs),
                ("outputs", self.outputs),
                ("attrs", attrs),
            ):
                object.__setattr__(self, name, tuple(value))

    @property
    def is_custom(self) -> bool:
        return self.binding.is_custom

    @property
    def name(self) -> str:
        """The type as it was declared."""
        return self.type.removeprefix(CUSTOM)

    @property
    def kernel_name(self) -> str:
        """The vendor's rule: AbcDef → abc_def, AbcAAc → abc_a_ac."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", self.name).lower()

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(tuple(self.inputs), tuple(self.outputs))

    @functools.cached_property
    def signatures(self) -> Mapping[str, Signature]:
        """By the chip or family that `socs` names."""
        configs = self.socs if isinstance(self.socs, Mapping) else dict.fromkeys(self.socs)
        return {
            chip_key(k): self.signature.overridden(c or SocConfig()) for k, c in configs.items()
        }

    def signature_on(self, soc: Soc) -> Signature | None:
        """A chip's own configuration comes before its family's. None if it has neither."""
        if not self.socs:
            return self.signature
        return self.signatures.get(soc.name) or self.signatures.get(soc.family)

    def places(
        self, ports: Sequence[Port], name: str, count: int, attrs: Mapping[str, Any]
    ) -> list[int]:
        """Where the tensors of one port are, among `count` inputs or outputs."""
        if name not in (names := [port.name for port in ports]):
            raise AscendError(f"{self.name} has {names}, and no {name!r}.")
        return [n for n, port in enumerate(spread(ports, count, attrs)) if port.name == name]

    def complete(self, given: Mapping[str, Any]) -> Attrs:
        """`given` with the defaults filled in."""
        if unknown := sorted(set(given) - {attr.name for attr in self.attrs}):
            raise AscendError(f"{self.type} has no attribute {unknown[0]!r}.")
        for attr in self.attrs:
            if attr.required and attr.name not in given:
                raise AscendError(f"{self.type} needs the attribute {attr.name!r}.")
        values = {attr.name: given.get(attr.name, attr.default) for attr in self.attrs}
        return Attrs(self.binding.typed(self, values))

    def __call__(self, /, *inputs: Any, **attrs: Any) -> relax.Expr:
        """A Relax call of this operator, not yet typed."""
        return self.binding.build(self, inputs, self.complete(attrs))

    def dtype_mismatch(self, node: Node, signature: Signature | None = None) -> str | None:
        """Why the dtypes of `node` are none of the declared combinations, if so."""
        signature = signature or self.signature
        given = signature.given(node.inputs, node.outputs, node.attrs)
        if signature.fitting(given):
            return None
        given = [(port, desc) for port, desc in given if signature.combinations[0][port].dtypes]
        found, listed = (
            ", ".join(d.dtype for _, d in given),
            signature.listed([p for p, _ in given]),
        )
        return f"its dtypes ({found}) are none of those of {self.type}: {listed}"

    def ai_core_kernel(self, function: Callable[..., None] | None = None, /, **options: Any) -> Any:
        """Decorates `kernel(k, workload, tiling)`, which is written in tile instructions.

        The options are those of `add_implementation`.
        """

        def add(kernel: Function) -> Function:
            self.kernels.add_ai_core(self, {"kernel": kernel}, **options)
            return kernel

        return add if function is None else add(function)

    def add_implementation(
        self, compute: Callable[..., Any], schedule: Callable[..., None], **options: Any
    ) -> None:
        """Add `compute(workload, tensors)` with `schedule(sch, workload, tiling)`.

        `tiling(workload)` returns a tiling, or yields several, of which the fastest is kept.
        `condition(workload)` returns why the implementation does not apply, or None. Of those
        that apply, the highest `plevel` wins; the default is above every built-in one. `name` is
        what the profile shows.
        """
        self.kernels.add_ai_core(self, {"compute": compute, "schedule": schedule}, **options)

    def ai_cpu_kernel(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        split_by: int | str | None = None,
        workspace_size: int = 2048,
    ) -> Any:
        """Decorates `compute(ctx)`. It runs where the AI Core cannot take a call.

        With `split_by`, an axis of the first input or "elements", it runs once for each block.
        `workspace_size` is the number of bytes for each block's log.
        """

        def add(compute: Function) -> Function:
            self.kernels.set_ai_cpu(self, compute, split_by, workspace_size)
            return compute

        return add if function is None else add(function)
