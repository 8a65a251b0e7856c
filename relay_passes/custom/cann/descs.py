"""The vendor's descriptions of tensors. Types are inferred; only formats say something new."""

from dataclasses import dataclass, replace
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.cann.windows import INPUT_FORMATS, USUAL_FORMATS
from op_strategies.plugin.messages import UNKNOWN_RANK, sizes_for_cpp
from op_strategies.prototype import TensorDesc, Trait
from op_strategies.prototype.cann_form import spelling_of
from op_strategies.prototype.registry import facts_of_type
from op_strategies.prototype.tensors import describe_type
from relay_passes.custom.cann import nodes
from relay_passes.custom.graph import Graph
from relay_passes.custom.ports import INPUT, OUTPUT
from relay_passes.ir.identity import CONSTANT, DATA
from relay_passes.ir.opaque import CANN
from relay_passes.ir.views import Node, Tensor

ND = "ND"
_MAX_STEPS = 64  # over which a format is handed on


@dataclass(frozen=True)
class Desc:
    """`origin` says what the axes mean, and `format` how the chip is asked to store them."""

    dtype: str = "float32"
    shape: tuple[int, ...] = ()
    format: str = ND
    origin: str = ND

    @property
    def meaning(self) -> str:
        return self.format if self.origin == ND else self.origin


def described(node: Node, side: str, index: int) -> Desc:
    """What has been inferred. In mid-edit, what it was told or what it last had."""
    side = OUTPUT if node.op_type == DATA and index == 0 else side
    tensors = node.inputs if side == INPUT else node.outputs
    if not 0 <= index < len(tensors):
        raise AscendError(f"There is no {side} {index} on {node}.")
    tensor, told = tensors[index], node._notes.get((side, index))
    if told is not None and told.format != told.meaning:
        return told
    found = tensor.desc if tensor is not None else None
    if found is None and told is not None:
        return told
    if found is None and side == INPUT and (first := (node._first_types or [])[index:-1]):
        found = describe_type(first[0])
    if found is None:
        return Desc("", (UNKNOWN_RANK,))
    layout = told.meaning if told else _format(node, side, index, found)
    return Desc(found.dtype, sizes_for_cpp(found.shape), layout, layout)


def describe(node: Node, side: str, index: int, desc: Desc) -> None:
    described(node, side, index)
    is_source = node.op_type == DATA
    node._notes[OUTPUT if is_source else side, index] = desc
    if is_source and node._first_inputs is None:  # of a graph that is being built
        is_known = desc.dtype and desc.shape and min(desc.shape) >= 0
        node.graph._retype_input(node, desc.shape if is_known else None, desc.dtype or None)
    if side == INPUT:
        adopt_formats(node)


def redescribe(tensor: Tensor, **fields: Any) -> None:
    told = tensor.producer._notes.get((OUTPUT, tensor.index), Desc())
    layout = {"origin": fields["format"]} if "format" in fields else {}
    describe(tensor.producer, OUTPUT, tensor.index, replace(told, **fields, **layout))


def adopt_formats(node: Node) -> None:
    """Let a convolution know how its operands lie, wherever that has been said."""
    if not _has(node, Trait.CONVOLUTION):
        return
    formats = [*node.attrs.get(INPUT_FORMATS, ()), ND, ND, ND][:3]
    for port, tensor in enumerate(node.inputs[:3]):
        told = node._notes.get((INPUT, port))
        if told is not None and told.meaning != ND:
            formats[port] = told.meaning
        elif formats[port] == ND and tensor is not None:
            formats[port] = _said_format(tensor) or ND
    if (
        formats[:2] != [*node.attrs.get(INPUT_FORMATS, ()), ND, ND][:2]
        or node._first_inputs is None
    ):
        nodes.set_attr(node, INPUT_FORMATS, formats)


def _has(node: Node, traits: Trait) -> bool:
    spelling = spelling_of(node.op_type) if node.domain == CANN else None
    return spelling is not None and bool(facts_of_type(spelling.ours).traits & traits)


def _format(node: Node, side: str, index: int, found: TensorDesc) -> str:
    rank, tensor = len(found.shape), (node.inputs if side == INPUT else node.outputs)[index]
    own = [*node.attrs.get(INPUT_FORMATS, ()), *[ND] * (index + 1)][index] if side == INPUT else ND
    said = own if own != ND else tensor and _said_format(tensor)
    return said if said and len(said) == rank else USUAL_FORMATS.get(rank, ND)


def _said_format(tensor: Tensor) -> str | None:
    """The format that a description or an operator before it gives to a tensor's axes."""
    for _ in range(_MAX_STEPS):
        node = tensor.producer
        if (told := node._notes.get((OUTPUT, tensor.index))) is not None and told.meaning != ND:
            return str(told.meaning)
        if _has(node, Trait.CONVOLUTION | Trait.POOL):
            given = [each for each in node.attrs.get(INPUT_FORMATS, ()) if each != ND]
            return str(given[0]) if given[1:] else nodes.attrs_of(node).get("data_format")
        moves_axes = _has(node, Trait.RESHAPE) or nodes.type_of(node).startswith("Transpose")
        sources = sorted(filter(None, node.inputs), key=_says_least)
        if moves_axes or not sources:
            return None
        tensor = sources[0]
    return None


def _says_least(tensor: Tensor) -> tuple[bool, bool]:
    told = tensor.producer._notes.get((OUTPUT, tensor.index), Desc())
    is_constant = tensor.producer.op_type == CONSTANT
    return is_constant, is_constant and told.meaning == ND


def bequeath_formats(node: Node) -> None:
    """Before a node is replaced, put on its operands what it knows of how they lie."""
    formats = node.attrs.get(INPUT_FORMATS, ())
    if _has(node, Trait.POOL) and set(formats) <= {ND}:
        formats = [nodes.attrs_of(node).get("data_format", ND)]
    for tensor, layout in zip(node.inputs, formats, strict=False):
        if tensor is not None and layout != ND:
            told = Desc(format=layout, origin=layout)
            tensor.producer._notes.setdefault((OUTPUT, tensor.index), told)


def settle(graph: Graph) -> str | None:
    """Act on the descriptions once a pass has ended. Returns what to warn of, if anything."""
    _honour_storage(graph)
    return _unmet(graph)


def _honour_storage(graph: Graph) -> None:
    """A pass may ask for a tensor in another order of axes, and connect it to a reader that had
    that shape all along. Ours are all stored as their axes say, so that edge gets a Transpose.
    """
    for node in graph.nodes(subgraphs=True):
        for tensor in node.outputs:
            told = node._notes.get((OUTPUT, tensor.index))
            if told is None or sorted(told.format) != sorted(told.meaning):
                continue
            if told.format != told.meaning:
                _turn_for_readers(tensor, told)
                node._notes[OUTPUT, tensor.index] = replace(told, shape=())


def _turn_for_readers(tensor: Tensor, told: Desc) -> None:
    for reader, port in tensor.consumers:
        was = (reader._first_inputs or ())[port:][:1]
        if not was or was[0] is tensor or was[0] is None:
            continue
        had = describe_type(was[0]._term.ty)
        if had is not None and had.shape == told.shape:
            order = {"perm": list(map(told.meaning.index, told.format))}
            name = f"{tensor.producer.name}/TransData"
            turned = nodes.add(reader.graph, "TransposeD", [tensor], order, name, 1)
            reader.graph.set_input(reader, port, turned.outputs[0])


def _unmet(graph: Graph) -> str | None:
    """The first description with a shape that is not what has been inferred."""
    for node in graph.nodes(subgraphs=True):
        for key, told in node._notes.items():
            if not isinstance(told, Desc) or not told.shape or told.format != told.meaning:
                continue
            found = described(node, *key)
            if found.dtype and (found.dtype, found.shape) != (told.dtype, told.shape):
                return (
                    f"{key[0]} {key[1]} of {node} was described as {told.dtype}{list(told.shape)}, "
                    f"and is {found.dtype}{list(found.shape)}. Types are inferred: a description "
                    "changes nothing."
                )
    return None
