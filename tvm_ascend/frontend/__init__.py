"""The ONNX importer."""

from tvm_ascend.frontend import converters  # noqa: F401
from tvm_ascend.frontend.graph import ValueSpec
from tvm_ascend.frontend.model import OnnxModel, from_onnx
from tvm_ascend.frontend.unknown import convert_opaque, refuse_unknown

__all__ = ["OnnxModel", "ValueSpec", "convert_opaque", "from_onnx", "refuse_unknown"]
