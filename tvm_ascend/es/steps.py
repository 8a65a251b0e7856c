"""What a graph builder records, and how that becomes an editable graph.

A call names its inputs and attributes, and keeps apart those that it left at their defaults. So it
fits a prototype that has gained some, and one that lacks only what the call did not use. The
fields of the dataclasses are the keys of the graph file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.prototype import OpDef, ParamType, find_op
from op_strategies.prototype.opdef import CUSTOM
from relay_passes.custom import Graph, Tensor
from relay_passes.custom.inference import infer_node


@dataclass(frozen=True)
class Result:
    step: int
    output: int


Argument = Result | np.ndarray | bool | int | float


@dataclass(frozen=True)
class Input:
    input: str  # its name
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Constant:
    constant: str  # its name
    value: np.ndarray


@dataclass(frozen=True)
class Call:
    op: str
    inputs: Mapping[str, Argument | list[Argument] | None]
    attrs: Mapping[str, Any]
    defaults: Mapping[str, Any]
    name: str = ""


Statement = Input | Constant | Call


def prototype_of(call: Call) -> OpDef | None:
    return find_op(call.op) or find_op(call.op.removeprefix(CUSTOM))


class Replay:
    """Adds steps to an editable graph, one at a time."""

    def __init__(self, name: str) -> None:
        self.graph = Graph(name)
        self.results: list[Sequence[Tensor]] = []

    def add(self, step: Statement) -> None:
        if isinstance(step, Input):
            self.results.append([self.graph.add_input(step.input, step.shape, step.dtype)])
        elif isinstance(step, Constant):
            self.results.append([self.graph.add_constant(step.value, step.constant or None)])
        else:
            self.results.append(self._call(step))

    def tensor(self, result: Result) -> Tensor:
        outputs = self.results[result.step] if 0 <= result.step < len(self.results) else ()
        if not 0 <= result.output < len(outputs):
            raise AscendError(f"There is no output {result.output} of step {result.step}.")
        return outputs[result.output]

    def _call(self, call: Call) -> Sequence[Tensor]:
        if (op := prototype_of(call)) is None:
            raise AscendError(
                f"No operator of type {call.op.removeprefix(CUSTOM)!r} is registered. "
                "Import its module, or load it with --plugin."
            )
        declared = {attr.name for attr in op.attrs}
        if unknown := sorted(call.attrs.keys() - declared):
            raise AscendError(_too_new(op, "attribute", unknown[0]))
        attrs = {k: v for k, v in {**call.defaults, **call.attrs}.items() if k in declared}
        operands: list[Any] = []
        for port, given in zip(op.inputs, _by_port(call, op), strict=True):
            if port.is_dynamic != isinstance(given, list) and given is not None:
                wanted = "a list of tensors" if port.is_dynamic else "one tensor"
                raise AscendError(f"Input {port.name!r} of {op.name} takes {wanted}.")
            if given is None and port.param_type is ParamType.REQUIRED:
                raise AscendError(f"{op.name} needs its input {port.name!r}.")
            arguments = (given or []) if port.is_dynamic else [given]
            operands += [self.tensor(a) if isinstance(a, Result) else a for a in arguments]
            if port.is_dynamic and port.count_name in declared:
                attrs[port.count_name] = len(arguments)
        attrs = {name: value for name, value in attrs.items() if value is not None}
        node = self.graph.add_node(op.type, operands, attrs, name=call.name or op.name)
        try:
            infer_node(node)
        except AscendError:
            self.graph.remove_node(node)
            raise
        return node.outputs


def _by_port(call: Call, op: OpDef) -> list[Any]:
    names = [port.name for port in op.inputs]
    given = dict(call.inputs)
    if call.op.startswith(CUSTOM) and not op.is_custom:
        # A vendor's header calls the inputs of a built-in operator by other names than ONNX.
        given = dict(zip([*names, *list(given)[len(names) :]], given.values(), strict=False))
    for name, argument in given.items():
        is_used = argument is not None and not (isinstance(argument, list) and not argument)
        if is_used and name not in names:
            raise AscendError(_too_new(op, "input", name))
    return [given.get(name) for name in names]


def _too_new(op: OpDef, kind: str, name: str) -> str:
    return (
        f"The graph uses the {kind} {name!r} of {op.name}, which the registered prototype lacks. "
        "It was made for a newer prototype."
    )
