"""The values of the small tensors that say how large others are.

Most are constants. After an operator such as NonZero they are expressions in its count, which are
followed through the shape arithmetic. Any others are read when the model runs.
"""

from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.lang.index import plain
from op_strategies.prototype import array_of, read_call
from tvm_ascend.frontend.builder import Binding, current, sequence
from tvm_ascend.frontend.symbolic import Size, simplified
from tvm_ascend.frontend.tensor import Tensor, op
from tvm_ascend.frontend.weights import Unsupported

_MAX_ENTRIES = 64
_MOVING = {"Reshape", "Concat", "Slice", "Expand", "Tile", "Transpose", "Gather"}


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
    found: dict[Binding, np.ndarray | None] = {}
    if x.size <= _MAX_ENTRIES and (last := builder.step_of(x.expr)) is not None:
        for step in builder.ancestors([last]):
            found[step] = _follow(step, found)
        if (result := found[last]) is not None:
            return [None if size is None else simplified(plain(size)) for size in result.flat]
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


def _objects(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _follow(step: Binding, found: dict[Binding, np.ndarray | None]) -> np.ndarray | None:
    """The result of one step as an array of TIR expressions and Nones."""
    value = step.value
    if isinstance(value, relax.Call) and getattr(value.op, "name", "") == "relax.shape_to_tensor":
        return _objects(list(value.args[0].values), (-1,))
    if (parsed := read_call(value)) is None:
        return None
    node, operands = parsed
    if not all(
        d.is_static and d.size <= _MAX_ENTRIES and "float" not in d.dtype for d in node.tensors
    ):
        return None

    def elements(operand: relax.Expr, shape: tuple[int, ...]) -> np.ndarray:
        if (array := array_of(operand)) is not None:
            return _objects([tirx.const(n.item(), array.dtype.name) for n in array.flat], shape)
        source = current().step_of(operand)
        result = None if source is None else found[source]
        return np.full(shape, None) if result is None else result

    arrays = [elements(x, node.input(i).shape) for i, x in enumerate(operands) if x is not None]
    if (formula := node.op.formula) is not None:
        results = [
            None if any(item is None for item in items) else formula(node.attrs, *items)
            for items in np.broadcast(*arrays)
        ]
        return _objects(results, node.output.shape)
    if node.op.type not in _MOVING or node.op.evaluate is None:
        return None
    if node.op.type == "Gather":
        if (indices := array_of(operands[1])) is None:
            return None
        return arrays[0].take(indices.ravel(), node.attrs["axis"]).reshape(node.output.shape)
    return np.asarray(node.op.evaluate(node, arrays))
