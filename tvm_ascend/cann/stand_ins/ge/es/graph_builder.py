"""The builder, and the tensors of the graph that it builds."""

import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import dtype_numbered
from relay_passes import custom
from relay_passes.custom import ports
from relay_passes.custom.cann import descs, nodes
from relay_passes.custom.cann.building import Builder
from relay_passes.ir.identity import DATA

from ..error import stand_in
from ..graph import DataType, Format, Graph, Node, Tensor, TensorDesc
from ..graph.tensor import array_in, inward
from ..graph.types import format_name

_ATTRS: ContextVar[tuple[Mapping[str, Any], ...]] = ContextVar("attrs", default=())
_EARLIER: ContextVar[tuple["TensorHolder", ...]] = ContextVar("earlier", default=())


class InputType(enum.Enum):
    DATA = "Data"


@contextlib.contextmanager
def _extended(scope: ContextVar[Any], more: Sequence[Any]) -> Iterator[None]:
    token = scope.set((*scope.get(), *more))
    try:
        yield
    finally:
        scope.reset(token)


def attr_scope(attr_maps: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Each node that is made meanwhile gets these attributes."""
    return _extended(_ATTRS, [attr_maps])


def control_dependency_scope(
    tensors: Sequence["TensorHolder"],
) -> contextlib.AbstractContextManager[None]:
    """Each node that is made meanwhile comes after the producers of these."""
    return _extended(_EARLIER, tensors)


def _arithmetic(op_type: str, is_reflected: bool = False) -> Callable[..., "TensorHolder"]:
    def method(self: "TensorHolder", other: Any) -> "TensorHolder":
        x1, x2 = (other, self) if is_reflected else (self, other)
        return self._builder._call(op_type, {"x1": x1, "x2": x2}, {}, 1)[0]

    return method


@stand_in
class TensorHolder:
    __array_ufunc__ = None  # so that `array + tensor` comes to __radd__

    def __init__(self, builder: "GraphBuilder", tensor: custom.Tensor) -> None:
        self._builder, self._tensor = builder, tensor

    @property
    def name(self) -> str:
        return self._tensor.producer.name

    def get_owner_builder(self) -> "GraphBuilder":
        return self._builder

    def _get_node_snapshot(self) -> Node:
        """The vendor's own samples call this."""
        return Node(self._tensor.producer)

    def set_data_type(self, data_type: Any) -> Self:
        descs.redescribe(self._tensor, dtype=dtype_numbered(data_type))
        return self

    def set_format(self, format: Any) -> Self:
        descs.redescribe(self._tensor, format=format_name(format))
        return self

    def set_shape(self, shape: Sequence[int]) -> Self:
        descs.redescribe(self._tensor, shape=tuple(map(int, shape)))
        return self

    add = __add__ = _arithmetic("Add")
    sub = __sub__ = _arithmetic("Sub")
    mul = __mul__ = _arithmetic("Mul")
    div = __truediv__ = _arithmetic("Div")
    __radd__, __rsub__ = _arithmetic("Add", True), _arithmetic("Sub", True)
    __rmul__, __rtruediv__ = _arithmetic("Mul", True), _arithmetic("Div", True)


def _constant(data_type: Any) -> Callable[..., TensorHolder]:
    def method(self: "GraphBuilder", value: Any, shape: Any = None) -> TensorHolder:
        return self._constant(Tensor(value, None, data_type, shape=shape))

    return method


def _set_node_attr(_self: "GraphBuilder", tensor: TensorHolder, attr_name: str, value: Any) -> None:
    nodes.set_attr(tensor._tensor.producer, attr_name, value)


def _set_graph_attr(self: "GraphBuilder", attr_name: str, value: Any) -> None:
    self._builder.graph._notes[attr_name] = value


def _set_tensor_attr(
    _self: "GraphBuilder", tensor: TensorHolder, attr_name: str, value: Any
) -> None:
    """A tensor's attributes change nothing here."""


@stand_in
class GraphBuilder:
    def __init__(self, name: str | None = None) -> None:
        self.name = name or "graph"
        self._builder = Builder(self.name)

    def create_input(
        self,
        index: int,
        *,
        name: str | None = None,
        type_str: InputType = InputType.DATA,
        data_type: Any = DataType.DT_FLOAT,
        format: Any = Format.FORMAT_ND,
        shape: Sequence[int] | None = None,
    ) -> TensorHolder:
        """An input with no sizes takes the type of the tensor that a run gives it."""
        desc = TensorDesc(shape, format, data_type)._desc()
        return self._held([self._builder.source(DATA, index, name or "", desc)])[0]

    def create_inputs(self, num: int, start_index: int = 0) -> list[TensorHolder]:
        return [self.create_input(start_index + number) for number in range(num)]

    def create_variable(self, index: int, name: str) -> TensorHolder:
        """It is zero until an Assign, and its Session keeps it by name."""
        return self._held([self._builder.source(nodes.VARIABLE, index, name, descs.Desc())])[0]

    create_const_float = create_scalar_float = _constant(DataType.DT_FLOAT)
    create_const_int32 = create_scalar_int32 = _constant(DataType.DT_INT32)
    create_const_uint32 = create_scalar_uint32 = _constant(DataType.DT_UINT32)
    create_const_uint64 = create_scalar_uint64 = _constant(DataType.DT_UINT64)
    create_const_int64 = create_scalar_int64 = create_vector_int64 = _constant(DataType.DT_INT64)
    set_node_attr_int64 = set_node_attr_string = set_node_attr_bool = _set_node_attr
    set_graph_attr_int64 = set_graph_attr_string = set_graph_attr_bool = _set_graph_attr
    set_tensor_attr_int64 = set_tensor_attr_string = set_tensor_attr_bool = _set_tensor_attr

    def add_control_dependency(
        self, dst_tensor: TensorHolder, src_tensors: Sequence[TensorHolder]
    ) -> None:
        for source in src_tensors:
            ports.add_control_edge(source._tensor.producer, dst_tensor._tensor.producer)

    def set_graph_output(self, tensor: TensorHolder, output_index: int) -> None:
        if not isinstance(tensor, TensorHolder):
            raise AscendError(f"An output has to be a TensorHolder, not {repr(tensor)[:80]}.")
        self._builder.set_output(tensor._tensor, output_index)

    def build_and_reset(self, outputs: Sequence[TensorHolder] | None = None) -> Graph:
        """With no outputs, each tensor that nothing reads is one."""
        for index, tensor in enumerate(outputs or ()):
            self.set_graph_output(tensor, index)
        return Graph._of(self._builder.build())

    def _constant(self, value: Tensor | None) -> TensorHolder:
        if value is None:
            return self._held([self._builder.constant(None)])[0]
        return self._held([self._builder.constant(array_in(value), format_name(value.format))])[0]

    def _call(
        self, op_type: str, inputs: Mapping[str, Any], attrs: Mapping[str, Any], outputs: int
    ) -> list[TensorHolder]:
        operands = {port: _operand(given) for port, given in inputs.items()}
        values = {k: v._graph if isinstance(v, Graph) else inward(v) for k, v in attrs.items()}
        return self._held(self._builder.call(op_type, operands, values, outputs))

    def _held(self, tensors: Sequence[custom.Tensor]) -> list[TensorHolder]:
        """Of a node that has just been made."""
        held = [TensorHolder(self, tensor) for tensor in tensors]
        for name, value in (item for attrs in _ATTRS.get() for item in attrs.items()):
            nodes.set_attr(tensors[0].producer, name, inward(value))
        self.add_control_dependency(held[0], [x for x in _EARLIER.get() if x._builder is self])
        return held


def holders(given: Any) -> list[TensorHolder]:
    members = given if isinstance(given, list | tuple) else [given]
    return [member for member in members if isinstance(member, TensorHolder)]


def _operand(given: Any) -> Any:
    """Python's floats become float32, and its integers int64."""
    if given is None or isinstance(given, TensorHolder):
        return given and given._tensor
    if holders(given):
        return list(map(_operand, given))
    if isinstance(given, Tensor):
        return array_in(given)
    try:
        array = np.array(given)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biufV":
        raise AscendError(f"Expected a TensorHolder or numbers, not {repr(given)[:80]}.")
    is_plain = not isinstance(given, np.ndarray | np.generic)
    return array.astype("float32") if is_plain and array.dtype == np.float64 else array
