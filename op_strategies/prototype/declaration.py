"""An operator's record, and one use of it. `OpDef` adds to the record what users call."""

import abc
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.prototype.attributes import Attr, Attrs
from op_strategies.prototype.ports import Port, Signature, SocConfig, chip_key, spread
from op_strategies.prototype.tensors import TensorDesc, describe
from op_strategies.prototype.traits import Facts

# Before the type of a user's operator, it tells that from a built-in one of the same name.
CUSTOM = "custom."


@dataclass(frozen=True)
class Node:
    """One use of an operator. A dynamic port adds several entries, an absent optional one None."""

    op: "Prototype"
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


class Effort(NamedTuple):
    """What one call costs the AI CPU."""

    flops: int
    elements_read: int | None = None  # of its first input, if not all


def _one_per_element(node: Node) -> int:
    return max((desc.size for desc in node.tensors), default=0)


class Binding(abc.ABC):
    """How a prototype appears in Relax."""

    is_custom = False
    has_cpu_code = False  # for a user's operator, without a kernel or a formula
    takes_any_attrs = False

    @abc.abstractmethod
    def install(self, op: "Prototype") -> Sequence[str]:
        """Make the operator known to TVM, and return the names of its Relax operators."""

    @abc.abstractmethod
    def build(self, op: "Prototype", inputs: Operands, attrs: Attrs) -> relax.Expr: ...

    @abc.abstractmethod
    def parse(self, op: "Prototype", call: relax.Call) -> tuple[Operands, Attrs] | None:
        """The inverse of `build`; None if the prototype cannot describe this call."""

    def typed(self, op: "Prototype", values: Mapping[str, Any]) -> Mapping[str, Any]:
        """The values of all attributes, as the operator holds them."""
        return values

    def describe(
        self, op: "Prototype", inputs: Operands, attrs: Attrs
    ) -> tuple[TensorDesc | None, ...]:
        return tuple(None if operand is None else describe(operand) for operand in inputs)


@dataclass(frozen=True)
class AiCpuKernel:
    compute: Callable[..., Any]
    split_by: int | str | None
    workspace_size: int


@dataclass(eq=False)
class Kernels:
    """Those that users have added. One that is added again replaces the one of its name."""

    ai_core: dict[str, Any] = field(default_factory=dict)  # each an Implementation
    ai_cpu: AiCpuKernel | None = None


@dataclass(frozen=True, eq=False)
class Prototype(Facts):
    """An operator. Its type and attributes have ONNX's names wherever ONNX has them."""

    type: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    # Only a built-in operator gives this: its Relax operators, their inference and CPU code.
    binding: Binding = field(repr=False)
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
    # effort(node, tallies) takes the place of `flops` on the AI CPU. The node has the run's sizes.
    effort: Callable[[Node, Sequence[int]], Effort] | None = None
    # Counts in the data on which the effort depends, and tally(builder, inputs), which emits them
    # as an int64 vector. Only a call whose sizes depend on the data is tallied.
    tallies: Sequence[str] = ()
    tally: Callable[[relax.BlockBuilder, Sequence[Any]], relax.Expr] | None = None

    # strategy(workload) gives an OpStrategy: the implementations for the AI Core.
    strategy: Callable[[Any], Any] | None = None
    # expand(builder, workload, inputs), for a call that no implementation takes: emits the same
    # computation as operators that the AI Core does take and returns the result, or returns None.
    expand: Callable[[relax.BlockBuilder, Any, Operands], relax.Expr | None] | None = None
    # axes(node) says which axes of the inputs it carries to the results; see `prototype/axes.py`.
    axes: Callable[[Node], Sequence[Sequence[int | None]]] | None = None
    slices: bool = False  # whether its kernels may run on one slice of the batch at a time
    is_view: bool = False  # the result is the first input's bytes under another shape
    limits: str = ""  # on the AI Core, for the manual
    kernels: Kernels = field(default_factory=Kernels, repr=False)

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
        """By the chip or family that `socs` names, if we know it."""
        configs = self.socs if isinstance(self.socs, Mapping) else dict.fromkeys(self.socs)
        return {
            key: self.signature.overridden(config or SocConfig())
            for name, config in configs.items()
            if (key := chip_key(name))
        }

    def signature_on(self, soc: Soc) -> Signature | None:
        """A chip's own configuration comes first, then its series', then its family's."""
        if not self.socs:
            return self.signature
        names = (soc.name, soc.series, soc.family)
        return next((self.signatures[name] for name in names if name in self.signatures), None)

    def places(
        self, ports: Sequence[Port], name: str, count: int, attrs: Mapping[str, Any]
    ) -> list[int]:
        """Where the tensors of one port are, among `count` inputs or outputs."""
        if name not in (names := [port.name for port in ports]):
            raise AscendError(f"{self.name} has {names}, and no {name!r}.")
        return [n for n, port in enumerate(spread(ports, count, attrs)) if port.name == name]

    def complete(self, given: Mapping[str, Any]) -> Attrs:
        """`given` with the defaults filled in."""
        if self.binding.takes_any_attrs:
            return Attrs(given)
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
        found = ", ".join(desc.dtype for _, desc in given)
        listed = signature.listed([port for port, _ in given])
        return f"its dtypes ({found}) are none of those of {self.type}: {listed}"
