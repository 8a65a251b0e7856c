"""What the C and the C++ function of a prototype have in common: parameters and results."""

from dataclasses import dataclass

from op_strategies.prototype import Attr, ParamType, Port
from op_strategies.prototype.cann_form import Declaration
from op_strategies.prototype.opdef import CUSTOM
from tvm_ascend.cann.spelling import Names, string
from tvm_ascend.es.python_code import call_attrs


@dataclass(frozen=True)
class Parameter:
    """A dynamic output's count that is no attribute of the operator is not `is_recorded`."""

    attr: Attr
    name: str
    is_recorded: bool = True

    @property
    def depth(self) -> int:
        return self.attr.type.count("list_")

    @property
    def kind(self) -> str:
        return self.attr.type.replace("list_", "")

    @property
    def may_be_absent(self) -> bool:
        """Then the default is the prototype's, and the function does not spell it."""
        return not self.attr.required and (self.attr.default is None or self.kind == "tensor")


class Signature:
    """The inputs come first, then the required attributes, then the others."""

    def __init__(self, op: Declaration) -> None:
        self.op_type = string(CUSTOM + op.name if op.is_custom else op.type)
        self.names = Names()
        self.inputs = [(port, self.names(port.name)) for port in op.inputs]
        self.needs_builder = all(port.param_type is not ParamType.REQUIRED for port in op.inputs)
        declared = {attr.name: attr for attr in call_attrs(op)}
        counts = [port.count_name for port in op.outputs if port.is_dynamic]
        attrs = [Attr(name, "int", required=True) for name in counts]
        attrs += [attr for name, attr in declared.items() if name not in counts]
        attrs.sort(key=lambda attr: not attr.required)
        self.attrs = [Parameter(a, self.names(a.name), a.name in declared) for a in attrs]
        self.members = Names()
        self.outputs = [(port, self.members(port.name)) for port in op.outputs]

    def count_of(self, port: Port) -> str:
        return next(each.name for each in self.attrs if each.attr.name == port.count_name)


def is_optional(port: Port) -> str:
    return "true" if port.param_type is ParamType.OPTIONAL else "false"
