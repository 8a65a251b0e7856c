"""Builds a graph by calling operators as functions."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Attrs, TensorDesc, get_op
from op_strategies.prototype.spellings import RUNNABLE_DTYPES, dtype_named
from tvm_ascend.es import steps
from tvm_ascend.es.graph import Graph
from tvm_ascend.es.steps import Argument, Replay, Result, Statement, prototype_of

TensorLike: TypeAlias = np.ndarray | np.generic | bool | int | float | Sequence[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _operator(op_type: str, reflected: bool = False) -> Callable[..., "TensorHolder"]:
    def method(self: "TensorHolder", *other: "TensorHolder | TensorLike") -> "TensorHolder":
        operands = (*other, self) if reflected else (self, *other)
        ports = (port.name for port in get_op(op_type).inputs)
        result: TensorHolder = call(op_type, dict(zip(ports, operands, strict=True)))
        return result

    return method


class TensorHolder:
    """A tensor of a graph that is being built."""

    __array_ufunc__ = None  # so that `array + tensor` comes to __radd__

    def __init__(self, builder: "GraphBuilder", result: Result) -> None:
        self.builder, self._result = builder, result

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None if it is not known yet: an operator before it is not registered."""
        return desc.shape if (desc := self.builder._describe(self._result)) else None

    @property
    def dtype(self) -> str | None:
        return desc.dtype if (desc := self.builder._describe(self._result)) else None

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", reflected=True)
    __neg__, __abs__ = _operator("Neg"), _operator("Abs")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")

    def __bool__(self) -> bool:
        raise AscendError("A tensor has no value while its graph is built. Use Where.")

    def __repr__(self) -> str:
        return f"<TensorHolder {self.builder._describe(self._result) or 'of unknown type'}>"


class GraphBuilder:
    """Builds a graph called `name`. Each call of a registered operator is checked as it is made.

    Example:
        >>> builder = es.GraphBuilder("net")
        >>> data = builder.input("x", (4, 32))
        >>> graph = builder.build({"y": es.Relu(data @ np.ones((32, 16), "float32") + 1.0)})
        >>> model = tvm_ascend.compile(graph)
    """

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self._steps: list[Statement] = []
        self._replay: Replay | None = Replay(name)

    def input(self, name: str, shape: Sequence[int], dtype: Any = "float32") -> TensorHolder:
        """Add an input of fixed sizes. `dtype` is a name or a NumPy type."""
        if any(isinstance(step, steps.Input) and step.input == name for step in self._steps):
            raise AscendError(f"The graph already has an input named {name!r}.")
        try:
            sizes = tuple(map(operator.index, shape))
        except TypeError:
            sizes = (-1,)
        if not all(0 <= size < 2**63 for size in sizes):
            raise AscendError(f"The shape of input {name!r} must be fixed sizes, not {shape!r}.")
        return TensorHolder(self, self._add(steps.Input(str(name), sizes, _dtype(dtype))))

    def constant(self, value: TensorLike, dtype: Any = None, name: str = "") -> TensorHolder:
        """An array keeps its dtype; Python's floats become float32, and its integers int64."""
        array = _array(value) if dtype is None else np.array(value, numpy_dtype(_dtype(dtype)))
        return TensorHolder(self, self._add(steps.Constant(name, array)))

    def build(
        self, outputs: TensorHolder | Sequence[TensorHolder] | Mapping[str, TensorHolder]
    ) -> Graph:
        """Outputs that a mapping does not name are output0, output1, and so on."""
        if not isinstance(outputs, Mapping):
            listed = outputs if isinstance(outputs, Sequence) else [outputs]
            outputs = {f"output{number}": tensor for number, tensor in enumerate(listed)}
        if not outputs or not all(isinstance(t, TensorHolder) for t in outputs.values()):
            raise AscendError("The outputs of a graph are one or more of its tensors.")
        results = {str(name): self._own(tensor, "An output") for name, tensor in outputs.items()}
        return Graph(self.name, tuple(self._steps), results)

    def _add(self, step: Statement) -> Result:
        if isinstance(step, steps.Call) and prototype_of(step) is None:
            self._replay = None
        if self._replay is not None:
            self._replay.add(step)
        self._steps.append(step)
        return Result(len(self._steps) - 1, 0)

    def _own(self, tensor: TensorHolder, what: str) -> Result:
        if tensor.builder is not self:
            raise AscendError(
                f"{what} belongs to another graph builder: {tensor.builder.name!r}, "
                f"not {self.name!r}. Tensors of two builders cannot be mixed."
            )
        return tensor._result

    def _argument(self, value: Any, what: str) -> Argument | None:
        if isinstance(value, TensorHolder):
            return self._own(value, what)
        # A bare number is kept, to take the dtype of the tensor beside it.
        return value if value is None or type(value) in (bool, int, float) else _array(value)

    def _describe(self, result: Result) -> TensorDesc | None:
        return self._replay.tensor(result).desc if self._replay else None


class Several(list[Any]):
    """The tensors of a dynamic input."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if not isinstance(tensors, list | tuple):
            raise AscendError(f"A dynamic input takes a list of tensors, not {tensors!r}.")
        super().__init__(tensors)


def call(
    op_type: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    outputs: Sequence[int | str | None] = (None,),
    builder: GraphBuilder | None = None,
) -> Any:
    """What a generated function does. Generated files depend on this signature.

    `outputs` has an entry for each output: None for one tensor, and for a dynamic output the
    attribute that counts its tensors, or -1 if the operator decides.
    """
    items = (item for given in inputs.values() for item in _items(given))
    builder = builder or next((t.builder for t in items if isinstance(t, TensorHolder)), None)
    if builder is None:
        raise AscendError(
            f"No input of {op_type} belongs to a graph. Make one with `GraphBuilder.constant`."
        )
    arguments: dict[str, Any] = {}
    for port, given in inputs.items():
        what = f"Input {port!r} of {op_type}"
        converted = [builder._argument(item, what) for item in _items(given)]
        arguments[port] = converted if isinstance(given, Several) else converted[0]
    values = Attrs({name: _attribute(value) for name, value in (attrs or {}).items()})
    usual = {k: v for k, v in (defaults or {}).items() if Attrs({k: v}) == Attrs({k: values[k]})}
    changed = {name: value for name, value in values.items() if name not in usual}
    step = builder._add(steps.Call(op_type, arguments, changed, usual)).step

    counted = {name: -1 if count is None else count for name, count in values.items()}
    counts = [counted[entry] if isinstance(entry, str) else entry for entry in outputs]
    if counts.count(-1) > 1:
        raise AscendError(f"{op_type} has several dynamic outputs. Give the number of each.")
    if -1 in counts:
        if builder._replay is None:
            raise AscendError(
                f"To count the outputs of {op_type}, register the operators before it."
            )
        counts[counts.index(-1)] = len(builder._replay.results[step]) - len(counts) + 1
    tensors = (TensorHolder(builder, Result(step, n)) for n in itertools.count())
    results = [next(tensors) if n is None else [next(tensors) for _ in range(n)] for n in counts]
    return results[0] if len(results) == 1 else tuple(results)


def alike(model: _Function, op_type: str) -> _Function:
    """The function of an operator that has the same inputs and attributes as that of `model`."""

    @functools.wraps(model)
    def function(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(model).bind(*args, **kwargs)
        given.apply_defaults()
        inputs = dict(zip(given.arguments, given.args, strict=False))
        return call(op_type, inputs, given.kwargs, model.__kwdefaults__)

    function.__name__ = function.__qualname__ = op_type
    function.__doc__ = str(model.__doc__).replace(f"es.{model.__name__}(", f"es.{op_type}(")
    return cast(_Function, function)


def _items(given: Any) -> Sequence[Any]:
    return given if isinstance(given, Several) else [given]


def _dtype(dtype: Any) -> str:
    return dtype_named(dtype if isinstance(dtype, str) else np.dtype(dtype).name)


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return _dtype(value)
    return value.copy() if isinstance(value, np.ndarray) else value


def _array(value: Any) -> np.ndarray:
    try:
        array = np.array(value)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype.name not in RUNNABLE_DTYPES:
        raise AscendError(f"Expected a tensor, a number or an array, not {repr(value)[:80]}.")
    if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
