"""A function for each operator. Inputs and the counts of outputs are positional, attributes not."""

import collections
import functools
import inspect
import itertools
import keyword
from collections.abc import Callable, Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.prototype import ParamType, all_ops, find_op
from op_strategies.prototype.cann_form import Declaration
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import cann_forms
from relay_passes.custom.cann import nodes
from relay_passes.ir.cann import unknown

from ..error import refusing
from ..graph import Graph, Tensor
from .graph_builder import GraphBuilder, TensorHolder, holders

_Parameter = inspect.Parameter


def _owner(op_type: str, *given: Any) -> GraphBuilder:
    for each in given:
        if isinstance(each, GraphBuilder):
            return each
        if found := holders(each):
            return found[0].get_owner_builder()
    raise AscendError(f"No input of {op_type} is a TensorHolder, so it belongs to no graph.")


@refusing
def Const(owner_builder: GraphBuilder, *, value: Tensor | None = None) -> TensorHolder:
    """Without a value it stands, in a pattern, for any constant."""
    return owner_builder._constant(value)


@refusing
def Assign(
    ref: TensorHolder, value: Any, *, validate_shape: bool = True, use_locking: bool = False
) -> TensorHolder:
    return _owner("Assign", ref)._call("Assign", {"ref": ref, "value": value}, {}, 1)[0]


@refusing
def If(
    cond: Any,
    input: Sequence[TensorHolder],
    output_num: int,
    then_branch: Graph,
    else_branch: Graph,
) -> list[TensorHolder]:
    inputs = {"cond": cond} | ({"input": input} if input else {})
    bodies = {"then_branch": then_branch, "else_branch": else_branch}
    return _owner("If", cond, input)._call("If", inputs, bodies, output_num)


@refusing
def While(
    input: Sequence[TensorHolder],
    output_num: int,
    cond: Graph,
    body: Graph,
    *,
    parallel_iterations: int = 10,
) -> list[TensorHolder]:
    bodies = {"cond": cond, "body": body}
    return _owner("While", input)._call("While", {"input": input}, bodies, output_num)


def _spelled(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def _signature(op: Declaration) -> inspect.Signature:
    counts = [port.count_name for port in op.outputs if port.is_dynamic]
    counted = {port.count_name for port in (*op.inputs, *op.outputs) if port.is_dynamic}
    needed = [at for at, port in enumerate(op.inputs) if port.param_type is not ParamType.OPTIONAL]
    first_free = len(op.inputs) if counts else max(needed, default=-1) + 1
    names = [*(["owner_builder"] * (not op.inputs)), *(port.name for port in op.inputs), *counts]
    kind, free = _Parameter.POSITIONAL_OR_KEYWORD, [port.name for port in op.inputs[first_free:]]
    listed = [
        _Parameter(_spelled(name), kind, default=None if name in free else _Parameter.empty)
        for name in names
    ]
    for attr in (attr for attr in op.attrs if attr.name not in counted):
        default = _Parameter.empty if attr.required else attr.default
        listed.append(_Parameter(_spelled(attr.name), _Parameter.KEYWORD_ONLY, default=default))
    return inspect.Signature(listed)


@functools.cache
def _function(op: Declaration) -> Callable[..., Any]:
    signature, op_type = _signature(op), CUSTOM * op.is_custom + op.name
    several: Any = collections.namedtuple(  # type: ignore[misc]
        f"{op.name}Output", [_spelled(port.name) for port in op.outputs], rename=True
    )

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{op.name}{signature}: {error}") from None
        inputs = {port.name: given.get(_spelled(port.name)) for port in op.inputs}
        names = (attr.name for attr in op.attrs if _spelled(attr.name) in given)
        attrs = {name: given[_spelled(name)] for name in names}
        counts = [given[port.count_name] if port.is_dynamic else None for port in op.outputs]
        total = sum(1 if count is None else count for count in counts)
        tensors = iter(_owner(op.name, *given.values())._call(op_type, inputs, attrs, total))
        found = [next(tensors) if n is None else list(itertools.islice(tensors, n)) for n in counts]
        return several(*found) if found[1:] else found[0]

    function.__name__ = function.__qualname__ = op.name
    function.__signature__ = signature  # type: ignore[attr-defined]
    return refusing(function)


def _collective(op_type: str, *_args: Any, **_kwargs: Any) -> None:
    raise AscendError(f"{unknown(op_type)}.")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        users = (op.name for op in all_ops() if op.is_custom)
        return [*cann_forms(), *users, *nodes.COLLECTIVES, "Assign", "Const", "If", "While"]
    if name.startswith("Hcom"):
        return refusing(functools.partial(_collective, name))
    if name in cann_forms():
        return _function(cann_forms()[name][1])
    if name.startswith("_") or (op := find_op(CUSTOM + name)) is None:
        raise AttributeError(unknown(name))
    return _function(op)
