"""Writing an unedited graph as ONNX: in the standard's own operators, or node for node."""

import abc
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from op_strategies.base.errors import AscendError
from op_strategies.base.names import Names
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import TensorDesc, find_op
from op_strategies.prototype.onnx_form import NoForm, OnnxWriter
from op_strategies.prototype.registry import facts_of_type
from relay_passes.ir.identity import CALL, CONSTANT, DATA, NET_OUTPUT
from relay_passes.ir.opaque import Opaque
from relay_passes.ir.views import GraphView, Node, Tensor
from relay_passes.onnx.opsets import restate
from relay_passes.onnx.originals import WEIGHT, Original, nodes_in, subgraphs_of
from relay_passes.onnx.schemas import OPTIONAL, attribute_proto, element_type, schema_of

OPSET = 20  # in which the prototypes and their forms are written
_OWN_DOMAIN = "ascend"  # in a picture, of prototypes that ONNX lacks


@dataclass(frozen=True)
class Draft:
    """A model whose weights are still apart from it."""

    model: onnx.ModelProto
    weights: Mapping[str, np.ndarray]
    makers: Mapping[str, Node]  # by name, for each ONNX node: the node that it was written for
    lacking: Mapping[Node, str]  # what the opset cannot express, and why

    @property
    def converted(self) -> set[str]:
        """The ONNX nodes that are not written as they came."""
        return {name for name, node in self.makers.items() if node._identity.opaque is None}


def draft_model(
    graph: GraphView,
    opset: int,
    originals: Sequence[Original] = (),
    weight_names: Mapping[Any, str] | None = None,
) -> Draft:
    """`graph` is as it was read from a module. `weight_names` is by Relax constant."""
    writer = _Standard(opset, originals, weight_names or {})
    model = writer.model(graph)
    read = {name for node in nodes_in(model.graph) for name in node.input}
    weights = {name: array for name, array in writer.weights.items() if name in read}
    return Draft(model, weights, writer.makers, writer.lacking)


def no_form(node: Node, reason: str) -> str:
    return f"There is no standard ONNX form for {node}: {reason}."


def standard_model(root: GraphView) -> onnx.ModelProto:
    """With weights and the user's names."""
    draft = draft_model(root, OPSET)
    if draft.lacking:
        raise AscendError(no_form(*next(iter(draft.lacking.items()))))
    for name, array in draft.weights.items():
        draft.model.graph.initializer.append(numpy_helper.from_array(array, name))
    return draft.model


def picture_model(root: GraphView, *, weights: bool, details: bool) -> onnx.ModelProto:
    """One ONNX node for each node of the graph, to be looked at and not run."""
    return _Picture(weights, details).model(root)


class _Writer(abc.ABC):
    def __init__(self, opset: int = OPSET) -> None:
        self._names: dict[Tensor, str] = {}
        self.fresh = Names([""]).fresh
        self._opsets = {"": opset}
        self._symbols: set[Any] = set()  # the free sizes of the model's inputs
        self._protos: list[onnx.GraphProto] = []  # the graph being written, and those around it

    def model(self, root: GraphView) -> onnx.ModelProto:
        model = onnx.ModelProto(producer_name="tvm-ascend")
        for given in root.inputs:
            self.name(given)
            self._symbols.update(map(str, given.shape or ()))
        # The model's outputs come first, so that no other tensor takes one of their names.
        results = []
        for name, tensor in zip(root.output_names, root.outputs, strict=True):
            assert tensor is not None
            results.append(name if self._names.get(tensor) == name else self.fresh(name))
            if tensor.producer.op_type != CONSTANT:
                self._names.setdefault(tensor, results[-1])
        self._graph(root, model.graph, results)
        model.opset_import.extend(helper.make_opsetid(*item) for item in self._opsets.items())
        model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        return model

    def name(self, tensor: Tensor | None) -> str:
        if tensor is None:
            return ""
        if tensor not in self._names:
            array = tensor.constant
            self._names[tensor] = self.fresh(self._stem(tensor))
            if array is not None:
                self._initializer(self._names[tensor], array)
        return self._names[tensor]

    def _stem(self, tensor: Tensor) -> str:
        return tensor.producer.name if tensor.producer.op_type == CONSTANT else tensor.name

    def _info(self, name: str, desc: TensorDesc | None) -> onnx.ValueInfoProto:
        """Sizes that depend on the data get no name: one that two share would make them equal."""
        if desc is None:
            return onnx.ValueInfoProto(name=name)
        sizes = [
            size if isinstance(size, int) else str(size) if str(size) in self._symbols else None
            for size in desc.shape
        ]
        return helper.make_tensor_value_info(name, element_type(desc.dtype), sizes)

    def _graph(self, graph: GraphView, proto: onnx.GraphProto, results: Sequence[str] = ()) -> None:
        proto.name = graph.name
        self._protos.append(proto)
        proto.input.extend(self._info(self.name(tensor), tensor.desc) for tensor in graph.inputs)
        for node in graph.nodes():
            if node.op_type not in (DATA, CONSTANT, NET_OUTPUT):
                self._node(node)
        made = {name for node in proto.node for name in node.output}
        for index, tensor in enumerate(graph.outputs):
            assert tensor is not None
            source = self.name(tensor)
            # A subgraph's outputs have to be its own nodes' results, each used once.
            name = results[index] if results else source if source in made else self.fresh(source)
            made.discard(name)
            if name != source:
                proto.node.append(helper.make_node("Identity", [source], [name]))
            proto.output.append(self._info(name, tensor.desc))
        self._protos.pop()

    def _attach(self, proto: onnx.NodeProto, subgraphs: Mapping[str, GraphView]) -> None:
        for role, subgraph in subgraphs.items():
            self._graph(subgraph, proto.attribute.add(name=role, type=onnx.AttributeProto.GRAPH).g)

    @abc.abstractmethod
    def _initializer(self, name: str, array: np.ndarray) -> None: ...

    @abc.abstractmethod
    def _node(self, node: Node) -> None: ...


class _Picture(_Writer):
    def __init__(self, weights: bool, details: bool) -> None:
        super().__init__()
        self._weights, self._details = weights, details
        self._shown: set[str] = set()

    def _initializer(self, name: str, array: np.ndarray) -> None:
        if self._weights:
            self._protos[0].initializer.append(numpy_helper.from_array(array, name))
        else:
            kind = element_type(array.dtype.name)
            self._protos[0].initializer.add(name=name, dims=array.shape, data_type=kind)

    def _node(self, node: Node) -> None:
        domain = node.domain or ("" if schema_of(node.op_type) else _OWN_DOMAIN)
        self._opsets.setdefault(domain, 1)
        inputs, outputs = list(map(self.name, node.inputs)), list(map(self.name, node.outputs))
        graph = self._protos[-1]
        proto = graph.node.add(op_type=node.op_type, input=inputs, output=outputs, name=node.name)
        if domain:
            proto.domain = domain
        if self._details:
            shown = {**node.attrs, "source_nodes": node.source_nodes or None}
            proto.attribute.extend(
                _any_attribute(*item) for item in shown.items() if item[1] is not None
            )
            described = (tensor for tensor in node.outputs if tensor.desc)
            graph.value_info.extend(self._info(self.name(t), t.desc) for t in described)
        self._attach(proto, node.subgraphs)
        # A function is drawn inside its first call.
        callee = node.attrs.get("function", "") if node.op_type == CALL else ""
        if callee in (functions := node.graph._model.functions) and callee not in self._shown:
            self._shown.add(callee)
            self._attach(proto, {"body": functions[callee]})


def _any_attribute(name: str, value: Any) -> onnx.AttributeProto:
    try:
        return attribute_proto(name, value)
    except (TypeError, ValueError):
        return attribute_proto(name, str(value))


class _Standard(_Writer, OnnxWriter):
    """A node becomes the ONNX operator of its type, or what its `onnx_form` writes."""

    def __init__(
        self, opset: int, originals: Sequence[Original], weight_names: Mapping[Any, str]
    ) -> None:
        super().__init__(opset)
        self.weights: dict[str, np.ndarray] = {}
        self.makers: dict[str, Node] = {}
        self.lacking: dict[Node, str] = {}
        self._originals, self._weight_names = originals, weight_names
        self._node_names = Names([""])
        self._writing: Node
        self._absorbed: set[Node] = set()
        self.descs: dict[str, TensorDesc | None] = {}
        self._unreadable: dict[int, str] = {}

    def model(self, root: GraphView) -> onnx.ModelProto:
        for node in root.nodes(subgraphs=True):
            if node.op_type not in (DATA, CONSTANT):
                self._node_names.fresh(node.name)
        return super().model(root)

    def desc(self, port: int = 0) -> TensorDesc:
        if (tensor := self._writing.inputs[port]) is None or tensor.desc is None:
            raise NoForm("the type of an input is unknown")
        return tensor.desc

    def cast(self, x: str, dtype: str) -> str:
        return self.op("Cast", x, to=element_type(dtype))

    def constant(self, value: Any, dtype: str) -> str:
        name = self.fresh(f"{self._writing.name}/constant")
        self._initializer(name, np.array(value, numpy_dtype(dtype)))
        return name

    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        """Append a node with one result, and return that result's name."""
        stem = f"{self._writing.name}/{op_type}"
        result = self.fresh(stem)
        proto = self._append(op_type, inputs, [result], attrs, self._node_names.fresh(stem))
        restate(proto, OPSET, self._opsets[""], self)
        return result

    def _stem(self, tensor: Tensor) -> str:
        return self._weight_names.get(tensor._term.expr) or super()._stem(tensor)

    def _initializer(self, name: str, array: np.ndarray) -> None:
        self.weights[name] = array

    def _append(
        self,
        op_type: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attrs: Mapping[str, Any],
        name: str,
        schema: Any = None,
    ) -> onnx.NodeProto:
        proto = self._protos[-1].node.add(op_type=op_type, input=inputs, output=outputs, name=name)
        schema = schema or schema_of(op_type, OPSET)
        least = schema.min_input if schema else 0
        while len(proto.input) > least and not proto.input[-1]:
            proto.input.pop()
        proto.input.extend([""] * (least - len(proto.input)))
        proto.attribute.extend(
            attribute_proto(key, value, schema) for key, value in attrs.items() if value is not None
        )
        self.makers[name] = self._writing
        return proto

    def _node(self, node: Node) -> None:
        if node in self._absorbed:
            return
        self._writing, inputs = node, list(map(self.name, node.inputs))
        self.descs.update((name, t.desc) for name, t in zip(inputs, node.inputs, strict=True) if t)
        try:
            if node._identity.opaque is None:
                self._converted(node, inputs)
            elif node.op_type == WEIGHT:
                self._weight(node, node._identity.opaque)
            else:
                self._as_it_came(node, node._identity.opaque, inputs)
        except NoForm as error:
            self.lacking[node] = str(error)

    def _converted(self, node: Node, inputs: list[str]) -> None:
        nodes, count = self._protos[-1].node, len(self._protos[-1].node)
        if (found := _bias_of(node)) is not None:
            add, bias = found
            self._absorbed.add(add)
            self._names[node.outputs[0]] = self.name(add.outputs[0])
            inputs.append(self.constant(bias, bias.dtype.name))
        self.op_type, self.attrs = node.op_type, node.attrs
        form = facts_of_type(node.op_type).onnx_form
        if form is None or (result := form(self, *inputs)) is None:
            return self._plain(node, inputs)
        if any(tensor.consumers for tensor in node.outputs[1:]):
            raise NoForm("only its first output has one")
        if len(nodes) == count:
            self.op("Identity", result)
        nodes[-1].name, nodes[-1].output[0] = node.name, self.name(node.outputs[0])
        self.makers[node.name] = node

    def _plain(self, node: Node, inputs: list[str]) -> None:
        if node.domain or (schema := schema_of(node.op_type, OPSET)) is None:
            raise NoForm("the standard has no such operator")
        self._to_inputs(node, schema, attrs := dict(node.attrs), inputs)
        outputs = list(map(self.name, node.outputs))
        proto = self._append(node.op_type, inputs, outputs, attrs, node.name)
        restate(proto, OPSET, self._opsets[""], self)
        self._attach(proto, node.subgraphs)

    def _weight(self, node: Node, opaque: Opaque) -> None:
        assert opaque.original is not None
        if opaque.original not in self._unreadable:
            (attribute,) = self._originals[opaque.original].attributes
            name = self._unreadable[opaque.original] = self.fresh(attribute.t.name or node.name)
            self._protos[0].initializer.append(attribute.t)
            self._protos[0].initializer[-1].name = name
        (tensor,) = node.outputs
        self._names[tensor] = self._unreadable[opaque.original]

    def _as_it_came(self, node: Node, opaque: Opaque, inputs: list[str]) -> None:
        original = Original(()) if opaque.original is None else self._originals[opaque.original]
        own = len(inputs) - len(original.captures)
        schema = schema_of(node.op_type, opaque.opset, node.domain)
        ports = schema.outputs if schema else ()
        optional = {index for index, port in enumerate(ports) if port.option == OPTIONAL}
        outputs = [
            "" if t.index in optional and not (t._name or t.consumers) else self.name(t)
            for t in node.outputs
        ]
        proto = self._append(node.op_type, inputs[:own], outputs, node.attrs, node.name, schema)
        if node.domain:
            proto.domain = node.domain
        if schema is None:  # no one could work these out
            described = (self._info(self.name(t), t.desc) for t in node.outputs if t.desc)
            self._protos[-1].value_info.extend(described)
        self._restate(proto, opaque.opset)
        captured = dict(zip(original.captures, inputs[own:], strict=True))
        for attribute in original.attributes:
            if attribute.name in original.bodies:
                body = node.graph._model.functions[original.bodies[attribute.name]]
                self._edited_subgraph(proto, attribute, body, inputs[own:])
                self._writing = node
            else:
                proto.attribute.append(attribute)
                if attribute.HasField("g"):
                    self._adopt(proto.attribute[-1].g, captured, original.opsets)

    def _restate(self, proto: onnx.NodeProto, opset: int | None) -> None:
        if proto.domain not in ("", "ai.onnx"):
            self._opsets.setdefault(proto.domain, opset or 1)
        elif opset != self._opsets[""]:
            restate(proto, opset or onnx.defs.onnx_opset_version(), self._opsets[""], self)

    def _adopt(
        self, graph: onnx.GraphProto, outer: Mapping[str, str], opsets: Mapping[str, int]
    ) -> None:
        """Fit a subgraph of the user's to the names around it, and to the opset."""
        weights = (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))
        defined = [value.name for value in (*graph.input, *weights)]
        defined += (name for node in graph.node for name in node.output if name)
        names = ChainMap({name: self.fresh(name) for name in dict.fromkeys(defined)}, dict(outer))
        for value in (*graph.input, *weights, *graph.value_info, *graph.output):
            value.name = names.get(value.name, value.name)
        for node in graph.node:
            for edges in (node.input, node.output):
                edges[:] = [names.get(name, name) for name in edges]
            node.name = self._node_names.fresh(node.name)
            self.makers[node.name] = self._writing
            self._restate(node, opsets.get("" if node.domain == "ai.onnx" else node.domain))
            for subgraph in subgraphs_of(node):
                self._adopt(subgraph, names, opsets)

    def _edited_subgraph(
        self, proto: onnx.NodeProto, old: onnx.AttributeProto, body: GraphView, captured: list[str]
    ) -> None:
        weights = {weight.name for weight in old.g.initializer}
        inputs = [value for value in old.g.input if value.name not in weights]
        count = len(inputs)
        self._names.update(zip(body.inputs[count:], captured, strict=True))
        self._attach(proto, {old.name: body})
        new = proto.attribute[-1].g
        del new.input[count:]
        for values, declared in ((new.input, inputs), (new.output, old.g.output)):
            for value, former in zip(values, declared, strict=True):
                if former.HasField("type"):
                    value.type.CopyFrom(former.type)

    def _to_inputs(self, node: Node, schema: Any, attrs: dict[str, Any], inputs: list[str]) -> None:
        """Turn the attributes that ONNX takes as inputs into constants."""
        op = find_op(node.op_type)
        defaults = {attr.name: attr.default for attr in op.attrs} if op else {}
        ports = {port.name.lower(): (index, port) for index, port in enumerate(schema.inputs)}
        for key in [key for key in attrs if key not in schema.attributes]:
            value = attrs.pop(key)
            if value is None or (key not in ports and value == defaults.get(key)):
                continue
            if key not in ports:
                raise NoForm(f"the standard has no attribute {key}={value!r}")
            index, port = ports[key]
            follows_data = port.type_str == schema.inputs[0].type_str
            dtype = str(node.outputs[0].dtype) if follows_data else "int64"
            inputs += [""] * (index + 1 - len(inputs))
            inputs[index] = self.constant([value] if port.name == "K" else value, dtype)


def _bias_of(conv: Node) -> tuple[Node, np.ndarray] | None:
    """The Add that is a convolution's bias, and its vector, which the standard has as an input."""
    if conv.op_type not in ("Conv", "ConvTranspose") or conv.attrs.get("layouts"):
        return None
    (result,) = conv.outputs
    if len(conv.inputs) != 2 or len(result.consumers) != 1 or result.shape is None:
        return None
    add, port = result.consumers[0]
    if add.op_type != "Add" or add.graph is not conv.graph:
        return None
    addend = add.inputs[1 - port]
    if addend is None or (bias := addend.constant) is None:
        return None
    per_channel = (result.shape[1], *[1] * (len(result.shape) - 2))
    return (add, bias.reshape(-1)) if bias.shape in (per_channel, (1, *per_channel)) else None
