"""From a `torch.nn.Module` and examples of its inputs to ONNX."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from op_strategies.base.errors import AscendError, warn
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.pytorch import programs, scripts
from tvm_ascend.frontend.pytorch.exporting import exporting
from tvm_ascend.frontend.pytorch.names import leaves_with_paths, output_name

_PLAIN = (type(None), bool, int, float, str)


def export(model: Any, inputs: Any, kwargs: Any, dynamic_shapes: Any) -> Exported:
    if isinstance(model, torch.export.ExportedProgram):
        if any(given is not None for given in (inputs, kwargs, dynamic_shapes)):
            raise AscendError(
                "An ExportedProgram has its inputs already. Size its free dimensions with "
                "`shapes` or `dims`."
            )
        return programs.to_onnx(model)
    args, kwargs = _examples(inputs, kwargs)
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        if kwargs or dynamic_shapes is not None:
            raise AscendError("A TorchScript module takes only positional inputs of fixed shapes.")
        return scripts.to_onnx(model, args)
    if isinstance(model, torch._dynamo.OptimizedModule):
        model = model._orig_mod
    remedy = 'torch.compile(model, backend="ascend") also takes what torch.export does not.'
    with (
        _evaluating(model),
        _returning_tensors(model),
        exporting("torch.export cannot capture the model", remedy),
        # Otherwise an example's size of 1 would fix that dimension.
        torch.fx.experimental._config.patch(backed_size_oblivious=dynamic_shapes is not None),
    ):
        program = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    return programs.to_onnx(program)


def _examples(inputs: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if inputs is None and kwargs is None:
        raise AscendError(
            "A PyTorch module needs examples of its inputs: "
            "tvm_ascend.compile(model, example_inputs=(x,))."
        )
    if isinstance(inputs, Mapping) and kwargs is None:
        inputs, kwargs = (), inputs
    if not isinstance(kwargs, Mapping | None):
        raise AscendError("Give `example_kwargs` as a dict from the names of arguments to values.")
    args = tuple(inputs) if type(inputs) in (tuple, list) else () if inputs is None else (inputs,)

    def own(value: Any) -> Any:
        """A tensor that is given twice would be taken for one input."""
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.copy())
        return value.detach().clone() if isinstance(value, torch.Tensor) else value

    return pytree.tree_map(own, args), pytree.tree_map(own, dict(kwargs or {}))


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    """By the flag, since a module that came from `torch.export` refuses `eval`."""
    if training := [module for module in model.modules() if module.training]:
        warn("The module is in training mode, and is compiled as after model.eval().")
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


@contextlib.contextmanager
def _returning_tensors(model: torch.nn.Module) -> Iterator[None]:
    """`torch.export` refuses a result of any class that is not registered with it."""
    dropped: dict[str, str] = {}

    def leaves(value: Any, outer: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        for inner, leaf in leaves_with_paths(value):
            path = (*outer, *inner)
            if isinstance(leaf, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
                yield output_name(path), leaf
            elif isinstance(leaf, Mapping):
                yield from leaves(dict(leaf), path)
            elif dataclasses.is_dataclass(leaf):
                fields = dataclasses.fields(leaf)
                yield from leaves({each.name: getattr(leaf, each.name) for each in fields}, path)
            elif not isinstance(leaf, _PLAIN):
                dropped[output_name(path)] = type(leaf).__name__

    with model.register_forward_hook(lambda _module, _args, result: dict(leaves(result, ()))):
        yield
    for name, kind in dropped.items():
        warn(f"The result {name!r} is a {kind}, not a tensor, and is left out.")
