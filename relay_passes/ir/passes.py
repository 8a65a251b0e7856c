"""TVM passes that work on the graph, and their sequences, which read and write it once."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar

import tvm
from tvm import relax
from tvm.ir import _ffi_transform_api
from tvm.ir.transform import ModulePass, Pass, PassContext, PassInfo, module_pass

from op_strategies.base import debug
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.terms import Term

Edit = Callable[[ModuleGraph], None]
# It is told the name of each pass that begins. An instrument would have the graph written for each.
PROGRESS: ContextVar[Callable[[str], None]] = ContextVar("progress", default=lambda name: None)


class GraphPass(ModulePass):
    """Called on a module, it reads and writes the graph itself. In a `sequence` it only edits."""

    def __init__(self, name: str, opt_level: int, edit: Edit, *, is_group: bool = False) -> None:
        def transform(mod: tvm.IRModule, _context: PassContext) -> tvm.IRModule:
            graph = ModuleGraph(mod)
            edit(graph)
            mod = graph.module()
            graph.close()
            return mod

        info = PassInfo(opt_level, name, [])
        self.__init_handle_by_constructor__(_ffi_transform_api.MakeModulePass, transform, info)
        self.edit, self.is_group = edit, is_group


def graph_pass(edit: Edit) -> GraphPass:
    """Decorates a function as a pass of the same name, which runs at every `opt_level`."""
    return GraphPass(edit.__name__, 0, edit)


def term_pass(name: str, edit: Callable[[Flow, Term], object]) -> GraphPass:
    """A pass that calls `edit(flow, term)` once for each call that the graph has at its start."""

    def run(graph: ModuleGraph) -> None:
        for flow in graph.flows.values():
            for term in flow.terms():
                if isinstance(term.value, relax.Call):
                    edit(flow, term)

    return GraphPass(name, 0, run)


def sequence(passes: Iterable[Pass], name: str = "sequential") -> GraphPass:
    """As TVM's `Sequential`. It writes the graph only for a pass or instrument that needs it."""
    listed = list(passes)
    return GraphPass(name, 0, lambda graph: run_passes(graph, listed), is_group=True)


def run_passes(graph: ModuleGraph, passes: Iterable[Pass]) -> None:
    context = PassContext.current()
    disabled, required = set(context.disabled_pass), set(context.required_pass)
    for each in passes:
        name = str(each.info.name)
        if name in disabled or (each.info.opt_level > context.opt_level and name not in required):
            continue
        if getattr(each, "is_group", False):
            _run(graph, each, context)
            continue
        PROGRESS.get()(name)
        before = graph.module() if debug.level() >= debug.GRAPHS else None
        with debug.timed(name):
            _run(graph, each, context)
        if before is not None and not graph.module().same_as(before):
            debug.log(debug.GRAPHS, graph.module().script)


def _run(graph: ModuleGraph, each: Pass, context: PassContext) -> None:
    def observed(_mod: tvm.IRModule, _context: PassContext) -> tvm.IRModule:
        each.edit(graph)
        return graph.module()

    if not isinstance(each, GraphPass):
        graph.load(each(graph.module()))
    elif context.instruments:
        module_pass(observed, each.info.opt_level, each.info.name)(graph.module())
    else:
        each.edit(graph)
