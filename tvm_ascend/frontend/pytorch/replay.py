"""Makes an `ExportedProgram` of TorchScript, by recording the operators of one run.

The exporter for TorchScript itself is deprecated, knows fewer operators, and gets some wrong.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from tvm_ascend.frontend.pytorch.names import label, with_labels
from tvm_ascend.frontend.pytorch.traced_operators import DECOMPOSITIONS

# TorchScript's interpreter does not say which module it is in, so the graph is made to.
_LIBRARY = torch.library.Library("tvm_ascend", "FRAGMENT")
_LIBRARY.define("enter_module(str path) -> ()", alias_analysis="CONSERVATIVE")
_LIBRARY.impl("enter_module", lambda path: None, "CompositeExplicitAutograd")


def replayed(script: Any, args: Sequence[Any]) -> torch.export.ExportedProgram:
    """It takes and returns flat tensors. Raises if other values of `args` might run otherwise."""
    graph = script.inlined_graph.copy()
    _prepare(graph, graph.block())
    function = torch._C._create_function_from_graph("replay", graph)
    owner = [script._c] if isinstance(script, torch.jit.ScriptModule) else []
    leaves, structure = pytree.tree_flatten(tuple(args))
    tensors = tuple(filter(torch.is_tensor, leaves))

    def run(*given: torch.Tensor) -> Any:
        rest = iter(given)
        whole = structure.unflatten([next(rest) if torch.is_tensor(x) else x for x in leaves])
        return function(*owner, *whole)

    with torch.no_grad(), torch.jit.optimized_execution(False):
        recorded = make_fx(run, pre_dispatch=True, _error_on_data_dependent_ops=False)(*tensors)
        _tidy(recorded)
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:  # refuses what reads a value
            recorded(*map(mode.from_tensor, tensors))
        with fx.traceback.preserve_node_meta():
            return with_labels(torch.export.export(recorded, tensors))


def _prepare(graph: Any, block: Any) -> None:
    """Marks the modules, and ends the training mode, which a trace keeps even after `eval`."""
    for node in list(block.nodes()):
        if node.kind() == "prim::tolist":
            raise NotImplementedError("It reads a tensor's values.")
        for inner in node.blocks():
            _prepare(graph, inner)
        if node.kind().startswith("prim::"):
            continue
        with graph.insert_point_guard(node):
            path = re.sub(
                r"\(.*?\)", "", node.getModuleHierarchy()
            )  # "layer1(Sequential).0(Block)"
            marker = graph.create("tvm_ascend::enter_module", [graph.insertConstant(path)], 0)
            graph.insertNode(marker)
            if (flag := _training_flag(node)) is not None:
                node.replaceInput(flag, graph.insertConstant(False))


def _training_flag(node: Any) -> int | None:
    if node.schema() == "(no schema)":
        return None
    names = [each.name for each in torch._C.parse_schema(node.schema()).arguments]
    if "running_mean" in names and node.inputsAt(names.index("running_mean")).node().mustBeNone():
        return None  # it has only the batch's statistics
    return next((at for at, name in enumerate(names) if name in ("train", "training")), None)


def _tidy(recorded: fx.GraphModule) -> None:
    path, sizes = "", set[fx.Node]()
    for node in list(recorded.graph.nodes):
        value = node.meta.get("val")
        if node.target is torch.ops.tvm_ascend.enter_module.default:
            (path,) = node.args
            recorded.graph.erase_node(node)
            continue
        label(node, path)
        node.target = DECOMPOSITIONS.get(node.target, node.target)
        # A trace computes sizes in tensors of rank 0. What it read from them is recorded already.
        is_size = node.op != "placeholder" and not getattr(value, "ndim", 0)
        if is_size and sizes.issuperset(node.all_input_nodes):
            sizes.add(node)
    recorded.graph.eliminate_dead_code(lambda node: node not in sizes or node.op == "output")
    recorded.recompile()
