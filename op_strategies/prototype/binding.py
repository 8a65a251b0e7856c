"""How a prototype appears in Relax: as stock operators, or as an operator that it defines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype.attributes import Attrs
from op_strategies.prototype.declaration import Binding, Operands, Prototype
from op_strategies.prototype.relax_ops import Legalize, define_op, undefine_op
from op_strategies.prototype.tensors import TensorDesc, describe


def tensor_arguments(call: relax.Call) -> Operands:
    """The arguments of a call, with tuples spread out and shapes and numbers left out."""
    fields = (
        field
        for argument in call.args
        for field in (argument.fields if isinstance(argument, relax.Tuple) else [argument])
    )
    return [field for field in fields if isinstance(field.ty, relax.TensorType | tvm.ir.TupleType)]


@dataclass(frozen=True)
class Stock(Binding):
    """Operators that TVM has, with TVM's own type inference and CPU code."""

    names: str | tuple[str, ...]
    make: Callable[..., relax.Expr]  # make(*inputs, **attrs)
    read: Callable[[relax.Call], Mapping[str, Any] | None] = lambda call: {}
    operands: Callable[[relax.Call], Operands] = tensor_arguments
    legalize: Legalize | None = None  # the AI CPU's code, where TVM's falls short

    def install(self, op: Prototype) -> Sequence[str]:
        return [self.names] if isinstance(self.names, str) else self.names

    def build(self, op: Prototype, inputs: Operands, attrs: Attrs) -> relax.Expr:
        return self.make(*inputs, **attrs)

    def parse(self, op: Prototype, call: relax.Call) -> tuple[Operands, Attrs] | None:
        attrs = self.read(call)
        return None if attrs is None else (self.operands(call), op.complete(attrs))


ABSENT = "_absent_inputs"


@dataclass(frozen=True)
class Defined(Binding):
    """A new Relax operator, `relax.ascend.<kernel name>`, that builds for any target."""

    infer: Callable[[Sequence[Any], Attrs], TensorDesc | Sequence[TensorDesc]]
    # legalize(builder, inputs, attrs) gives the result through call_te or other operators.
    legalize: Callable[[relax.BlockBuilder, Sequence[Any], Attrs], relax.Expr]

    def install(self, op: Prototype) -> Sequence[str]:
        define_op(
            name := relax_name(op),
            op.type,
            lambda call: self._type(op, call),
            lambda builder, call: self.legalize(builder, *self.parse(op, call)),
        )
        return [name]

    def uninstall(self, op: Prototype) -> None:
        undefine_op(relax_name(op))

    def build(self, op: Prototype, inputs: Operands, attrs: Attrs) -> relax.Expr:
        stored = {name: value for name, value in attrs.items() if value is not None}
        present = [operand for operand in inputs if operand is not None]
        last = max((i for i, operand in enumerate(inputs) if operand is not None), default=0)
        if absent := [index for index in range(last) if inputs[index] is None]:
            stored[ABSENT] = absent
        dict_attrs = tvm.ir.make_node("ir.DictAttrs", **stored)
        return relax.Call(tvm.ir.Op.get(relax_name(op)), present, dict_attrs)

    def parse(self, op: Prototype, call: relax.Call) -> tuple[Operands, Attrs]:
        stored = dict(call.attrs.items()) if call.attrs is not None else {}
        inputs: list[relax.Expr | None] = list(call.args)
        for index in stored.pop(ABSENT, ()):
            inputs.insert(index, None)
        inputs += [None] * (len(op.inputs) - len(inputs))
        return inputs, op.complete(stored)

    def _type(self, op: Prototype, call: relax.Call) -> tvm.ir.Type:
        inputs, attrs = self.parse(op, call)
        descs = [None if operand is None else describe(operand) for operand in inputs]
        if any(a is not None and desc is None for a, desc in zip(inputs, descs, strict=True)):
            raise AscendError(f"{op.type} takes tensors of known dtype and rank.")
        result = self.infer(descs, attrs)
        if isinstance(result, TensorDesc):
            return relax.TensorType(result.shape, result.dtype)
        return tvm.ir.TupleType([relax.TensorType(desc.shape, desc.dtype) for desc in result])


def relax_name(op: Prototype) -> str:
    return f"relax.ascend.{op.type.removesuffix(op.name)}{op.kernel_name}"
