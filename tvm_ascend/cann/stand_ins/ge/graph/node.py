"""A node of a graph."""

from dataclasses import dataclass
from typing import Any

from relay_passes import custom
from relay_passes.custom import ports
from relay_passes.custom.cann import descs, nodes
from relay_passes.custom.ordering import controls
from relay_passes.custom.ports import INPUT, OUTPUT, tensor_at

from ..error import stand_in
from .tensor import inward, outward
from .tensor_desc import TensorDesc
from .types import data_type_of


@stand_in
@dataclass(frozen=True)
class Node:
    _node: custom.Node

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def type(self) -> str:
        return nodes.type_of(self._node)

    def get_inputs_size(self) -> int:
        return nodes.input_count(self._node)

    def get_outputs_size(self) -> int:
        return len(self._node.outputs)

    def get_in_data_nodes_and_port_indexes(self, in_index: int) -> tuple["Node", int]:
        tensor = tensor_at(self._node, INPUT, in_index)
        return Node(tensor.producer), tensor.index

    def get_out_data_nodes_and_port_indexes(self, out_index: int) -> list[tuple["Node", int]]:
        return [(Node(n), port) for n, port in tensor_at(self._node, OUTPUT, out_index).consumers]

    def get_in_control_nodes(self) -> list["Node"]:
        return list(map(Node, controls(self._node)))

    def get_out_control_nodes(self) -> list["Node"]:
        return list(map(Node, ports.controlled(self._node)))

    def has_attr(self, attr_name: str) -> bool:
        return nodes.attrs_of(self._node).get(attr_name) is not None

    def get_attr(self, key: str) -> Any:
        value, declared = nodes.attr(self._node, key), self._node._declaration
        if declared and any((attr.name, attr.type) == (key, "type") for attr in declared.attrs):
            return data_type_of(value)
        return outward(value)

    def set_attr(self, key: str, value: Any) -> None:
        nodes.set_attr(self._node, key, inward(value))

    def get_input_desc(self, index: int) -> TensorDesc:
        return TensorDesc._of(descs.described(self._node, INPUT, index))

    def get_output_desc(self, index: int) -> TensorDesc:
        return TensorDesc._of(descs.described(self._node, OUTPUT, index))

    def update_input_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        descs.describe(self._node, INPUT, index, tensor_desc._desc())

    def update_output_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        descs.describe(self._node, OUTPUT, index, tensor_desc._desc())
