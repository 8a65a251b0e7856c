"""One of Dynamo's graphs as a module that `torch.export` takes.

Dynamo passes everything as an argument: weights, sizes, and even a norm's epsilon.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from tvm_ascend.frontend.pytorch.exporting import exporting
from tvm_ascend.frontend.pytorch.names import label, with_labels
from tvm_ascend.frontend.pytorch.traced_operators import DECOMPOSITIONS

_SCALARS = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
_ROOT = re.compile(r"[LG]\['(\w+)'\]")
# What Dynamo's path to a module has beside the names: getattr(L['self'].layers, '0')._modules['fc']
_SYNTAX = re.compile(r"getattr\(|slice\(.*?\)|\b_modules\b|\b_orig_mod\b|[LG](?=\[')")


def example_of(node: Any) -> Any:
    """A fake tensor or a symbol, as it is at the end of the graph."""
    return node.meta.get("example_value") if isinstance(node, fx.Node) else node


def sets_grad_mode(node: fx.Node) -> bool:
    return node.target is torch._C._set_grad_enabled


def name_modules(graph: fx.Graph) -> None:
    """Writes the paths as `named_modules` does. Several models each keep their variable's name."""
    stacks = {node: node.meta.get("nn_module_stack") or {} for node in graph.nodes}
    paths = [path for stack in stacks.values() for path, _ in stack.values()]
    skipped = len({root for path in paths for root in _ROOT.findall(path)[:1]}) == 1
    for node, stack in stacks.items():
        for path, _ in list(stack.values())[-1:]:
            words = re.findall(r"[^.,\[\]()'\s]+", _SYNTAX.sub("", path))[skipped:]
            label(node, ".".join(words))


class Captured(torch.nn.Module):
    """Takes the tensors that are not `fixed`. Returns `results`, and then the `changed` tensors.

    An argument is known by its position. One in `sizes` is the size of another along an axis.
    """

    def __init__(
        self,
        graph: fx.GraphModule,
        fixed: Mapping[int, Any],
        sizes: Mapping[int, tuple[int, int]],
        results: Sequence[int],
        changed: Sequence[int],
    ) -> None:
        super().__init__()
        self._run = _Interpreter(graph).run
        self._sizes, self._results, self._changed = sizes, results, changed
        self._count = len(graph.graph.find_nodes(op="placeholder"))
        self._numbers = {at: x for at, x in fixed.items() if not torch.is_tensor(x)}
        for at in fixed.keys() - self._numbers.keys():
            self.register_buffer(str(at), fixed[at].detach())
        self.inputs = [at for at in range(self._count) if at not in fixed and at not in sizes]

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        args = dict(zip(self.inputs, tensors, strict=True)) | self._numbers
        args |= {int(at): weight for at, weight in self.named_buffers(remove_duplicate=False)}
        args |= {at: args[tensor].size(axis) for at, (tensor, axis) in self._sizes.items()}
        args |= {at: args[at].clone() for at in self._changed}
        results = self._run(*(args[at] for at in range(self._count)))
        return [_as_tensor(results[at]) for at in self._results] + [args[n] for n in self._changed]

    def export(self, args: Sequence[Any], free: Mapping[int, Sequence[int]]) -> Any:
        """`free` has the axes of each argument that are to take any size."""
        remedy = "Keep that step out of the graph with torch.compiler.disable."
        with (
            exporting("torch.export cannot capture the graph", remedy),
            torch.inference_mode(False),
            torch.no_grad(),
            fx.traceback.preserve_node_meta(),
        ):
            examples = tuple(args[at].detach().clone() for at in self.inputs)
            shapes = torch.export.ShapesCollection()
            for at, example in zip(self.inputs, examples, strict=True):
                shapes[example] = dict.fromkeys(free.get(at, ()), torch.export.Dim.AUTO)
            return with_labels(torch.export.export(self, examples, dynamic_shapes=shapes))


def _as_tensor(value: Any) -> torch.Tensor:
    if torch.is_tensor(value):
        return value
    return torch.scalar_tensor(value, dtype=_SCALARS.get(type(value), torch.float64))


class _Interpreter(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False

    def run_node(self, node: fx.Node) -> Any:
        if sets_grad_mode(node):
            return None
        if node.target == "item" and isinstance(number := self.env[node.args[0]], int | float):
            return number
        return super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return DECOMPOSITIONS.get(target, target)(*args, **kwargs)


def is_number(node: fx.Node) -> bool:
    """Whether it is a Python float that Dynamo passes as a tensor, only to unpack it again."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and all(user.target == "item" for user in node.users)
