"""Users' passes: how they are declared, and how each runs as a TVM pass."""

import contextlib
import enum
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TypeVar

from op_strategies.base.errors import AscendError, InternalError, owning_faults
from op_strategies.platform.soc import Soc
from op_strategies.plugin.loading import COLLECTOR, describe_failure
from relay_passes.custom.commit import committed
from relay_passes.custom.graph import Graph
from relay_passes.ir import cann
from relay_passes.ir.identity import CONSTANT, NET_OUTPUT
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.views import Node
from relay_passes.report import Decline, PassReport, Rewrite, publish


class Stage(enum.Enum):
    """When a custom pass runs. The value names the group of the stage's passes."""

    BEFORE_INFER_SHAPE = "CustomPassesBeforeInferShape"
    AFTER_INFER_SHAPE = "CustomPassesAfterInferShape"
    AFTER_BUILTIN_FUSION = "CustomPassesAfterBuiltinFusion"
    AFTER_ORIGIN_GRAPH_OPTIMIZE = "CustomPassesAfterOriginGraphOptimize"

    @property
    def is_before_fusion(self) -> bool:
        return self in (Stage.BEFORE_INFER_SHAPE, Stage.AFTER_INFER_SHAPE)


class Status(enum.IntEnum):
    SUCCESS = 0
    FAILED = -1


@dataclass
class CustomPassContext:
    """What a pass is handed beside the graph."""

    pass_name: str
    stage: Stage
    error_message: str = ""
    _declined: list[Decline] = field(default_factory=list, repr=False)
    _soc: Soc | None = field(default=None, repr=False)
    _notes: dict[str, None] = field(default_factory=dict, repr=False)  # for the summary
    _hints: dict[str, None] = field(default_factory=dict, repr=False)  # if it changes nothing

    def set_error_message(self, message: str) -> None:
        """The cause to show when the pass then returns a failing status."""
        self.error_message = str(message)

    def decline(self, node: Node, reason: str) -> None:
        """Note, for the summary of the passes, why the pass leaves a node as it is."""
        self._declined.append(Decline(self.pass_name, (node.name,), str(reason)))


PassFunction = Callable[[Graph, CustomPassContext], int | None]
_Function = TypeVar("_Function", bound=PassFunction)


@dataclass(frozen=True)
class CustomPass:
    name: str
    stage: Stage
    function: PassFunction
    is_cann: bool = False  # it sees the graph in the vendor's words

    @property
    def source(self) -> str:
        """The file that defines the pass."""
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return code.co_filename if code else repr(self.function)


@dataclass(frozen=True)
class Edit:
    pass_name: str
    node: str  # of the user's model
    is_inside: bool  # false if only an edge into or out of the node was moved


_EDITS: ContextVar[list[Edit] | None] = ContextVar("edits", default=None)
_REGISTERED: dict[str, CustomPass] = {}


def custom_pass(
    name: str, *, stage: Stage = Stage.BEFORE_INFER_SHAPE
) -> Callable[[_Function], _Function]:
    """Register `function(graph, context)` to run in every later build for the Ascend target.

    Args:
        name: What errors, reports and `--disable-pass` call the pass.
        stage: Where in the pipeline it runs.

    Example:
        @custom_pass("ListNodes", stage=Stage.AFTER_INFER_SHAPE)
        def list_nodes(graph, context):
            print([node.op_type for node in graph.nodes()])
    """
    if not isinstance(name, str) or not name:
        raise AscendError('A custom pass needs a name: @custom_pass("MyPass").')
    if not isinstance(stage, Stage):
        stages = ", ".join(f"Stage.{each.name}" for each in Stage)
        raise AscendError(f"The stage of {name!r} is {stage!r}, which is none of {stages}.")

    def decorate(function: _Function) -> _Function:
        declare(CustomPass(name, stage, function))
        return function

    return decorate


def declare(declared: CustomPass) -> None:
    """Register a pass, unless the file that is being loaded has its passes gathered."""
    if (collector := COLLECTOR.get()) is not None:
        collector.append(declared)
    else:
        register_pass(declared)


def register_pass(declared: CustomPass) -> None:
    """A pass that is defined again, as in a notebook, takes the place of its earlier self."""
    present = _REGISTERED.get(declared.name, declared)
    if present.function.__module__ != declared.function.__module__:
        raise clash(present, declared)
    _REGISTERED[declared.name] = declared


def unregister_pass(name: str) -> None:
    """Leave the custom pass `name` out of later builds: `unregister_pass("ListNodes")`."""
    if _REGISTERED.pop(name, None) is None:
        raise AscendError(f"No custom pass named {name!r} is registered.")


def registered_passes() -> list[CustomPass]:
    return list(_REGISTERED.values())


def clash(first: CustomPass, second: CustomPass) -> AscendError:
    return AscendError(
        f"Two custom passes are named {first.name!r}: in {first.source} and in {second.source}."
    )


@contextlib.contextmanager
def noting_edits() -> Iterator[list[Edit]]:
    """Gather which of the user's nodes the custom passes touch meanwhile."""
    edits: list[Edit] = []
    token = _EDITS.set(edits)
    try:
        yield edits
    finally:
        _EDITS.reset(token)


def as_tvm_pass(declared: CustomPass, soc: Soc | None = None) -> GraphPass:
    return GraphPass(declared.name, 0, lambda module: _run(declared, module, soc))


def _run(declared: CustomPass, module: ModuleGraph, soc: Soc | None) -> None:
    with owning_faults(f"Reading the graph for the custom pass {declared.name!r}"):
        graph, name = _shown(declared, module), declared.name
    context = CustomPassContext(name, declared.stage, _soc=soc)
    try:
        status = declared.function(graph, context)
    except InternalError:
        raise
    except (Exception, SystemExit) as error:
        cause = describe_failure(error, declared.source)
        raise AscendError(f"The custom pass {name!r} failed: {cause}") from error
    if status is not None and (isinstance(status, bool) or not isinstance(status, int)):
        raise AscendError(
            f"The custom pass {name!r} returned {status!r}. A pass edits the graph in place, "
            "and returns None or a Status."
        )
    if status or (status is None and context.error_message):
        cause = context.error_message or f"it returned the status {int(status or 0)}"
        raise AscendError(f"The custom pass {name!r} failed: {cause}")
    if (edits := _EDITS.get()) is not None:
        edits += (Edit(name, *touched) for touched in _touched(graph))
    try:
        with owning_faults(f"Taking over the edits of the custom pass {name!r}"):
            if graph._model.edited:
                module.take(committed(graph._model, f"removed by {name}"))
    except InternalError:
        raise
    except AscendError as error:
        raise AscendError(f"The custom pass {name!r} broke the graph. {error}") from error
    words = "the vendor's" if declared.is_cann else "ONNX's"
    idle = [f"It changed nothing. It saw the graph with {words} types.", *context._hints]
    notes = (*context._notes, *(() if any(map(_lasts, graph._model.edited)) else idle))
    publish(PassReport(name, tuple(_rewrites(graph)), tuple(context._declined), notes))


def _shown(declared: CustomPass, module: ModuleGraph) -> Graph:
    """A view of a copy, so that the user may keep what the pass was given."""
    if not declared.is_cann:
        cann.lower(module)
        return Graph._of(module.copy())
    return vendors_view(module, declared.stage)


def vendors_view(module: ModuleGraph, stage: Stage) -> Graph:
    """Of a copy."""
    cann.regroup(copy := module.copy(), splits_gemm=stage.is_before_fusion)
    return Graph._of(copy, identify=cann.identify)


def _touched(graph: Graph) -> Iterator[tuple[str, bool]]:
    """Each of the user's nodes that was edited, and whether on the inside."""
    for node in graph._model.edited:
        if node._first_inputs is None:
            continue
        pairs = zip_longest(node._first_inputs, node.inputs)
        makers = [old.producer for old, new in pairs if old is not new and old is not None]
        is_changed = node.is_removed or node._has_new_attrs
        is_changed |= any(maker.op_type == CONSTANT for maker in makers)
        before = {name for maker in makers for name in maker.source_nodes}
        yield from ((name, is_changed or name in before) for name in node.source_nodes)
        yield from ((name, False) for name in before)


def _lasts(edited: Node) -> bool:
    return not (edited._first_inputs is None and edited.is_removed)


def _rewrites(graph: Graph) -> Iterator[Rewrite]:
    for node in graph._model.edited:
        is_added = node._first_inputs is None
        if node.op_type not in (CONSTANT, NET_OUTPUT) and _lasts(node):
            verb = "added" if is_added else "removed" if node.is_removed else "changed"
            yield Rewrite(f"{verb} {node.op_type}", (node.name,))
