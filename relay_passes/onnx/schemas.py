"""What the ONNX standard says about a node: its inputs, its attributes and its results' types."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import tvm
from onnx import helper, numpy_helper
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import TensorDesc, array_of, describe
from relay_passes.ir.opaque import Opaque, unknown_type

OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_DECIDES_SHAPES = 64  # constants of up to this many elements may decide a shape


@functools.cache
def schema_of(op_type: str, opset: int | None = None, domain: str = "") -> Any:
    """None if ONNX has no such operator. The opset is by default the newest."""
    version = onnx.defs.onnx_opset_version() if opset is None else opset
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype))


def dtype_name(element: int) -> str:
    return helper.tensor_dtype_to_np_dtype(element).name


@functools.cache
def type_string(dtype: str) -> str:
    """As a schema lists the types that an input may have."""
    return f"tensor({onnx.TensorProto.DataType.Name(element_type(dtype)).lower()})"


def type_proto(desc: TensorDesc) -> onnx.TypeProto:
    sizes = [size if isinstance(size, int) else str(size) for size in desc.shape]
    return helper.make_tensor_type_proto(element_type(desc.dtype), sizes)


def attribute_proto(name: str, value: Any, schema: Any = None) -> onnx.AttributeProto:
    """Of the type that the schema declares, so that 1 can stand for 1.0."""
    kinds = onnx.AttributeProto
    declared = schema.attributes.get(name) if schema is not None else None
    kind: Any = int(declared.type) if declared is not None else None
    if isinstance(value, np.ndarray):
        value = (
            value.tolist() if kind not in (None, kinds.TENSOR) else numpy_helper.from_array(value)
        )
    if kind == kinds.INT and name == "dtype" and isinstance(value, str):
        value = element_type(value)
    elif kind == kinds.FLOAT:
        value = float(value)
    elif kind == kinds.FLOATS:
        value = [float(item) for item in value]
    elif kind is None and isinstance(value, tuple | list) and not value:
        kind = kinds.INTS
    return helper.make_attribute(name, value, attr_type=kind)


def infer_types(
    node: Opaque, inputs: Sequence[relax.Expr | None], count: int
) -> list[tvm.ir.Type] | None:
    """The types of a standard node's results; None if those of its inputs are not all known."""
    schema = schema_of(node.type, node.opset or None, node.domain)
    present = {f"x{index}": expr for index, expr in enumerate(inputs) if expr is not None}
    descs = {name: desc for name, expr in present.items() if (desc := describe(expr))}
    if schema is None or len(descs) < len(present):
        return None
    names = ["" if expr is None else f"x{index}" for index, expr in enumerate(inputs)]
    proto = helper.make_node(node.type, names, [f"y{index}" for index in range(count)])
    proto.attribute.extend(attribute_proto(*item, schema) for item in node.attrs.items())
    values = {
        name: numpy_helper.from_array(array)
        for name, expr in present.items()
        if descs[name].constant and (array := array_of(expr)) is not None
        if array.size <= _DECIDES_SHAPES
    }
    types = {name: type_proto(desc) for name, desc in descs.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, values)
    except INVALID as error:
        raise AscendError(str(error)) from error
    symbols = {str(s): s for desc in descs.values() for s in desc.shape if not isinstance(s, int)}
    return [_relax_type(found.get(name), symbols) for name in proto.output]


def _relax_type(proto: onnx.TypeProto | None, symbols: Mapping[str, Any]) -> tvm.ir.Type:
    if proto is None or not proto.tensor_type.elem_type or not proto.tensor_type.HasField("shape"):
        return unknown_type()
    dtype, dims = dtype_name(proto.tensor_type.elem_type), proto.tensor_type.shape.dim
    sizes = [d.dim_value if d.HasField("dim_value") else symbols.get(d.dim_param) for d in dims]
    if any(size is None for size in sizes):
        return relax.TensorType(None, dtype, ndim=len(sizes))
    return relax.TensorType(sizes, dtype)
