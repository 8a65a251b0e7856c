"""What CANN's ONNX plugin makes of the nodes that we write in other words."""

from collections.abc import Mapping, Sequence
from typing import Any

from relay_passes.ir.wholes import Whole, fingerprint
from tvm_ascend.frontend.builder import Binding
from tvm_ascend.frontend.tensor import Tensor

_KEPT = {"Clip", "Elu", "HardSigmoid", "HardSwish", "Reciprocal"}
_KEPT |= {"Flatten", "GlobalAveragePool", "Squeeze", "Unsqueeze"}
_CLIPS = {(True, True): "ClipByValue", (True, False): "Maximum", (False, True): "Minimum"}


def whole_of(
    op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], steps: Sequence[Binding]
) -> Whole | None:
    """Of a standard ONNX node, given its attributes with their defaults and the steps it became."""
    x, *given = inputs or [None]
    if op_type not in _KEPT or not isinstance(x, Tensor) or x.is_constant or not x.is_static:
        return None
    arrays = [each.array for each in given if each is not None]
    if any(array is None for array in arrays):
        return None
    constants = [(array.tolist(), array.dtype.name) for array in arrays]
    if op_type in ("Squeeze", "Unsqueeze"):
        if given:
            op_type += "V3"
        elif op_type == "Squeeze":
            attrs = {"axis": attrs.get("axes", ())}
    elif op_type == "Clip":
        if attrs:  # before opset 11
            given = [attrs["min"], attrs["max"]]
            constants, attrs = [(bound, x.dtype) for bound in given], {}
        low, high = [*given, None, None][:2]
        op_type = _CLIPS.get((low is not None, high is not None), "")
    marks = fingerprint([(step.var, step.value) for step in steps])
    return Whole(op_type, attrs, constants, marks) if op_type and marks else None
