"""The bodies of operators that ONNX defines as functions of other operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from relay_passes.onnx.schemas import attribute_proto, type_proto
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
        if any(isinstance(value, Graph) for value in attrs.values()):
            raise Unsupported("Operators with a subgraph of this kind are not supported.")
        call = helper.make_node(node.type, node.inputs, node.outputs, domain=node.domain)
        call.attribute.extend(attribute_proto(*item, schema) for item in attrs.items())
        types = [type_proto(x.desc) if isinstance(x, Tensor) else onnx.TypeProto() for x in inputs]
        serialized = schema.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), [ty.SerializeToString() for ty in types]
        )
    proto = onnx.FunctionProto.FromString(serialized)
    if not proto.node:
        raise Unsupported("ONNX does not define it for these inputs and attributes.")
    # A body leaves out the optional outputs that the node does not ask for.
    written = {name for inner in proto.node for name in inner.output}
    proto.output[:] = [name if name in written else "" for name in proto.output]
    function = GraphReader().function(proto)
    return Function(function.body, {node.domain: version, **function.opsets}, defaults_of(schema))
