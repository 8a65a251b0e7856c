"""The table of Relay's operators.

An operator is declared once, as a function with Relay's signature that computes it in Relax. The
function that users call, its type inference and its legalisation all come from that.
"""

import contextvars
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import constant, get_op
from op_strategies.prototype.relax_ops import define_op, new_op
from relay_passes.ir.conversion import emitted
from tvm_ascend.prepare.relay_calls import PREFIX
from tvm_ascend.relay.expr import Call, Constant, RelayExpr, Tuple, TupleWrapper, const
from tvm_ascend.relay.ty import Any as AnySize
from tvm_ascend.relay.ty import sizes_of

OPERATORS: dict[str, "Operator"] = {}
# For a Relax operator: read(typed call, *its arguments in Relay) gives the same in Relay, or None.
READERS: dict[str, Callable[..., Any]] = {}
# What users call, where Relay's Python function is more than one call with the same arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
# The prefix of an operator's second form, in which some attributes are inputs.
DYNAMIC = "dyn."

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Chosen = TypeVar("_Chosen")
_BUILDER: contextvars.ContextVar[relax.BlockBuilder] = contextvars.ContextVar("builder")


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    op: tvm.ir.Op  # in a Relay expression
    lower: Callable[..., relax.Expr]
    inputs: tuple[str, ...]  # the other parameters are attributes
    results: Callable[[Mapping[str, Any]], int | None] | None
    # weights(first input, attributes) gives the shape of each later input whose type is left out.
    weights: Callable[[relax.Expr, Mapping[str, Any]], Sequence[Any]] | None
    # For an attribute that can be written in several ways, the function that gives the full one.
    forms: Mapping[str, Callable[[Any], Any]]
    measures: bool = False  # whether the data decides a size of its result

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.lower)

    @functools.cached_property
    def relax_op(self) -> tvm.ir.Op:
        """The operator in a module, where no single operator of Relax is the same."""

        def lower(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
            return self.apply(builder, call.args, plain_attrs(call.attrs))

        def infer(call: relax.Call) -> tvm.ir.Type:
            return emitted(lambda builder: lower(builder, call))[1].ty

        def legalize(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
            result = lower(builder, call)
            return _naming_sizes(builder, result, call.ty) if self.measures else result

        return define_op(PREFIX + self.name, "An operator of Relay", infer, legalize)

    def apply(
        self, builder: relax.BlockBuilder, operands: Sequence[relax.Expr], attrs: Mapping[str, Any]
    ) -> relax.Expr:
        if len(operands) != len(self.inputs):
            raise AscendError(f"it takes {len(self.inputs)} inputs, not {len(operands)}")
        token = _BUILDER.set(builder)
        try:
            return self.lower(**dict(zip(self.inputs, operands, strict=True)), **attrs)
        finally:
            _BUILDER.reset(token)

    def call(self, *args: Any, **kwargs: Any) -> Call:
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        given = bound.arguments
        if computed := [n for n, v in given.items() if n not in self.inputs and _is_computed(v)]:
            return self._dynamic_call(given, computed)
        operands = [_operand(given.pop(name)) for name in self.inputs]
        attrs = {name: _plain(value) for name, value in given.items()}
        try:
            attrs |= {name: form(attrs[name]) for name, form in self.forms.items() if name in attrs}
        except AscendError as error:
            raise AscendError(f"{self.name}: {error}.") from None
        return Call(self.op, operands, attrs)

    def _dynamic_call(self, given: Mapping[str, Any], computed: Sequence[str]) -> Call:
        dynamic = OPERATORS.get(DYNAMIC + self.name)
        for name in computed:
            if dynamic is None or name not in dynamic.inputs:
                raise AscendError(f"{self.name}: {name} must be a constant, not an expression.")
        assert dynamic is not None
        moved = (name for name in dynamic.inputs if name not in self.inputs)
        return dynamic.call(**{**given, **{name: _as_tensor(given[name]) for name in moved}})

    @functools.cached_property
    def public(self) -> Callable[..., Any]:
        @functools.wraps(self.lower, assigned=("__doc__",))
        def make(*args: Any, **kwargs: Any) -> Any:
            call = self.call(*args, **kwargs)
            count = self.results and self.results(call.attrs or {})
            return call if count is None else TupleWrapper(call, count)

        make.__name__ = make.__qualname__ = self.name.rpartition(".")[2]
        inputs = ", ".join(self.inputs)
        make.__doc__ = (
            f"As in TVM 0.19: `relay.{self.name}({inputs}{', ' * bool(inputs)}...)`. The arguments "
            f"shown are expressions, and any others are attributes. {make.__doc__ or ''}"
        ).rstrip()
        return make


def operator(
    name: str,
    inputs: int | str = 1,
    *,
    results: Any = None,
    weights: Any = None,
    forms: Any = None,
    measures: bool = False,
) -> Callable[[Callable[..., relax.Expr]], Callable[..., relax.Expr]]:
    """Declare an operator. `inputs` counts its leading tensor parameters, or names them."""

    def declare(lower: Callable[..., relax.Expr]) -> Callable[..., relax.Expr]:
        parameters = list(inspect.signature(lower).parameters)
        names = inputs.split() if isinstance(inputs, str) else parameters[:inputs]
        op = new_op(name, "An operator of Relay")
        OPERATORS[name] = Operator(
            name, op, lower, tuple(names), results, weights, forms or {}, measures
        )
        return lower

    return declare


def function(name: str) -> Callable[[_Function], _Function]:
    """Declare `relay.NAME` as a function of expressions, in place of any operator of that name."""

    def declare(build: _Function) -> _Function:
        FUNCTIONS[name] = build
        return build

    return declare


def reader(*relax_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def declare(read: Callable[..., Any]) -> Callable[..., Any]:
        READERS.update({f"relax.{name}": read for name in relax_names})
        return read

    return declare


def get(op_name: str) -> tvm.ir.Op:
    if op_name not in OPERATORS:
        raise AscendError(f"tvm-ascend offers no Relay operator {op_name!r}. See docs/relay.md.")
    return OPERATORS[op_name].op


def make(name: str, *args: Any, **kwargs: Any) -> Call:
    return OPERATORS[name].call(*args, **kwargs)


def _operand(value: Any) -> Any:
    if isinstance(value, TupleWrapper):
        return Tuple(list(value))
    if isinstance(value, list | tuple):
        is_numbers = all(isinstance(item, int | float) for item in value)
        return const(value) if is_numbers and value else Tuple(value)
    return const(value) if isinstance(value, int | float | np.generic) else value


def _is_computed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_computed, value))
    return isinstance(value, RelayExpr) and not isinstance(value, Constant)


def _as_tensor(value: Any) -> Any:
    """An attribute as an input. One that is left out becomes an empty vector."""
    if isinstance(value, RelayExpr):
        return value
    if _is_computed(value):
        items = (make("reshape", _as_tensor(item), [1]).astype("int64") for item in value)
        return make("concatenate", list(items), 0)
    array = np.asarray(np.zeros(0, "int64") if value is None else _plain(value))
    return const(array, array.dtype)


def _naming_sizes(builder: relax.BlockBuilder, result: relax.Expr, ty: tvm.ir.Type) -> relax.Expr:
    """Each lowering makes new variables for sizes, and the call's readers know those of `ty`."""
    if isinstance(ty, tvm.ir.TupleType):
        parts = zip(result.fields, ty.fields, strict=True)
        return relax.Tuple([_naming_sizes(builder, *part) for part in parts])
    return builder.match_cast(builder.emit(result), ty)


def _plain(value: Any) -> Any:
    if isinstance(value, Constant):
        value = value.data.numpy()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tirx.IntImm | tirx.FloatImm):
        return value.value
    if isinstance(value, str | np.dtype | tvm.DataType | tvm.ir.PrimType):
        return str(value)
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    return value


def plain_attrs(attrs: Any) -> dict[str, Any]:
    return {} if attrs is None else {str(name): _plain(value) for name, value in attrs.items()}


def emit(expr: relax.Expr) -> relax.Expr:
    """Give an intermediate result a type and a name, so that it can be used twice."""
    is_leaf = isinstance(expr, relax.Var | tvm.ir.GenericConst)
    return expr if is_leaf else _BUILDER.get().emit(expr)


def checked(value: relax.Expr, condition: relax.Expr, message: str) -> relax.Expr:
    """`value`, in a run that stops with `message` unless all of `condition` is true."""
    return emit(get_op("Require")(value, condition, message=message))


def measured(sizes: relax.Expr) -> list[Any]:
    """The elements of a tensor, as sizes that are known when the program runs."""
    sizes = cast(relax.op.flatten(sizes), "int64")
    if not is_static(sizes):
        raise AscendError("the number of its dimensions is known only when the program runs")
    sizes = checked(sizes, sizes >= scalar(0, "int64"), "A size that is computed is negative.")
    fresh = [AnySize() for _ in range(shape(sizes)[0])]
    _BUILDER.get().match_cast(emit(relax.op.tensor_to_shape(sizes)), relax.ShapeType(fresh))
    return fresh


def size_tensor(sizes: Sequence[Any], dtype: str = "int64") -> relax.Expr:
    if all(isinstance(size, int) for size in sizes):
        return constant(np.array(sizes, numpy_dtype(dtype)))
    return cast(relax.op.shape_to_tensor(relax.ShapeExpr(list(sizes))), dtype)


def counting(count: Any, dtype: str = "int64") -> relax.Expr:
    """0, 1, ... up to a size."""
    if isinstance(count, int):
        return constant(np.arange(count).astype(numpy_dtype(dtype)))
    return cast(relax.op.arange(0, count, 1, "int64"), dtype)


def shape(tensor: relax.Expr) -> tuple[Any, ...]:
    if not isinstance(tensor.ty, relax.TensorType):
        raise AscendError("a tensor is needed where another kind of value is given")
    return sizes_of(tensor.ty)


def is_static(tensor: relax.Expr) -> bool:
    return all(isinstance(size, int) for size in shape(tensor))


def dtype_of(tensor: relax.Expr) -> str:
    return str(tensor.ty.dtype)


def scalar(value: float, dtype: str) -> relax.Expr:
    return constant(np.asarray(value).astype(numpy_dtype(dtype)))


def cast(tensor: relax.Expr, dtype: str) -> relax.Expr:
    tensor = emit(tensor)
    return tensor if dtype_of(tensor) == dtype else emit(relax.op.astype(tensor, dtype))


def position(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AscendError(f"the axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def choice(name: str, value: Any, choices: Mapping[str, _Chosen]) -> _Chosen:
    if not isinstance(value, str) or value not in choices:
        raise AscendError(f"{name} is one of {', '.join(choices)}, not {value!r}")
    return choices[value]


def along(vector: relax.Expr, axis: int, rank: int) -> relax.Expr:
    """A scalar as it is; a vector so that it broadcasts along `axis`."""
    if vector.ty.ndim == 0 or not (trailing := rank - 1 - position(axis, rank)):
        return vector
    return emit(relax.op.expand_dims(vector, list(range(1, trailing + 1))))


def fields(whole: relax.Expr) -> list[relax.Expr]:
    if isinstance(whole, relax.Tuple):
        return list(whole.fields)
    return [emit(relax.TupleGetItem(whole, index)) for index in range(len(whole.ty.fields))]
