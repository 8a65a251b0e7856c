"""Converts a graph node by node. A node that cannot be converted becomes an opaque call."""

import contextlib
import dataclasses
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import onnx
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, owning_faults
from op_strategies.prototype import find_op
from relay_passes.ir.opaque import WAITING, Opaque, opaque_call, read_opaque, unknown_type
from relay_passes.onnx.schemas import schema_of
from tvm_ascend.frontend.bodies import body_of
from tvm_ascend.frontend.builder import Builder
from tvm_ascend.frontend.custom import converter_for
from tvm_ascend.frontend.deferred import Deferred, convert_packed
from tvm_ascend.frontend.graph import Function, FunctionKey, Graph, Node, Reference, ValueSpec
from tvm_ascend.frontend.table import CONVERTERS, Site, defaults_of, has_body, overload_for
from tvm_ascend.frontend.tensor import Tensor, Untyped, Widened, fields, several, typed
from tvm_ascend.frontend.validation import check_node, unless_invalid
from tvm_ascend.frontend.weights import DTYPES, Unreadable, Unsupported
from tvm_ascend.frontend.wholes import whole_of

OLDEST_OPSET = 7
NEWEST_OPSET = onnx.defs.onnx_opset_version()
_UNUSED = "no output needs its values"

Value = Tensor | list[Tensor] | Untyped | Unreadable | None  # a list is an ONNX sequence


@dataclass(frozen=True)
class Frame:
    """What the nodes of one graph or function body see."""

    opsets: Mapping[str, int]
    values: MutableMapping[str, Value] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)  # of the function's caller
    prefix: str = ""  # of the names in a local function
    is_users: bool = True  # false in the body of an operator that ONNX defines
    # Within a subgraph or a body, a fault is raised and so becomes that of the enclosing node.
    is_nested: bool = False


def describe_node(name: str, op_type: str, domain: str, opset: int | None) -> str:
    version = "" if opset is None else f", opset {opset}"
    return f"{name!r} ({domain + '.' if domain else ''}{op_type}{version})"


@dataclass
class Walk:
    builder: Builder
    max_trips: int
    functions: Mapping[FunctionKey, Function] = field(default_factory=dict)
    free_sizes: Mapping[str, int] = field(default_factory=dict)  # by the dimensions' names
    reasons: dict[str, str] = field(default_factory=dict)  # why a node might have left no call
    read: set[str] = field(default_factory=set)  # the names of values, in whichever scope

    def graph(self, graph: Graph, inputs: Sequence[Value], outer: Frame) -> list[Value]:
        if len(inputs) != len(graph.inputs):
            raise AscendError(f"Its subgraph takes {len(graph.inputs)} inputs, not {len(inputs)}.")
        own: dict[str, Value] = {
            name: value if isinstance(value, Unreadable) else Tensor(value)
            for name, value in graph.constants.items()
        }
        own.update(zip((spec.name for spec in graph.inputs), inputs, strict=True))
        frame = dataclasses.replace(outer, values=ChainMap(own, outer.values))
        for node in graph.nodes:
            self.node(node, frame, graph.declared)
        self.read.update(spec.name for spec in graph.outputs)
        return [frame.values[spec.name] if spec.name else None for spec in graph.outputs]

    def node(self, node: Node, frame: Frame, declared: Mapping[str, ValueSpec]) -> None:
        builder, name = self.builder, frame.prefix + node.name
        enclosing, first = builder.nodes, builder.count
        self.read.update(node.inputs)
        builder.nodes = (*enclosing, name) if frame.is_users else enclosing
        try:
            results = self._results(node, frame, declared)
        finally:
            builder.nodes = enclosing
        for output, result in zip(node.outputs, results, strict=False):
            frame.values[output] = result
            is_named = output and frame.is_users and not isinstance(result, Deferred)
            if is_named and isinstance(result, Tensor | Untyped):
                builder.name(result.expr, frame.prefix + output, first)
        if frame.is_users:
            builder.enclosing.update(enclosing)
            is_constant = all(isinstance(r, Tensor) and r.is_constant for r in results)
            unchanged = "its result is its input" if builder.count == first else _UNUSED
            self.reasons[name] = "computed at import" if is_constant else unchanged

    def _results(self, node: Node, frame: Frame, declared: Mapping[str, ValueSpec]) -> list[Value]:
        kept, cause = len(self.builder.steps), ""
        try:
            if (results := self._converted(node, frame)) is not None:
                return results
        except InternalError:
            raise
        except AscendError as error:
            cause = str(error)
            if frame.is_nested and not (frame.is_users and isinstance(error, Unsupported)):
                kind = Unsupported if isinstance(error, Unsupported) else AscendError
                place = repr(frame.prefix + node.name) if frame.is_users else f"its {node.type}"
                raise kind(f"At {place}: {cause}") from error
        del self.builder.steps[kept:]
        inputs, attrs = operands_of(node, frame)
        storable = {k: v for k, v in attrs.items() if not isinstance(v, Graph | Unreadable)}
        call = opaque_call(
            Opaque(node.type, node.domain, frame.opsets.get(node.domain), storable, cause),
            [value.expr if isinstance(value, Tensor | Untyped) else None for value in inputs],
            [self._declared_type(declared.get(name)) for name in node.outputs],
        )
        return list(map(typed, fields(self.builder.emit(call))))

    def _declared_type(self, spec: ValueSpec | None) -> tvm.ir.Type:
        if spec is None or spec.dtype not in DTYPES or spec.shape is None:
            return unknown_type()
        shape = [self.free_sizes.get(n) if isinstance(n, str) else n for n in spec.shape]
        return unknown_type() if None in shape else relax.TensorType(shape, spec.dtype)

    def _converted(self, node: Node, frame: Frame) -> list[Value] | None:
        name, opset = frame.prefix + node.name, frame.opsets.get(node.domain)
        with owning_faults(f"Converting {describe_node(name, node.type, node.domain, opset)}"):
            try:
                return self._convert(node, frame)
            except (TypeError, ValueError):  # as when Python counts or compares a symbolic size
                read = (frame.values[name] for name in node.reads)
                if all(x.is_static for x in read if isinstance(x, Tensor)):
                    raise
                raise Unsupported("It needs fixed sizes.") from None

    def _convert(self, node: Node, frame: Frame) -> list[Value] | None:
        """None if the node has to wait for the types of its inputs."""
        inputs, attrs = operands_of(node, frame)
        if local := self.functions.get(node.key):
            opsets, prefix = {**frame.opsets, **local.opsets}, f"{frame.prefix}{node.name}/"
            inner = Frame(opsets, prefix=prefix, is_nested=frame.is_nested)
            return self._call(local, inputs, attrs, inner)
        opset = frame.opsets.get(node.domain, 1)
        schema = schema_of(node.type, opset, node.domain)
        overloaded = None if node.domain else overload_for(node.type, inputs)
        convert = overloaded or converter_for(node.domain, node.type)
        own = convert if convert is not None and convert.function is not None else None
        # A built-in operator is not what a node of another domain means by the same name.
        is_ours = node.domain in ("", WAITING)
        if own is None and not has_body(schema) and not (is_ours and find_op(node.type)):
            raise Unsupported("This operator is not supported.")
        if node.type in ("DequantizeLinear", "GatherBlockQuantized"):
            inputs = [
                Widened(x.as_bytes) if isinstance(x, Unreadable) and x.as_bytes is not None else x
                for x in inputs
            ]
        for value in (*inputs, *attrs.values()):
            if isinstance(value, Unreadable) and not (overloaded and type(value) is not Unreadable):
                raise Unsupported(value.cause)
        if any(isinstance(frame.values[name], Untyped) for name in node.reads):
            if node.subgraphs or overloaded or any(isinstance(value, list) for value in inputs):
                raise Unsupported("It needs the type of a value from an unsupported node.")
            return None
        if schema is not None:
            check_node(schema, inputs, attrs, checks_types=not overloaded)
        elif own is not None and node.domain == "" and own.is_standard:
            raise AscendError("This opset does not have the operator.")
        kept = len(self.builder.steps)
        with unless_invalid(node, opset, inputs, attrs):
            if own is not None:
                run = functools.partial(self._subgraph, frame)
                site = Site(opset, node.outputs, self.max_trips, run)
                usual = functools.partial(own, site, attrs=attrs, usual=defaults_of(schema))
                result = convert_packed(node, inputs, attrs, usual)
                results = list(result) if isinstance(result, tuple) else [result]
            elif has_body(schema):
                body = body_of(schema, opset, node, inputs, attrs)
                opsets = {"": NEWEST_OPSET, **frame.opsets, **body.opsets}
                inner = Frame(opsets, is_users=False, is_nested=True)
                results = self._call(body, inputs, attrs, inner)
            else:
                operands = [value if isinstance(value, Tensor) else None for value in inputs]
                results = list(several(node.type, *operands, **attrs))
        if any(node.outputs[len(results) :]):
            raise Unsupported(f"Only {len(results)} of its outputs can be computed.")
        is_standard = not node.domain and own is CONVERTERS.get(("", node.type))
        if self.builder.serves_cann and frame.is_users and is_standard:
            steps, completed = self.builder.steps[kept:], {**defaults_of(schema), **attrs}
            if whole := whole_of(node.type, inputs, completed, steps):
                self.builder.wholes[frame.prefix + node.name] = whole
        return results

    def _call(
        self, function: Function, inputs: list[Value], attrs: Mapping[str, Any], frame: Frame
    ) -> list[Value]:
        frame = dataclasses.replace(frame, attrs={**function.defaults, **attrs})
        absent = [None] * (len(function.body.inputs) - len(inputs))
        return self.graph(function.body, [*inputs, *absent], frame)

    def _subgraph(self, frame: Frame, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        results = self.graph(graph, inputs, dataclasses.replace(frame, is_nested=True))
        unknown = [result.expr for result in results if isinstance(result, Untyped)]
        if unknown:
            steps = self.builder.ancestors(map(self.builder.step_of, unknown))
            refused = "; ".join(filter(None, (refusal(s.nodes[-1], s.value) for s in steps)))
            raise Unsupported(f"Its subgraph has nodes that cannot be converted: {refused}")
        for result in results:
            if isinstance(result, Unreadable):
                raise Unsupported(result.cause)
        return results


def operands_of(node: Node, frame: Frame) -> tuple[list[Value], dict[str, Any]]:
    """Its inputs up to the last that is given, and its attributes with references resolved."""
    inputs = [frame.values[name] if name else None for name in node.inputs]
    while inputs and inputs[-1] is None:
        inputs.pop()
    attrs = {
        name: frame.attrs[value.name] if isinstance(value, Reference) else value
        for name, value in node.attrs.items()
        if not isinstance(value, Reference) or value.name in frame.attrs
    }
    return inputs, attrs


_WALK: ContextVar[Callable[..., Walk]] = ContextVar("walk", default=Walk)


def new_walk(*arguments: Any) -> Walk:
    return _WALK.get()(*arguments)


@contextlib.contextmanager
def walking_with(make: Callable[..., Walk]) -> Iterator[None]:
    """Use another kind of `Walk` for the import, and for the nodes that passes add or unblock."""
    token = _WALK.set(make)
    try:
        yield
    finally:
        _WALK.reset(token)


def refusal(name: str, call: relax.Expr) -> str | None:
    """What is wrong with an opaque call; None for any other, and for one that only waits."""
    if (parsed := read_opaque(call)) is None or not (node := parsed[0]).cause:
        return None
    return f"{describe_node(name, node.type, node.domain, node.opset)}: {node.cause}"
