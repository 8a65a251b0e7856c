"""What a pass may ask about the build: its options, and whether the AI Core takes a node."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar

from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Workload, read_call, select_implementation
from relay_passes.custom.cann import nodes
from relay_passes.custom.inference import infer_node, operands_of
from relay_passes.ir.cann import Lowering
from relay_passes.ir.conversion import emitted
from relay_passes.ir.opaque import CANN
from relay_passes.ir.views import Node

_OPTIONS: ContextVar[Mapping[str, str] | None] = ContextVar("options", default=None)


@contextlib.contextmanager
def with_options(options: Mapping[str, str]) -> Iterator[None]:
    token = _OPTIONS.set(options)
    try:
        yield
    finally:
        _OPTIONS.reset(token)


def option(name: str) -> str | None:
    """Of the session whose graph is being compiled."""
    return (_OPTIONS.get() or {}).get(name)


def why_not_on_ai_core(node: Node, soc: Soc) -> str:
    """Empty if it does. Steps on constants alone do not count, as they are folded."""
    if node.domain != CANN:
        return f"{nodes.type_of(node)} has no AI Core kernel"
    try:
        infer_node(node)
    except AscendError as error:
        return str(error)
    lowering = Lowering.around(node._operands)
    found = emitted(lambda _: lowering.expression(node.op_type, node.attrs, operands_of(node)))
    return "the type of an input is unknown" if found[1] is None else _first_refusal(*found, soc)


def _first_refusal(bindings: Sequence[relax.Binding], result: relax.Expr, soc: Soc) -> str:
    for value in (*(binding.value for binding in bindings), result):
        if not isinstance(value, relax.Call):
            continue
        if (parsed := read_call(value)) is None:
            return f"{value.op.name} has no AI Core kernel"
        call, operands = parsed
        if call.op.is_view or all(desc is None or desc.constant for desc in call.inputs):
            continue
        workload, expand = Workload.of(call, soc), call.op.expand
        if not isinstance(reason := select_implementation(workload), str):
            continue
        if expand is None or not all(desc.is_static and desc.size for desc in workload.tensors):
            return reason
        steps = emitted(lambda builder: expand(builder, workload, operands))  # noqa: B023
        if reason := reason if steps[1] is None else _first_refusal(*steps, soc):
            return reason
    return ""
