"""From an `ExportedProgram` to ONNX."""

import ast
import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.export.pt2_archive._package import load_pt2
from torch.utils import _pytree as pytree

from op_strategies.base.errors import AscendError, warn
from tvm_ascend.frontend.exported import Exported, Limits
from tvm_ascend.frontend.pytorch.exporting import OPSET, REWRITE, exporting, taken_over
from tvm_ascend.frontend.pytorch.names import dotted, leaves_with_paths, output_name
from tvm_ascend.runtime.dimensions import Dim

_UNKNOWN_CONTAINER = re.compile(r"Deserializing (\S+) in pytree is not registered")


class StateError(AscendError):
    """The model changes its own buffers."""


def load(path: str | os.PathLike[str]) -> ExportedProgram:
    failure = f"PyTorch {torch.__version__} cannot read {os.fspath(path)!r}"
    remedy = "It may be damaged, come from another version, or use an operator that needs --plugin."
    with exporting(failure, remedy), open(path, "rb") as file:
        while True:
            try:
                file.seek(0)
                return _read(file)
            except NotImplementedError as error:
                if not (unknown := _UNKNOWN_CONTAINER.match(str(error))):
                    raise
                _stand_in_for(unknown[1])


def _read(file: Any) -> ExportedProgram:
    """`torch.export.load` would hide the cause of a failure."""
    if not (programs := load_pt2(file).exported_programs):
        raise ValueError("it holds only compiled code, and no exported program")
    if len(programs) > 1 and "model" not in programs:
        raise ValueError(f"it holds several programs: {', '.join(programs)}")
    return programs.get("model") or next(iter(programs.values()))


def _stand_in_for(name: str) -> None:
    """A class of the model's library, such as a `ModelOutput`. Only its fields' names matter."""

    class Container(list[Any]):
        context: Any

    def unflatten(values: Any, context: Any) -> Container:
        container = Container(values)
        container.context = context
        return container

    def with_keys(container: Container) -> tuple[list[Any], Any]:
        keys = container.context
        if isinstance(keys, list) and keys and isinstance(keys[0], list):
            keys = keys[0]  # a dataclass lists the fields that are None apart
        if not isinstance(keys, list) or len(keys) != len(container):
            keys = range(len(container))
        return list(zip(map(pytree.MappingKey, keys), container, strict=True)), container.context

    pytree.register_pytree_node(
        Container,
        lambda container: (list(container), container.context),
        unflatten,
        serialized_type_name=name,
        flatten_with_keys_fn=with_keys,
    )


def to_onnx(program: ExportedProgram, inputs: Sequence[str] | None = None) -> Exported:
    """`inputs` has other names for the program's."""
    translation = Translation(program, inputs)
    if translation.changed_weights:
        raise StateError(
            f"The model changes {', '.join(map(repr, translation.changed_weights[:4]))} as it "
            "runs, and a compiled model keeps no state. Export it after model.eval(), make the "
            'state an input and an output, or use torch.compile(model, backend="ascend").'
        )
    for name in translation.changed_inputs:
        warn(f"The model changes its input {name!r} in place. The compiled one leaves it as it is.")
    return translation.exported()


class Translation:
    """What PyTorch's exporter makes of a program. It drops changes in place without a word."""

    def __init__(self, program: ExportedProgram, inputs: Sequence[str] | None = None) -> None:
        self.inputs, self._outputs = inputs or _input_names(program), _output_names(program)
        if any(weight.is_meta for weight in program.state_dict.values()):
            raise AscendError("The model's weights are on the meta device. Load real ones.")
        # With gradients, its steps disagree on the strides of attention that has a learned mask.
        with exporting("PyTorch cannot export the model to ONNX", REWRITE), torch.no_grad():
            result = _export(_without_constant_results(program))
        self._dims = _names_of_dims(program)
        self._model, self._program = result.model, result.exported_program
        signature = self._program.graph_signature
        kept = (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION, OutputKind.TOKEN)
        self.changed_weights = [s.target for s in signature.output_specs if s.kind not in kept]
        names = dict(zip(_placeholders(self._program), self.inputs, strict=True))
        self.changed_inputs = [names[name] for name in signature.user_inputs_to_mutate.values()]

    def exported(self) -> Exported:
        graph = self._model.graph
        if not self._outputs:
            raise AscendError("The model returns no tensor.")
        if len(graph.outputs) != len(self._outputs):
            raise AscendError("The model returns a list whose length is not known. Stack it.")
        limits = self._name_dims()
        return taken_over(self._model, self.inputs, self._outputs, _module_of, limits)

    def _name_dims(self) -> Limits:
        """A program calls a dimension `s77`. That becomes the user's name, or `x_dim0`."""
        values = {node.name: node.meta.get("val") for node in self._program.graph.nodes}
        tensors = [values[name] for name in _placeholders(self._program)]
        sizes = {
            (name, axis): size.node.expr
            for name, tensor in zip(self.inputs, tensors, strict=True)
            for axis, size in enumerate(getattr(tensor, "shape", ()))
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        }
        names = dict(self._dims)
        for (name, axis), size in sizes.items():
            if size.is_Symbol:
                names.setdefault(str(size), re.sub(r"\W", "_", f"{name}_dim{axis}"))

        def renamed(size: object) -> str:
            return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(size))

        graph = self._model.graph
        for value in (*graph.inputs, *(y for node in graph.all_nodes() for y in node.outputs)):
            if value.shape is not None:
                kept = int, type(None)
                value.shape = ir.Shape(
                    s if isinstance(getattr(s, "value", s), kept) else renamed(s)
                    for s in value.shape
                )
        limits = {}
        for place, size in sizes.items():
            if (bounds := self._program.range_constraints.get(size)) is not None:
                # A program that says 2 holds for 0 and 1 too, as PyTorch's own check has it.
                low = int(bounds.lower) if bounds.lower > 2 else 0
                limits[place] = Dim(renamed(size), low, int(min(bounds.upper, sys.maxsize)))
        return limits


def _export(program: ExportedProgram) -> Any:
    """Without the optimiser: our passes do its work, and keep the names of what they fold."""
    export = functools.partial(
        torch.onnx.export, dynamo=True, opset_version=OPSET, optimize=False, verbose=False
    )
    result = export(program)
    # The exporter computes a batch norm in training mode as if it were not.
    training_norm = torch.ops.aten._native_batch_norm_legit_functional.default
    if result.exported_program.graph.find_nodes(op="call_function", target=training_norm):
        return export(program.run_decompositions(get_decompositions([training_norm])))
    return result


def _user_inputs(program: ExportedProgram) -> list[Any]:
    specs = program.graph_signature.input_specs
    return [spec.arg for spec in specs if spec.kind is InputKind.USER_INPUT]


def _placeholders(program: ExportedProgram) -> list[str]:
    return [arg.name for arg in _user_inputs(program) if not isinstance(arg, ConstantArgument)]


def _paths(arguments: Sequence[Any], spec: Any) -> Iterator[tuple[Any, ...]]:
    """Of those that are no constants, within the structure that `spec` describes."""
    for path, index in leaves_with_paths(spec.unflatten(range(len(arguments)))):
        if not isinstance(arguments[index], ConstantArgument):
            yield path


def _input_names(program: ExportedProgram) -> list[str]:
    """The graph's own names are in lower case, and avoid Python's, such as `input`."""
    positional = program.module_call_graph[0].signature.forward_arg_names
    if not positional:
        return _placeholders(program)
    return [
        dotted((first if is_keyword else positional[first], *rest))
        for is_keyword, first, *rest in _paths(_user_inputs(program), program.call_spec.in_spec)
    ]


def _output_names(program: ExportedProgram) -> list[str]:
    specs = program.graph_signature.output_specs
    results = [spec.arg for spec in specs if spec.kind is OutputKind.USER_OUTPUT]
    return list(map(output_name, _paths(results, program.call_spec.out_spec)))


def _names_of_dims(program: ExportedProgram) -> dict[str, str]:
    """By symbol, the names of the user's `Dim`s. A .pt2 file has lost them."""
    sizes = (node.meta.get("val") for node in program.graph.find_nodes(op="placeholder"))
    for size in (size for tensor in sizes for size in getattr(tensor, "shape", ())):
        if isinstance(size, torch.SymInt):
            known = size.node.shape_env
            called = known.source_name_to_debug_name
            return {
                str(symbol): called[source.name]
                for symbol, sources in known.var_to_sources.items()
                for source in reversed(sources)
                if called.get(source.name, "").isidentifier()
            }
    return {}


def _without_constant_results(program: ExportedProgram) -> ExportedProgram:
    """The exporter passes over None, and fails on a number or a string."""
    results = program.graph.output_node().args[0]
    if all(result is None or isinstance(result, torch.fx.Node) for result in results):
        return program
    program = program.run_decompositions({})  # a copy that shares the weights
    output = program.graph.output_node()
    output.args = (tuple(y if isinstance(y, torch.fx.Node) else None for y in output.args[0]),)
    for spec in program.graph_signature.output_specs:
        if isinstance(spec.arg, ConstantArgument):
            spec.arg.value = None
    program.graph_module.recompile()
    return program


def _module_of(node: ir.Node) -> str:
    """The exporter lists the modules around a node, and last the node's own name."""
    with contextlib.suppress(KeyError, IndexError):
        path: str = ast.literal_eval(node.metadata_props["pkg.torch.onnx.name_scopes"])[-2]
        return "" if path.startswith("_empty_nn_module_stack") else path
    return ""
