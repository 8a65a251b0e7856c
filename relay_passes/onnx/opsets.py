"""Restating an ONNX node in another opset.

`onnx.version_converter` takes a whole model of one opset, and has few of the steps downwards.
"""

from typing import Any, Protocol

import numpy as np
import onnx
from onnx import helper

from op_strategies.prototype import TensorDesc
from op_strategies.prototype.onnx_form import NoForm
from relay_passes.onnx.schemas import attribute_proto, schema_of, type_string

# The opsets in which an operator's meaning changed in a way that its schema does not show.
_REDEFINED = {
    **dict.fromkeys(("Max", "Mean", "Min", "Sum"), 8),  # since when they broadcast
    **{"Scan": 9, "Resize": 11, "DFT": 20, "GroupNormalization": 21, "Attention": 24},
    **dict.fromkeys(("HammingWindow", "LinearAttention"), 29),
}
_REVIEWED = 29  # any change in a later opset counts as one of meaning
# The opsets that have each of these values of a string attribute.
_VALUES = {
    b"half_pixel_symmetric": range(19, 1 << 31),
    b"wrap": range(19, 1 << 31),
    b"max": range(18, 1 << 31),
    b"min": range(18, 1 << 31),
    b"tf_half_pixel_for_nn": range(13),
}
_REDUCING = ("ScatterElements", "ScatterND")
# The attribute that older opsets have in the place of an input, where its name differs.
_AS_ATTRIBUTE = {"K": "k", "constant_value": "value"}


class Tensors(Protocol):
    """What is known of the tensors around a node, by name."""

    descs: dict[str, TensorDesc | None]
    weights: dict[str, np.ndarray]

    def constant(self, value: Any, dtype: str) -> str: ...


def restate(node: onnx.NodeProto, source: int, target: int, tensors: Tensors) -> None:
    """Change `node`, of ONNX's own domain, to mean in opset `target` what it does in `source`."""
    if (old := schema_of(node.op_type, source)) is None or old.deprecated:
        return  # a vendor's
    if (new := schema_of(node.op_type, target)) is None or new.deprecated:
        raise NoForm(f"opset {target} has no {node.op_type}")
    if old.since_version != new.since_version:
        if max(old.since_version, new.since_version) > _REVIEWED:
            raise NoForm(f"it may be defined otherwise in opset {target}")
        _follow_meaning(node, source, target, tensors)
        _move_inputs(node, old, new, tensors)
        _move_attributes(node, old, new, tensors)
        while len(node.input) > new.min_input and not node.input[-1]:
            node.input.pop()
        if len(node.input) < new.min_input or len(node.output) > new.max_output:
            raise NoForm(f"it has other inputs or outputs in opset {target}")
    for attribute in node.attribute if node.op_type in ("Pad", "Resize", *_REDUCING) else ():
        if target not in _VALUES.get(attribute.s, [target]):
            raise NoForm(f"opset {target} has no {attribute.name} {attribute.s.decode()}")
    for index, name in enumerate(node.input):
        allowed = new.inputs[min(index, len(new.inputs) - 1)].types if new.inputs else ()
        if (desc := tensors.descs.get(name)) and type_string(desc.dtype) not in allowed:
            raise NoForm(f"in opset {target}, {node.op_type} takes no {desc.dtype}")


def _get(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def _set(node: onnx.NodeProto, name: str, value: Any, schema: Any = None) -> None:
    """None removes the attribute."""
    for attribute in [a for a in node.attribute if a.name == name]:
        node.attribute.remove(attribute)
    if value is not None:
        node.attribute.append(attribute_proto(name, value, schema))


def _follow_meaning(node: onnx.NodeProto, source: int, target: int, tensors: Tensors) -> None:
    def crosses(opset: int) -> bool:
        return (source < opset) != (target < opset)

    data = tensors.descs.get(node.input[0]) if node.input else None
    rank = len(data.shape) if data else None
    differs = crosses(_REDEFINED.get(node.op_type, 0))
    match node.op_type:
        case "Softmax" | "LogSoftmax" | "Hardmax" if crosses(13):  # it was over all later axes too
            axis = _get(node, "axis", 1 if source < 13 else -1)
            differs = axis not in (-1, rank and rank - 1)
            _set(node, "axis", rank - 1 if rank else -1)
        case "GridSample" if crosses(20):
            mode = _get(node, "mode", b"linear").removeprefix(b"bi")
            differs = target < 20 and rank != 4
            _set(node, "mode", b"bi" + mode if target < 20 and mode != b"nearest" else mode)
        case "RoiAlign" if crosses(16):
            name, former = "coordinate_transformation_mode", b"output_half_pixel"
            differs = target < 16 and _get(node, name) != former
            _set(node, name, None if target < 16 else former)
        case "Split" if source < 18 <= target and not (node.input[1:] or _get(node, "split")):
            _set(node, "num_outputs", len(node.output))
        case "Resize" if target < 13 and not differs:  # `roi` and `scales` could not be left out
            for port in (1, 2):
                node.input[port] = node.input[port] or tensors.constant([], "float32")
        case "AveragePool" | "MaxPool" if crosses(22):  # a last window in the padding counted
            differs = bool(_get(node, "ceil_mode"))
        case "Mod" if crosses(28):
            differs = not _get(node, "fmod") and not (data and "int" in data.dtype)
        case "Gemm" if crosses(29):
            differs = rank != 2
    if differs:
        raise NoForm(f"it is defined otherwise in opset {target}")


def _move_inputs(node: onnx.NodeProto, old: Any, new: Any, tensors: Tensors) -> None:
    """Turn the inputs that `new` lacks into attributes."""
    count = min(new.max_input, len(node.input))
    for port, name in zip(old.inputs[count:], node.input[count:], strict=False):
        key, value = _AS_ATTRIBUTE.get(port.name, port.name), tensors.weights.get(name)
        if not name or (key == "steps" and value is not None and (value == 1).all()):
            continue
        if key not in new.attributes or value is None:
            raise NoForm(f"its input {port.name} is newer than the opset")
        is_list = new.attributes[key].type == onnx.defs.OpSchema.AttrType.INTS
        _set(node, key, value.ravel().tolist() if is_list else value.item(), new)
    del node.input[count:]


def _move_attributes(node: onnx.NodeProto, old: Any, new: Any, tensors: Tensors) -> None:
    """Turn the attributes that `new` lacks into inputs, or drop those that say nothing."""
    ports = {_AS_ATTRIBUTE.get(port.name, port.name): n for n, port in enumerate(new.inputs)}
    given = ((name, attr.default_value) for name, attr in old.attributes.items())
    defaults = {name: helper.get_attribute_value(value) for name, value in given if value.type}
    for key in [a.name for a in node.attribute if a.name not in new.attributes]:
        value = _get(node, key)
        if key in ports:
            dtype = "float32" if np.asarray(value).dtype.kind == "f" else "int64"
            if new.inputs[ports[key]].type_str == new.inputs[0].type_str:
                if (data := tensors.descs.get(node.input[0])) is None:
                    raise NoForm("the type of its input is unknown")
                dtype = data.dtype
            node.input.extend([""] * (ports[key] + 1 - len(node.input)))
            node.input[ports[key]] = tensors.constant([value] if key == "k" else value, dtype)
        elif value != defaults.get(key) and not (key == "dilations" and set(value) == {1}):
            raise NoForm(f"its attribute {key} has no place in the opset")
        _set(node, key, None)
