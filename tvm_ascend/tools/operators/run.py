"""Runs one operator on arrays, through the whole pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.platform.soc import DEFAULT_SOC
from op_strategies.prototype import OpDef, constant, get_op
from op_strategies.prototype.inference import value_depend
from op_strategies.prototype.ports import spread
from relay_passes.ir.names import Origin, stamp
from tvm_ascend.model import compile
from tvm_ascend.runtime.profile import Profile


@dataclass(frozen=True)
class OpRun:
    outputs: tuple[np.ndarray, ...]
    profile: Profile


def run_op(
    op: OpDef | str, *inputs: Any, attrs: Mapping[str, Any] | None = None, soc: str = DEFAULT_SOC
) -> OpRun:
    """Compile and run one operator, for its `outputs` and its `profile`.

    Args:
        op: A registered operator, or its type.
        inputs: Each is an array, None if it is absent, or a list of arrays if it is dynamic.
        attrs: The attributes, by name.
        soc: The chip.

    Example:
        >>> tvm_ascend.run_op("LeakyRelu", np.float32([-2, 3]), attrs={"alpha": 0.5}).outputs
        (array([-1.,  3.], dtype=float32),)
    """
    op, attrs = get_op(op) if isinstance(op, str) else op, attrs or {}
    feeds: dict[str, np.ndarray] = {}
    params: list[relax.Var] = []

    def operand(value: Any, is_constant: bool) -> Any:
        if value is None or isinstance(value, list | tuple):
            return value and [operand(item, is_constant) for item in value]
        array = np.asarray(value)
        if is_constant:
            return constant(array)
        name = f"input{len(params)}"
        params.append(relax.Var(name, relax.TensorType(array.shape, array.dtype.name)))
        feeds[name] = array
        return params[-1]

    is_grouped = any(isinstance(value, list | tuple) for value in inputs)
    ports = op.inputs if is_grouped else spread(op.inputs, len(inputs), attrs)
    fixed = {position for position, port in enumerate(ports) if value_depend(op, port)}
    call = op(*(operand(value, n in fixed) for n, value in enumerate(inputs)), **attrs)
    builder = relax.BlockBuilder()
    typed = builder.normalize(call)
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(stamp(typed, Origin((op.name,))))
        builder.emit_func_output(result)
    model = compile(builder.get(), soc=soc)
    return OpRun(tuple(model.run(feeds).values()), model.profile())
