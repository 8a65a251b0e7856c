"""Operators that users declare in Relay's way: a name, a number of inputs and a type relation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import find_op, get_op
from op_strategies.prototype.declaration import CUSTOM
from op_strategies.prototype.relax_ops import new_op
from op_strategies.prototype.tensors import broadcast_shapes
from tvm_ascend.relay.expr import Call
from tvm_ascend.relay.strategies.calls import call_record
from tvm_ascend.relay.strategies.records import Computed, record_of
from tvm_ascend.relay.strategies.selection import NEW_OPERATORS
from tvm_ascend.relay.table import OPERATORS, Operator
from tvm_ascend.relay.ty import TensorType, dimension

_EVER_DECLARED: set[str] = set()  # TVM cannot forget an operator


class _NewOperator(Operator):
    """Its number of inputs is set after it is declared, and it takes any attributes."""

    inputs = property(
        lambda self: tuple(f"input{n}" for n in range(self.op.num_inputs)), lambda self, _: None
    )

    def apply(
        self, builder: relax.BlockBuilder, operands: Sequence[relax.Expr], attrs: Mapping[str, Any]
    ) -> relax.Expr:
        if self.op.num_inputs not in (-1, len(operands)):
            raise AscendError(f"it takes {self.op.num_inputs} inputs, not {len(operands)}")
        if self.name in NEW_OPERATORS:
            return call_record(builder, self.name, operands, attrs)
        inputs = (list(x.fields) if isinstance(x, relax.Tuple) else x for x in operands)
        return self.lower(*inputs, **attrs)

    def call(self, *args: Any, **kwargs: Any) -> Call:
        return Call(self.op, args, kwargs)


def declare(name: str, description: str) -> None:
    """An operator with a record of its own, which has no type and no compute yet."""
    if not (isinstance(name, str) and name and name.isprintable()):
        raise AscendError(f"The name of an operator is text, not {name!r}.")
    if name in OPERATORS or (name in tvm.ir.Op.list_op_names() and name not in _EVER_DECLARED):
        raise AscendError(f"Operator {name} is registered before.")
    if name.startswith(("relax.", "relay.")):
        raise AscendError(f"{name}: a name that begins with {name[:6]!r} is reserved.")
    NEW_OPERATORS[name] = None
    _enter(name, description, record_of(name).type)


def adopt(name: str) -> None:
    """Enter the `OpDef` of this name in Relay's table, if a user has registered one."""
    record = None if name in OPERATORS else find_op(CUSTOM + name.removeprefix(CUSTOM))
    is_free = name in _EVER_DECLARED or (record and name not in tvm.ir.Op.list_op_names())
    if record and is_free and not isinstance(record.binding, Computed):
        _enter(name, record.name, CUSTOM + record.name)


def _enter(name: str, description: str, op_type: str) -> None:
    def lower(*inputs: Any, **attrs: Any) -> relax.Expr:
        return get_op(op_type)(*inputs, **attrs)

    op = tvm.ir.Op.get(name) if name in _EVER_DECLARED else new_op(name, description)
    op.set_num_inputs(-1)
    _EVER_DECLARED.add(name)
    OPERATORS[name] = _NewOperator(name, op, lower, (), None, None, {})


def _identity(types: Sequence[Any], _attrs: Any) -> Any:
    if any(ty != types[0] for ty in types):
        raise AscendError("the inputs must be of one type.")
    return types[0]


def _broadcast(types: Sequence[Any], _attrs: Any) -> TensorType:
    if len({ty.dtype for ty in types}) > 1:
        raise AscendError("the inputs must be of one dtype.")
    shapes = (tuple(map(dimension, ty.shape)) for ty in types)
    return TensorType(broadcast_shapes("Broadcast", *shapes), types[0].dtype)


_RELATIONS: dict[str, Callable[..., Any]] = {
    "Identity": _identity,
    "Broadcast": _broadcast,
    "BroadcastComp": lambda types, attrs: TensorType(_broadcast(types, attrs).shape, "bool"),
}


def add_type_rel(op: tvm.ir.Op, rel_name: str, type_rel_func: Any = None) -> None:
    """`type_rel_func(types, attrs)` gives the result's type. Without it, the name must be known."""
    if op.name not in NEW_OPERATORS:
        raise AscendError(f"{op.name} has its type. add_type_rel is for relay.op.op.register's.")
    if not callable(relation := type_rel_func or _RELATIONS.get(rel_name)):
        raise AscendError(
            f"The type relation {rel_name!r} needs a function. Those that need none are "
            f"{', '.join(_RELATIONS)}."
        )
    NEW_OPERATORS[op.name] = relation
