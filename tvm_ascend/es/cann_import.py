"""A graph that was built with the vendor's interfaces, as Relax for given inputs.

Its nodes stay in the vendor's words, so that custom passes find them as they were spelled. A
variable is one more input, and one more output with its last value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, owning_faults, warn
from op_strategies.plugin.messages import UNKNOWN_RANK
from op_strategies.prototype.spellings import PLAIN_FORMATS
from relay_passes.custom import Graph, Node
from relay_passes.custom import Tensor as Edge
from relay_passes.custom.cann import building, descs, nodes
from relay_passes.custom.cann.nodes import ASSIGN, VARIABLE, WHILE
from relay_passes.custom.inference import cause_of
from relay_passes.custom.ordering import CONTROL_INPUTS, topological
from relay_passes.custom.ports import OUTPUT
from relay_passes.ir import cann
from relay_passes.ir.identity import CONSTANT, DATA, IF, NET_OUTPUT
from relay_passes.ir.names import blaming, with_names
from tvm_ascend.frontend.builder import Builder, current
from tvm_ascend.frontend.control import branch, loop
from tvm_ascend.frontend.model import MAX_TRIPS
from tvm_ascend.frontend.tensor import Tensor, fields, op, tensor
from tvm_ascend.runtime.signature import Input

_Assigned = Mapping[Node, tuple[int, Tensor]]  # by variable: when it got which value


def variables(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes() if node.op_type == VARIABLE]


def inputs_of(graph: Graph) -> tuple[Input, ...]:
    """As in CANN, an input that was given no sizes takes any."""
    found = []
    for node in (*(each.producer for each in graph.inputs), *variables(graph)):
        told = node._notes.get((OUTPUT, 0), descs.Desc())
        sizes = tuple(None if size < 0 else size for size in told.shape)
        is_open = node.op_type == DATA and told.shape in ((), (UNKNOWN_RANK,))
        found.append(Input(node.name, told.dtype or "float32", None if is_open else sizes))
    return tuple(found)


def output_names(graph: Graph) -> tuple[str, ...]:
    return (*graph.output_names, *(f"{node.name}:assigned" for node in variables(graph)))


def to_relax(graph: Graph, inputs: Sequence[Input]) -> tvm.IRModule:
    """`inputs` are those of `inputs_of`, with fixed shapes."""
    if not graph.outputs:
        raise AscendError(f"The graph {graph.name!r} has no outputs.")
    sources = [*(each.producer for each in graph.inputs), *variables(graph)]
    for node, given in zip(sources, inputs, strict=True):
        _check_format(node, len(given.shape or ()))
    with owning_faults("Importing the graph"), Builder().active() as builder:
        params = [relax.Var(x.name, relax.TensorType(x.shape, x.dtype)) for x in inputs]
        walk = _Walk("", dict(zip(sources, map(Tensor, params), strict=True)))
        results = walk.run(graph)
        results += (walk.last.get(node, walk.sources[node]) for node in variables(graph))
        exprs = [result.expr for result in results]
        body = builder.close(relax.Tuple(exprs) if exprs[1:] else exprs[0])
        main = relax.Function(params, body).with_attr("global_symbol", "main")
        names = [x.name for x in inputs], output_names(graph)
        builder.module.add_func(with_names(main, *names), "main")
        return builder.finished()


def _check_format(node: Node, rank: int) -> None:
    if (layout := node._notes.get((OUTPUT, 0), descs.Desc()).format) in PLAIN_FORMATS:
        return
    if rank > 3:
        raise AscendError(f"Input {node.name!r} is {layout}. Inputs have to be in row-major order.")
    warn(f"Input {node.name!r} has too few axes for {layout}, so it is read in row-major order.")


@dataclass
class _Walk:
    prefix: str  # of the names in a body
    sources: Mapping[Node, Tensor]
    last: dict[Node, Tensor] = field(default_factory=dict)  # of each variable
    _values: dict[Edge | None, Tensor] = field(default_factory=dict)
    _assigned: dict[Node, _Assigned] = field(default_factory=dict)  # before and at each node

    def run(self, graph: Graph) -> list[Tensor]:
        for node in topological(graph.nodes(), building.needed):
            earlier = (pair for p in building.needed(node) for pair in self._assigned[p].items())
            self._assigned[node] = dict(sorted(earlier, key=lambda pair: pair[1][0]))
            inputs = [self._read(node, edge) for edge in node.inputs]
            if node.op_type == NET_OUTPUT:
                results = list(filter(lambda each: each is not None, inputs))
                continue
            current().nodes = (self.prefix + node.name,)
            with blaming(current().nodes):
                self._values.update(zip(node.outputs, self._emit(node, inputs), strict=True))
        return results

    def _read(self, reader: Node, edge: Edge | None) -> Tensor:
        """A variable has the value of the last Assign from which edges lead to the reader."""
        if edge is not None and (found := self._assigned[reader].get(edge.producer)):
            return found[1]
        return self._values.get(edge)  # type: ignore[return-value]

    def _emit(self, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.op_type == CONSTANT:
            return [tensor(nodes.attr(node, "value"))]
        if node.op_type in (DATA, VARIABLE):
            if node not in self.sources:
                raise AscendError("tvm-ascend has variables only in the main graph.")
            return [self.sources[node]]
        if node.op_type == ASSIGN:
            return [self._assign(node, *inputs)]
        if node.op_type in nodes.BODIES:
            for role, body in node.subgraphs.items():
                if role != "cond" and (count := len(body.outputs)) != len(node.outputs):
                    raise AscendError(f"It has {len(node.outputs)} outputs, its {role} {count}.")
            return self._control(node, inputs)
        descs.adopt_formats(node)
        attrs, builder = dict(node.attrs), current()
        if CONTROL_INPUTS in attrs:
            attrs[CONTROL_INPUTS] = [self.prefix + name for name in attrs[CONTROL_INPUTS]]
        operands = [None if x is None else x.expr for x in inputs]
        try:
            types = cann.Lowering(builder.value_of).types(
                node.op_type, attrs, operands, len(node.outputs)
            )
        except (ValueError, TypeError) as error:  # as TVM tells of a conflict
            shown = ", ".join(str(x.desc) for x in inputs if x is not None)
            raise AscendError(f"{node.op_type} cannot take {shown}: {cause_of(error)}.") from error
        value = builder.emit(cann.call(node.op_type, attrs, operands, types))
        return list(map(Tensor, fields(value)))

    def _assign(self, node: Node, old: Tensor, new: Tensor) -> Tensor:
        target = node
        while target.op_type == ASSIGN and (reference := target.inputs[0]) is not None:
            target = reference.producer
        if target.op_type != VARIABLE or (old.shape, old.dtype) != (new.shape, new.dtype):
            raise AscendError(f"Its first input has to be a variable of the type {new.desc}.")
        self.last[target] = new
        self._assigned[node] = {**self._assigned[node], target: (len(self._assigned), new)}
        return new

    def _control(self, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        def body(role: str, given: Sequence[Tensor]) -> list[Tensor]:
            graph, outer = node.subgraphs[role], current().nodes
            if len(graph.inputs) > len(given):
                raise AscendError(f"Its {role} has {len(graph.inputs)} inputs, it {len(given)}.")
            sources = {x.producer: value for x, value in zip(graph.inputs, given, strict=False)}
            results = _Walk(f"{self.prefix}{node.name}/{role}/", sources).run(graph)
            current().nodes = outer
            return results

        if node.op_type == IF:
            arms = (lambda role=role: body(role, inputs[1:]) for role in nodes.BODIES[IF])
            return branch(_truth(inputs[0]), *arms)

        def trip(_number: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
            if len(after := body("body", state)) != len(state):
                raise AscendError(f"Its body has {len(after)} outputs for {len(state)} inputs.")
            return _truth(body("cond", after)[0]), after, []

        assert node.op_type == WHILE
        return loop(trip, inputs, None, _truth(body("cond", inputs)[0]), MAX_TRIPS)[0]


def _truth(condition: Tensor) -> Tensor:
    """The vendor's rule: a scalar is true unless it is 0, any other tensor unless it is empty."""
    if condition.rank:
        return tensor(0 not in condition.shape)
    if condition.dtype == "bool":
        return condition
    return op("NotEqual", condition, tensor(0, condition.dtype))
