"""Defining operators in Relax. TVM cannot forget one, so it is sent to the newest definition."""

from collections.abc import Callable
from typing import NamedTuple

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError

Legalize = Callable[[relax.BlockBuilder, relax.Call], relax.Expr]


class _Definition(NamedTuple):
    infer: Callable[[relax.Call], tvm.ir.Type]
    legalize: Legalize


_DEFINITIONS: dict[str, _Definition | None] = {}


def new_op(name: str, description: str) -> tvm.ir.Op:
    """An operator that is only a name."""
    tvm.get_global_func("ir.RegisterOp")(name, description)
    return tvm.ir.Op.get(name)


def define_op(
    name: str,
    description: str,
    infer: Callable[[relax.Call], tvm.ir.Type],
    legalize: Legalize,
    needs_shapes: bool = True,
) -> tvm.ir.Op:
    """A pure operator. With `needs_shapes`, TVM legalises only the calls whose shapes it knows."""
    if name not in _DEFINITIONS:
        op = new_op(name, description)
        op.set_attr("FPurity", True)
        op.set_attr("RequiresArgumentShapes", needs_shapes)
        op.set_attr("FInferType", lambda call, _builder: _newest(name).infer(call))
        op.set_attr("FLegalize", lambda builder, call: _newest(name).legalize(builder, call))
    _DEFINITIONS[name] = _Definition(infer, legalize)
    return tvm.ir.Op.get(name)


def undefine_op(name: str) -> None:
    _DEFINITIONS[name] = None


def _newest(name: str) -> _Definition:
    if (definition := _DEFINITIONS[name]) is None:
        raise AscendError(f"The operator {name} is no longer registered.")
    return definition
