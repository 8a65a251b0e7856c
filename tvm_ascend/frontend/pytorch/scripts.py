"""From a traced or scripted module to ONNX."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import onnx_ir as ir
import torch
from torch.utils import _pytree as pytree

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.pytorch import programs
from tvm_ascend.frontend.pytorch.exporting import OPSET, REWRITE, exporting, taken_over
from tvm_ascend.frontend.pytorch.names import dotted, leaves_with_paths, output_name
from tvm_ascend.frontend.pytorch.replay import replayed

_DTYPES = {"byte": "uint8", "char": "int8"}  # torch has its other names as attributes


def _parameters(script: Any) -> list[Any]:
    return list(script.graph.inputs())[isinstance(script, torch.jit.ScriptModule) :]


def to_onnx(script: Any, args: Sequence[Any], names: Sequence[str] | None = None) -> Exported:
    """`names` has one for each argument. They are the signature's by default."""
    if names is None:
        schema = getattr(script, "forward", script).schema
        names = [each.name for each in schema.arguments if each.name != "self"]
    leaves = leaves_with_paths(tuple(args))
    inputs = [(dotted((names[at], *rest)), x) for (at, *rest), x in leaves if x is not None]
    with _keeping_buffers(script):
        try:
            with exporting("PyTorch cannot run the TorchScript module"):
                program = replayed(script, args)
            return programs.to_onnx(program, [name for name, x in inputs if torch.is_tensor(x)])
        except programs.StateError:
            raise
        except AscendError:
            return _by_older_exporter(script, args, inputs)


def _by_older_exporter(
    script: Any, args: Sequence[Any], inputs: Sequence[tuple[str, Any]]
) -> Exported:
    """It alone takes quantised modules, and branches, loops and sizes that the data decides."""
    slots = {f"tvm_ascend_input_{at}": x for at, (_, x) in enumerate(inputs)}
    with tempfile.TemporaryDirectory(prefix="tvm-ascend-") as folder:
        path = os.path.join(folder, "model.onnx")  # only a file may have more than 2 GiB
        with (
            exporting("PyTorch cannot export the TorchScript module to ONNX", REWRITE),
            mock.patch("torch._C._jit_onnx_log"),  # it prints the graph on a failure
        ):
            torch.onnx.export(
                script,
                (*args, {}),  # a dict at the end stands for the keywords
                path,
                dynamo=False,
                opset_version=OPSET,
                do_constant_folding=False,
                input_names=list(slots),
            )
        graph = (model := ir.load(path)).graph
        used = {value.name: value for value in graph.inputs}
        graph.inputs[:] = [used.get(name) or _unused(name, x) for name, x in slots.items()]
        outputs = [output_name([at] * (len(graph.outputs) > 1)) for at in range(len(graph.outputs))]
        return taken_over(model, [name for name, _ in inputs], outputs, _module_of, {})


def _module_of(node: ir.Node) -> str:
    """The exporter's name for a node is as in "/layer1/0/conv1/Conv"."""
    return dotted(filter(None, (node.name or "").split("/")[:-1]))


def _unused(name: str, example: Any) -> ir.Value:
    """The exporter drops an input that nothing reads, and the user will still give it."""
    example = torch.as_tensor(example)
    return ir.val(name, ir.tensor(example).dtype, tuple(example.shape))


@contextlib.contextmanager
def _keeping_buffers(script: Any) -> Iterator[None]:
    """The module is run, and may change them."""
    saved = [(buffer, buffer.clone()) for buffer in getattr(script, "buffers", tuple)()]
    try:
        yield
    finally:
        for buffer, value in saved:
            buffer.data.copy_(value)


def described_to_onnx(script: Any, infos: Any, default_dtype: str) -> Exported:
    """With Relay's `input_infos` in place of examples."""
    if not isinstance(script, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise AscendError(
            f"from_pytorch takes what torch.jit.trace or torch.jit.script gives, not a "
            f"{type(script).__name__}. tvm_ascend.compile takes other PyTorch models."
        )
    forms = "a list of (name, shape) or (name, (shape, dtype))"
    match_form = isinstance(infos, list | tuple) and all(
        isinstance(info, list | tuple) and len(info) == 2 and isinstance(info[0], str)
        for info in infos
    )
    if not match_form or len(dict(infos)) != len(infos):
        raise AscendError(f"`input_infos` is {forms}, with different names, not {infos!r}.")
    if len(parameters := _parameters(script)) != len(infos):
        raise AscendError(
            f"The module has {len(parameters)} input(s), and `input_infos` lists {len(infos)}."
        )
    found = {}
    for (name, info), parameter in zip(infos, parameters, strict=True):
        has_dtype = isinstance(info, list | tuple) and len(info) == 2 and isinstance(info[1], str)
        shape, dtype = info if has_dtype else (info, default_dtype)
        found[name] = _example(name, shape, dtype, parameter.type())
    try:
        return to_onnx(script, list(found.values()), list(found))
    except AscendError:  # the exporter runs the module; 0 suits an index, and 1 a divisor
        return to_onnx(script, pytree.tree_map(torch.ones_like, list(found.values())), list(found))


def _example(name: str, shape: Any, dtype: str, kind: Any) -> Any:
    """As in Relay, the dtype that a trace recorded goes before the given one."""
    if not isinstance(shape, Sequence) or isinstance(shape, str):
        raise AscendError(f"The shape of input {name!r} must be a list of sizes, not {shape!r}.")
    match kind.kind():
        case "OptionalType":
            return _example(name, shape, dtype, kind.getElementType())
        case "ListType":
            return [_example(name, each, dtype, kind.getElementType()) for each in shape]
        case "TupleType" if len(shape) == len(kind.elements()):
            parts = zip(shape, kind.elements(), strict=True)
            return tuple(_example(name, each, dtype, part) for each, part in parts)
        case "TensorType" if all(hasattr(size, "__index__") and size >= 0 for size in shape):
            if (traced := kind.sizes()) not in (None, sizes := list(map(int, shape))):
                raise AscendError(
                    f"Input {name!r} was traced with the shape {tuple(traced)}, and `input_infos` "
                    f"gives {tuple(sizes)}. Trace the model with that shape."
                )
            word = (kind.scalarType() or dtype).lower().removeprefix("torch.")
            if not isinstance(found := getattr(torch, _DTYPES.get(word, word), None), torch.dtype):
                raise AscendError(f"Input {name!r} cannot have the dtype {dtype!r}.")
            return torch.zeros(sizes, dtype=found)
    raise AscendError(f"Input {name!r} is a {kind}, which the shape {shape!r} does not describe.")
