"""A node's ports by name and number, and control edges, as passes in C++ address them."""

import re

from op_strategies.base.errors import AscendError
from op_strategies.prototype import spread
from relay_passes.custom.ordering import CONTROL_INPUTS, controls
from relay_passes.ir.opaque import CANN
from relay_passes.ir.views import Node, Tensor

INPUT, OUTPUT = "input", "output"


def tensor_at(node: Node, side: str, index: int) -> Tensor:
    tensors = node.inputs if side == INPUT else node.outputs
    if not 0 <= index < len(tensors) or (tensor := tensors[index]) is None:
        raise AscendError(f"There is no {side} {index} on {node}.")
    return tensor


def places(node: Node, side: str, name: str, least: int = 0) -> list[int]:
    """Where the tensors of the port `name` are. A dynamic port is given room for `least`."""
    if (declared := node._declaration) is None:
        return []
    ports, count = declared.outputs, len(node.outputs)
    if side == INPUT:
        ports = declared.inputs
        count = max(len(node.inputs), sum(not port.is_dynamic for port in ports) + least)
    return [at for at, port in enumerate(spread(ports, count, node.attrs)) if port.name == name]


def index_of(node: Node, side: str, name: str, member: int = -1) -> int:
    """A member of a dynamic port may also be named as "x0". An empty name leaves the number."""
    stem, digits = re.fullmatch(r"(.*?)(\d{0,6})", name, re.S).groups()  # type: ignore[union-attr]
    if not name:
        return member
    if found := places(node, side, name, member + 1)[max(member, 0) :]:
        return found[0]
    if digits and (found := places(node, side, stem, int(digits) + 1)[int(digits) :]):
        return found[0]
    # In ONNX's words, all_ops.h also offers the vendor's usual names.
    if (node.domain != CANN or not node._declaration) and stem == "xy"[side == OUTPUT]:
        return max(member, int(digits or 1) - 1)
    raise AscendError(f"There is no {side} named {name!r} on {node}.")


def remove_edge(source: Node, output: int, target: Node, port: int) -> None:
    """Both ports are -1 for a control edge."""
    if (output, port) == (-1, -1):
        if source not in controls(target):
            raise AscendError(f"No control edge leads from {source} to {target}.")
        return _set_controls(target, [each for each in controls(target) if each is not source])
    tensor = tensor_at(source, OUTPUT, output)
    if tensor_at(target, INPUT, port) is not tensor:
        raise AscendError(f"Input {port} of {target} does not read {tensor.name!r}.")
    target.graph.remove_edge(target, port)


def add_control_edge(source: Node, target: Node) -> None:
    """`target` then comes after `source`."""
    if source.graph is not target.graph or source is target:
        raise AscendError(
            f"A control edge joins two nodes of one graph, not {source} and {target}."
        )
    _set_controls(target, [*controls(target), source])


def controlled(node: Node) -> list[Node]:
    """The nodes to which a control edge leads from `node`."""
    return [each for each in node.graph.nodes() if node in controls(each)]


def _set_controls(node: Node, sources: list[Node]) -> None:
    names = tuple(dict.fromkeys(source.name for source in sources))
    if node.domain == CANN:
        node.set_attr(CONTROL_INPUTS, names)
    else:
        node._notes[CONTROL_INPUTS] = names
        node._touch()
