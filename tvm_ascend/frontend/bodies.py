"""The bodies of operators that ONNX defines as functions of other operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from relay_passes.onnx.schemas import element_type
from tvm_ascend.frontend.graph import Function, Graph, GraphReader, Node
from tvm_ascend.frontend.table import defaults_of
from tvm_ascend.frontend.tensor import Tensor
from tvm_ascend.frontend.weights import Unsupported


def body_of(
    schema: Any, opset: int, node: Node, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Function:
    """The definition of `node`, which may depend on its attributes and its inputs' types."""
    fixed = schema.has_function
    versions = (
        schema.function_opset_versions
        if fixed
        else schema.context_dependent_function_opset_versions
    )
    version = max((v for v in versions if v <= opset), default=min(versions))
    if fixed:
        serialized = schema.get_function_with_opset_version(version)
    else:
        serialized = schema.get_context_dependent_function_with_opset_version(
            version,
            node_proto(schema, node, attrs).SerializeToString(),
            [type_proto(value).SerializeToString() for value in inputs],
        )
    proto = onnx.FunctionProto.FromString(serialized)
    if not proto.node:
        raise Unsupported("ONNX does not define it for these inputs and attributes.")
    # A body leaves out the optional outputs that the node does not ask for.
    written = {name for inner in proto.node for name in inner.output}
    proto.output[:] = [name if name in written else "" for name in proto.output]
    function = GraphReader().function(proto)
    return Function(function.body, {node.domain: version, **function.opsets}, defaults_of(schema))


def node_proto(schema: Any, node: Node, attrs: Mapping[str, Any]) -> onnx.NodeProto:
    proto = helper.make_node(node.type, node.inputs, node.outputs, domain=node.domain)
    for name, value in attrs.items():
        if isinstance(value, Graph):
            raise Unsupported("Operators with a subgraph of this kind are not supported.")
        value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        kind: Any = int(schema.attributes[name].type)
        proto.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return proto


def type_proto(value: Any) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    sizes = [size if isinstance(size, int) else None for size in value.shape]
    return helper.make_tensor_type_proto(element_type(value.dtype), sizes)
