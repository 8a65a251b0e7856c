"""The vendor's names for operators and attributes, as aliases of ONNX's."""

from op_strategies.prototype.registry import cann_aliases, facts_of_type


def type_name(op_type: str) -> str:
    return cann_aliases().get(op_type, op_type)


def attribute_name(op_type: str, name: str) -> str:
    return facts_of_type(op_type).cann.attrs.get(name, name)
