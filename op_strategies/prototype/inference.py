"""The outputs of a user's operator, from its prototype."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import tirx

from op_strategies.base.errors import AscendError
from op_strategies.prototype.blame import reason_in, users_code
from op_strategies.prototype.declaration import Node, Prototype
from op_strategies.prototype.ports import ParamType, Port, Signature, spread
from op_strategies.prototype.spellings import RUNNABLE_DTYPES, dtype_named
from op_strategies.prototype.tensors import TensorDesc, broadcast_shapes, may_be_equal

MAX_TENSORS = 4096  # of one dynamic port


class Settled(tuple[Any, ...]):
    """A shape that the kernel need not set in this call, though its port allows it."""


def is_set_by_kernel(port: Port, desc: TensorDesc) -> bool:
    return port.shape_depends_on_compute and not isinstance(desc.shape, Settled)


def signatures_of(op: Prototype) -> list[Signature]:
    """A call is typed before its chip is known, so it may fit any of them."""
    return list(dict.fromkeys([*op.signatures.values(), op.signature]))


def value_depend(op: Prototype, port: Port) -> set[str]:
    """What the configurations ask of an input's value."""
    same = (p for signature in signatures_of(op) for p in signature.inputs if p.name == port.name)
    return {p.value_depend for p in same if p.value_depend}


def absent_input(node: Node, signature: Signature) -> str | None:
    ports = spread(signature.inputs, len(node.inputs), node.attrs)
    for port, desc in zip(ports, node.inputs, strict=True):
        if desc is None and port.param_type is not ParamType.OPTIONAL:
            return f"it needs its input {port.name!r}"
    return None


def unknown_value(node: Node, signature: Signature) -> str | None:
    for port, desc in signature.given(node.inputs, (), node.attrs):
        if port.value_depend == "required" and desc.data is None:
            return f"its input {port.name!r} must be a constant"
    return None


def infer_outputs(node: Node) -> tuple[TensorDesc, ...]:
    """A size that the kernel will set is None; if none is, the shape is the most that it may be."""
    op = node.op
    signatures = [s for s in signatures_of(op) if absent_input(node, s) is None]
    if not signatures:
        raise AscendError(f"{op.name}: {absent_input(node, op.signature)}.")
    fitting = [s for s in signatures if s.fitting(s.given(node.inputs, (), node.attrs))]
    if not fitting:
        raise _no_combination(node)
    _check_followers(node, fitting[0])
    shapes = _shapes(node, fitting[0])
    dtypes = _dtypes(node, fitting[0], len(shapes))
    typed = replace(node, outputs=tuple(map(TensorDesc, shapes, dtypes)))
    if all(op.dtype_mismatch(typed, signature) for signature in fitting):
        raise _no_combination(typed)
    if op.formula is not None:
        with users_code(f"The formula of {op.name}"):
            scalars = (tirx.Var("x", desc.dtype) for desc in typed.tensors[:-1])
            value = op.formula(node.attrs, *scalars)
            if (dtype := str(getattr(value, "ty", "no TIR expression"))) != dtypes[0]:
                raise AscendError(f"it gives {dtype}, and the output is {dtypes[0]}.")
    if op.verify is not None:
        with users_code(f"The verify function of {op.name}"):
            reason = reason_in(op.verify(typed), "its verify function refuses it")
        if reason:
            raise AscendError(f"{op.name}: {reason.rstrip('.')}.")
    return typed.outputs


def _no_combination(node: Node) -> AscendError:
    op = node.op
    found = ", ".join(
        f"{port.name}: {desc.dtype}"
        for port, desc in op.signature.given(node.inputs, node.outputs, node.attrs)
    )
    names = ", ".join(port.name for port in op.signature.ports)
    own = {chip: s for chip, s in op.signatures.items() if s != op.signature}
    listed = "".join(f". On {chip}: {s.listed(s.ports)}" for chip, s in own.items())
    return AscendError(
        f"{op.name} has no combination for ({found}). The dtypes of ({names}) are: "
        f"{op.signature.listed(op.signature.ports)}{listed}."
    )


def _sources(node: Node, port: Port, count: int) -> Sequence[TensorDesc | None]:
    """The tensor that each of a port's `count` tensors follows."""
    followed = node.inputs_named(port.follow) if port.follow else ()
    return followed if len(followed) == count else [followed[0] if followed else None] * count


def _check_followers(node: Node, signature: Signature) -> None:
    for port in signature.inputs:
        own = node.inputs_named(port.name) if port.follow else ()
        for desc, source in zip(own, _sources(node, port, len(own)), strict=True):
            if source is None:
                continue
            same_dtype = port.dtypes or port.dtype_list or desc.dtype == source.dtype
            if not (same_dtype and (node.op.formula or may_be_equal(desc.shape, source.shape))):
                raise AscendError(
                    f"{node.op.name}: its input {port.name!r} follows {port.follow!r}, "
                    f"but is {desc} where that is {source}."
                )


def _counts(node: Node) -> list[int | None]:
    return [node.attrs[p.count_name] if p.is_dynamic else 1 for p in node.op.outputs]


def _output_ports(node: Node, signature: Signature, count: int) -> list[tuple[Port, Any]]:
    """The port of each output, and the tensor that it follows."""
    names = [port.name for port in spread(signature.outputs, count, node.attrs)]
    return [
        (port, source)
        for port in signature.outputs
        for source in _sources(node, port, names.count(port.name))
    ]


def _called(
    node: Node, function: Callable[[Node], Any], is_one: Callable[[Any], bool]
) -> list[Any]:
    """The results of an inference function. For a single output they need not be in a list."""
    result = function(node)
    result = result.tolist() if isinstance(result, np.ndarray) else result
    if _counts(node) == [1] and not node.op.outputs[0].is_dynamic and is_one(result):
        return [result]
    if not isinstance(result, list | tuple):
        raise AscendError(f"it returns {result!r}, and not a list with an entry for each output.")
    return list(result)


def _is_shape(value: Any) -> bool:
    nested = list | tuple | np.ndarray
    return isinstance(value, list | tuple) and not any(isinstance(size, nested) for size in value)


def _shapes(node: Node, signature: Signature) -> list[tuple[Any, ...]]:
    op, counts = node.op, _counts(node)
    present = [desc for desc in node.inputs if desc is not None]
    known = sum(count or 0 for count in counts)
    if counts.count(None) > (op.infer_shape is not None):
        raise AscendError(
            f"{op.name} needs the attribute {op.outputs[counts.index(None)].count_name!r}."
        )
    if op.formula is not None:
        return [broadcast_shapes(op.name, *(desc.shape for desc in present))]
    if op.infer_shape is None:
        ports = _output_ports(node, signature, known)
        for port, source in ports:
            if source is None and (port.follow or not present):
                raise AscendError(f"{op.name} needs infer_shape: no input shapes {port.name!r}.")
        return [(source or present[0]).shape for _, source in ports]
    doubt = unknown_value(node, signature)
    with users_code(f"The infer_shape function of {op.name}{f' ({doubt})' if doubt else ''}"):
        shapes = _called(node, op.infer_shape, _is_shape)
        if len(shapes) < known or (len(shapes) > known and None not in counts):
            raise AscendError(f"it returns {len(shapes)} shapes for {known} outputs.")
        ports = _output_ports(node, signature, len(shapes))
        # A size that follows from an open one is known when the call is inferred again, at its run.
        is_early = not all(desc.is_static for desc in present)
        pairs = zip(ports, shapes, strict=True)
        return [_checked_shape(port, shape, is_early) for (port, _), shape in pairs]


def _checked_shape(port: Port, shape: Any, is_early: bool) -> tuple[Any, ...]:
    def size(value: Any) -> Any:
        if isinstance(value, tirx.Expr) and not isinstance(value, tirx.IntImm):
            return value
        number = -1 if value is None else operator.index(getattr(value, "value", value))
        if number == -1 and (port.shape_depends_on_compute or is_early):
            return None
        if not 0 <= number < 2**63:
            raise TypeError
        return number

    try:
        return (Settled if isinstance(shape, Settled) else tuple)(map(size, shape))
    except TypeError:
        raise AscendError(f"{shape!r} is not a shape for {port.name!r}.") from None


def _dtypes(node: Node, signature: Signature, count: int) -> list[str]:
    op = node.op
    if op.infer_dtype is not None:
        with users_code(f"The infer_dtype function of {op.name}"):
            named = _called(node, op.infer_dtype, lambda result: isinstance(result, str))
            if len(named) == len(op.outputs):  # one for each port
                of_port = dict(zip(op.outputs, named, strict=True))
                named = [of_port[port] for port in spread(op.outputs, count, node.attrs)]
            if len(named) != count:
                raise AscendError(f"it returns {len(named)} dtypes for {count} outputs.")
            dtypes = list(map(dtype_named, named))
    else:
        ports = _output_ports(node, signature, count)
        dtypes = [_declared_dtype(node, signature, port, source) for port, source in ports]
    for dtype in set(dtypes) - set(RUNNABLE_DTYPES):
        raise AscendError(f"{op.name}: no tensor here can have the dtype {dtype}.")
    return dtypes


def _declared_dtype(node: Node, signature: Signature, port: Port, source: TensorDesc | None) -> str:
    if source is not None and not (port.dtypes or port.dtype_list):
        return source.dtype
    fitting = signature.fitting(signature.given(node.inputs, (), node.attrs))
    possible = list(dict.fromkeys(d for combination in fitting for d in combination[port].dtypes))
    if len(possible) != 1:
        raise AscendError(
            f"{node.op.name} needs infer_dtype: for these inputs, its output {port.name!r} "
            f"may be {' or '.join(possible) or 'of any dtype'}."
        )
    return possible[0]
