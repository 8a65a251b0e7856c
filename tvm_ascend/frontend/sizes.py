"""The values of the small tensors that say how large others are.

Most are constants. After an operator such as NonZero they are expressions in its count, which are
followed through the shape arithmetic. Any others are read when the model runs.
"""

from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from tvm_ascend.frontend.builder import Binding, current, sequence
from tvm_ascend.frontend.entries import MAX_ENTRIES, as_sizes, follow
from tvm_ascend.frontend.symbolic import Size
from tvm_ascend.frontend.tensor import Tensor, op
from tvm_ascend.frontend.weights import Unsupported


def known(x: Tensor) -> np.ndarray | None:
    """The value of `x`, unless it depends on the model's inputs."""
    if x.array is not None or not x.is_constant:
        return x.array
    builder = current()
    body = sequence(builder.ancestors([builder.step_of(x.expr)]), x.expr)
    mod = tvm.IRModule({"main": relax.Function([], body).with_attr("global_symbol", "main")})
    with tvm.transform.PassContext():
        machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    result: np.ndarray = machine["main"]().numpy()
    return result


def required(x: Tensor) -> np.ndarray:
    if (array := known(x)) is not None:
        return array
    builder = current()
    steps = builder.ancestors([builder.step_of(x.expr)])
    read = [x.expr, *(var for step in steps for var in relax.analysis.free_vars(step.value))]
    names = list(dict.fromkeys(var.name for var in read if builder.step_of(var) is None))
    raise Unsupported(
        f"It needs to know a value that is computed from {names} only when the model runs."
    )


def ints(value: Any) -> list[int]:
    """An input that decides a shape, or the attribute that older opsets have in its place."""
    return [int(n) for n in np.ravel(required(value) if isinstance(value, Tensor) else value)]


def entries(x: Tensor) -> list[Size | None]:
    """The elements of an integer tensor as far as they are known, else None."""
    if (array := known(x)) is not None:
        return [int(size) for size in array.flat]
    if not x.is_static:
        raise Unsupported("The rank of its result depends on the data.")
    builder = current()
    found: dict[Binding | None, np.ndarray | None] = {None: None}
    if x.size <= MAX_ENTRIES and (last := builder.step_of(x.expr)) is not None:
        if last.entries is not None:
            return as_sizes(last.entries)
        for step in builder.ancestors([last]):
            found[step] = follow(step.value, lambda operand: found[builder.step_of(operand)])
        if (result := found[last]) is not None:
            return as_sizes(result)
    return [None] * x.size


def sizes(x: Tensor) -> list[Size]:
    """The elements of an integer tensor as sizes, which must not be negative."""
    found = entries(x)
    if not any(size is None for size in found):
        return found
    row = x.reshape(len(found)).cast("int64")
    row = op("Require", row, row >= 0, message="A size computed by the model is negative.")
    return [new if size is None else size for size, new in zip(found, counted(row), strict=True)]


def counted(row: Tensor) -> list[Size]:
    """A new symbolic size for each element of an int64 vector that cannot be negative."""
    builder, fresh = current(), [tirx.Var("size", "int64") for _ in range(row.size)]
    builder.match_cast(builder.emit(relax.op.tensor_to_shape(row.expr)), relax.ShapeType(fresh))
    return fresh
