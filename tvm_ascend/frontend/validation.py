"""Holds a node to ONNX's declaration of its operator, and tells its faults from ours."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.bodies import node_proto, type_proto
from tvm_ascend.frontend.graph import Node
from tvm_ascend.frontend.tensor import Tensor

_ONNX_DTYPES = {"float32": "float", "float64": "double"}
_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_MAX_SHAPE_ENTRIES = 1024  # a larger constant decides no shape


def check_node(schema: Any, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
    """`inputs` ends with the last that is given."""
    names, required, ports = _declaration(schema)
    if unknown := sorted(set(attrs) - names):
        raise AscendError(f"ONNX gives it no attribute {unknown[0]!r} in this opset.")
    if missing := sorted(required - set(attrs)):
        raise AscendError(f"It needs the attribute {missing[0]!r}.")
    if len(inputs) > schema.max_input:
        raise AscendError(f"It cannot have {len(inputs)} inputs.")
    absent = [None] * (schema.min_input - len(inputs))
    for index, value in enumerate([*inputs, *absent]):
        name, types, is_optional = ports[min(index, len(ports) - 1)]
        if value is None and not is_optional:
            raise AscendError(f"It needs its input {name!r}.")
        if isinstance(value, Tensor) and (
            f"tensor({_ONNX_DTYPES.get(value.dtype, value.dtype)})" not in types
        ):
            raise AscendError(f"ONNX does not allow {value.dtype} for its input {name!r}.")


@functools.cache
def _declaration(schema: Any) -> tuple[set[str], set[str], list[tuple[str, set[str], bool]]]:
    required = {name for name, attr in schema.attributes.items() if attr.required}
    ports = [(port.name, set(port.types), port.option == _OPTIONAL) for port in schema.inputs]
    return set(schema.attributes), required, ports


@contextlib.contextmanager
def unless_invalid(
    schema: Any, opset: int, node: Node, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Iterator[None]:
    """Converters take a node to be valid. One that trips is at fault only if ONNX agrees."""
    try:
        yield
    except AscendError:
        raise
    except Exception as error:
        is_plain = not node.subgraphs and all(x is None or isinstance(x, Tensor) for x in inputs)
        if schema is None or not is_plain:
            raise
        given = {name: x for name, x in zip(node.inputs, inputs, strict=False) if x is not None}
        constants = {
            name: numpy_helper.from_array(x.array)
            for name, x in given.items()
            if x.array is not None and x.size <= _MAX_SHAPE_ENTRIES
        }
        try:
            onnx.shape_inference.infer_node_outputs(
                schema,
                node_proto(schema, node, attrs),
                {name: type_proto(x) for name, x in given.items()},
                constants,
                opset_imports=[helper.make_opsetid(node.domain, opset)],
            )
        except _INVALID as invalid:
            raise AscendError(f"ONNX finds it invalid: {str(invalid).strip()}") from error
        raise
