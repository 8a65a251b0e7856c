"""Where the nodes of an editable graph belong: in which subgraph, and in what order."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from op_strategies.base.errors import AscendError
from relay_passes.ir.identity import CONSTANT, DATA, FUNCTION, NET_OUTPUT
from relay_passes.ir.terms import ITEM, Term
from relay_passes.ir.views import GraphView, Node, Tensor

CONTROL_INPUTS = "_control_inputs"  # the private attribute that names them


class Fault(AscendError):
    """An error that already names its node."""


def _ancestry(graph: GraphView | None) -> Iterator[GraphView]:
    while graph is not None:
        yield graph
        graph = graph._parent


def bound_terms(node: Node) -> list[Term]:
    """The node's term, if a binding holds it, and the items that lead to its outputs."""
    found = [node._term]
    for term in found:
        found += (reader for reader in term.readers if reader.op == ITEM)
    return [term for term in found if term.value is not None]


def homes(tensors: Iterable[Tensor | None]) -> list[GraphView]:
    """Where the tensors are made. Constants can be read from everywhere."""
    return [t.producer.graph for t in tensors if t is not None and t.producer.op_type != CONSTANT]


def innermost(graphs: Sequence[GraphView]) -> GraphView:
    """The deepest; a function of the module counts as deeper than the model."""
    return max(graphs, key=lambda g: len(list(_ancestry(g))) + (g is not g._model.root))


def upstream(start: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> dict[Node, None]:
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        for node in step(pending.pop()):
            if node not in found:
                found[node] = None
                pending.append(node)
    return found


def producers(tensors: Iterable[Tensor | None]) -> list[Node]:
    return [tensor.producer for tensor in tensors if tensor is not None]


def added_before(node: Node) -> dict[Node, None]:
    """The added nodes that lead to `node` through added nodes alone, and itself if it is one."""

    def added(nodes: Iterable[Node]) -> list[Node]:
        return [each for each in nodes if each._first_inputs is None]

    return upstream(added([node]), lambda each: added(producers(each.inputs)))


def settle(root: GraphView) -> None:
    """Move each added node into the innermost graph that holds all its readers."""
    added = [n for n in root._model.names.values() if n._first_inputs is None and not n.is_removed]
    added = [node for node in added if node.op_type not in (DATA, NET_OUTPUT)]
    readers = {node: [r for t in node._outputs for r, _ in t.consumers] for node in added}
    for node in topological(added, lambda node: [r for r in readers[node] if r in readers]):
        paths = [list(_ancestry(reader.graph)) for reader in readers[node]]
        around = [g for g in paths[0] if all(g in path for path in paths)] if paths else []
        home = around[0] if around else innermost([node.graph, *homes(node.inputs)])
        if home is not node.graph:
            del node.graph._nodes[node]
            node._graph, home._nodes[node] = home, None
        for subgraph in node._subgraphs.values():
            subgraph._parent = home


def topological(nodes: Iterable[Node], needs: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Each node after those that it needs, and otherwise in the order given."""
    done: dict[Node, None] = {}
    for start in nodes:
        path = {} if start in done else {start: iter(needs(start))}
        while path:
            node = next(reversed(path))
            needed = next((each for each in path[node] if each not in done), None)
            if needed is None:
                done[path.popitem()[0]] = None
            elif needed in path:
                ring = list(path)[list(path).index(needed) :]
                names = [repr(each.name) for each in ring[:8]] + ["…"] * (len(ring) > 8)
                raise Fault(f"The graph has a cycle through the nodes {', '.join(names)}.")
            else:
                path[needed] = iter(needs(needed))
    return list(done)


def controls(node: Node) -> list[Node]:
    """The nodes from which a control edge leads to `node`."""
    names = node._attrs.get(CONTROL_INPUTS) or node._notes.get(CONTROL_INPUTS, ())
    return list(filter(None, map(node._model.root.find_node, names)))


def _needs(node: Node) -> list[Node]:
    """What the node reads, also from within its subgraphs."""
    inner = [each for graph in node._subgraphs.values() for each in graph.nodes(subgraphs=True)]
    own = {*inner, node} if node.op_type == FUNCTION else set(inner)
    read_nodes = (p for each in (node, *inner) for p in (*producers(each.inputs), *controls(each)))
    return [producer for producer in read_nodes if producer not in own]


def in_order(graph: GraphView) -> list[Node]:
    """The graph's own nodes, producers first, with NetOutput last."""
    if graph._result is None:
        raise Fault(f"The graph {graph.name!r} has no outputs. Give it some with `set_outputs`.")
    visible = set(_ancestry(graph))
    for node in graph._nodes:
        for port, tensor in enumerate(node.inputs):
            if tensor is not None and not visible.issuperset(homes([tensor])):
                raise Fault(
                    f"Input {port} of {node} reads {tensor.name!r}, which exists only inside "
                    f"{tensor.producer.graph.name!r}."
                )
    nodes = topological(graph._nodes, lambda node: [n for n in _needs(node) if n._graph is graph])
    return [node for node in nodes if node is not graph._result] + [graph._result]
