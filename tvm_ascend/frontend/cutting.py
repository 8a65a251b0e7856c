"""Cuts a graph where its data decides a size that a later node needs to be fixed.

Such a node, and all that follows from it, makes up the next stage. That is imported for the sizes
that a run has found, and may be cut again. Light work on such sizes stays on the AI CPU.
"""

import collections
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.prototype import Trait, facts_of
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.opaque import read_opaque
from tvm_ascend.frontend.builder import Binding
from tvm_ascend.frontend.deciding import deciding_inputs, shape_inputs
from tvm_ascend.frontend.entries import MAX_ENTRIES
from tvm_ascend.frontend.graph import Graph, Node, ValueSpec
from tvm_ascend.frontend.inlining import Inlined, inlined_branch, inlined_loop
from tvm_ascend.frontend.sizes import known
from tvm_ascend.frontend.tensor import Tensor
from tvm_ascend.frontend.walk import Frame, Value, Walk
from tvm_ascend.frontend.weights import Unreadable

_HEAVY = Trait.MATMUL | Trait.CONVOLUTION | Trait.POOL
_WHATEVER_THE_SIZES = "is not supported"  # in the cause of a refusal that no cut would mend
_STEERING = {"If": (0,), "Loop": (0, 1)}


@dataclass(frozen=True)
class Rest:
    graph: Graph
    deciding: tuple[str, ...]  # its inputs whose values decide a shape


class Cutting:
    """Converts the nodes of the first stage."""

    def __init__(self, walk: Walk, graph: Graph, inputs: Sequence[Value], outer: Frame) -> None:
        self.walk, self.graph = walk, graph
        self.constants: dict[str, Any] = {}
        self.values: dict[str, Value] = {
            s.name: x for s, x in zip(graph.inputs, inputs, strict=True)
        }
        self.frame = replace(outer, values=ChainMap(self.values, outer.values))
        self.nodes: list[Node] = []  # with what was inlined
        self.later: set[str] = set()  # the values of later stages
        self.deciding: set[str] = set()
        self._define(graph.constants)
        waiting = collections.deque(graph.nodes)
        while waiting:
            if inlined := self._convert(node := waiting.popleft()):
                self._define(inlined.constants)
                waiting.extendleft(reversed(inlined.nodes))
            else:
                self.nodes.append(node)

    def _define(self, constants: Any) -> None:
        self.constants |= constants
        self.values |= {
            k: v if isinstance(v, Unreadable) else Tensor(v) for k, v in constants.items()
        }

    def _convert(self, node: Node) -> Inlined | None:
        builder, outputs = self.walk.builder, set(filter(None, node.outputs))
        if self.later and not self.later.isdisjoint(node.reads):
            self.later |= outputs
            return None
        kept, first, guesses = len(builder.steps), builder.count, builder.guesses
        self.walk.node(node, self.frame, self.graph.declared)
        if not (builder.guesses > guesses or self._is_hindered(node, builder.since(first))):
            return None
        steering = self._steering(node)
        is_open = any(not x.is_static for name in node.reads for x in _tensors(self.values[name]))
        inlined = None if is_open or steering else self._inlined(node)
        if is_open or steering or inlined:
            del builder.steps[kept:]
            self.walk.reasons.pop(node.name, None)
            self.later |= set() if inlined else outputs
            self.deciding |= steering
        return inlined

    def _is_hindered(self, node: Node, steps: Iterable[Binding]) -> bool:
        """Whether it is refused, or would leave the AI CPU much to do, for want of fixed sizes."""
        for step in steps:
            if not isinstance(step.value, relax.Call):
                continue
            if (opaque := read_opaque(step.value)) is not None:
                cause = opaque[0].cause
                return bool(cause) and _WHATEVER_THE_SIZES not in cause
            is_heavy = facts_of(step.op_name).traits & _HEAVY
            if (is_heavy or node.type == "Pad") and not all(
                map(_is_static, (step.var, *step.operands))
            ):
                return True
        return False

    def _steering(self, node: Node) -> set[str]:
        """Its small inputs that decide a shape, and that only a run computes."""
        places = (not node.domain and _STEERING.get(node.type)) or deciding_inputs(node)
        names = (node.inputs[at] for at in places if at < len(node.inputs))
        small = _small({name: self.values[name] for name in names if name})
        return {name for name, x in small.items() if not x.is_constant}

    def _inlined(self, node: Node) -> Inlined | None:
        if node.domain or node.type not in _STEERING:
            return None
        given = [
            self.values[name] if name else None for name in node.inputs[: len(_STEERING[node.type])]
        ]
        first, *go = (known(x) if isinstance(x, Tensor) else None for x in given)
        if first is None or first.size != 1:
            return None
        if node.type == "If":
            return inlined_branch(node, bool(first.item()))
        is_allowed = all(array is None or np.all(array) for array in go)
        if not is_allowed or first.item() > self.walk.max_trips:
            return None
        return inlined_loop(node, first.item(), self._is_true)

    def _is_true(self, name: str) -> bool:
        return isinstance(x := self.values.get(name), Tensor) and bool(np.all(known(x)))

    def finish(self) -> tuple[list[ValueSpec], Rest | None]:
        """The outputs of this stage, and what remains."""
        own = [spec for spec in self.graph.outputs if spec.name not in self.later]
        if len(own) == len(self.graph.outputs):
            return own, None
        outputs = tuple(spec for spec in self.graph.outputs if spec.name in self.later)
        needed, nodes, fed = dict.fromkeys(spec.name for spec in outputs), [], self._fed()
        for node in reversed(self.nodes):
            if any(name in needed and not self._is_handed_on(name, fed) for name in node.outputs):
                needed |= dict.fromkeys(node.reads)
                nodes.append(node)
        made = {name for node in nodes for name in node.outputs}
        handed = {n: self.values[n] for n in needed if n not in made and n not in self.constants}
        inputs = tuple(_spec(name, x) for name, x in handed.items())
        own_nodes = set(nodes)
        unused = [node for node in self.graph.nodes if node not in own_nodes] + [*self.graph.unused]
        rest = Graph(nodes[::-1], unused, inputs, outputs, self.constants, {}, ())
        small = _small(handed)
        deciding = {*self.deciding, *shape_inputs(rest, self.walk.functions, small)}
        deciding |= {name for name, x in small.items() if x.is_constant}
        taken = {spec.name for spec in (*self.graph.inputs, *own)}
        own += [spec for spec in inputs if spec.name not in taken]
        return own, Rest(rest, tuple(name for name in handed if name in deciding))

    def _fed(self) -> set[str]:
        """The values that depend on an input, if only on its shape."""
        found = {spec.name for spec in self.graph.inputs}
        for node in self.nodes:
            if not found.isdisjoint(node.reads):
                found.update(node.outputs)
        return found

    def _is_handed_on(self, name: str, fed: set[str]) -> bool:
        """Else the next stage computes it: weights, sequences, and sizes that it will know."""
        if name in self.later or not isinstance(x := self.values.get(name), Tensor):
            return False
        if x.is_constant:
            return name in fed
        step = self.walk.builder.step_of(x.expr)
        return step is None or step.entries is None


def _tensors(value: Value) -> list[Tensor]:
    return value if isinstance(value, list) else [value] if isinstance(value, Tensor) else []


def _is_static(expr: relax.Expr) -> bool:
    return (desc := describe_type(expr.ty)) is None or desc.is_static


def _small(values: Mapping[str, Value]) -> dict[str, Tensor]:
    tensors = {name: x for name, x in values.items() if isinstance(x, Tensor)}
    return {name: x for name, x in tensors.items() if x.is_static and x.size <= MAX_ENTRIES}


def _spec(name: str, x: Value) -> ValueSpec:
    assert isinstance(x, Tensor)
    return ValueSpec(name, x.dtype, (None,) * x.rank)
