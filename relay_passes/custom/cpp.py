"""Passes in C++: each call of `ge::Graph` and `ge::GNode` is forwarded to the editable graph."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.plugin.library import Library, Session
from op_strategies.plugin.messages import with_arrays
from op_strategies.prototype import find_op
from op_strategies.prototype.opdef import CUSTOM
from relay_passes.custom.graph import Graph
from relay_passes.custom.stages import CustomPassContext, Stage, custom_pass
from relay_passes.ir.aliases import attribute_name, type_name
from relay_passes.ir.identity import CONSTANT
from relay_passes.ir.views import Node, Tensor

_STAGES = {0: Stage.BEFORE_INFER_SHAPE, 1: Stage.AFTER_INFER_SHAPE, 3: Stage.AFTER_BUILTIN_FUSION}
_EDITS = {
    "add_node": "AddNodeByOp",
    "remove_node": "RemoveNode",
    "add_edge": "AddDataEdge",
    "remove_edge": "RemoveEdge",
    "set_attr": "SetAttr",
}
_UNKNOWN_SIZE, _UNKNOWN_RANK = -1, -2
_handles = itertools.count(1)  # never used again, so that one kept from another run is refused

Desc = tuple[str, tuple[int, ...]]
Pairs = Sequence[tuple[str, Any]]


def declare_pass(library: Library, export: int, name: str, stage: int) -> None:
    if stage not in _STAGES:
        raise AscendError(f"the stage of {name!r} is {stage}, which is no CustomPassStage.")
    custom_pass(name, stage=_STAGES[stage])(_NativePass(library, export))


class _NativePass:
    def __init__(self, library: Library, export: int) -> None:
        self._library, self._export = library, export
        self.__module__ = str(library.path.resolve())  # tells a rebuilt pass from a namesake

    def __call__(self, graph: Graph, context: CustomPassContext) -> int:
        session = _GraphSession(context)
        status = self._library.run(self._export, session, session._handle(graph))
        plugin = f"the plugin {str(self._library.path)!r}"
        if status:
            said = f": {context.error_message}" if context.error_message else "."
            cause = f"{plugin} returned the status {status}{said}"
            context.set_error_message("\n".join([cause, *session._refused[:1]]))
        elif doubt := next(iter(session._refused), None) or session._unmet_desc():
            warnings.warn(f"In {context.pass_name!r} of {plugin}, {doubt}", stacklevel=1)
        return status

    def __repr__(self) -> str:
        return str(self._library.path)


class _GraphSession(Session):
    def __init__(self, context: CustomPassContext) -> None:
        super().__init__()
        self._context = context
        self._objects: dict[int, Any] = {}
        self._known: dict[Graph | Node, int] = {}
        self._refused: list[str] = []  # C++ sees only a status, and often ignores it
        self._expected: dict[tuple[Node, str, int], Desc] = {}

    def _answer(self, method: str, arguments: list[Any]) -> Any:
        try:
            if method == "set_error_message":
                return self._context.set_error_message(*arguments)
            handle, *rest = with_arrays(tuple(arguments))
            return super()._answer(method, [self._object(handle), *rest])
        except AscendError as error:
            if isinstance(error, InternalError):
                self._fault = error  # C++ may ignore the status, or blame itself
            elif method in _EDITS:
                self._refused.append(f"{_EDITS[method]} was refused: {error}")
            raise

    def _handle(self, item: Graph | Node) -> int:
        if item not in self._known:
            self._known[item] = next(_handles)
            self._objects[self._known[item]] = item
        return self._known[item]

    def _object(self, handle: int) -> Any:
        if handle not in self._objects:
            raise AscendError("The GNode is empty, or is not of this run of the pass.")
        return self._objects[handle]

    def _unmet_desc(self) -> str | None:
        for (node, side, index), given in self._expected.items():
            tensors = node.inputs if side == "input" else node.outputs
            tensor = tensors[index] if 0 <= index < len(tensors) and not node.is_removed else None
            if tensor is not None and tensor.desc is not None and _desc(tensor) != given:
                return (
                    f"{side} {index} of {node} was described as {given[0]}{list(given[1])}, and "
                    f"is {tensor.desc}. Types are inferred: a description changes nothing."
                )
        return None

    def name(self, item: Graph | Node) -> str:
        return item.name

    def nodes(self, graph: Graph, with_subgraphs: bool) -> list[int]:
        return list(map(self._handle, graph.nodes(subgraphs=with_subgraphs)))

    def subgraphs(self, graph: Graph) -> list[int]:
        return list(map(self._handle, graph.subgraphs))

    def find_node(self, graph: Graph, name: str) -> int:
        return self._handle(node) if (node := graph.find_node(name)) else 0

    def add_node(self, graph: Graph, recipe: tuple[str, str, Pairs, Pairs, Pairs]) -> int:
        op_type, name, given, counted, ports = recipe
        if op_type.startswith(CUSTOM):  # from a REG_OP, which may also describe a built-in one
            op_type = own.type if (own := find_op(op_type)) else op_type.removeprefix(CUSTOM)
        attrs, counts = dict(given), dict(counted)
        op = find_op(type_name(op_type))
        declared = {attr.name for attr in op.attrs} if op else set()
        attrs |= {f"{port}_num": n for port, n in counts.items() if f"{port}_num" in declared}
        if missing := [port for port, is_dynamic in ports if is_dynamic and port not in counts]:
            raise AscendError(f"{op_type} needs create_dynamic_output_{missing[0]}(count).")
        outputs = sum(counts[port] if is_dynamic else 1 for port, is_dynamic in ports)
        node = graph.add_node(op_type, (), attrs, name=name or None, outputs=outputs or None)
        return self._handle(node)

    def remove_node(self, graph: Graph, node: int) -> None:
        graph.remove_node(self._object(node))

    def add_edge(self, graph: Graph, source: int, output: int, target: int, port: int) -> None:
        graph.add_edge(_tensor(self._object(source), "output", output), self._object(target), port)

    def remove_edge(self, graph: Graph, source: int, output: int, target: int, port: int) -> None:
        tensor, node = _tensor(self._object(source), "output", output), self._object(target)
        if _tensor(node, "input", port) is not tensor:
            raise AscendError(f"Input {port} of {node} does not read {tensor.name!r}.")
        graph.remove_edge(node, port)

    def op_type(self, node: Node) -> str:
        return node.op_type.removeprefix(CUSTOM)

    def input_count(self, node: Node) -> int:
        return len(node.inputs)

    def output_count(self, node: Node) -> int:
        return len(node.outputs)

    def producers(self, node: Node, index: int) -> list[tuple[int, int]]:
        tensor = _tensor(node, "input", index)
        return [(self._handle(tensor.producer), tensor.index)]

    def consumers(self, node: Node, index: int) -> list[tuple[int, int]]:
        return [(self._handle(n), port) for n, port in _tensor(node, "output", index).consumers]

    def input_constant(self, node: Node, index: int) -> Any:
        return _tensor(node, "input", index).constant

    def input_desc(self, node: Node, index: int) -> Desc:
        return _desc(_tensor(node, "input", index))

    def output_desc(self, node: Node, index: int) -> Desc:
        return _desc(_tensor(node, "output", index))

    def expect_desc(self, node: Node, side: str, index: int, desc: Desc) -> None:
        if desc[0]:
            self._expected[node, side, index] = desc

    def attr(self, node: Node, name: str) -> Any:
        attrs = {"value": node.outputs[0].constant} if node.op_type == CONSTANT else node.attrs
        if (value := attrs.get(attribute_name(node.op_type, name))) is None:
            raise AscendError(f"There is no attribute {name!r} on {node}.")
        return value

    def set_attr(self, node: Node, name: str, value: Any) -> None:
        node.set_attr(name, value)


def _tensor(node: Node, side: str, index: int) -> Tensor:
    tensors = node.inputs if side == "input" else node.outputs
    if not 0 <= index < len(tensors) or (tensor := tensors[index]) is None:
        raise AscendError(f"There is no {side} {index} on {node}.")
    return tensor


def _desc(tensor: Tensor) -> Desc:
    if (desc := tensor.desc) is None:
        return "", (_UNKNOWN_RANK,)
    return desc.dtype, tuple(n if isinstance(n, int) else _UNKNOWN_SIZE for n in desc.shape)
