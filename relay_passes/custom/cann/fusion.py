"""What the vendor's pattern passes are made of: matches, boundaries and replacements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.plugin.messages import sizes_for_cpp
from relay_passes.custom import matching
from relay_passes.custom.cann import building, descs, nodes
from relay_passes.custom.graph import Graph
from relay_passes.custom.inference import infer_node
from relay_passes.custom.matching import Match, Matcher
from relay_passes.custom.ordering import producers, upstream
from relay_passes.custom.ports import INPUT, OUTPUT, tensor_at
from relay_passes.custom.stages import CustomPassContext
from relay_passes.ir.identity import CONSTANT, DATA
from relay_passes.ir.views import Node, Tensor

Port = tuple[Node, int]
# The importer leaves these out, so a pattern that has them fits with and without.
_COPIES = ("Identity", "TensorMove")
_REWRITES_PER_NODE = 100  # more mean that a pattern matches its own replacement without end


@dataclass(frozen=True, eq=False)
class Boundary:
    """A part of a graph, by the tensors that enter and leave it."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    nodes: Sequence[Node]

    @classmethod
    def of(cls, place: "Match | Node | Boundary") -> "Boundary":
        if isinstance(place, Node):
            return cls(list(filter(None, place.inputs)), place.outputs, [place])
        return cls(place.inputs, place.outputs, place.nodes)

    @classmethod
    def at(cls, inputs: Sequence[Sequence[Port]], outputs: Sequence[Port]) -> "Boundary":
        """Each input is given by the ports that read it."""
        entering = [{tensor_at(node, INPUT, port) for node, port in ports} for ports in inputs]
        if any(len(tensors) != 1 for tensors in entering) or not outputs:
            raise AscendError("A boundary needs outputs, and one tensor for each of its inputs.")
        cut = {port for ports in inputs for port in ports}

        def before(node: Node) -> list[Node]:
            return producers(x for at, x in enumerate(node.inputs) if (node, at) not in cut)

        inside = upstream((node for node, _ in outputs), before)
        if open_ends := [node for node in inside if node.op_type == DATA]:
            raise AscendError(f"The boundary is not closed: {open_ends[0]} lies inside it.")
        leaving = [tensor_at(node, OUTPUT, index) for node, index in outputs]
        return cls([tensors.pop() for tensors in entering], leaving, list(inside))


def matches(
    graph: Graph, pattern: Graph, context: CustomPassContext | None, *, values: bool, attrs: bool
) -> Iterator[Match]:
    """Each in the graph as it then is. As in CANN, the nodes of replacements are searched too."""

    def same(own: Node, found: Node) -> bool:
        if nodes.type_of(own) != nodes.type_of(found):
            return False
        if own.op_type == CONSTANT:
            is_open = not values or nodes.NO_VALUE in own._notes
            return is_open or _agree(own, found, ["value"])
        names = [attr.name for attr in own._declaration.attrs] if own._declaration else []
        return not attrs or _agree(own, found, names)

    matcher = Matcher(pattern, same, is_optional=lambda node: node.op_type in _COPIES)
    seen: set[Node] = set()
    most, count = _REWRITES_PER_NODE * len(graph.nodes()), 0
    while fresh := [node for node in graph.nodes() if node not in seen]:
        seen.update(fresh)
        for node in fresh:
            if node.is_removed or (match := next(matcher.at(node), None)) is None:
                continue
            if (count := count + 1) > most:
                raise AscendError(f"The pattern {pattern.name!r} keeps matching its replacement.")
            if not (reason := matching.obstacle(match.nodes, match.outputs)):
                for each in match.nodes:
                    each._notes[Match] = match
                yield match
                for each in match.nodes:
                    del each._notes[Match]
            elif context is not None:
                context.decline(node, reason)
    if context is not None and not count and graph is graph._model.root and not graph._model.edited:
        why = matcher.lacking(graph, nodes.type_of)
        context._hints[f"The pattern {pattern.name!r} fits nowhere in the main graph{why}."] = None


def nodes_of_types(graph: Graph, op_types: Sequence[str], context: CustomPassContext) -> list[Node]:
    everywhere = map(nodes.type_of, graph._model.root.nodes(subgraphs=True))
    if not set(op_types) & set(everywhere):
        context._hints[f"The model has no {' and no '.join(op_types)}."] = None
    return [node for node in graph.nodes() if nodes.type_of(node) in op_types]


def _agree(own: Node, found: Node, names: Sequence[str]) -> bool:
    wanted = {name: nodes.attrs_of(own).get(name) for name in names}
    return matching.has_attrs(found, nodes.attrs_of(found), wanted)


def counterpart(match: Match, node: Node, index: int) -> Tensor:
    """The model's tensor for an output of one of the pattern's nodes."""
    if (found := match._bound.get(tensor_at(node, OUTPUT, index))) is None:
        raise AscendError(f"The match has nothing for {node}.")
    return found


def replace(place: Match | Node | Boundary, replacement: Graph) -> None:
    boundary = Boundary.of(place)
    if reason := matching.obstacle(boundary.nodes, boundary.outputs):
        raise AscendError(f"The nodes cannot be replaced: {reason}.")
    # An imported node has only those outputs of its prototype that ONNX's has.
    declared = place._declaration.outputs if isinstance(place, Node) and place._declaration else ()
    count = len(boundary.outputs)
    if not count <= len(replacement.outputs) <= max(count, len(declared)):
        raise AscendError(
            f"The replacement {replacement.name!r} has {len(replacement.outputs)} outputs, "
            f"and what it is to replace has {count}."
        )
    for node in boundary.nodes:
        descs.bequeath_formats(node)
    new = building.splice(boundary.outputs[0].producer.graph, replacement, boundary.inputs)
    matching.replace(boundary.nodes, boundary.outputs, new[:count])


def infer_shape(replacement: Graph, place: Match | Node | Boundary) -> None:
    """Give the replacement's inputs the types of the place's. Raises on a conflict.

    Passes often name one node of a match where they mean all of it, so that is tried too.
    """
    try:
        _infer_at(replacement, place)
    except AscendError as error:
        if isinstance(error, InternalError) or Match not in getattr(place, "_notes", ()):
            raise
        _infer_at(replacement, place._notes[Match])  # type: ignore[union-attr]


def _infer_at(replacement: Graph, place: Match | Node | Boundary) -> None:
    trial, inputs = Graph(replacement.name), []
    for own, given in zip(replacement.inputs, Boundary.of(place).inputs, strict=False):
        desc = given.desc
        if given.constant is not None:
            inputs.append(trial.add_constant(given.constant))
        else:
            inputs.append(trial._add_input(own.name, desc and desc.shape, desc and desc.dtype))
        if desc is not None:
            layout = descs.described(given.producer, OUTPUT, given.index).meaning
            told = descs.Desc(desc.dtype, sizes_for_cpp(desc.shape), layout)
            descs.describe(own.producer, OUTPUT, 0, told)
    for node in producers(building.splice(trial, replacement, inputs)):
        infer_node(node)
