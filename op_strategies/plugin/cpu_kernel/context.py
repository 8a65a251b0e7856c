"""What an AI CPU kernel, `compute(ctx)`, is given."""

import enum
import math
import operator
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.plugin.cpu_kernel.log import KernelLog
from op_strategies.plugin.cpu_kernel.room import Room
from op_strategies.prototype import Node, spread
from op_strategies.prototype.inference import is_set_by_kernel
from op_strategies.prototype.spellings import dtype_named

Array = np.ndarray


class KernelStatus(enum.IntEnum):
    """What a kernel returns. None stands for OK, and any other integer is a failure too."""

    OK = 0
    PARAM_INVALID = 1
    INNER_ERROR = 2
    TIMEOUT = 3


class Invalid(BaseException):
    """Ends a kernel with PARAM_INVALID, past its own `except Exception`."""


class Outputs:
    """The arrays that all blocks of a launch write."""

    def __init__(self, node: Node) -> None:
        self.descs = node.outputs
        self.ports = spread(node.op.outputs, len(node.outputs), node.attrs)
        self.arrays = [_fresh(d.shape, d.dtype) if d.is_static else None for d in self.descs]
        computed = map(is_set_by_kernel, self.ports, self.descs)
        self.unshaped = {n for n, is_computed in enumerate(computed) if is_computed}
        self.open = frozenset(self.unshaped)
        self._rooms: list[Room] = []
        self._lock = threading.Lock()

    def rooms(self) -> list[Room]:
        """Moves the outputs, before any is written, to memory that suits a kernel in C++."""
        with self._lock:
            for index in range(len(self._rooms), len(self.descs)):
                desc, array = self.descs[index], self.arrays[index]
                self._rooms.append(room := Room(desc, is_open=index in self.open))
                if array is not None:
                    self.arrays[index] = moved = room.array(array.shape)
                    if _is_poisoned(desc.dtype):
                        moved[...] = array
            return self._rooms

    def set_shape(self, index: int, shape: tuple[int, ...]) -> Array:
        desc, port = self.descs[index], self.ports[index]
        with self._lock:
            array = self.arrays[index]
            if index not in self.unshaped:
                assert array is not None
                if array.shape == shape:
                    return array
                why = "is inferred"
                if not port.shape_depends_on_compute:
                    why = "is not shape_depends_on_compute"
                elif index in self.open:
                    why = "was set"
                raise AscendError(f"Output {port.name!r} {why}, and has the shape {array.shape}.")
            fixed = (None,) * len(desc.shape) if desc.is_static else desc.shape
            if len(shape) != len(fixed) or not all(
                size >= 0 and n in (None, size) for size, n in zip(shape, fixed, strict=True)
            ):
                raise AscendError(f"Output {port.name!r} is inferred as {fixed}, not {shape}.")
            if self._rooms:
                array = self._rooms[index].array(shape)
            elif array is not None and math.prod(shape) <= array.size:
                array = array.reshape(-1)[: math.prod(shape)].reshape(shape)
            else:
                array = _fresh(shape, desc.dtype)
            self.arrays[index] = array
            self.unshaped.remove(index)
            return array


def _is_poisoned(dtype: str) -> bool:
    return "float" in dtype and os.environ.get("TVM_ASCEND_POISON", "0") not in ("", "0")


def _fresh(shape: tuple[int, ...], dtype: str) -> Array:
    if _is_poisoned(dtype):
        return np.full(shape, np.nan, numpy_dtype(dtype))
    return np.zeros(shape, numpy_dtype(dtype))


class KernelContext:
    """One block's view of a launch. Tensors are NumPy arrays, and the inputs are read-only.

    Attributes:
        inputs: An array for each input, or None for one that is absent. See also `input`.
        outputs: The arrays to write. See also `output` and `set_output_shape`.
        attrs: The call's attributes, by name.
        block: With `split_by`, this block's slice. It is number `block_id` of `block_num`.

    Example:
        @scale.ai_cpu_kernel(split_by=0)
        def compute(ctx):
            ctx.output("y")[ctx.block] = ctx.input("x")[ctx.block] * ctx.attrs["factor"]
    """

    def __init__(
        self,
        node: Node,
        name: str,
        inputs: Sequence[Array | None],
        outputs: Outputs,
        blocks: Sequence[slice],
        block_id: int,
    ) -> None:
        assert node.op.kernels.ai_cpu is not None
        self.op_type, self.op_name = node.op.name, name
        self.inputs = tuple(inputs)
        self.block_num, self.block_id = len(blocks), block_id
        self.block = blocks[block_id]  # of the first input's elements, or along the chosen axis
        self.attrs = {"block_num": self.block_num, "block_id": block_id, **node.attrs}
        self.log = KernelLog(node.op.kernels.ai_cpu.workspace_size)
        self._node, self._outputs = node, outputs
        self._split_by = node.op.kernels.ai_cpu.split_by

    @property
    def outputs(self) -> tuple[Array | None, ...]:
        """An output whose size inference leaves open is None until `set_output_shape`."""
        return tuple(self._outputs.arrays)

    def input(self, key: int | str) -> Any:
        """By position or name; None if it is absent. A dynamic port's name gives a list."""
        return self._find(self._node.op.inputs, self.inputs, key)

    def output(self, key: int | str) -> Any:
        return self._find(self._node.op.outputs, self.outputs, key)

    def set_output_shape(self, key: int | str, shape: Sequence[int]) -> Array:
        """Give a `shape_depends_on_compute` output its shape, and return its array.

        What was already written stays, in row-major order, unless the output grows.
        """
        count = len(self._outputs.arrays)
        index = self._find(self._node.op.outputs, range(count), key)
        if not isinstance(index, int):
            raise AscendError(f"{key!r} is not one of the {count} outputs.")
        return self._outputs.set_shape(index, tuple(map(operator.index, shape)))

    def part(self, array: Array) -> Array:
        """This block's share of an input or output, as a view."""
        if self._split_by is None:
            return array
        axis = self._split_by if isinstance(self._split_by, int) else None
        first = next(x for x in self.inputs if x is not None)
        found, whole = (
            x.size if axis is None else x.shape[axis : axis + 1] for x in (array, first)
        )
        if found != whole:
            raise AscendError(
                f"An array of shape {array.shape} does not split as {first.shape} does."
            )
        if axis is None:
            return array.reshape(-1)[self.block]
        return array[(slice(None),) * axis + (self.block,)]

    def check(self, condition: object, message: object, *values: object) -> None:
        """Unless `condition` holds, log an error and end the kernel with PARAM_INVALID."""
        if not condition:
            self.log.from_caller("ERROR", message, values)
            raise Invalid

    def dispatch(self, by_dtype: Mapping[str, Callable[..., Any]], key: int | str = 0) -> Any:
        """Call the function for the dtype of an input with this context, and return its status."""
        functions = {dtype_named(name): function for name, function in by_dtype.items()}
        if (dtype := self._node.input(key).dtype) not in functions:
            self.log.from_caller("ERROR", "%s is none of %s", (dtype, ", ".join(functions)))
            return KernelStatus.PARAM_INVALID
        return functions[dtype](self)

    def _find(self, ports: Sequence[Any], items: Sequence[Any], key: int | str) -> Any:
        if not isinstance(key, str):
            return items[key] if -len(items) <= key < len(items) else None
        places = self._node.op.places(ports, key, len(items), self._node.attrs)
        is_dynamic = any(port.is_dynamic for port in ports if port.name == key)
        return [items[place] for place in places] if is_dynamic else items[places[0]]
