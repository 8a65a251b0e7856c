"""Gives an exported graph the names that the user knows: of modules, arguments and results."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass
from torch.fx import traceback
from torch.utils import _pytree as pytree

from op_strategies.base.names import Names

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN")


def leaves_with_paths(tree: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each with the keys, positions and fields that lead to it."""
    found, _ = pytree.tree_flatten_with_path(tree)
    return [(tuple(dataclasses.astuple(key)[0] for key in path), leaf) for path, leaf in found]


def dotted(path: Iterable[Any]) -> str:
    return ".".join(map(str, path))


def output_name(path: Sequence[Any]) -> str:
    """`output` alone, `output.1` in a tuple, and `logits` in a dict."""
    return dotted(path if path and isinstance(path[0], str) and path[0] else ("output", *path))


def label(node: Any, path: str) -> None:
    """Says which module a node of an FX graph is from. `with_labels` finds it after an export."""
    node.meta["custom"] = {"module": path}


def within(child: str) -> AbstractContextManager[None]:
    """While a labelled node is traced, what is called in here is from that child of its module."""
    path = traceback.get_current_meta().get("custom", {}).get("module")
    return traceback.annotate({"module": f"{path}.{child}" if path else child})


def with_labels(program: Any) -> Any:
    for node in program.graph.nodes:
        if "nn_module_stack" in node.meta:
            path = node.meta.get("custom", {}).get("module", "")
            node.meta["nn_module_stack"] = {path: (path, "torch.nn.Module")}
    return program


def name_values(model: ir.Model, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    graph, taken = model.graph, Names()
    for at, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:at]:  # it has another name too
            copy = ir.Value(type=value.type, shape=value.shape)
            graph.append(ir.node("Identity", [value], outputs=[copy]))
            graph.outputs[at] = copy
    wanted = [*inputs, *(f"output.{name}" if name in inputs else name for name in outputs)]
    for value, name in zip((*graph.inputs, *graph.outputs), wanted, strict=True):
        value.name = taken.fresh(name)
    NameFixPass()(model)  # of two values with one name, it renames the inner one


def name_nodes(graph: ir.Graph, module_of: Callable[[ir.Node], str]) -> None:
    """A layer's main node is `layer1.0.conv1`. Any other is `layer1.0/Add`, or `Add` at the top."""
    by_module = defaultdict(list)
    for node in graph.all_nodes():
        by_module[module_of(node)].append(node)
    parents = {path[:at] for path in by_module for at, char in enumerate(path) if char == "."}
    taken = Names(by_module)
    for path, nodes in by_module.items():
        products = [node for node in nodes if node.op_type in _PRODUCTS]
        is_layer = path and path not in parents and len(products) < 2
        main = (products or nodes)[-1] if is_layer else None
        if path and len({node.op_type for node in nodes}) == 1:  # called more than once
            main = nodes[0] if path not in parents else None
        for node in nodes:
            stem = f"{path}/{node.op_type}" if path else node.op_type
            node.name = path if node is main else taken.fresh(stem)
