"""How a prototype appears in Relax: as stock operators, or as an operator that it defines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype.attributes import Attrs
from op_strategies.prototype.declaration import Binding, Operands, Prototype
from op_strategies.prototype.relax_ops import Legalize, define_op
from op_strategies.prototype.tensors import TensorDesc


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
NODE_NAME = "_node"  # the attribute in which a call keeps its name for logs and dumps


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

    def build(self, op: Prototype, inputs: Operands, attrs: Attrs) -> relax.Expr:
        count = max((n for n, operand in enumerate(inputs, 1) if operand is not None), default=0)
        return make_call(op, inputs[:count], attrs)

    def parse(self, op: Prototype, call: relax.Call) -> tuple[Operands, Attrs]:
        inputs, attrs = parse_call(op, call)
        return [*inputs, *[None] * (len(op.inputs) - len(inputs))], attrs

    def _type(self, op: Prototype, call: relax.Call) -> tvm.ir.Type:
        inputs, attrs = self.parse(op, call)
        result = self.infer(described(op, inputs, attrs), attrs)
        if isinstance(result, TensorDesc):
            return relax.TensorType(result.shape, result.dtype)
        return tvm.ir.TupleType([relax.TensorType(desc.shape, desc.dtype) for desc in result])


def make_call(op: Prototype, operands: Operands, attrs: Mapping[str, Any]) -> relax.Call:
    """Of the Relax operator that `op` has defined. An attribute lists the absent operands."""
    stored = {name: _storable(value) for name, value in attrs.items() if value is not None}
    if absent := [index for index, operand in enumerate(operands) if operand is None]:
        stored[ABSENT] = absent
    present = [operand for operand in operands if operand is not None]
    return relax.Call(tvm.ir.Op.get(relax_name(op)), present, dict_attrs(stored))


def parse_call(op: Prototype, call: relax.Call) -> tuple[Operands, Attrs]:
    stored = dict(call.attrs.items()) if call.attrs is not None else {}
    stored.pop(NODE_NAME, None)
    operands: list[relax.Expr | None] = list(call.args)
    for index in stored.pop(ABSENT, ()):
        operands.insert(index, None)
    return operands, op.complete(stored)


def described(op: Prototype, operands: Operands, attrs: Attrs) -> tuple[TensorDesc | None, ...]:
    descs = op.binding.describe(op, operands, attrs)
    if any(x is not None and desc is None for x, desc in zip(operands, descs, strict=True)):
        raise AscendError(f"{op.name} takes tensors of known dtype and rank.")
    return descs


def dict_attrs(values: Mapping[str, Any]) -> tvm.ir.Attrs:
    """`make_node` would take an attribute called type_key for its own parameter."""
    return tvm.get_global_func("ffi.MakeObjectFromPackedArgs")(
        "ir.DictAttrs", "__dict__", dict(values)
    )


def _storable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tvm.runtime.tensor(value)
    return list(map(_storable, value)) if isinstance(value, tuple) else value


def relax_name(op: Prototype) -> str:
    return f"relax.ascend.{op.type.removesuffix(op.name)}{op.kernel_name}"
