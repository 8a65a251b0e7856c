"""An ONNX model as plain Python objects: named, sorted, checked, and free of protobuf."""

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import array_of
from tvm_ascend.frontend.weights import Unreadable, dtype_name, is_absent, read_tensor

MAX_DEPTH = 24  # of subgraphs within subgraphs, and of functions that call functions
FunctionKey = tuple[str, str, str]  # domain, type, overload


@dataclass(frozen=True)
class ValueSpec:
    """A value as the file declares it. A free dimension is its name, or None if it has none."""

    name: str
    dtype: str  # "sequence", "optional" or "map" for what is no tensor; "" if undeclared
    shape: tuple[int | str | None, ...] | None  # None if the rank is unknown

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)


@dataclass(frozen=True)
class Reference:
    """In a function's body: the value that the caller gives this attribute."""

    name: str


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    type: str
    domain: str
    inputs: tuple[str, ...]  # "" for an absent one
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any]
    overload: str = ""

    @property
    def key(self) -> FunctionKey:
        return self.domain, self.type, self.overload

    @property
    def subgraphs(self) -> list["Graph"]:
        return [value for value in self.attrs.values() if isinstance(value, Graph)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from outside."""
        captured = (name for graph in self.subgraphs for name in graph.captures)
        return [*filter(None, self.inputs), *captured]


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]  # those that an output needs, each after the ones it reads
    unused: Sequence[Node]
    inputs: tuple[ValueSpec, ...]
    outputs: tuple[ValueSpec, ...]
    constants: Mapping[str, relax.Expr | Unreadable]
    declared: Mapping[str, ValueSpec]
    captures: tuple[str, ...]  # the names that it reads from enclosing graphs
    absent: frozenset[str] = frozenset()  # the values that are made up, as their data is not read

    def all_nodes(self) -> Iterator[Node]:
        for node in (*self.nodes, *self.unused):
            yield node
            for graph in node.subgraphs:
                yield from graph.all_nodes()


@dataclass(frozen=True, eq=False)
class Function:
    body: Graph
    opsets: Mapping[str, int]
    defaults: Mapping[str, Any]


def read_opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def text_of(value: str | bytes) -> str:
    """Protobuf hands over bytes where a string is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _texts(values: Iterable[str | bytes]) -> tuple[str, ...]:
    return tuple(map(text_of, values))


def _spec(info: onnx.ValueInfoProto) -> ValueSpec:
    name, kind = text_of(info.name), info.type.WhichOneof("value")
    if kind != "tensor_type":
        return ValueSpec(name, (kind or "").removesuffix("_type"), None)
    tensor = info.type.tensor_type
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else text_of(dim.dim_param) or None
        for dim in tensor.shape.dim
    )
    dtype = dtype_name(tensor.elem_type) if tensor.elem_type else ""
    return ValueSpec(name, dtype, shape if tensor.HasField("shape") else None)


class GraphReader:
    """Reads graphs, and gives every node in them a name of its own."""

    def __init__(self, model_file: Path | None = None) -> None:
        self._model_file = model_file
        self._taken: set[str] = set()
        self._reserved: set[str] = set()
        self._counts: dict[str, int] = defaultdict(int)

    def graph(
        self, proto: onnx.GraphProto, weights: Mapping[int, memoryview], depth: int = 0
    ) -> Graph:
        """`weights` has the `raw_data` that initializers lack, by their position."""
        if depth > MAX_DEPTH:
            raise AscendError(f"The model nests subgraphs more than {MAX_DEPTH} deep.")
        constants = {
            text_of(t.name): read_tensor(t, self._model_file, weights.get(index))
            for index, t in enumerate(proto.initializer)
        }
        for sparse in proto.sparse_initializer:
            constants[text_of(sparse.values.name)] = read_tensor(sparse, self._model_file)
        inputs = tuple(spec for spec in map(_spec, proto.input) if spec.name not in constants)
        outputs = tuple(map(_spec, proto.output))
        declared = {spec.name: spec for spec in (*map(_spec, proto.value_info), *outputs)}
        graph = _arrange(self._nodes(proto.node, depth), inputs, outputs, constants, declared)
        return replace(graph, absent=_absent(proto.initializer, proto.node))

    def function(self, proto: onnx.FunctionProto) -> Function:
        inputs, outputs = (
            tuple(ValueSpec(name, "", None) for name in _texts(names))
            for names in (proto.input, proto.output)
        )
        body = _arrange(self._nodes(proto.node, 0), inputs, outputs, {}, {})
        if body.captures:
            raise AscendError(f"Function {proto.name!r} reads {body.captures[0]!r}, undefined.")
        defaults = {attr.name: self.attribute(attr) for attr in proto.attribute_proto}
        body = replace(body, absent=_absent((), proto.node))
        return Function(body, read_opsets(proto.opset_import), defaults)

    def _nodes(self, protos: Sequence[onnx.NodeProto], depth: int) -> list[Node]:
        self._reserved.update(text_of(proto.name) for proto in protos)
        return [
            Node(
                self._name(proto),
                text_of(proto.op_type),
                _domain(text_of(proto.domain)),
                _texts(proto.input),
                _texts(proto.output),
                {text_of(attr.name): self.attribute(attr, depth) for attr in proto.attribute},
                text_of(proto.overload),
            )
            for proto in protos
        ]

    def _name(self, proto: onnx.NodeProto) -> str:
        """An unnamed Relu becomes Relu_0, and a second node called "fc" becomes fc_0."""
        name = text_of(proto.name)
        if not name or name in self._taken:
            stem, name = name or text_of(proto.op_type), ""
            while not name or name in self._taken or name in self._reserved:
                name = f"{stem}_{self._counts[stem]}"
                self._counts[stem] += 1
        self._taken.add(name)
        return name

    def attribute(self, proto: AttributeProto, depth: int = 0) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name)
        match proto.type:
            case AttributeProto.INT | AttributeProto.FLOAT:
                return onnx.helper.get_attribute_value(proto)
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return tuple(onnx.helper.get_attribute_value(proto))
            case AttributeProto.STRING:
                return text_of(proto.s)
            case AttributeProto.STRINGS:
                return _texts(proto.strings)
            case AttributeProto.GRAPH:
                return self.graph(proto.g, {}, depth + 1)
            case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
                tensor = read_tensor(onnx.helper.get_attribute_value(proto), self._model_file)
                return tensor if isinstance(tensor, Unreadable) else array_of(tensor)
        return Unreadable(f"The kind of its attribute {proto.name!r} is not supported.")


def _absent(tensors: Iterable[onnx.TensorProto], nodes: Iterable[onnx.NodeProto]) -> frozenset[str]:
    constants = (node for node in nodes if node.op_type == "Constant")
    made = (y for n in constants if any(is_absent(a.t) for a in n.attribute) for y in n.output)
    return frozenset(_texts([*(tensor.name for tensor in tensors if is_absent(tensor)), *made]))


def _arrange(
    nodes: Sequence[Node],
    inputs: tuple[ValueSpec, ...],
    outputs: tuple[ValueSpec, ...],
    constants: Mapping[str, relax.Expr | Unreadable],
    declared: Mapping[str, ValueSpec],
) -> Graph:
    given = {*constants, *(spec.name for spec in inputs)}
    if len(given) < len(constants) + len(inputs):
        raise AscendError("Two inputs of the graph have the same name.")
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise AscendError(f"Node {node.name!r} writes {name!r}, which is defined already.")
            producers[name] = index
    needed = dict.fromkeys(spec.name for spec in outputs if spec.name)
    used, unused = [], []
    for node in reversed(_sorted(nodes, producers)):
        if any(name in needed for name in node.outputs):
            needed.update(dict.fromkeys(node.reads))
            used.append(node)
        else:
            unused.append(node)
    captures = tuple(name for name in needed if name not in producers and name not in given)
    return Graph(used[::-1], unused[::-1], inputs, outputs, constants, declared, captures)


def _sorted(nodes: Sequence[Node], producers: Mapping[str, int]) -> list[Node]:
    """In the file's order as far as that is a possible one."""
    sources = [[producers[name] for name in node.reads if name in producers] for node in nodes]
    if all(source < index for index, each in enumerate(sources) for source in each):
        return list(nodes)  # as the standard asks of a file
    sorter = graphlib.TopologicalSorter(dict(enumerate(sources)))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        name = nodes[min(error.args[1])].name
        raise AscendError(f"The graph has a cycle: node {name!r} needs its own result.") from None
    ready, order = list[int](), []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        sorter.done(first := heapq.heappop(ready))
        order.append(nodes[first])
    return order
