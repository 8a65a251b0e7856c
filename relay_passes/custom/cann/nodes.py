"""The types, attributes and edges of nodes, in the vendor's words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import NUMBERS, dtype_numbered
from op_strategies.prototype import Attr, Attrs, ParamType, constant, spread
from op_strategies.prototype.cann_form import ONNX_PREFIX, spelling_of
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import cann_forms
from relay_passes.custom import inference
from relay_passes.custom.graph import Graph
from relay_passes.ir import cann, terms
from relay_passes.ir.identity import CONSTANT, DATA, IF, Identity
from relay_passes.ir.opaque import CANN, unknown_type
from relay_passes.ir.views import Node, Tensor

CONST, WHILE, VARIABLE, ASSIGN = "Const", "While", "Variable", "Assign"
BODIES = {IF: ("then_branch", "else_branch"), WHILE: ("cond", "body")}
COLLECTIVES = tuple(
    f"Hcom{kind}"
    for kind in (
        *("AllGather", "AllReduce", "AllToAll", "AllToAllV", "Broadcast", "Receive", "Reduce"),
        *("ReduceScatter", "Send"),
    )
)
NO_VALUE = "no value"  # a note on a Const that, in a pattern, stands for any


def type_of(node: Node) -> str:
    if node.op_type == CONSTANT:
        return CONST
    is_shadowed = node._identity.opaque and not node.domain and node.op_type in cann_forms()
    return ONNX_PREFIX * bool(is_shadowed) + node.op_type.removeprefix(CUSTOM)


def attrs_of(node: Node) -> dict[str, Any]:
    spelling = spelling_of(node.op_type) if node.domain == CANN else None
    attrs = spelling.completed(node.attrs) if spelling else dict(node.attrs)
    if node.op_type == CONSTANT and NO_VALUE not in node._notes:
        attrs["value"] = node.outputs[0].constant
    elif node.op_type == DATA and not node.is_removed:
        attrs["index"] = node.graph._scope.params.index(node._term)
    notes = node._notes.items()
    return attrs | {key: value for key, value in notes if isinstance(key, str) and key != NO_VALUE}


def attr(node: Node, name: str) -> Any:
    if (value := attrs_of(node).get(name)) is None:
        raise AscendError(f"There is no attribute {name!r} on {node}.")
    return value


def set_attr(node: Node, name: str, value: Any) -> None:
    """As in CANN, a node takes any attribute. One that its prototype lacks is kept and ignored."""
    if node.op_type == CONSTANT and name == "value":
        return _set_value(node, value)
    value = _converted(node.op_type, name, value)
    if node.domain != CANN and name not in node.attrs:
        node._notes[name] = value
    elif Attrs({name: value}) != {name: attrs_of(node).get(name)}:
        node.set_attr(name, value)


def _converted(op_type: str, name: str, value: Any) -> Any:
    spelling = spelling_of(op_type)
    declared = {a.name: a for a in spelling.declared.attrs}.get(name) if spelling else None
    if declared is None:
        return Attrs({name: value})[name]
    try:
        return declared.convert(_as_declared(declared, value))
    except AscendError as error:
        raise AscendError(f"The attribute {name!r} of {op_type}: {error}") from None


def _as_declared(declared: Attr, value: Any) -> Any:
    """The vendor's prototypes hold a DataType now as such, and now as its number."""
    if declared.type == "int" and isinstance(value, str):
        return NUMBERS.get(value, value)
    return dtype_numbered(value) if declared.type == "type" and isinstance(value, int) else value


def _set_value(node: Node, value: Any) -> None:
    if not isinstance(value, np.ndarray):
        raise AscendError(f"The value of {node} has to be a Tensor.")
    readers = [reader for reader, _ in node.outputs[0].consumers]
    for reader in readers:
        if not node._term.readers[reader._term]:  # in Relax it was an attribute of that reader
            reader._draft()
    node._notes.pop(NO_VALUE, None)
    node._term.set_expr(constant(value))
    node._touch()
    for reader in readers:
        reader._touch(retype=True)
    node._has_new_attrs = True


def add(
    graph: Graph,
    op_type: str,
    inputs: Sequence[Tensor | None],
    attrs: Mapping[str, Any],
    name: str,
    outputs: int,
) -> Node:
    """A type that nothing implements is refused only when the graph that has it is compiled."""
    if op_type in (CONST, CONSTANT):
        node = graph.add_constant(np.zeros(0, "float32"), name or CONST).producer
        node._notes[NO_VALUE] = True
    elif op_type == DATA:
        node = graph._add_input(name or f"input_{len(graph.inputs)}", None, None).producer
    else:
        return _add_operator(graph, op_type, inputs, attrs, name, outputs)
    for key, value in attrs.items():
        set_attr(node, key, value)
    return node


def _add_operator(
    graph: Graph,
    op_type: str,
    inputs: Sequence[Tensor | None],
    attrs: Mapping[str, Any],
    name: str,
    outputs: int,
) -> Node:
    if op_type.startswith("Hcom"):
        raise AscendError(f"{cann.unknown(op_type)}.")
    for tensor in filter(None, inputs):
        graph._check_tensor(tensor)
    # A header of REG_OP declarations may describe a user's operator or a built-in one.
    spelling = spelling_of(op_type) or spelling_of(op_type := op_type.removeprefix(CUSTOM))
    op_type = spelling.type if spelling else op_type
    attrs = {key: _converted(op_type, key, value) for key, value in attrs.items()}
    given = {key: value for key, value in attrs.items() if value is not None}
    identity = Identity(op_type, CANN, given)
    node = graph._add_draft(identity, inputs, name or op_type.rpartition(".")[2])
    inference.give_types(node, [unknown_type()] * outputs)
    return node


def input_count(node: Node) -> int:
    """An optional input counts only once it has had an edge."""
    operands, declared = list(node._operands), node._declaration
    ports = spread(declared.inputs, len(operands), node.attrs) if declared else []
    for port in reversed(ports if len(ports) == len(operands) else []):
        last = operands[-1]
        if port.param_type is not ParamType.OPTIONAL or (last and last.op != terms.ABSENT):
            break
        operands.pop()
    return len(operands)
