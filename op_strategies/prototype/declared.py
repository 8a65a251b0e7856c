"""The binding of a user's operator, all of which follows from its prototype."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tvm
from tvm import relax, te, tirx, topi

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype.attributes import Attrs
from op_strategies.prototype.binding import NODE_NAME, described, make_call, parse_call, relax_name
from op_strategies.prototype.blame import at, users_code
from op_strategies.prototype.declaration import Binding, Node, Operands, Prototype
from op_strategies.prototype.inference import (
    MAX_TENSORS,
    infer_outputs,
    is_set_by_kernel,
    value_depend,
)
from op_strategies.prototype.ports import Port, spread
from op_strategies.prototype.relax_ops import define_op, undefine_op
from op_strategies.prototype.tensors import TensorDesc, array_of, constant, describe_all, element_at

# The function that the virtual machine calls for a Python kernel, with a request and the inputs.
RUN_ON_AI_CPU, REQUEST_VERSION = "ascend.run_ai_cpu_kernel", 1

_TYPES: dict[str, str | None] = {}  # by each Relax name that a user's operator has had


class Declared(Binding):
    is_custom = True

    def install(self, op: Prototype) -> Sequence[str]:
        define_op(
            name := relax_name(op),
            op.name,
            lambda call: self.infer(op, call),
            lambda builder, call: self.legalize(builder, op, call),
            needs_shapes=False,
        )
        _TYPES[name] = op.type
        return [name]

    def infer(self, op: Prototype, call: relax.Call) -> tvm.ir.Type:
        return _type_of(_node(op, call))

    def legalize(self, builder: relax.BlockBuilder, op: Prototype, call: relax.Call) -> relax.Expr:
        return _legalized(builder, op, call)

    def typed(self, op: Prototype, values: Mapping[str, Any]) -> Mapping[str, Any]:
        converted = {}
        for attr in op.attrs:
            with at(f"{op.name}, attribute {attr.name!r}"):
                value = attr.default if values[attr.name] is None else values[attr.name]
                if value is None and attr.required:
                    raise AscendError("it needs a value.")
                converted[attr.name] = attr.convert(value)
        return converted

    def build(self, op: Prototype, inputs: Operands, attrs: Attrs) -> relax.Expr:
        """A dynamic input is a list, or its tensors stand in line with the others."""
        if _TYPES.get(relax_name(op)) != op.type:
            raise AscendError(f"{op.name} is not registered. Call what register(op) returns.")
        values = dict(attrs)
        groups = dict(zip((p.name for p in op.inputs), _grouped(op, inputs, attrs), strict=True))
        dynamic = {port.name: len(groups[port.name]) for port in op.inputs if port.is_dynamic}
        for port in op.inputs:
            if port.is_dynamic and port.count_name in values:
                values[port.count_name] = dynamic[port.name]
        for port in op.outputs:
            if port.is_dynamic and values[port.count_name] is None and op.infer_shape is None:
                values[port.count_name] = dynamic.get(port.follow or "")
        flat = (operand for group in groups.values() for operand in group)
        return make_call(op, [None if x is None else _operand(op, x) for x in flat], values)

    def parse(self, op: Prototype, call: relax.Call) -> tuple[Operands, Attrs]:
        return parse_call(op, call)

    def describe(
        self, op: Prototype, inputs: Operands, attrs: Attrs
    ) -> tuple[TensorDesc | None, ...]:
        def one(port: Port, operand: Any, desc: TensorDesc | None) -> TensorDesc | None:
            array = array_of(operand) if value_depend(op, port) else None
            return desc if desc is None or array is None else replace(desc, data=array.tobytes())

        ports, descs = spread(op.inputs, len(inputs), attrs), super().describe(op, inputs, attrs)
        return tuple(one(*each) for each in zip(ports, inputs, descs, strict=True))


def uninstall(op: Prototype) -> None:
    undefine_op(name := relax_name(op))
    _TYPES[name] = None


def is_free(name: str) -> bool:
    """Whether a user's operator may have this name in Relax."""
    return name in _TYPES or name not in tvm.ir.Op.list_op_names()


def _operand(op: Prototype, value: Any) -> relax.Expr:
    if isinstance(value, np.ndarray | np.generic):
        return constant(value)
    if not isinstance(value, relax.Expr):
        raise AscendError(f"{op.name} takes expressions or arrays, not a {type(value).__name__}.")
    return value


def _grouped(op: Prototype, inputs: Sequence[Any], attrs: Attrs) -> Iterator[list[Any]]:
    """The operands of each input port."""
    for port in op.signature.ports:
        if port.is_dynamic and not 0 <= (attrs.get(port.count_name) or 0) <= MAX_TENSORS:
            raise AscendError(f"{op.name}: {port.count_name} is from 0 to {MAX_TENSORS}.")
    rest: list[Any] = list(inputs)
    while rest and rest[-1] is None and op.inputs and op.inputs[-1].is_dynamic:
        rest.pop()
    for position, port in enumerate(op.inputs):
        later, count = op.inputs[position + 1 :], attrs.get(port.count_name)
        if not port.is_dynamic:
            yield [rest.pop(0) if rest else None]
            continue
        if rest and isinstance(rest[0], list | tuple):
            group, rest = list(rest[0]), rest[1:]
        else:
            sizes = [attrs.get(p.count_name) if p.is_dynamic else 1 for p in later]
            if count is None and None in sizes:
                raise AscendError(f"{op.name} needs the attribute {port.count_name!r}.")
            size = max(len(rest) - sum(n or 0 for n in sizes), 0) if count is None else count
            group, rest = rest[:size], rest[size:]
        if count not in (None, len(group)):
            raise AscendError(f"{op.name}: {port.name!r} has {len(group)} tensors, not {count}.")
        yield group
    if any(operand is not None for operand in rest):
        names = ", ".join(port.name for port in op.inputs)
        raise AscendError(f"{op.name} takes the inputs ({names}), and is given {len(inputs)}.")


def _node(op: Prototype, call: relax.Call) -> Node:
    operands, attrs = parse_call(op, call)
    node = Node(op, described(op, operands, attrs), (), attrs)
    return replace(node, outputs=infer_outputs(node))


def returns_tuple(op: Prototype) -> bool:
    return len(op.outputs) > 1 or op.outputs[0].is_dynamic


def _type_of(node: Node) -> tvm.ir.Type:
    ports = spread(node.op.outputs, len(node.outputs), node.attrs)
    types = [
        relax.TensorType(None, desc.dtype, ndim=len(desc.shape))
        if is_set_by_kernel(port, desc) or any(size is None for size in desc.shape)
        else relax.TensorType(tuple(desc.shape), desc.dtype)
        for port, desc in zip(ports, node.outputs, strict=True)
    ]
    return tvm.ir.TupleType(types) if returns_tuple(node.op) else types[0]


def _is_empty(node: Node) -> bool:
    return all(desc.is_static and desc.size == 0 for desc in node.outputs)


def runs_on_ai_cpu(node: Node) -> bool:
    op = node.op
    return bool(op.kernels.ai_cpu or op.formula or op.binding.has_cpu_code or _is_empty(node))


def _legalized(builder: relax.BlockBuilder, op: Prototype, call: relax.Call) -> relax.Expr:
    node = _node(op, call)
    if op.kernels.ai_cpu is not None:
        arguments = [relax.ExternFunc(RUN_ON_AI_CPU), tvm.ir.StringImm(_request(node, call))]
        return relax.Call("relax.call_pure_packed", [*arguments, *call.args], None, [call.ty])
    if op.formula is not None:
        return builder.call_te(
            lambda *xs: _elementwise(node, xs), *call.args, primfunc_name_hint=op.kernel_name
        )
    if not _is_empty(node):
        raise AscendError(f"{op.name} has no AI CPU kernel, so builds only for the AI Core.")
    empty = [constant(np.empty(desc.shape, numpy_dtype(desc.dtype))) for desc in node.outputs]
    return relax.Tuple(empty) if returns_tuple(op) else empty[0]


def _elementwise(node: Node, tensors: Sequence[te.Tensor]) -> te.Tensor:
    whole = tensors[0]
    for tensor in tensors[1:]:
        whole = topi.less(whole.astype("int8"), tensor.astype("int8"))  # only for its shape

    def element(*index: tirx.Var) -> tirx.Expr:
        scalars = [element_at(tensor, index) for tensor in tensors]
        assert node.op.formula is not None
        with users_code(f"The formula of {node.op.name}"):
            return node.op.formula(node.attrs, *scalars).astype(node.output.dtype)

    return te.compute(whole.shape, element, name=node.op.kernel_name)


def _request(node: Node, call: relax.Call) -> str:
    """All that a saved model remembers of the call."""

    def array(value: np.ndarray) -> dict[str, Any]:
        return {"dtype": value.dtype.name, "shape": value.shape, "@bytes": value.tobytes().hex()}

    def output(desc: TensorDesc | None) -> list[Any]:
        assert desc is not None
        return [desc.dtype, [size if isinstance(size, int) else None for size in desc.shape]]

    fields = {
        "version": REQUEST_VERSION,
        "type": node.op.name,
        "name": str(dict(call.attrs.items()).get(NODE_NAME, node.op.name)),
        "attrs": {name: value for name, value in node.attrs.items() if value is not None},
        "present": [desc is not None for desc in node.inputs],
        "outputs": list(map(output, describe_all(call.ty))),
        "is_tuple": returns_tuple(node.op),
    }
    return json.dumps(fields, default=array)
